"""Certifying that an economy rule stays close to a reference route. Agreement is not accuracy.

The rule is fitted without the questions that are held out here. Its plans are then tested on those questions
in a fixed sequence, from the most careful plan to the boldest, and testing stops at the first that fails. All
that pass therefore hold together, and picking the cheapest of them takes nothing from the confidence.

A plan passes only if it passes overall and in every large language, so none of those tests needs a correction
for their number: they form an intersection-union test. A small language would often fail by chance, and stop
the sequence for all. It gets a sequence and a share of the risk of its own, which decide how bold it may be.
"""

import math
from dataclasses import dataclass

import numpy as np

from polyroute.routing.policies.curve import BEST_ONLY, MissedLabel, Plan, undominated
from polyroute.routing.policies.economy_rule import EconomyRule, Outcome, StoredStates, play_plans
from polyroute.stats import GroupSample, Repeats, groups_needed, questions_for_power, share_bound
from polyroute.table.batch import Flags, Floats, LabelledBatch, picked

HELD_OUT_SHARE = 0.6
# A student gains from every question that it learns, and the test only from the square root of its own. So
# with a student, this many times the square root of all the log's questions are held out, if that is fewer.
_HELD_OUT_PER_ROOT = 15
# The share of requests on which the proxy audits a router with a promise, unless it is told another.
AUDIT_SHARE = 0.02
# The small languages together get their share of the questions as their share of the risk, within these.
_SMALL_LANGUAGES_RISK_SHARE = 0.1, 0.5
# A language is large if a rule at half of its limit would pass with this probability.
_POWER = 0.9
# A plan gives up a label if it is shown to miss more than this share of that label's questions.
MAX_MISSED_SHARE = 0.4
_LABEL_CONFIDENCE = 0.95
_MIN_LABEL_QUESTIONS = 5


def hold_out(data: LabelledBatch, seed: int) -> Flags:
    """Return the rows to certify on: a random share of the groups. At least one is left to learn from."""
    groups, group = np.unique(data.groups, return_inverse=True)
    count = min(math.ceil(HELD_OUT_SHARE * len(groups)), len(groups) - 1)
    if data.course:
        count = min(count, math.ceil(_HELD_OUT_PER_ROOT * math.sqrt(len(groups) + len(data.course.further))))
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
        """The probability that some limit is exceeded."""
        return 1 - self.confidence

    def questions_needed(self, data: LabelledBatch) -> int | None:
        """Return the fewest training questions that would certify a rule which never disagrees.

        They are taken to repeat as these do. None means that so many repeats rule out any number.
        """
        _, sizes = np.unique(data.groups, return_counts=True)
        repeats = Repeats.of(data.groups)

        limit = min(self.overall, self.by_language or 1)
        groups = groups_needed(limit, self.risk, sizes, repeats)
        if groups is None:
            return None
        # Small languages go to the reference, so the largest must pass with its own questions.
        if self.by_language is not None:
            largest = max(_groups_by_language(data).values())
            own = groups_needed(self.by_language, self.risk, sizes, repeats) or 0
            groups = max(groups, math.ceil(own * len(sizes) / largest))
        return math.ceil(groups / HELD_OUT_SHARE * sizes.mean())

    def certify(
        self, rule: EconomyRule, logits: Floats, data: LabelledBatch, held_out: Flags, seed: int
    ) -> EconomyRule:
        """Return the rule with a curve of the reference and the plans that pass on the held-out rows."""
        [reference] = [plan.replace(bound=0.0) for plan in rule.curve if plan.first == rule.best]
        test = data.take(held_out)
        if not len(test):
            return rule.replace(curve=[reference])
        states = StoredStates(rule, test.batch, logits[held_out])

        rule = self._without_untestable_languages(rule, data, test)
        small = self._small_languages(rule, test)
        sequence = self._test_sequence(rule, has_small_languages=bool(small))
        failures = _disagreement(play_plans(rule, sequence, states), test)

        def sample(rows: Flags) -> GroupSample:
            """The held-out questions among these rows of `data`."""
            repeats = Repeats.of(data.groups[rows])
            return GroupSample.of(failures[rows[held_out]], data.groups[rows & held_out], repeats, seed)

        risk, count = self.risk, len(sequence)
        if self.by_language is not None and rule.highest_levels:
            share = np.isin(test.batch.languages, small).mean().clip(*_SMALL_LANGUAGES_RISK_SHARE)
            risk_of_small = share * risk if small else 0.0
            risk -= risk_of_small
            levels = dict(rule.highest_levels)
            for language in _routed_languages(rule):
                own = sample(data.batch.languages == language)
                if language not in small:
                    count = min(count, own.leading_below(self.by_language, risk))
                    continue
                passing = own.leading_below(self.by_language, risk_of_small / len(small))
                levels[language] = min(levels[language], passing - 1)
                # It may end at any level, so overall its question fails if it fails at any lower one.
                rows = test.batch.languages == language
                failures[rows] = np.maximum.accumulate(failures[rows], axis=1)
            rule = rule.replace(highest_levels=levels)

        is_typical = _typical_rows(data, seed)
        overall = sample(is_typical)
        count = min(count, overall.leading_below(self.overall, risk))
        passed = [plan.replace(bound=self.overall) for plan in sequence[:count]]
        if count == len(sequence):  # Only then is there confidence left for a lower bound.
            passed[-1] = passed[-1].replace(bound=overall.tightened(-1, self.overall, risk))

        typical = test.take(is_typical[held_out])
        outcomes = play_plans(rule, passed, states)
        measured = []
        for plan, (choice, asked) in zip(passed, outcomes, strict=True):
            outcome = Outcome(choice[is_typical[held_out]], asked[is_typical[held_out]])
            label = worst_label(picked(test.correct, choice), test)
            measured.append(self._measured(plan, outcome, typical).replace(worst_label=label))
        savers = [plan for plan in reversed(measured) if plan.cost < 1]
        refused = [plan.worst_label for plan in savers if plan.worst_label and _is_given_up(plan.worst_label)]
        kept = [plan for plan in savers if plan.worst_label not in refused]
        curve = undominated([reference, *kept])
        costs_more = bool(savers) and min(plan.cost for plan in savers) < curve[0].cost
        return rule.replace(curve=curve, protected_label=refused[0] if costs_more else None)

    def _without_untestable_languages(
        self, rule: EconomyRule, data: LabelledBatch, test: LabelledBatch
    ) -> EconomyRule:
        """Return the rule in which a language takes the reference if it could not pass without a fault."""
        if self.by_language is None or rule.highest_levels is None:
            return rule
        counts, levels = _groups_by_language(test), {}
        for language in sorted(set(data.batch.languages)):
            groups = data.groups[data.batch.languages == language]
            sizes = np.unique(groups, return_counts=True)[1]
            needed = groups_needed(self.by_language, self.risk, sizes, Repeats.of(groups))
            is_testable = needed is not None and counts.get(language, 0) >= needed
            levels[language] = rule.highest_levels.get(language, BEST_ONLY) if is_testable else BEST_ONLY
        return rule.replace(highest_levels=levels)

    def _small_languages(self, rule: EconomyRule, test: LabelledBatch) -> list[str]:
        """Return the languages with too few held-out questions to pass reliably. The largest is never one."""
        if self.by_language is None:
            return []
        counts = _groups_by_language(test)
        enough = questions_for_power(self.by_language / 2, self.by_language, self.risk, _POWER)
        all_but_largest = sorted(_routed_languages(rule), key=counts.__getitem__)[:-1]
        return [language for language in all_but_largest if counts[language] < enough]

    def _test_sequence(self, rule: EconomyRule, has_small_languages: bool) -> list[Plan]:
        """Return the learned plans by level and, if no language is limited, the cheapest fixed route."""
        sequence = [plan for plan in rule.curve if plan.level is not None]
        is_limited = any(level < len(sequence) - 1 for level in (rule.highest_levels or {}).values())
        if not (has_small_languages or is_limited) and rule.student is None:
            fixed = [plan for plan in rule.curve if plan.level is None]
            sequence.append(min(fixed, key=lambda plan: plan.cost))
        return sequence

    def _measured(self, plan: Plan, outcome: Outcome, test: LabelledBatch) -> Plan:
        """Return the plan with its cost and its agreement on the held-out questions."""
        agrees = picked(test.correct, outcome.choice)
        cost = test.spent("cost", outcome.asked).sum() / test.spent_alone("cost")[:, test.reference].sum()
        return plan.replace(
            cost=round(cost, 6), accuracy=agrees.mean(), loss=100 * min(1 - agrees.mean(), self.overall)
        )


def _typical_rows(data: LabelledBatch, seed: int) -> Flags:
    """Return a random part of the rows whose languages are mixed as in the log that they were sampled from.

    A sample takes more of a small language, which must not count for more in the overall rate.
    """
    if data.sampled_share is None:
        return np.ones(len(data), bool)
    _, first, language = np.unique(data.batch.languages, return_index=True, return_inverse=True)
    commonest = first[np.bincount(language, 1 / data.sampled_share).argmax()]
    return (
        np.random.default_rng([seed, 2]).random(len(data))
        < data.sampled_share[commonest] / data.sampled_share
    )


def _routed_languages(rule: EconomyRule) -> list[str]:
    return [language for language, level in (rule.highest_levels or {}).items() if level != BEST_ONLY]


def _groups_by_language(data: LabelledBatch) -> dict[str, int]:
    languages = data.batch.languages
    return {language: len(set(data.groups[languages == language])) for language in sorted(set(languages))}


def _least_missed_share(label: MissedLabel) -> float:
    """Return the exact lower bound for the share of a label's questions that are missed."""
    return 1 - share_bound(1 - label.missed / label.questions, label.questions, _LABEL_CONFIDENCE)


def _is_given_up(label: MissedLabel) -> bool:
    return _least_missed_share(label) > MAX_MISSED_SHARE


def worst_label(agrees: Floats, data: LabelledBatch) -> MissedLabel | None:
    """Return the reference's label that is most surely missed, if any is. Copies of a question count once."""
    answers = data.answers[:, data.reference]
    rows = np.flatnonzero((data.batch.tasks == "label") & answers.astype(bool))
    rows = rows[np.unique(data.groups[rows], return_index=True)[1]]
    labels, codes, counts = np.unique(answers[rows].astype(str), return_inverse=True, return_counts=True)
    misses = np.bincount(codes, agrees[rows] < 0.5, len(labels))
    missed = [
        MissedLabel(label=str(label), missed=int(own), questions=int(count))
        for label, own, count in zip(labels, misses, counts, strict=True)
        if own and count >= _MIN_LABEL_QUESTIONS
    ]
    return max(missed, key=_least_missed_share, default=None)


def audit_cost(rule: EconomyRule, asked: Flags, data: LabelledBatch) -> Floats:
    """Return each question's expected cost of audits, which ask the routes in use that the rule did not."""
    is_in_use = np.isin(range(asked.shape[1]), rule.routes_in_use)
    return AUDIT_SHARE * data.spent("cost", is_in_use & ~asked)


def _disagreement(outcomes: list[Outcome], test: LabelledBatch) -> Floats:
    """Return how far each answer differs from the reference's, from 0 to 1, by [question, plan]."""
    agreement = np.column_stack([picked(test.correct, outcome.choice) for outcome in outcomes])
    return (1 - agreement).clip(0, 1)
