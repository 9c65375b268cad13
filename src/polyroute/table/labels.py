"""Where a cell's score comes from: gold or a grader, or agreement with a reference route."""

from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from polyroute.generation.agreement import agreement_key, read_agreements
from polyroute.records import Example
from polyroute.table.cells import Cell
from polyroute.table.grid import Table
from polyroute.tasks import SpanMetric, agree, get_task, grade


class Labels(ABC):
    """A way to score a table's cells from 0 to 1."""

    @abstractmethod
    def known(self, table: Table) -> NDArray[np.bool_]:
        """Return which cells can be scored. It reads no answer, so it is quick."""

    @abstractmethod
    def scores(self, table: Table) -> NDArray[np.floating]:
        """Return each cell's score, or NaN."""

    @abstractmethod
    def why_unknown(self, tasks: Collection[str]) -> str:
        """Say what questions of these tasks lack and how to supply it, in words that follow "N questions"."""


@dataclass(frozen=True)
class Gold(Labels):
    """A grader's or a recorded score, or else the answer's against the gold."""

    span_metric: SpanMetric = "contains"

    def known(self, table: Table) -> NDArray[np.bool_]:
        examples = [cell.example for _, _, cell in table.cells()]
        has_gold = [each.reference.golds and not get_task(each.question.task).free_form for each in examples]
        has_score = [each.reference.score is not None for each in examples]
        return table.spread(has_gold, bool) | table.spread(has_score, bool)

    def scores(self, table: Table) -> NDArray[np.floating]:
        return table.spread(
            [
                grade(table.answers[question, route], example.reference, example.question, self.span_metric)
                for question, route, (example, _) in table.cells()
            ]
        )

    def why_unknown(self, tasks: Collection[str]) -> str:
        without_gold = "Or train on agreement with your best route: reference=MODEL/STRATEGY policy=economy."
        if any(get_task(task).free_form for task in tasks):
            return (
                "have no score. Free text needs a grader: run `polyroute grade`, or import the responses "
                f"with a `score` from 0 to 1. {without_gold}"
            )
        return (
            "have no gold answer and no score, and a router learns from which responses were right. Give "
            "your file an `answer` column and run generate again, which buys nothing twice, or import the "
            f"responses with a `score` from 0 to 1. {without_gold}"
        )


@dataclass(frozen=True)
class ReferenceAgreement(Labels):
    """Whether a cell gives the answer of the column at `reference`. It reads no gold, and is not accuracy.

    A reply without an answer agrees with nothing. Free text takes the score that `grade reference=` stored.
    """

    reference: int
    reference_name: str

    def _judged(self, table: Table) -> NDArray[np.floating]:
        """Return whether a grader scored each response's agreement above a half, or NaN without a score."""
        shard = table.columns[self.reference].shards.get(table.language)
        stored = read_agreements(shard)[1] if shard else {}

        def judged(cell: Cell, theirs: Cell | None) -> bool | None:
            key = stored and theirs and agreement_key(cell.example.question, cell.response, theirs.response)
            return stored[key] > 0.5 if key and key in stored else None

        return table.spread([judged(cell, table.rows[at][self.reference]) for at, _, cell in table.cells()])

    def _needs_judge(self, table: Table) -> NDArray[np.bool_]:
        free = [
            each is not None and not get_task(each.question.task).has_firm_agreement
            for each in table.examples
        ]
        return np.array(free, bool)[:, None] & (np.arange(len(table.columns)) != self.reference)

    def known(self, table: Table) -> NDArray[np.bool_]:
        is_paired = table.exists & table.exists[:, [self.reference]]
        return is_paired & ~(self._needs_judge(table) & np.isnan(self._judged(table)))

    def scores(self, table: Table) -> NDArray[np.floating]:
        def agrees(question: int, route: int, example: Example) -> bool:
            own, theirs = table.answers[question, route], table.answers[question, self.reference]
            return route == self.reference or agree(own, theirs, example.question)

        equal = table.spread(
            [agrees(question, route, cell.example) for question, route, cell in table.cells()]
        )
        scores = np.where(self._needs_judge(table), self._judged(table), equal)
        return np.where(self.known(table), scores, np.nan)

    def why_unknown(self, tasks: Collection[str]) -> str:
        return (
            "are free text, and shared words are too weak a sign of agreement to promise on. Let a judge "
            f"model compare the replies: `polyroute grade reference={self.reference_name} model=JUDGE "
            "max_cost=5`, or your own function, with grader=function grader.function=MODULE.NAME."
        )
