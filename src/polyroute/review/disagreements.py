"""A run's held-out disagreements, each shown blind, and what verdicts on them say about accuracy."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Self, get_args

import pandas as pd

from polyroute.base.components import digest
from polyroute.results.comparison import Comparison, Outcome, describe_score
from polyroute.stats import Difference, reviewed_difference

Verdict = Literal["first", "second", "both", "neither"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_COLUMNS = ["id", "language", "group", "choice", "answer"]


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
    answer: str | None = None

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
    rows = predictions.loc[predictions["correct"] < 1, predictions.columns.intersection(_COLUMNS)]
    found = [
        Disagreement(f"k{digest([run_id, row.id, row.language])}", **row._asdict())
        for row in rows.itertuples(index=False)
    ]
    return sorted(found, key=lambda each: each.key)


@dataclass(frozen=True)
class Finding:
    """review.json: what the verdicts on a `run`'s disagreements say about its accuracy.

    `difference` is the router's accuracy minus the reference's, and `interval` its 95% interval.
    """

    run: str
    questions: int
    disagreements: int
    reviewed: int
    model_verdicts: int
    judge: str | None
    difference: float
    interval: list[float]

    @classmethod
    def of(
        cls,
        run_id: str,
        questions: int,
        disagreements: Sequence[Disagreement],
        verdicts: Mapping[str, Verdict],
        judges: Mapping[str, str],
    ) -> Self:
        """`verdicts` are by a disagreement's key, and so are the `judges`, the models that gave some."""
        leads = [each.lead(verdicts[each.key]) for each in disagreements if each.key in verdicts]
        difference, *interval = reviewed_difference(leads, [each.group for each in disagreements], questions)
        return cls(
            run=run_id,
            questions=questions,
            disagreements=len(disagreements),
            reviewed=len(verdicts),
            model_verdicts=len(judges),
            judge=" and ".join(sorted(set(judges.values()))) or None,
            difference=difference,
            interval=interval,
        )

    def describe(self, reference: str) -> str:
        """How many verdicts there are, and what they show. They give a difference, but neither accuracy."""
        low, high = self.interval
        gain = Difference(self.difference, low, high, p_value=math.nan, differing=self.disagreements)
        router, baseline = Outcome("The router", math.nan), Outcome(reference, math.nan)
        judged = f", {self.model_verdicts:,} of them by the model {self.judge}" if self.judge else ""
        return (
            f"{self.reviewed:,} of {self.disagreements:,} disagreements have a verdict{judged}.\n"
            f"{describe_score(Comparison(router, baseline, gain, self.questions, 'questions'))}"
        )
