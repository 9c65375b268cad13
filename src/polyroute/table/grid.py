"""The table of one dataset and language."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from polyroute.features import Cache
from polyroute.features.responses import parse_responses
from polyroute.records import Example, Response
from polyroute.table.cells import Cell, Row, join
from polyroute.table.columns import Column
from polyroute.tasks import ParsedResponse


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
    cache: Cache = field(default_factory=Cache)

    @classmethod
    def read(
        cls, columns: Sequence[Column], language: str, cache: Cache | None = None, limit: int | None = None
    ) -> Self:
        """Every question that any column was asked, or `limit` of them."""
        return cls(columns, language, *join(columns, language, limit), (cache or Cache()).within(language))

    def __len__(self) -> int:
        return len(self.ids)

    def where(self, keep: ArrayLike) -> Self:
        kept = np.flatnonzero(keep).tolist()
        return replace(self, ids=[self.ids[at] for at in kept], rows=[self.rows[at] for at in kept])

    def with_questions(self, **changes: Any) -> Self:
        """The table with these fields of every question changed."""

        def changed(cell: Cell) -> Cell:
            question = replace(cell.example.question, **changes)
            return Cell(replace(cell.example, question=question), cell.response)

        return replace(self, rows=[[cell and changed(cell) for cell in row] for row in self.rows])

    def cells(self) -> Iterator[tuple[int, int, Cell]]:
        """Those that exist, row by row, each after its question's and its route's position."""
        for question, row in enumerate(self.rows):
            yield from ((question, route, cell) for route, cell in enumerate(row) if cell)

    @cached_property
    def exists(self) -> NDArray[np.bool_]:
        present = [[cell is not None for cell in row] for row in self.rows]
        return np.array(present, bool).reshape(len(self), len(self.columns))

    def spread(self, values: Sequence[Any], kind: type = float) -> NDArray[Any]:
        """The array of `values`, which are in the order of `cells`."""
        array = np.full(self.exists.shape, None, object)
        array[self.exists] = np.fromiter(values, object, len(values))
        return array.astype(kind)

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
