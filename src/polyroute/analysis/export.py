"""Tables as CSV, LaTeX and cells for the page; figures as PNG and PDF. Text stays text in each."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import pandas as pd
from matplotlib import rc_context

from polyroute.analysis.content import Picture, Table
from polyroute.analysis.figures import STYLE
from polyroute.components import digest
from polyroute.languages import get_language

_LATEX = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--"}
)
_FORMULA = re.compile(r"\s*[=+@-](?!\d+(?:\.\d+)?$)|[\t\r]")


@dataclass(frozen=True)
class Grid:
    """Formatted cells, each (text, is best). `levels` spans the header with (resource level, width)."""

    title: str
    header: list[str]
    numeric: list[bool]
    levels: list[tuple[str, int]]
    rows: list[list[tuple[str, bool]]]


def _grid(table: Table, frame: pd.DataFrame, title: str) -> Grid:
    numeric = [pd.api.types.is_numeric_dtype(frame[name]) for name in frame]
    rivals = frame[~frame["method"].str.startswith("oracle")] if "method" in frame else frame
    marked = (*table.languages, "mean") if table.marks_best and title and len(rivals) > 1 else ()
    columns = []
    for name in frame:
        default = "{:.1f}" if pd.api.types.is_float_dtype(frame[name]) else "{}"
        texts = [
            table.blank if pd.isna(v) else table.formats.get(name, default).format(v) for v in frame[name]
        ]
        best = (
            frame.index.isin(rivals.index) & (frame[name].round(1) == round(rivals[name].max(), 1))
            if name in marked
            else None
        )
        columns.append(list(zip(texts, [False] * len(texts) if best is None else best, strict=True)))
    spans = [get_language(name).resource if name in table.languages else "" for name in frame]
    levels = [(level, len(list(run))) for level, run in groupby(spans)] if any(spans) else []
    header = [str(name).replace("_", " ") for name in frame]
    return Grid(title, header, numeric, levels, [list(row) for row in zip(*columns, strict=True)])


def grids(table: Table) -> Iterator[Grid]:
    """One per value of `table.by`, without the languages that it lacks."""
    frame = table.frame.reset_index(drop=True)
    if not table.by:
        yield _grid(table, frame, "")
        return
    for key, rows in frame.groupby(list(table.by), sort=False):
        absent = [name for name in table.languages if rows[name].isna().all()]
        yield _grid(table, rows.drop(columns=[*table.by, *absent]), " · ".join(filter(None, map(str, key))))


def _escape(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX)


def _tabular(grid: Grid) -> str:
    spans = [rf"\multicolumn{{{width}}}{{c}}{{{level}}}" for level, width in grid.levels]
    title = [rf"\multicolumn{{{len(grid.header)}}}{{l}}{{{_escape(grid.title)}}}"] if grid.title else []
    head = [row for row in (title, spans, [_escape(name) for name in grid.header]) if row]
    body = [
        [rf"\textbf{{{_escape(text)}}}" if best else _escape(text) for text, best in row] for row in grid.rows
    ]
    top, rest = ("".join(" & ".join(row) + " \\\\\n" for row in rows) for rows in (head, body))
    layout = "".join("r" if numeric else "l" for numeric in grid.numeric)
    return (
        f"\\begin{{tabular}}{{{layout}}}\n\\toprule\n{top}\\midrule\n{rest}\\bottomrule\n\\end{{tabular}}\n"
    )


def _inert(cell: object) -> object:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe precedes it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_table(table: Table, folder: Path) -> None:
    folder.mkdir(exist_ok=True)
    table.frame.map(_inert).rename(columns=_inert).to_csv(folder / f"{table.name}.csv", index=False)
    latex = "\n".join([f"% {_escape(table.caption)} Needs booktabs.", *map(_tabular, grids(table))])
    (folder / f"{table.name}.tex").write_text(latex, "utf-8")


def write_picture(picture: Picture, folder: Path) -> Path:
    """Returns the PNG's path."""
    folder.mkdir(exist_ok=True)
    name = re.sub(r"[^a-z0-9.-]+", "_", picture.name.lower())[:100]
    if (folder / f"{name}.png").exists():
        name += f"_{digest(picture.name)[:6]}"
    with rc_context(STYLE):
        picture.figure.savefig(folder / f"{name}.pdf")
        picture.figure.savefig(folder / f"{name}.png", dpi=130)
    return folder / f"{name}.png"
