"""The routers' results as LaTeX in the layout of the paper's Table 2, with one table for each model."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import pandas as pd

from polyroute.base.containers import grouped
from polyroute.languages import display_order
from polyroute.report.export import LATEX_WIDTH, latex_cell, latex_text
from polyroute.report.grids import Grid
from polyroute.report.scoreboards import Entry, Scoreboard
from polyroute.report.study import Study
from polyroute.results.wording import brief, percent, tidy

# The paper's benchmarks, in its order.
_TITLES = {
    "global_mmlu": "Global-MMLU",
    "mmlu_prox": "MMLU-ProX",
    "xquad": "XQuAD",
    "mcsqa": "mCSQA",
    "xcopa": "XCOPA",
}
# A longer name wraps.
_WIDEST_NAME = 22
_GREEN, _ORANGE, _GREY = "0.91,0.97,0.91", "1,0.95,0.87", "0.93,0.93,0.93"
_PREAMBLE = r"% Table 2 in the paper's layout. Needs booktabs, and for colours \usepackage[table]{xcolor}."


@dataclass(frozen=True)
class _Block:
    """One dataset's rows: the routers, after their routes and before their oracles."""

    board: Scoreboard
    entries: list[Entry]

    @property
    def title(self) -> str:
        return _TITLES.get(self.board.topic.dataset, self.board.topic.dataset)

    @property
    def is_in_domain(self) -> bool:
        return self.board.test_set.startswith("in domain")

    @property
    def order(self) -> tuple[bool, int]:
        dataset = self.board.topic.dataset
        return not self.is_in_domain, [*_TITLES, dataset].index(dataset)

    @property
    def description(self) -> str:
        """Its questions, and the best untrained rule, for which the layout has no row."""
        text = f"{self.title}: {self.board.test_set}"
        if rule := max(self.board.of_kind("untrained"), key=self.board.accuracy, default=None):
            text += f"; untrained {rule.name} averages {percent(self.board.accuracy(rule))}"
        return f"{text}."

    def colours(self) -> list[str]:
        own = _GREEN if self.is_in_domain else _ORANGE
        return [_GREY if entry.kind == "oracle" else own for entry in self.entries]

    def rows(self, languages: Sequence[str]) -> Iterator[list[tuple[str, bool]]]:
        scores = self.board.by_language.loc[[entry.name for entry in self.entries]]
        table = scores.reindex(columns=languages).assign(mean=scores.mean(axis=1))
        best = table[[entry.servable and entry.kind != "oracle" for entry in self.entries]].max()
        for at, entry in enumerate(self.entries):
            cells = [(self.title if at == len(self.entries) // 2 else "", False), (_method(entry), False)]
            for share, top in zip(table.iloc[at], best, strict=True):
                is_best = entry.kind != "oracle" and pd.notna(share) and _figure(share) == _figure(top)
                cells.append((_figure(share), is_best))
            yield cells


def _figure(share: float) -> str:
    return "–" if pd.isna(share) else f"{tidy(100 * share):.1f}"


def _method(entry: Entry) -> str:
    if entry.kind == "router" and "(" not in entry.name:
        return f"Classifier {entry.name}"
    return entry.name.capitalize() if entry.name in ("native", "translate", "oracle") else entry.name


def _blocks(study: Study, boards: Sequence[Scoreboard]) -> Iterator[_Block]:
    """Ablations and outdated routers are left to the CSV file, unless there are no others."""
    current = [run for run in study.routers if run not in study.outdated and not study.is_experiment(run)]
    for board in boards:
        if runs := [run for run in board.routers if run in current or not current]:
            routes = board.routes_among([route for run in runs for route in run.routes])
            places = [{route.place for route in run.routes} for run in runs]
            oracles = [each for each in board.of_kind("oracle") if {r.place for r in each.routes} in places]
            yield _Block(board, [*routes, *(board.routers[run] for run in runs), *oracles])


def _tabular(grid: Grid, blocks: Sequence[_Block]) -> Iterator[str]:
    names = ["l" if grid.width(at) <= _WIDEST_NAME else "p{11em}" for at in (0, 1)]
    layout = "".join(names) + "c" * sum(grid.numeric)
    yield rf"\begin{{tabular}}{{{layout}}}"
    yield r"\toprule"
    spans, rules, start = [], "", 1
    for level, width in grid.levels:
        is_named = level not in ("", "unknown")
        suffix = "-Resource" if width > 2 else ""  # Over fewer columns, it would push them apart.
        title = latex_cell(level.capitalize() + suffix, True) if is_named else ""
        spans.append(rf"\multicolumn{{{width}}}{{c}}{{{title}}}")
        rules += rf"\cmidrule(lr){{{start}-{start + width - 1}}}" if is_named else ""
        start += width
    if rules:
        yield " & ".join(spans) + rf" \\ {rules}"
    yield " & ".join(latex_cell(name, True) for name in grid.header) + r" \\"
    rows = iter(grid.rows)
    for block in blocks:
        yield r"\midrule"
        for colour in block.colours():
            yield (
                rf"\rowcolor[rgb]{{{colour}}} "
                + " & ".join(latex_cell(*cell) for cell in next(rows))
                + r" \\"
            )
    yield r"\bottomrule"
    yield r"\end{tabular}"


def _table(model: str, blocks: Sequence[_Block]) -> Iterator[str]:
    languages = sorted({code for block in blocks for code in block.board.by_language}, key=display_order)
    grid = Grid(
        title="",
        header=["Dataset", "Method", *map(str.upper, languages), "Avg"],
        numeric=[False, False, *[True] * (len(languages) + 1)],
        languages=["", "", *languages, ""],
        rows=[row for block in blocks for row in block.rows(languages)],
        topics=[],
    )
    caption = (
        f"Accuracy (%) of {brief(model)} on in-domain (green) and out-of-domain (orange) test questions. "
        "Best results are bold. Oracle is right where at least one route is, and a router is named "
        f"policy/classifier. {' '.join(block.description for block in blocks)}"
    )
    # Its columns stand closer than those of the other tables, so that the paper's ten languages fit.
    for panel in grid.panels(LATEX_WIDTH + len(grid.header)):
        yield r"\begin{table*}[t]"
        yield r"\centering\small\setlength{\tabcolsep}{3pt}\providecommand{\rowcolor}[2][]{}"
        yield from _tabular(panel, blocks)
        yield rf"\caption{{{latex_text(f'{panel.title}. {caption}' if panel.title else caption)}}}"
        yield r"\end{table*}"


def in_papers_layout(study: Study, boards: Sequence[Scoreboard]) -> str:
    by_model = grouped(_blocks(study, boards), lambda block: block.board.topic.model)
    lines = [_PREAMBLE]
    for model, blocks in by_model.items():
        lines += _table(model, sorted(blocks, key=lambda block: block.order))
    return "\n".join(lines) + "\n"
