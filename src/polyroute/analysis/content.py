"""What a section of the report holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import pandas as pd
from matplotlib.figure import Figure

from polyroute.languages import display_order


@dataclass(frozen=True)
class Table:
    """The page shows one small table per value of the columns `by`; the CSV and LaTeX files hold all rows.

    `languages` names the columns to group by resource level. Within them, the best row is bold, apart
    from an oracle's.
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


@dataclass(frozen=True)
class Picture:
    name: str
    caption: str
    figure: Figure


@dataclass
class Section:
    """`missing` says what could not be shown, with the command that supplies it."""

    title: str
    introduction: str
    tables: list[Table] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)


def by_language(
    name: str, caption: str, rows: pd.DataFrame, index: Sequence[str], by: Sequence[str], folded: bool = False
) -> Table:
    """`rows` has `language` and `accuracy`. It becomes a column per language, and their mean, in percent."""
    order = rows[list(index)].drop_duplicates()
    wide = 100 * rows.pivot_table(index=list(index), columns="language", values="accuracy")
    languages = sorted(wide.columns, key=display_order)
    wide = wide[languages].assign(mean=wide.mean(axis=1)).rename_axis(columns=None)
    frame = order.join(wide, on=list(index))
    return Table(name, caption, frame, tuple(by), tuple(languages), folded=folded, marks_best=True)
