"""The table of one dataset and language."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyroute.base.components import digest
from polyroute.base.containers import chunks
from polyroute.features import Cache, FeatureSet
from polyroute.features.responses import parse_responses, reading_version
from polyroute.records import Example, Response
from polyroute.store.lines import response_key
from polyroute.table.batch import Floats, LabelledBatch, Names, make_batch
from polyroute.table.cells import Cell, Row, join
from polyroute.table.columns import Column, strategies_of
from polyroute.table.needs import needs_of
from polyroute.tasks import ParsedResponse, get_task
from polyroute.tasks.span import span_tokens

# Parsed responses and their words take several times the memory of their texts.
_CELLS_AT_ONCE = 12_000


@dataclass(frozen=True)
class Table:
    """Questions by routes. Its arrays are [question, route], with None or NaN where a cell does not exist.

    `failed` holds each column's ids whose request failed. `Labels.scores(table)` labels the cells.
    """

    columns: Sequence[Column]
    language: str
    ids: Sequence[str]
    rows: Sequence[Row]
    failed: Sequence[set[str]]
    # Such a table is not cached, so that each run names the damaged lines until they are mended.
    has_damage: bool = False
    cache: Cache = field(default_factory=Cache)

    @classmethod
    def read(
        cls, columns: Sequence[Column], language: str, cache: Cache | None = None, limit: int | None = None
    ) -> Self:
        """Return the table of every question that any column was asked, or of `limit` of them."""
        return cls(columns, language, *join(columns, language, limit), (cache or Cache()).within(language))

    def __len__(self) -> int:
        return len(self.ids)

    def where(self, keep: ArrayLike) -> Self:
        kept = np.flatnonzero(keep).tolist()
        return replace(self, ids=[self.ids[at] for at in kept], rows=[self.rows[at] for at in kept])

    def in_parts(self) -> list[Self]:
        """Return the table in parts that are small enough to parse at once."""
        size = max(1, _CELLS_AT_ONCE // len(self.columns))
        parts = zip(chunks(self.ids, size), chunks(self.rows, size), strict=True)
        return [replace(self, ids=ids, rows=rows) for ids, rows in parts]

    def with_questions(self, **changes: Any) -> Self:
        """Return the table with these fields of every question changed."""

        def changed(cell: Cell) -> Cell:
            question = replace(cell.example.question, **changes)
            return Cell(replace(cell.example, question=question), cell.response)

        return replace(self, rows=[[cell and changed(cell) for cell in row] for row in self.rows])

    def cells(self) -> Iterator[tuple[int, int, Cell]]:
        """Yield the question's position, the route's position and the cell, for each cell that exists."""
        for question, row in enumerate(self.rows):
            yield from ((question, route, cell) for route, cell in enumerate(row) if cell)

    @cached_property
    def exists(self) -> NDArray[np.bool_]:
        present = [[cell is not None for cell in row] for row in self.rows]
        return np.array(present, bool).reshape(len(self), len(self.columns))

    def spread(self, values: Sequence[Any], kind: type = float) -> NDArray[Any]:
        """Return an array by [question, route] of `values`, which are in the order of `cells`."""
        array = np.full(self.exists.shape, None, object)
        array[self.exists] = np.fromiter(values, object, len(values))
        return array.astype(kind)

    def responses_of(self, route: int) -> list[Response]:
        return [cell.response for row in self.rows if (cell := row[route])]

    def of_responses(self, measure: Callable[[Response], Any]) -> NDArray[np.floating]:
        return self.spread([measure(cell.response) for _, _, cell in self.cells()])

    @property
    def examples(self) -> list[Example | None]:
        """Each row's question, where any route answered it."""
        return [next((cell.example for cell in row if cell), None) for row in self.rows]

    @cached_property
    def parsed(self) -> list[ParsedResponse]:
        """The responses with their answers read, in the order of `cells`."""
        expected = [
            each.strategy.reply_language(self.language) if each.strategy else None for each in self.columns
        ]
        items = [(cell.example.question, cell.response, expected[route]) for _, route, cell in self.cells()]
        return parse_responses(items, self.cache)

    @cached_property
    def answers(self) -> NDArray[np.object_]:
        return self.spread([each.reading.answer for each in self.parsed], object)

    @cached_property
    def cost(self) -> NDArray[np.floating]:
        """Each cell's own cost in dollars, without the routes that it reads. NaN where it is unknown."""
        return self.spread([self.columns[route].price.of(cell.response) for _, route, cell in self.cells()])

    def labelled_batch(
        self, dataset: str, features: FeatureSet, scores: Floats, reference: int | None = None
    ) -> LabelledBatch:
        """Return the arrays to train on, of a table in which every cell exists.

        `scores` are the labels, and `reference` is the route that they measure agreement with, if any. The
        features are computed from `parsed` alone, which holds questions and responses, and no gold.
        """
        routes = [column.route for column in self.columns]
        needs = needs_of(routes, strategies_of(self.columns))
        examples = [each for each in self.examples if each]
        return LabelledBatch(
            dataset=dataset,
            batch=make_batch(features, [route.name for route in routes], self.parsed, self.cache, needs),
            ids=np.array(self.ids, object),
            text_keys=self._text_keys(examples),
            answers=self.answers,
            correct=scores,
            calls=self.of_responses(lambda response: response.calls),
            tokens=self.of_responses(lambda response: response.tokens),
            cost=self.cost,
            truncated=self.of_responses(lambda response: response.truncated),
            response_keys=self.spread([response_key(*cell) for _, _, cell in self.cells()], object),
            chance=np.array([get_task(each.question.task).chance(each.question) for each in examples], float),
            reference=reference,
            seconds=self.of_responses(lambda response: response.latency),
        )

    def _text_keys(self, examples: Sequence[Example]) -> Names:
        """Return fingerprints of each question's own text and its English one, or "" where it has none."""

        def fingerprints(texts: list[tuple[str | None, str]]) -> list[bytes]:
            return [digest(span_tokens(text, language)).encode() if text else b"" for text, language in texts]

        texts: list[tuple[str | None, str]] = []
        for example in examples:
            texts += [(example.question.text, self.language), (example.reference.question_en, "en")]
        found = self.cache.fetch(f"wordings-{reading_version()}", texts, fingerprints)
        return np.array([each.decode() for each in found], object).reshape(len(examples), 2)
