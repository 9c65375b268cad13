"""Cheap signs that a response is right or wrong, none of which needs the gold answer."""

from functools import cached_property
from typing import Any

from polyroute.features.base import MISSING, FeatureGroup, Reply, Row, reader_version
from polyroute.features.evidence import calculation, general, selection

_BY_TASK = {
    "number": calculation.number_signals,
    "choice": selection.choice_signals,
    "span": selection.span_signals,
}
_COLUMNS = (*general.COLUMNS, *calculation.COLUMNS, *selection.COLUMNS)


class Evidence(FeatureGroup):
    title = "Evidence"

    @property
    def columns(self) -> tuple[str, ...]:
        return _COLUMNS

    @cached_property
    def cache_name(self) -> str:
        return f"{super().cache_name}-{reader_version()}"

    def source(self, reply: Reply) -> Any:
        return reply

    def row(self, source: Reply) -> Row:
        signals = general.signals(source) | _BY_TASK[source.question.task](source)
        return [signals.get(column, MISSING) for column in _COLUMNS]
