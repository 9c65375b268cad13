"""Keeping the plans that are shown to stay close to a reference route. Agreement is not accuracy.

The rule is fitted without the questions that are held back here. Its plans are tested on those from the most
careful to the boldest, and testing stops at the first that fails. So all that pass hold together, and picking
the cheapest of them takes nothing from the confidence.
"""

import math
from dataclasses import dataclass

import numpy as np

from polyroute.routing.bounds import GroupSample, Repeats, groups_needed
from polyroute.routing.policies.curve import BEST_ONLY, Plan, useful
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.table.batch import Flags, Floats, LabelledBatch, picked

HELD_BACK_SHARE = 0.6


def hold_back(data: LabelledBatch, seed: int) -> Flags:
    """The rows of a random share of the groups. At least one group is left to learn from."""
    groups, group = np.unique(data.groups, return_inverse=True)
    count = min(math.ceil(HELD_BACK_SHARE * len(groups)), len(groups) - 1)
    return (np.random.default_rng(seed).permutation(len(groups)) < count)[group]


@dataclass(frozen=True)
class Limits:
    """The shares of disagreement that are allowed, overall and in each language."""

    overall: float
    by_language: float | None
    confidence: float

    @property
    def risk(self) -> float:
        """The chance that the overall limit is passed. Any limit by language gets as much again."""
        return (1 - self.confidence) / (1 if self.by_language is None else 2)

    def questions_needed(self, data: LabelledBatch) -> int | None:
        """The fewest training questions, repeated as these are, that pass a rule which never disagrees."""
        sizes, repeats = np.unique(data.groups, return_counts=True)[1], Repeats.of(data.groups)
        claims = [(self.overall, self.risk, sizes.mean())]
        if self.by_language is not None:  # The language with most questions is the first to pass.
            languages = data.batch.languages
            most = max(len(set(data.groups[languages == code])) for code in set(languages))
            claims.append((self.by_language, self.risk / len(set(languages)), len(data) / most))
        needed = 0
        for limit, risk, rows_per_group in claims:
            if (groups := groups_needed(limit, risk, sizes, repeats)) is None:
                return None
            needed = max(needed, math.ceil(groups / HELD_BACK_SHARE * rows_per_group))
        return needed

    def certify(
        self, rule: EconomyRule, logits: Floats, data: LabelledBatch, held: Flags, seed: int
    ) -> EconomyRule:
        """The rule with the reference and the plans that pass. `logits` are those of the `held` rows."""
        test, plans = data.take(held), rule.curve
        [reference] = [plan.replace(bound=0.0) for plan in plans if plan.first == rule.best]
        if not len(test):
            return rule.replace(curve=[reference])
        chain = [plan for plan in plans if plan.level is not None]
        standing = rule.standings(test.batch, logits)

        def disagreement(chain: list[Plan]) -> Floats:
            replays = rule.replay(chain, test.batch, standing)
            return np.column_stack([1 - picked(test.correct, each.choice) for each in replays]).clip(0, 1)

        if self.by_language is None:
            chain.append(min((plan for plan in plans if plan.level is None), key=lambda plan: plan.cost))
            failures = disagreement(chain)
        else:
            # A language may be held at any lower level, so a question fails if it does at any.
            failures = disagreement(chain)
            rule = rule.replace(highest_levels=self._language_levels(failures, data, held, seed))
            failures = np.maximum.accumulate(failures, axis=1)
        sample = GroupSample.of(failures, test.groups, Repeats.of(data.groups), seed)
        passed = [
            plan.replace(bound=self.overall)
            for plan in chain[: sample.leading_below(self.overall, self.risk)]
        ]
        if len(passed) == len(chain):  # Only then is there confidence left for a lower limit.
            passed[-1] = passed[-1].replace(bound=sample.tightened(-1, self.overall, self.risk))
        measured = []
        for plan, (choice, asked) in zip(passed, rule.replay(passed, test.batch, standing), strict=True):
            accuracy = picked(test.correct, choice).mean()
            cost = test.spent("cost", asked).sum() / test.spent_alone("cost")[:, rule.best].sum()
            loss = 100 * min(1 - accuracy, self.overall)
            measured.append(plan.replace(cost=round(cost, 6), accuracy=accuracy, loss=loss))
        savers = [plan for plan in reversed(measured) if plan.cost < 1]
        return rule.replace(curve=useful([reference, *savers]))

    def _language_levels(
        self, failures: Floats, data: LabelledBatch, held: Flags, seed: int
    ) -> dict[str, int]:
        assert self.by_language is not None
        languages, levels = data.batch.languages, {}
        risk = self.risk / len(set(languages))
        for language in sorted(set(languages)):
            own, levels[language] = languages == language, BEST_ONLY
            if (own & held).any():
                repeats = Repeats.of(data.groups[own])
                sample = GroupSample.of(failures[own[held]], data.groups[own & held], repeats, seed)
                levels[language] = sample.leading_below(self.by_language, risk) - 1
        return levels
