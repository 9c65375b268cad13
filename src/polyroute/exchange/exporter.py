"""Stored responses as rows, with the answer that is read from each and its score."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tqdm import tqdm

from polyroute.base.errors import UserError
from polyroute.exchange.entries import OWN_SCORING, Entry, entry_cells
from polyroute.records import Example, Question, Reference
from polyroute.store.catalog import Store
from polyroute.store.lines import FailureLine, read_lines
from polyroute.store.selection import Selection
from polyroute.store.shard import Shard
from polyroute.tasks import SpanMetric, grade, read_answer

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
    "audited": bool,
    "steps": list[str],
    **dict.fromkeys(("logprobs", "option_logprobs"), list[float]),
    **dict.fromkeys(("saw", "version", "model_settings", "strategy_settings", "wording"), str),
}


def _asked_elsewhere(store: Store, shard: Shard, ids: set[str]) -> dict[str, Example]:
    """The store keeps no question with a failure, so it is taken from a route that answered it."""
    header, found = shard.header, dict[str, Example]()
    for other in store.shards(None, header.dataset):
        if other.header.language == header.language and ids - found.keys():
            answered = other.read().rows
            found = {key: answered[key][0] for key in ids & answered.keys()} | found
    return {key: replace(each, reference=replace(each.reference, score=None)) for key, each in found.items()}


def _entries(store: Store, shard: Shard) -> Iterator[Entry]:
    header, (rows, failed) = shard.header, shard.read()
    yield from (Entry(header, example, response) for example, response in rows.values())
    if failed:
        lines = (line for path in shard.files for _, line in read_lines(path, warn=False))
        errors = {line.id: str(line.error) for line in lines if isinstance(line, FailureLine)}
        asked, unknown = _asked_elsewhere(store, shard, failed), Question("", header.language, "")
        for key in sorted(failed):
            example = asked.get(key) or Example(key, unknown, Reference(""))
            yield Entry(header, example, None, errors[key] or "failed")


def _row(entry: Entry, version: str, span_metric: SpanMetric) -> dict[str, Any]:
    question, reference = entry.example.question, entry.example.reference
    answer = score = None
    if entry.response is not None:
        answer = read_answer(entry.response.text, question).answer
        score = grade(answer, reference, question, span_metric)
    scored_by = None if score is None else OWN_SCORING if reference.score is None else "recorded"
    cells = entry_cells(entry) | {
        "answer_read": answer,
        "score": score,
        "scored_by": scored_by,
        "version": version,
    }
    return {name: cells[name] for name in COLUMNS}


def response_rows(
    store: Store, selection: Selection, span_metric: SpanMetric = "contains"
) -> Iterator[dict[str, Any]]:
    """A row of `COLUMNS` for each response and each failed request, in every version of a route.

    A route's versions come in the order in which they were last used, which importing the rows restores.
    """
    if not (shards := selection.shards(store)):
        raise UserError(f"{store.folder} holds no responses. Generate or import some, or check the folder.")
    shards.sort(key=lambda pair: (pair[0].header.identity[:4], pair[0].last_used))
    return (
        _row(entry, version, span_metric)
        for shard, version in tqdm(shards, desc="Reading answers", unit=" files", disable=None, delay=2)
        for entry in _entries(store, shard)
    )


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
    import pandas as pd

    folder = Path(root).expanduser()
    store = Store(folder / "store" if (folder / "store").is_dir() else folder)
    selection = Selection(*map(_listed, (model, dataset, routes, languages)))
    frame = pd.DataFrame(response_rows(store, selection, span_metric), columns=list(COLUMNS))
    numeric = {int: "Int64", float: "float64", bool: "boolean"}
    return frame.astype({name: numeric[kind] for name, kind in COLUMNS.items() if kind in numeric})
