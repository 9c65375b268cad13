"""A table's cells as text, for the page, the terminal and LaTeX."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import groupby
from typing import Any

import pandas as pd

from polyroute.languages import get_language, language_name
from polyroute.report.content import ALL_LANGUAGES, ResultTable, Topic, rounded
from polyroute.results.wording import brief

# On paper, longer texts wrap.
WRAP_WIDTH = 30
# How the columns of these names are shown in any table. Other numbers have one decimal.
_FORMATS = {
    "calls": "{:.2f}",
    "tokens": "{:,.0f}",
    "characters": "{:,.0f}",
    "cost_per_1000": "${:,.2f}",
    "spread": "±{:.1f}",
    "confidence": "{:.2f}",
    "calibration_error": "{:.3f}",
    "quality": "{:.3g}",
    **dict.fromkeys(("p_value", "p_holm"), "{:.2g}"),
    **dict.fromkeys(("saving", "net_saving", "cost_share", "dear_calls", "fell_back"), "{:z.0f}%"),
}
# Columns whose name in the CSV file is no good heading.
_HEADINGS = {"dear_calls": "expensive calls"}


@dataclass(frozen=True)
class Grid:
    """Formatted cells, each (text, is best). `languages` has a code for each column that is a language's."""

    title: str
    header: list[str]
    numeric: list[bool]
    languages: list[str]
    rows: list[list[tuple[str, bool]]]
    topics: list[Topic]
    commands: list[str] = field(default_factory=list)

    @property
    def levels(self) -> list[tuple[str, int]]:
        """Spans over the header, as (resource level, width)."""
        spans = [code and get_language(code).resource for code in self.languages]
        return [(level, len(list(run))) for level, run in groupby(spans)] if any(spans) else []

    @property
    def language_key(self) -> str:
        return ", ".join(f"{code} {language_name(code)}" for code in self.languages if code)

    def width(self, column: int) -> int:
        """In characters, where a heading wraps between its words."""
        texts = [*self.header[column].split(), *(row[column][0] for row in self.rows)]
        return max(map(len, texts), default=0)

    def as_text(self) -> str:
        """The header and the rows in aligned columns: texts to the left, and numbers to the right."""
        lines = [self.header, *([text for text, _ in row] for row in self.rows)]
        cells = pd.DataFrame(lines)
        for column, is_numeric in enumerate(self.numeric):
            if not is_numeric:
                cells[column] = cells[column].str.ljust(cells[column].str.len().max())
        return "\n".join(
            line.rstrip() for line in (" " + cells).to_string(header=False, index=False).split("\n")
        )

    def panels(self, page_width: int) -> list["Grid"]:
        """The grid in even parts of at most so many characters, which each repeat the names of the rows."""
        widths = [min(self.width(column), WRAP_WIDTH) + 2 for column in range(len(self.header))]
        names = list(range(min([*self.numeric, True].index(True), 2)))

        def cut(width: int) -> list[list[int]]:
            parts = [names.copy()]
            for column in range(len(names), len(widths)):
                if parts[-1] != names and sum(widths[each] for each in (*parts[-1], column)) > width:
                    parts.append(names.copy())
                parts[-1].append(column)
            return parts

        if (count := len(cut(page_width))) == 1:
            return [self]
        # The narrowest cut into that many leaves no last part with a stray column or two.
        parts = next(parts for width in range(page_width + 1) if len(parts := cut(width)) == count)
        lead = f"{self.title}, part" if self.title else "Part"
        return [self._take(part, f"{lead} {number} of {count}") for number, part in enumerate(parts, 1)]

    def _take(self, columns: Sequence[int], title: str) -> "Grid":
        def pick(cells: Sequence[Any]) -> list[Any]:
            return [cells[column] for column in columns]

        by_column = {name: pick(getattr(self, name)) for name in ("header", "numeric", "languages")}
        return replace(self, title=title, rows=list(map(pick, self.rows)), **by_column)


def _text(table: ResultTable, name: str, value: Any, is_difference: bool) -> str:
    if pd.isna(value):
        return "" if is_difference or name in table.optional else table.blank
    if name in ("language", "worst_language") and value != ALL_LANGUAGES:
        return f"{language_name(value)} ({value})"
    if name == "model":
        return brief(value)
    if not isinstance(value, float):
        return str(value)
    default = "{:+z.1f}" if is_difference else _FORMATS.get(name, "{:z.1f}")
    return table.formats.get(name, default).format(rounded(name, value))


def _grid(table: ResultTable, frame: pd.DataFrame, title: str, hidden: Sequence[str]) -> Grid:
    places = frame.reindex(columns=list(Topic._fields), fill_value="")
    empty = [name for name in (*table.languages, *table.optional) if frame[name].isna().all()]
    commands = frame["command"].tolist() if "command" in frame else []
    frame = frame.drop(columns=[*hidden, *empty, *table.csv_only, "command"], errors="ignore")
    ranked = ~frame.index.isin([*table.unranked, *table.differences])
    marked = (*table.languages, "mean") if table.marks_best and ranked.sum() > 1 else ()
    columns = []
    for name in frame:
        texts = [_text(table, name, value, row in table.differences) for row, value in frame[name].items()]
        top = _text(table, name, frame.loc[ranked, name].max(), False) if name in marked else None
        columns.append(
            [(text, bool(counts and text == top)) for text, counts in zip(texts, ranked, strict=True)]
        )
    return Grid(
        title,
        header=[_HEADINGS.get(name, str(name).replace("_", " ")) for name in frame],
        numeric=[pd.api.types.is_numeric_dtype(frame[name]) for name in frame],
        languages=[str(name) if name in table.languages else "" for name in frame],
        rows=[list(row) for row in zip(*columns, strict=True)],
        topics=[Topic(*place) for place in places.itertuples(index=False)],
        commands=commands,
    )


def grids(table: ResultTable) -> Iterator[Grid]:
    """One per value of `table.by`, without the languages that it lacks."""
    if not table.by:
        yield _grid(table, table.frame, "", ())
        return
    for key, rows in table.frame.groupby(list(table.by), sort=False):
        names = [
            brief(str(value)) if name == "model" else str(value)
            for name, value in zip(table.by, key, strict=True)
        ]
        yield _grid(table, rows, " · ".join(filter(None, names)), table.by)
