"""What a section of the report holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from polyroute.languages import display_order

NOT_SERVABLE = "not servable"


class Topic(NamedTuple):
    """The model and dataset that something is about, by which the page filters. Blank stands for any."""

    model: str = ""
    dataset: str = ""


@dataclass(frozen=True)
class ResultTable:
    """The page shows one small table per value of the columns `by`; the CSV file holds all rows.

    `languages` names the columns to group by resource level. With `marks_best`, the best row in each is
    bold, leaving aside those whose index is in `unranked`. The page omits an `optional` column that is empty.
    """

    name: str
    caption: str
    frame: pd.DataFrame
    by: tuple[str, ...] = ()
    languages: tuple[str, ...] = ()
    formats: dict[str, str] = field(default_factory=dict)
    blank: str = "–"
    folded: bool = False
    marks_best: bool = False
    unranked: tuple[int, ...] = ()
    optional: tuple[str, ...] = ()
    # The rows that hold differences, and so show a sign.
    differences: tuple[int, ...] = ()


@dataclass(frozen=True)
class Picture:
    """`cells` holds a heatmap's numbers, which a narrow screen shows as a shaded table in its place."""

    name: str
    caption: str
    figure: Figure
    topic: Topic = field(default_factory=Topic)
    cells: pd.DataFrame | None = None


class Note(NamedTuple):
    """A sentence or two. Code stands between backticks, and `command` is shown whole, to be copied."""

    text: str
    topic: Topic = Topic()
    command: str = ""


@dataclass
class Section:
    """`missing` says what could not be shown, with the command that supplies it."""

    title: str
    introduction: str
    tables: list[ResultTable] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)

    def add_table(self, name: str, caption: str, rows: Any, by: Sequence[str] = (), **options: Any) -> None:
        """Adds a frame or a list of records as a table, unless there are no rows."""
        if len(rows):
            self.tables.append(ResultTable(name, caption, pd.DataFrame(rows), tuple(by), **options))


def by_language(
    name: str, caption: str, rows: pd.DataFrame, index: Sequence[str], by: Sequence[str], folded: bool = False
) -> ResultTable:
    """`rows` has `language` and `accuracy`. It becomes a column per language, and their mean, in percent."""
    order = rows[list(index)].drop_duplicates().reset_index(drop=True)
    wide = 100 * rows.pivot_table(index=list(index), columns="language", values="accuracy")
    languages = sorted(wide.columns, key=display_order)
    wide = wide[languages].assign(mean=wide.mean(axis=1)).rename_axis(columns=None)
    frame = order.join(wide, on=list(index))
    return ResultTable(name, caption, frame, tuple(by), tuple(languages), folded=folded, marks_best=True)
