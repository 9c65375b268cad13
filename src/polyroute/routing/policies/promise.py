"""Certifying that an economy rule stays close to a reference route. Agreement is not accuracy.

The rule is fitted without the questions that are held out here. Its plans are then tested on those questions
in a fixed sequence, from the most careful plan to the boldest, and testing stops at the first that fails. All
that pass therefore hold together, and picking the cheapest of them takes nothing from the confidence.
"""

import math
from dataclasses import dataclass

import numpy as np

from polyroute.routing.policies.curve import BEST_ONLY, Plan, undominated
from polyroute.routing.policies.economy_rule import EconomyRule, Outcome, StoredStates, play_plans
from polyroute.stats import GroupSample, Repeats, groups_needed
from polyroute.table.batch import Flags, Floats, LabelledBatch, picked

HELD_OUT_SHARE = 0.6


def hold_out(data: LabelledBatch, seed: int) -> Flags:
    """Return the rows to certify on: a random share of the groups. At least one is left to learn from."""
    groups, group = np.unique(data.groups, return_inverse=True)
    count = min(math.ceil(HELD_OUT_SHARE * len(groups)), len(groups) - 1)
    is_held_out = np.random.default_rng(seed).permutation(len(groups)) < count
    return is_held_out[group]


@dataclass(frozen=True)
class Limits:
    """The shares of disagreement that are allowed, overall and in each language."""

    overall: float
    by_language: float | None
    confidence: float

    @property
    def risk(self) -> float:
        """The probability that the overall limit is exceeded. Limits by language share as much again."""
        total = 1 - self.confidence
        return total if self.by_language is None else total / 2

    def questions_needed(self, data: LabelledBatch) -> int | None:
        """Return the fewest training questions that would certify a rule which never disagrees.

        They are taken to repeat as these do. None means that so many repeats rule out any number.
        """
        _, sizes = np.unique(data.groups, return_counts=True)
        repeats = Repeats.of(data.groups)

        def needed(limit: float, risk: float, rows_per_group: float) -> int | None:
            groups = groups_needed(limit, risk, sizes, repeats)
            return None if groups is None else math.ceil(groups / HELD_OUT_SHARE * rows_per_group)

        overall = needed(self.overall, self.risk, sizes.mean())
        if overall is None or self.by_language is None:
            return overall
        # The language with the most questions is the first to pass.
        languages = set(data.batch.languages)
        largest = max(len(set(data.groups[data.batch.languages == code])) for code in languages)
        by_language = needed(self.by_language, self.risk / len(languages), len(data) / largest)
        return None if by_language is None else max(overall, by_language)

    def certify(
        self, rule: EconomyRule, logits: Floats, data: LabelledBatch, held_out: Flags, seed: int
    ) -> EconomyRule:
        """Return the rule with a curve of the reference and the plans that pass on the held-out rows."""
        [reference] = [plan.replace(bound=0.0) for plan in rule.curve if plan.first == rule.best]
        test = data.take(held_out)
        if not len(test):
            return rule.replace(curve=[reference])
        states = StoredStates(rule, test.batch, logits[held_out])

        sequence = self._test_sequence(rule.curve)
        failures = _disagreement(play_plans(rule, sequence, states), test)
        if self.by_language is not None:
            rule = rule.replace(highest_levels=self._language_levels(failures, data, held_out, seed))
            # A language may be capped at any lower level, so a question fails if it fails at any of them.
            failures = np.maximum.accumulate(failures, axis=1)
        passed = self._passing(sequence, GroupSample.of(failures, test.groups, Repeats.of(data.groups), seed))

        outcomes = play_plans(rule, passed, states)
        measured = [self._measured(plan, each, test) for plan, each in zip(passed, outcomes, strict=True)]
        savers = [plan for plan in reversed(measured) if plan.cost < 1]
        return rule.replace(curve=undominated([reference, *savers]))

    def _test_sequence(self, curve: list[Plan]) -> list[Plan]:
        """Return the learned plans by level and, without limits by language, the cheapest fixed route."""
        sequence = [plan for plan in curve if plan.level is not None]
        if self.by_language is None:
            fixed = [plan for plan in curve if plan.level is None]
            sequence.append(min(fixed, key=lambda plan: plan.cost))
        return sequence

    def _passing(self, sequence: list[Plan], sample: GroupSample) -> list[Plan]:
        """Return the plans before the first that fails, each with its bound."""
        count = sample.leading_below(self.overall, self.risk)
        passed = [plan.replace(bound=self.overall) for plan in sequence[:count]]
        if count == len(sequence):  # Only then is there confidence left for a lower bound.
            passed[-1] = passed[-1].replace(bound=sample.tightened(-1, self.overall, self.risk))
        return passed

    def _measured(self, plan: Plan, outcome: Outcome, test: LabelledBatch) -> Plan:
        """Return the plan with its cost and its agreement on the held-out questions."""
        agreement = picked(test.correct, outcome.choice).mean()
        cost = test.spent("cost", outcome.asked).sum() / test.spent_alone("cost")[:, test.reference].sum()
        loss = 100 * min(1 - agreement, self.overall)
        return plan.replace(cost=round(cost, 6), accuracy=agreement, loss=loss)

    def _language_levels(
        self, failures: Floats, data: LabelledBatch, held_out: Flags, seed: int
    ) -> dict[str, int]:
        """Return each language's highest level that passes. `failures` has the held-out rows, by level."""
        assert self.by_language is not None
        languages = sorted(set(data.batch.languages))
        risk = self.risk / len(languages)
        levels = dict.fromkeys(languages, BEST_ONLY)
        for language in languages:
            own = data.batch.languages == language
            if (own & held_out).any():
                repeats = Repeats.of(data.groups[own])
                sample = GroupSample.of(failures[own[held_out]], data.groups[own & held_out], repeats, seed)
                levels[language] = sample.leading_below(self.by_language, risk) - 1
        return levels


def _disagreement(outcomes: list[Outcome], test: LabelledBatch) -> Floats:
    """Return how far each answer differs from the reference's, from 0 to 1, by [question, plan]."""
    agreement = np.column_stack([picked(test.correct, outcome.choice) for outcome in outcomes])
    return (1 - agreement).clip(0, 1)
