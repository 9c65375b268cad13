"""Stored responses as rows, with the answer that is read from each and its score."""

import math
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from polyroute.base.errors import UserError
from polyroute.exchange.entries import OWN_SCORING, Entry, entry_cells
from polyroute.features import Cache
from polyroute.records import Example, Question, Reference
from polyroute.routes import Route, split_sample
from polyroute.store.catalog import Store
from polyroute.store.lines import FailureLine, read_lines
from polyroute.store.selection import Selection
from polyroute.store.shard import Shard
from polyroute.table.cells import Cell, Row
from polyroute.table.columns import Column
from polyroute.table.grid import Table
from polyroute.table.labels import Gold
from polyroute.tasks import SpanMetric

if TYPE_CHECKING:
    import pandas as pd

# Each column, in order, with what its cells hold.
COLUMNS: dict[str, Any] = {
    **dict.fromkeys(("model", "dataset", "strategy", "language", "id", "task", "question"), str),
    "options": list[str],
    **dict.fromkeys(("context", "answer"), str),
    "other_answers": list[str],
    **dict.fromkeys(("response", "reasoning", "answer_read"), str),
    "score": float,
    **dict.fromkeys(("scored_by", "finish_reason", "error"), str),
    **dict.fromkeys(("calls", "prompt_tokens", "completion_tokens"), int),
    **dict.fromkeys(("cost", "latency"), float),
    "cost_is_computed": bool,
    **dict.fromkeys(("host", "subject", "category", "subset", "question_en"), str),
    "options_en": list[str],
    **dict.fromkeys(("context_en", "answer_en", "request"), str),
    "ignored_fields": list[str],
    "use": str,
    **dict.fromkeys(("streamed", "audited"), bool),
    "steps": list[str],
    **dict.fromkeys(("logprobs", "option_logprobs"), list[float]),
    **dict.fromkeys(("saw", "version", "model_settings", "strategy_settings", "wording"), str),
}


def _failures(store: Store, shard: Shard, ids: set[str]) -> Iterator[Entry]:
    """The store keeps no question with a failure, so it is taken from a route that answered it."""
    header, asked = shard.header, dict[str, Example]()
    for other in store.shards(None, header.dataset):
        if other.header.language == header.language and ids - asked.keys():
            asked = {key: example for key, (example, _) in other.read().rows.items()} | asked
    lines = (line for path in shard.files for _, line in read_lines(path, warn=False))
    errors = {line.id: str(line.error) for line in lines if isinstance(line, FailureLine)}
    for key in sorted(ids):
        example = asked.get(key) or Example(key, Question("", header.language, ""), Reference(""))
        yield Entry(header, example.with_score(None), None, errors[key] or "failed")


def _scored_cells(store: Store, shard: Shard, labels: Gold, cache: Cache) -> Iterator[dict[str, Any]]:
    """Those of a shard's responses, in the order in which they were stored, and then of its failures."""
    header, (rows, failed, _) = shard.header, shard.read()
    language = header.language
    column = Column(Route(header.strategy, header.model, *split_sample(header.strategy)), {language: shard})
    stored: list[Row] = [[Cell(*row)] for row in rows.values()]
    table = Table([column], language, list(rows), stored, [failed], cache=cache.within(language))
    for (_, _, cell), [answer], [score] in zip(
        table.cells(), table.answers, labels.scores(table).tolist(), strict=True
    ):
        cells = entry_cells(Entry(header, *cell)) | {"answer_read": answer}
        if not math.isnan(score):
            cells |= {"score": score, "scored_by": OWN_SCORING if cells["score"] is None else "recorded"}
        yield cells
    yield from map(entry_cells, _failures(store, shard, failed) if failed else ())


def response_rows(
    store: Store, selection: Selection, span_metric: SpanMetric = "contains", cache: Cache | None = None
) -> Iterator[dict[str, Any]]:
    """A row of `COLUMNS` for each response and each failed request, in every setup of a route.

    A route's setups come in the order in which they were last used, which importing the rows restores.
    """
    if not (shards := selection.shards(store)):
        raise UserError(f"{store.folder} holds no responses. Generate or import some, or check the folder.")
    shards.sort(key=lambda pair: (pair[0].header.identity[:4], pair[0].last_used))
    return (
        {name: cells.get(name) for name in COLUMNS} | {"version": version}
        for shard, version in tqdm(shards, desc="Reading answers", unit=" files", disable=None, delay=2)
        for cells in _scored_cells(store, shard, Gold(span_metric), cache or Cache())
    )


def rows_frame(rows: Iterable[dict[str, Any]]) -> "pd.DataFrame":
    """Rows of `COLUMNS` as a DataFrame, whose numeric columns can hold missing values."""
    import pandas as pd

    frame = pd.DataFrame(rows, columns=list(COLUMNS))
    numeric = {int: "Int64", float: "float64", bool: "boolean"}
    return frame.astype({name: numeric[kind] for name, kind in COLUMNS.items() if kind in numeric})


def _listed(names: str | Sequence[str] | None) -> Sequence[str]:
    return [names] if isinstance(names, str) else names or ()


def load_responses(
    root: str | Path = ".",
    model: str | Sequence[str] | None = None,
    dataset: str | Sequence[str] | None = None,
    routes: str | Sequence[str] | None = None,
    languages: str | Sequence[str] | None = None,
    span_metric: SpanMetric = "contains",
) -> "pd.DataFrame":
    """The stored responses as a DataFrame, with the rows and columns that `polyroute export` writes.

    `root` is the project's folder, or its store. A failed request has an `error`, and no score.
    """
    folder = Path(root).expanduser()
    store = Store(folder / "store" if (folder / "store").is_dir() else folder)
    selection = Selection(*map(_listed, (model, dataset, routes, languages)))
    return rows_frame(response_rows(store, selection, span_metric))
