"""A run's held-out disagreements, each shown blind, and what verdicts on them say about accuracy."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Literal, Self, get_args

import pandas as pd

from polyroute.base.components import digest
from polyroute.languages import display_order
from polyroute.results.comparison import Comparison, Outcome, describe_score
from polyroute.results.wording import aligned, points
from polyroute.stats import Difference, reviewed_difference

Verdict = Literal["first", "second", "both", "neither"]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
_COLUMNS = ["id", "language", "group", "choice", "answer", "use"]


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
    use: str | None = None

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


def _difference(
    questions: int, disagreements: Sequence[Disagreement], verdicts: Mapping[str, Verdict]
) -> tuple[float, float, float]:
    leads = [each.lead(verdicts[each.key]) for each in disagreements if each.key in verdicts]
    return reviewed_difference(leads, [each.group for each in disagreements], questions)


@dataclass(frozen=True)
class Part:
    """The finding for one use or language, or for a language within a use. None stands for all.

    Its `difference` and `interval` are None while none of its disagreements has a verdict.
    """

    use: str | None
    language: str | None
    questions: int
    disagreements: int
    reviewed: int
    difference: float | None
    interval: list[float] | None

    def cells(self) -> list[str]:
        result = "no verdict yet"
        if self.difference is not None and self.interval:
            result = f"{points(self.difference)} ({' to '.join(map(points, self.interval))})"
        counts = f"{self.questions:,}", f"{self.reviewed:,} of {self.disagreements:,}"
        return [self.use or "all", self.language or "all", *counts, result]


def parts_of(
    predictions: pd.DataFrame,
    uses: Collection[str],
    disagreements: Sequence[Disagreement],
    verdicts: Mapping[str, Verdict],
) -> Iterator[Part]:
    """The findings for each of these uses and each of its languages. Without uses, those by language."""
    each_use: list[str | None] = [*uses] or [None]
    for use in each_use:
        rows = predictions[predictions["use"] == use] if use else predictions
        of_use = [each for each in disagreements if use in (None, each.use)]
        counts = rows["language"].value_counts()
        sizes: dict[str | None, int] = {None: len(rows)} if use else {}
        if len(counts) > 1:
            sizes |= {code: int(counts[code]) for code in sorted(counts.index, key=display_order)}
        for language, questions in sizes.items():
            own = [each for each in of_use if language in (None, each.language)]
            reviewed = sum(each.key in verdicts for each in own)
            difference = interval = None
            if reviewed or not own:
                difference, *interval = _difference(questions, own, verdicts)
            yield Part(use, language, questions, len(own), reviewed, difference, interval)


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
    parts: list[Part] = field(default_factory=list)

    @classmethod
    def of(
        cls,
        run_id: str,
        questions: int,
        disagreements: Sequence[Disagreement],
        verdicts: Mapping[str, Verdict],
        judges: Mapping[str, str],
        parts: Sequence[Part] = (),
    ) -> Self:
        """`verdicts` are by a disagreement's key, and so are the `judges`, the models that gave some."""
        difference, *interval = _difference(questions, disagreements, verdicts)
        return cls(
            run=run_id,
            questions=questions,
            disagreements=len(disagreements),
            reviewed=len(verdicts),
            model_verdicts=len(judges),
            judge=" and ".join(sorted(set(judges.values()))) or None,
            difference=difference,
            interval=interval,
            parts=list(parts),
        )

    def table(self) -> Iterator[str]:
        """The lines of a table of its parts, if it has any."""
        if self.parts:
            heading = ["use", "language", "questions", "verdicts", "points more accurate (95% interval)"]
            rows = [heading, *(part.cells() for part in self.parts)]
            yield from aligned(rows if self.parts[0].use else [row[1:] for row in rows])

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
