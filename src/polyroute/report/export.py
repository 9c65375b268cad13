"""Tables as CSV and LaTeX, and figures as PNG and PDF. Text stays text in each."""

import re
from collections.abc import Iterable
from pathlib import Path

from matplotlib import rc_context

from polyroute.base.components import digest
from polyroute.report.content import Picture, ResultTable, rounded
from polyroute.report.figures import STYLE
from polyroute.report.grids import WRAP_WIDTH, Grid, grids

# A bare [ or * would extend the command that ends the row before.
_LATEX_ESCAPES = str.maketrans(
    {mark: f"\\{mark}" for mark in "&%$#_{}"}
    | {mark: f"{{{mark}}}" for mark in "[*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "–": "--"}
)
# About as many characters as fit across A4 in \small, with two between columns.
LATEX_WIDTH = 100
# A PDF is for a paper, whose text is in Times. That font is also embedded in a quarter of the time.
_PAPER_FONT = {"font.sans-serif": ["STIXGeneral"]}
_FORMULA = re.compile(r"\s*[=+@-](?!\d+(?:\.\d+)?$)|[\t\r]")


def latex_text(text: str) -> str:
    return " ".join(text.split()).translate(_LATEX_ESCAPES)


def _heading(name: str, numeric: bool) -> str:
    """A heading with a word on each line, so that it is no wider than it must be."""
    words = r"\\".join(map(latex_text, name.split()))
    return rf"\shortstack[{'r' if numeric else 'l'}]{{{words}}}" if " " in name else words


def latex_cell(text: str, is_best: bool) -> str:
    return rf"\textbf{{{latex_text(text)}}}" if is_best else latex_text(text)


def _column_format(grid: Grid, column: int) -> str:
    if grid.numeric[column]:
        return "r"
    return "l" if grid.width(column) <= WRAP_WIDTH else f"p{{{WRAP_WIDTH // 2}em}}"


def _spanning(text: str, columns: int) -> str:
    return rf"\multicolumn{{{columns}}}{{c}}{{{text}}}" if columns > 1 else text


def _latex_rows(rows: Iterable[Iterable[str]]) -> list[str]:
    return [" & ".join(row) + r" \\" for row in rows]


def _tabular(grid: Grid) -> str:
    """A booktabs table, headed by its title, its languages' resource levels and its columns' names."""
    headings = list(map(_heading, grid.header, grid.numeric))
    title = [(latex_text(grid.title), len(headings))] if grid.title else []
    spans = [[_spanning(*span) for span in row] for row in (title, grid.levels) if row]
    cells = [[latex_cell(*cell) for cell in row] for row in grid.rows]
    layout = "".join(_column_format(grid, column) for column in range(len(grid.header)))
    lines = [
        rf"\begin{{tabular}}{{{layout}}}",
        r"\toprule",
        *_latex_rows([*spans, headings]),
        r"\midrule",
        *_latex_rows(cells),
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return "\n".join(lines) + "\n"


def _csv_cell(cell: object) -> object:
    """A spreadsheet runs a cell that begins like a formula, unless an apostrophe precedes it."""
    return f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell


def write_table(table: ResultTable, folder: Path, shown: Iterable[Grid] = ()) -> tuple[Path, Path]:
    """Returns the CSV and the LaTeX file. `shown` are the table's grids, if they are at hand."""
    folder.mkdir(exist_ok=True)
    csv, latex = folder / f"{table.name}.csv", folder / f"{table.name}.tex"
    cells = table.frame.astype(object)
    cells.iloc[:, :] = [list(map(_csv_cell, map(rounded, cells.columns, row))) for row in cells.to_numpy()]
    cells.rename(columns=_csv_cell).to_csv(csv, index=False)
    tabulars = [_tabular(panel) for grid in shown or grids(table) for panel in grid.panels(LATEX_WIDTH)]
    latex.write_text(
        table.latex or "\n".join([f"% {latex_text(table.caption)} Needs booktabs.", *tabulars]), "utf-8"
    )
    return csv, latex


def write_picture(picture: Picture, folder: Path) -> Path:
    """Returns the PNG's path. The PDF is beside it."""
    folder.mkdir(exist_ok=True)
    name = re.sub(r"[^a-z0-9.-]+", "_", picture.name.lower())[:100]
    while (folder / f"{name}.png").exists():
        name += f"_{digest(picture.name)[:6]}"
    with rc_context(STYLE):
        # With a layout engine, each save would first draw the whole figure once more.
        if engine := picture.figure.get_layout_engine():
            engine.execute(picture.figure)
        picture.figure.set_layout_engine(None)
        picture.figure.savefig(folder / f"{name}.png", dpi=150)
    with rc_context(STYLE | _PAPER_FONT):
        picture.figure.savefig(folder / f"{name}.pdf")
    return folder / f"{name}.png"
