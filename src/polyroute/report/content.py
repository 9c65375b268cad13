"""What the report holds: verdicts, and sections with their tables and pictures."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import pandas as pd
from matplotlib.figure import Figure

from polyroute.languages import display_order
from polyroute.results.run import Run
from polyroute.results.wording import tidy
from polyroute.stats import Difference, Estimate, holm

NOT_SERVABLE = "not servable"
# In a column of language codes, the row that is about them all.
ALL_LANGUAGES = "all languages"
GAIN_FORMATS = dict.fromkeys(("gain", "low", "high"), "{:+z.1f}")


def rounded(column: str, cell: Any) -> Any:
    """A cell as the CSV file holds it. A p-value may be far below what is elsewhere an error of rounding."""
    if not isinstance(cell, float):
        return cell
    return float(f"{cell:.6g}") if column in ("p_value", "p_holm") else tidy(cell)


class Topic(NamedTuple):
    """The model and dataset that something is about, by which the page filters. Blank stands for any."""

    model: str = ""
    dataset: str = ""


@dataclass(frozen=True)
class ResultTable:
    """The page shows one small table per value of the columns `by`; the CSV file holds all rows.

    `languages` names the columns to group by resource level. With `marks_best`, the best row in each is
    bold, leaving aside those whose index is in `unranked`. The page omits an `optional` column that is empty.
    The columns in `csv_only` are for scripts, and one named `command` holds a command to copy for each row.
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
    csv_only: tuple[str, ...] = ()
    # The content of its .tex file, if that has a layout of its own.
    latex: str | None = None


@dataclass(frozen=True, eq=False)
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


@dataclass(frozen=True)
class NamedChoice:
    """What a verdict says of one choice. `worst` names its worst language; it `loses` if that is clear.

    `name` is what the tables call it. `does` says it plainly, unless the verdict's advice already has.
    """

    role: str
    name: str
    result: str
    serving: Note
    worst: str = ""
    loses: bool = False
    does: str = ""


class Featured(NamedTuple):
    """The `method` of a run's results that leads a verdict, and its name in the tables."""

    run: Run
    method: str
    name: str


@dataclass(frozen=True)
class Verdict:
    """`languages` is set where it speaks of only some. `findings` say where translating helps.

    `table` is a small one, as rows of texts under a header. One that `is_minor` is shown by its advice alone
    at first. `warnings` and `notes` stand beside the choices, and `reasons` are folded away.
    """

    model: str
    dataset: str
    advice: str
    reasons: list[str]
    choices: list[NamedChoice] = field(default_factory=list)
    warnings: list[Note] = field(default_factory=list)
    languages: str = ""
    featured: Featured | None = None
    is_minor: bool = False
    notes: Sequence[Note] = ()
    findings: Sequence[str] = ()
    table: Sequence[Sequence[str]] = ()
    flow: Picture | None = None


@dataclass
class Section:
    """`missing` says what could not be shown, with the command that supplies it."""

    title: str
    introduction: str
    tables: list[ResultTable] = field(default_factory=list)
    pictures: list[Picture] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    pictures_first: bool = False

    @property
    def is_empty(self) -> bool:
        return not (self.tables or self.pictures or self.notes)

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


def in_points(estimate: Estimate | Difference, name: str = "gain") -> dict[str, float]:
    """A mean under this name, its bounds and its p-value, as the cells of a table."""
    shares = {name: estimate.mean, "low": estimate.low, "high": estimate.high}
    return {column: 100 * share for column, share in shares.items()} | {"p_value": estimate.p_value}


def with_holm(records: Sequence[dict[str, Any]], family: Sequence[str]) -> pd.DataFrame:
    """The records with `p_holm` after their `p_value`, corrected among those of the same `family`."""
    rows = pd.DataFrame(records)
    if len(rows):
        corrected = rows.groupby(list(family), sort=False)["p_value"].transform(holm)
        rows.insert(list(rows).index("p_value") + 1, "p_holm", corrected)
    return rows
