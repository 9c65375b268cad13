"""A run's held-out disagreements, each shown blind, and what verdicts on them say about accuracy."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from math import sqrt
from statistics import fmean, variance
from typing import Literal, get_args

import pandas as pd

from polyroute.base.components import digest

Verdict = Literal["first", "second", "both", "neither"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_Z_95 = 1.96


@dataclass(frozen=True)
class Disagreement:
    """A test question on which the route `choice` gave another answer than the reference.

    `key` is a fingerprint that a spreadsheet leaves alone. The rows' order and each row's sides follow from
    it, so that nothing which would unblind a sheet has to be stored.
    """

    key: str
    id: str
    language: str
    group: str
    choice: str

    @property
    def router_side(self) -> Verdict:
        return "first" if int(digest(self.key), 16) % 2 else "second"

    def lead(self, verdict: Verdict) -> int:
        """1 if only the router is right, -1 if only the reference is, and else 0."""
        if verdict in ("both", "neither"):
            return 0
        return 1 if verdict == self.router_side else -1


def disagreements_of(predictions: pd.DataFrame, run_id: str) -> list[Disagreement]:
    """In random order, so that the top of a sheet is a fair sample of it."""
    rows = predictions.loc[predictions["correct"] < 1, ["id", "language", "group", "choice"]]
    found = [Disagreement(f"k{digest([run_id, *row[:2]])}", *row) for row in rows.itertuples(index=False)]
    return sorted(found, key=lambda each: each.key)


def accuracy_difference(
    disagreements: Sequence[Disagreement], verdicts: Mapping[str, Verdict], questions: int
) -> tuple[float, tuple[float, float]]:
    """The router's accuracy less the reference's, with its 95% interval. `verdicts` are by key.

    It is the share of disagreements times the router's mean lead on those that were judged. The interval
    covers the draw of test questions, with copies as one, and each empty row as a coin toss.
    """
    if not disagreements:
        return 0.0, (-min(1, 3 / questions), min(1, 3 / questions))  # The rule of three.
    leads = [each.lead(verdicts[each.key]) for each in disagreements if each.key in verdicts]
    count, share, lead = len(disagreements), len(disagreements) / questions, fmean(leads)
    # One lead for each side keeps a few equal verdicts from looking certain.
    of_questions = share**2 * variance([*leads, 1, -1]) / count + lead**2 * share * (1 - share) / questions
    mean_group_size = sum(size**2 for size in Counter(each.group for each in disagreements).values()) / count
    of_empty_rows = share**2 * (1 / len(leads) - 1 / count)
    margin = _Z_95 * sqrt(of_questions * mean_group_size + of_empty_rows)
    difference = share * lead
    return difference, (max(-1, difference - margin), min(1, difference + margin))
