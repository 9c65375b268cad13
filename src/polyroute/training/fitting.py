"""Fitting a policy and its classifier to training questions. Nothing here sees a test question."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np
from pydantic import Field, NonNegativeInt
from threadpoolctl import threadpool_limits
from tqdm import tqdm

from polyroute.base.components import Component
from polyroute.routing.classifiers import Classifier, Model
from polyroute.routing.folds import gains, held_out_folds
from polyroute.routing.policies import Policy, Rule, play
from polyroute.routing.policies.fixed import Fixed, safest
from polyroute.routing.policies.untrained import Retry, fit_baselines
from polyroute.table.batch import Batch, Flags, Floats, LabelledBatch, picked


class Tuning(Component):
    """Optuna's search. With `prune`, a trial that is below the median after some folds is given up."""

    trials: NonNegativeInt = 0
    folds: int = Field(default=3, ge=2)
    prune: bool = True


class Trial(NamedTuple):
    """`accuracy` is the policy's objective, which for a tolerance is the share of the cost that is saved."""

    settings: dict[str, Any]
    accuracy: float
    pruned: bool


@dataclass(frozen=True)
class Fit:
    """A trained router, and the baselines of its training questions.

    `classifier` has the settings that were used, and `ids` the groups that it was trained on. If an untrained
    rule replaced the policy's, `fallback` names the route that it asks first.
    """

    classifier: Classifier | None
    model: Model
    rule: Rule
    per_language: Fixed
    ids: frozenset[str]
    fallback: str | None = None
    trials: tuple[Trial, ...] = ()
    baselines: Mapping[str, Rule] = field(default_factory=dict)
    # The policy as it was settled on these questions, and its rule if an untrained one took its place.
    policy: Policy | None = None
    replaced: Rule | None = None

    def with_baselines(self, data: LabelledBatch) -> Self:
        return replace(self, per_language=Fixed.fit(data, per_language=True), baselines=fit_baselines(data))

    def logits(self, policy: Policy, batch: Batch) -> Floats:
        return (self.policy or policy).logits(self.model, batch)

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
        self.policy.check_labels(data)
        self.policy.check_data(data)

    def fit(self, data: LabelledBatch) -> Fit:
        # One thread, so that a result does not depend on the machine's cores.
        with threadpool_limits(1):
            held = self.policy.held_back(data, self.seed)
            learning = data.take(~held) if held.any() else data
            recipe = replace(
                self, policy=self.policy.for_data(learning), classifier=self.policy.suited(self.classifier)
            )
            tuned, trials = recipe._tune(learning) if self.tuning.trials else (recipe, ())
            fit = tuned.settle(learning, *tuned.learn(learning))
            if held.any():
                fit = replace(fit, ids=frozenset(data.groups)).with_baselines(data)
            rule = tuned.policy.certify(fit.rule, fit.model, data, held, self.seed)
            return replace(fit, rule=rule, trials=trials)

    def learn(self, data: LabelledBatch) -> tuple[Model, Floats]:
        """The classifier fitted on all training rows, and held-out scores for them."""
        model = self.policy.fit_model(self.classifier, data, self.seed)
        if not (self.policy.validates or self.policy.fallback):
            return model, np.zeros(data.correct.shape)
        *_, (_, logits) = self._held_out(data, self.policy.folds)
        return model, logits

    def settle(self, data: LabelledBatch, model: Model, logits: Floats) -> Fit:
        """The fit with the policy's rule, or with the untrained one if that validates as well."""
        policy = self.policy
        fallback = fallback_for(policy, logits, data, self.seed) if policy.fallback else None
        learned = policy.rule(logits, data)
        return Fit(
            classifier=self.classifier,
            model=model,
            rule=fallback or learned,
            per_language=Fixed.fit(data, per_language=True),
            ids=frozenset(data.groups),
            fallback=fallback.describe(data.batch.routes) if fallback else None,
            baselines=fit_baselines(data),
            policy=policy,
            replaced=learned if fallback else None,
        )

    def _held_out(self, data: LabelledBatch, folds: int) -> Iterator[tuple[Flags, Floats]]:
        """After each fold: the rows that are done, and their scores from a classifier fitted without them."""
        done, logits = np.zeros(len(data), bool), None
        for held in held_out_folds(data, folds, self.seed):
            fitting = data if held.all() else data.take(~held)
            model = self.policy.fit_model(self.classifier, fitting, self.seed)
            scores = self.policy.logits(model, data.batch.take(held))
            logits = np.zeros((len(data), scores.shape[1])) if logits is None else logits
            logits[held], done = scores, done | held
            yield done, logits

    def _tune(self, data: LabelledBatch) -> tuple["Recipe", tuple[Trial, ...]]:
        """The recipe that is best by the policy's objective on validation folds, and the trials."""
        import optuna

        def objective(trial: optuna.Trial) -> float:
            candidate = replace(self, classifier=self.classifier.suggest(trial))
            for step, (done, logits) in enumerate(candidate._held_out(data, self.tuning.folds)):
                value = self.policy.objective(logits[done], data.take(done))
                trial.report(value, step)
                if not done.all() and trial.should_prune():
                    raise optuna.TrialPruned
            return value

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
