"""Fitting a policy and its classifier to training questions. Nothing here sees a test question."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field, NonNegativeInt
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.routing.batch import Flags, Floats, LabelledBatch, language_mean, picked
from polyroute.routing.classifiers import Classifier, Model
from polyroute.routing.folds import gains, held_out_folds
from polyroute.routing.policies import Policy, Rule, play
from polyroute.routing.policies.base import MIN_LABELS
from polyroute.routing.policies.fixed import Fixed, safest
from polyroute.routing.policies.untrained import Retry, fit_baselines


class Tuning(Component):
    """Optuna's search. With `prune`, a trial that is below the median after some folds is given up."""

    trials: NonNegativeInt = 0
    folds: int = Field(default=3, ge=2)
    prune: bool = True


class Trial(NamedTuple):
    settings: dict[str, Any]
    accuracy: float
    pruned: bool


@dataclass(frozen=True)
class Fit:
    """A trained router, and the baselines of its training questions.

    `classifier` has the settings that were used, and `ids` the groups that it was trained on. If an untrained
    rule replaced the policy's, `fallback` names the route that it asks first.
    """

    classifier: Classifier
    model: Model
    rule: Rule
    per_language: Fixed
    ids: frozenset[str]
    fallback: str | None = None
    trials: tuple[Trial, ...] = ()
    baselines: Mapping[str, Rule] = field(default_factory=dict)

    @property
    def fallback_note(self) -> str | None:
        """The untrained rule that replaced the policy's, in words."""
        return f"retry, asking first: {self.fallback}" if isinstance(self.rule, Retry) else self.fallback


@dataclass(frozen=True)
class Recipe:
    """How to train a router."""

    policy: Policy
    classifier: Classifier
    tuning: Tuning = field(default_factory=Tuning)
    seed: int = 0

    def check(self, data: LabelledBatch) -> None:
        labels = self.policy.examples(data).labels
        if len(labels) < MIN_LABELS:
            uses_all = self.policy.labels == Policy.labels
            alternative = "" if uses_all else " policy=verify learns from every response."
            raise UserError(
                f"Too few training labels: policy={self.policy.name} learns from {self.policy.labels}, and "
                f"the training part of {data.dataset} has {len(labels)} where it needs {MIN_LABELS}. "
                f"Generate more questions, and use split=kfold if you do not already.{alternative}"
            )
        if len(set(labels)) == 1:
            raise UserError(
                f"The training labels of {data.dataset} have a single class: "
                f"{self.policy.classes[int(labels[0])]} (routes: {', '.join(data.batch.routes)}). There is "
                "nothing to learn; use a fixed strategy, or train on more questions: raise dataset.limit, "
                "and use split=kfold if you do not already."
            )
        self.policy.check_data(data)

    def fit(self, data: LabelledBatch) -> Fit:
        # One thread, so that a result does not depend on the machine's cores.
        with threadpool_limits(1):
            tuned, trials = self._tune(data) if self.tuning.trials else (self, ())
            return replace(tuned.settle(data, *tuned.learn(data)), trials=trials)

    def learn(self, data: LabelledBatch) -> tuple[Model, Floats]:
        """The classifier fitted on all training rows, and held-out scores for them."""
        logits = np.zeros(data.correct.shape)
        if self.policy.validates or self.policy.fallback:
            for held, scores in self._held_out(data, self.policy.folds):
                logits[held] = scores
        return self.classifier.fit(*self.policy.examples(data), self.seed), logits

    def settle(self, data: LabelledBatch, model: Model, logits: Floats) -> Fit:
        """The fit with the policy's rule, or with the untrained one if that validates as well."""
        policy = self.policy
        fallback = fallback_for(policy, logits, data, self.seed) if policy.fallback else None
        return Fit(
            classifier=self.classifier,
            model=model,
            rule=fallback or policy.rule(logits, data),
            per_language=Fixed.fit(data, per_language=True),
            ids=frozenset(data.groups),
            fallback=fallback.describe(data.batch.routes) if fallback else None,
            baselines=fit_baselines(data),
        )

    def _held_out(self, data: LabelledBatch, folds: int) -> Iterator[tuple[Flags, Floats]]:
        """Each fold's scores, from a classifier fitted on the others. Zero if those have a single class."""
        for held in held_out_folds(data, folds, self.seed):
            examples = self.policy.examples(data.take(~held))
            if len(set(examples.labels)) < 2:
                yield held, np.zeros(data.correct[held].shape)
                continue
            model = self.classifier.fit(*examples, self.seed)
            yield held, self.policy.logits(model, data.batch.take(held))

    def _tune(self, data: LabelledBatch) -> tuple["Recipe", tuple[Trial, ...]]:
        """The recipe with the best routed accuracy on validation folds, and the trials that found it."""
        import optuna

        def objective(trial: optuna.Trial) -> float:
            candidate = replace(self, classifier=self.classifier.suggest(trial))
            logits, done = np.zeros(data.correct.shape), np.zeros(len(data), bool)
            for step, (held, scores) in enumerate(candidate._held_out(data, self.tuning.folds)):
                logits[held], done = scores, done | held
                part = data.take(done)
                choice = play(self.policy.rule(logits[done], part), part.batch, logits[done]).choice
                accuracy = float(language_mean(picked(part.correct, choice), part.batch.languages))
                trial.report(accuracy, step)
                if not done.all() and trial.should_prune():
                    raise optuna.TrialPruned
            return accuracy

        optuna.logging.set_verbosity(optuna.logging.ERROR)
        pruner = optuna.pruners.MedianPruner() if self.tuning.prune else optuna.pruners.NopPruner()
        study = optuna.create_study(
            direction="maximize", sampler=optuna.samplers.TPESampler(seed=self.seed), pruner=pruner
        )
        for _ in tqdm(
            range(self.tuning.trials), desc="tuning", unit=" trials", delay=2, mininterval=2, leave=False
        ):
            study.optimize(objective, n_trials=1)
        trials = tuple(
            Trial(t.params, t.value or 0.0, t.state == optuna.trial.TrialState.PRUNED) for t in study.trials
        )
        best: Any = optuna.trial.FixedTrial(study.best_params)
        return replace(self, classifier=self.classifier.suggest(best)), trials


def untrained_rule(policy: Policy, data: LabelledBatch) -> Fixed:
    """`retry`, or its first route alone if the policy cannot afford the further calls."""
    first, _ = safest(data, policy.folds, policy.margin)
    retry = Retry.after(first, data)
    calls = data.spent("calls", play(retry, data.batch).asked).mean()
    return retry if policy.may_retry(calls) else first


def fallback_for(policy: Policy, logits: Floats, data: LabelledBatch, seed: int) -> Fixed | None:
    """The untrained rule, unless the policy's own beats it by `policy.margin` standard errors.

    Each fold is decided by both rules as fitted to the other folds, so that neither is scored on what it saw.
    """
    learned, untrained = np.zeros(len(data)), np.zeros(len(data))
    for held in held_out_folds(data, policy.folds, seed):
        if held.all():
            continue
        rest, test = data.take(~held), data.take(held)
        learned[held] = _scores(policy.rule(logits[~held], rest), test, logits[held])
        untrained[held] = _scores(untrained_rule(policy, rest), test)
    return None if gains(learned, untrained, data, policy.margin) else untrained_rule(policy, data)


def _scores(rule: Rule, data: LabelledBatch, logits: Floats | None = None) -> Floats:
    return picked(data.correct, play(rule, data.batch, logits).choice)
