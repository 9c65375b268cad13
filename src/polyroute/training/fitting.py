"""Fitting a policy and its classifier to training questions. Nothing here sees a test question."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from polyroute.records import Question
from polyroute.routing.classifiers import Classifier, Model
from polyroute.routing.folds import gains, held_out_folds
from polyroute.routing.policies import Policy, Rule, play
from polyroute.routing.policies.economy import Economy
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.policies.fixed import Fixed, best_fixed_rule
from polyroute.routing.policies.promise import hold_out
from polyroute.routing.policies.untrained import Retry, fit_baselines
from polyroute.routing.student import Opinion, WithStudent
from polyroute.table.batch import Batch, Flags, Floats, LabelledBatch, picked
from polyroute.table.lessons import Lesson
from polyroute.training.teaching import teach
from polyroute.training.tuning import Trial, Tuning

# A classifier's inputs take several times the memory of the questions' features.
_SCORED_AT_ONCE = 4000
# Up to this many responses, fitting in this process is faster than starting workers.
_QUICK_RESPONSES = 4000


@dataclass(frozen=True)
class Fit:
    """A trained router, and the baselines of its training questions.

    `policy` and `classifier` have the settings that were used, and `ids` the groups that were trained on.
    """

    policy: Policy
    classifier: Classifier | None
    model: Model
    rule: Rule
    per_language: Fixed
    baselines: Mapping[str, Rule]
    ids: frozenset[str]
    trials: tuple[Trial, ...] = ()
    # If an untrained rule replaced the policy's own: the route that it asks first, and the replaced rule.
    fallback: str | None = None
    replaced: Rule | None = None
    # With a student: the rows that the rule was fitted to, answered as if the student had not learned them.
    practice: LabelledBatch | None = None
    # The scores that the rule was fitted to, if they were held out.
    held_out_logits: Floats | None = field(default=None, repr=False, compare=False)
    _opinions: dict[Question, Opinion] = field(default_factory=dict, repr=False, compare=False)

    def seen(self, data: LabelledBatch) -> LabelledBatch:
        """Return the data as the rule sees it: with the student, if there is one, as the last route."""
        if not isinstance(self.model, WithStudent):
            return data
        student = self.model.student
        if data.lessons is None:  # These questions are of another task, on which the student abstains.
            data = replace(data, lessons=np.full(len(data), Lesson(Question("", "en", task="")), object))
        assert data.lessons is not None
        for lesson in data.lessons:
            if lesson.question not in self._opinions:
                self._opinions[lesson.question] = student.consider(lesson)
        return student.labelled(data, [self._opinions[lesson.question] for lesson in data.lessons])

    def with_baselines(self, data: LabelledBatch) -> Self:
        return replace(self, per_language=Fixed.fit(data, per_language=True), baselines=fit_baselines(data))

    def logits(self, batch: Batch) -> Floats:
        if len(batch) <= _SCORED_AT_ONCE:
            return self.policy.logits(self.model, batch)
        starts = range(0, len(batch), _SCORED_AT_ONCE)
        return np.vstack([self.logits(batch.take(slice(at, at + _SCORED_AT_ONCE))) for at in starts])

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

    def is_quick(self, data: LabelledBatch) -> bool:
        """Whether the fits of a split are too short to be worth starting workers for."""
        is_small = data.correct.size <= _QUICK_RESPONSES and data.course is None
        return is_small and self.classifier.is_quick and not self.tuning.trials

    def fit(self, data: LabelledBatch) -> Fit:
        # One thread, so that a result does not depend on the machine's cores.
        with threadpool_limits(1):
            if isinstance(self.policy, Economy):
                return self._fit_economy(self.policy, data)
            return self._tune_and_fit(data)

    def _tune_and_fit(self, data: LabelledBatch) -> Fit:
        recipe, trials = self._tune(data) if self.tuning.trials else (self, ())
        model, logits = recipe.learn(data)
        return replace(recipe.settle(data, model, logits), trials=trials)

    def _fit_economy(self, policy: Economy, data: LabelledBatch) -> Fit:
        """Choose the candidate routes first. For a promise, also hold out questions to certify it on."""
        held_out = hold_out(data, self.seed) if policy.promises(data) else None
        learning, student = data if held_out is None else data.take(~held_out), None
        if data.course:
            student, learning = teach(learning, self.seed)
        policy = policy.with_candidates(learning)
        has_one_model = len(data.batch.routes) == 1  # Then the classifier has nothing to learn.
        fit = replace(self, policy=policy, tuning=Tuning() if has_one_model else self.tuning)._tune_and_fit(
            learning
        )
        if student:
            fit = replace(fit, model=WithStudent(responses=fit.model, student=student), practice=learning)
        if held_out is not None and isinstance(fit.rule, EconomyRule):  # A fallback promises nothing.
            rule = policy.certified(fit.rule, fit.model, fit.seen(data), held_out, self.seed)
            fit = replace(fit, rule=rule, _opinions={})
        return replace(fit, ids=frozenset(data.groups)).with_baselines(data)

    def learn(self, data: LabelledBatch) -> tuple[Model, Floats]:
        """Return the classifier fitted on all training rows, and held-out scores for them."""
        model = self.policy.fit_model(self.classifier, data, self.seed)
        if not self.policy.needs_held_out_scores:
            return model, np.zeros(data.correct.shape)
        *_, (_, logits) = self._held_out(data, self.policy.folds)
        return model, logits

    def settle(self, data: LabelledBatch, model: Model, logits: Floats) -> Fit:
        """Return the fit with the policy's rule, or with the untrained one if that validates as well."""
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
            held_out_logits=logits if policy.needs_held_out_scores else None,
        )

    def _held_out(self, data: LabelledBatch, folds: int) -> Iterator[tuple[Flags, Floats]]:
        """Yield after each fold the rows that are done, and their logits from a model fitted without them."""
        done, logits = np.zeros(len(data), bool), None
        for held_out in held_out_folds(data, folds, self.seed):
            fitting = data if held_out.all() else data.take(~held_out)
            model = self.policy.fit_model(self.classifier, fitting, self.seed)
            scores = self.policy.logits(model, data.batch.take(held_out))
            logits = np.zeros((len(data), scores.shape[1])) if logits is None else logits
            logits[held_out], done = scores, done | held_out
            yield done, logits

    def _tune(self, data: LabelledBatch) -> tuple["Recipe", tuple[Trial, ...]]:
        """Return the recipe that is best by the policy's objective on validation folds, and the trials."""

        def validation(candidate: Classifier) -> Iterator[tuple[float, bool]]:
            for done, logits in replace(self, classifier=candidate)._held_out(data, self.tuning.folds):
                yield self.policy.objective(logits[done], data.take(done)), bool(done.all())

        searched = self.classifier.for_labels(self.policy.examples(data).labels)
        best, trials = self.tuning.search(searched, validation, self.seed)
        return replace(self, classifier=best), trials

    def objective(self, fit: Fit, data: LabelledBatch) -> float:
        """Return the policy's objective for a fit's settings, on validation folds of its training rows."""
        if fit.trials:
            return max(trial.objective for trial in fit.trials if not trial.pruned)
        data, logits = fit.practice or data, fit.held_out_logits
        with threadpool_limits(1):
            if logits is None or len(logits) != len(data):  # A promise sets some of the rows aside.
                *_, (_, logits) = replace(self, policy=fit.policy)._held_out(data, self.tuning.folds)
            return fit.policy.objective(logits, data)


def untrained_rule(policy: Policy, data: LabelledBatch) -> Fixed:
    """Return `retry`, or its first route alone if the policy cannot afford the further calls."""
    first = best_fixed_rule(data, policy.folds, policy.margin)
    retry = Retry.after(first, data)
    calls = data.spent("calls", play(retry, data.batch).asked).mean()
    return retry if policy.may_retry(calls) else first


def fallback_for(policy: Policy, logits: Floats, data: LabelledBatch, seed: int) -> Fixed | None:
    """Return the untrained rule, unless the policy's own beats it by `policy.margin` standard errors.

    Each fold is decided by both rules as fitted to the other folds, so that neither is scored on what it saw.
    """
    learned, untrained = np.zeros(len(data)), np.zeros(len(data))
    for held_out in held_out_folds(data, policy.folds, seed):
        if held_out.all():
            continue
        rest, test = data.take(~held_out), data.take(held_out)
        learned[held_out] = _scores(policy.rule(logits[~held_out], rest), test, logits[held_out])
        untrained[held_out] = _scores(untrained_rule(policy, rest), test)
    return None if gains(learned, untrained, data, policy.margin) else untrained_rule(policy, data)


def _scores(rule: Rule, data: LabelledBatch, logits: Floats | None = None) -> Floats:
    return picked(data.correct, play(rule, data.batch, logits).choice)
