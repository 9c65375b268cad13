"""The tables of stored responses as one frame, with a row per request."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import orjson
import pandas as pd

from polyroute.base.parallel import run_all
from polyroute.chat.calls import REFUSED
from polyroute.features import Cache
from polyroute.features.responses import package_version, reading_version
from polyroute.generation.adherence import Lapses, is_translating, lapses, parse_translation
from polyroute.records import Example, Question
from polyroute.report.columns import Columns
from polyroute.store.catalog import sample_ids, worth_workers
from polyroute.store.lines import response_key
from polyroute.table import Cell, Column, Gold, Table, identities, stored_languages
from polyroute.table.cached import CachedTable
from polyroute.tasks import SpanMetric, get_task

QUESTION = ["language", "id"]
KEYS = ["model", "dataset", "strategy", *QUESTION]
USAGE = ["calls", "tokens", "cost"]
# The most questions of one table whose texts are kept for the sample browser.
BROWSABLE = 1200
LAPSES = list(Lapses._fields)
# The most questions of one table whose replies are checked for lapses, which takes longer than scoring them.
CHECKED = 250
_MEASURES = ["correct", "unparsed", "truncated", "refused", "has_reasoning", "characters", *USAGE, *LAPSES]
_TEXTS = ["answer", "question", "translation", "reference", "cell"]
_DETAILS = ["key", "task", "subset", "host", "identities"]
_COLUMNS = [*KEYS, *_DETAILS, *_TEXTS, *_MEASURES]


def answers_agree(first: object, second: object, question: Question) -> bool:
    """Whether two cells of the `answer` column both hold an answer, and mean the same."""
    if not (isinstance(first, str) and isinstance(second, str)):
        return False
    return get_task(question.task).agree(first, second, question)


def english_reference(example: Example) -> str | None:
    """The question and its options, without letters, as `parse_translation` gives them."""
    english = example.reference
    return english.question_en and " ".join(" ".join([english.question_en, *english.options_en]).split())


def _described(cell: Cell, strategy: str) -> dict[str, Any]:
    example, response = cell
    record = {
        "key": response_key(example, response),
        "task": example.question.task,
        "subset": example.reference.subset,
        "host": response.host if response.calls else None,
        "truncated": response.truncated,
        "refused": response.finish_reason == REFUSED,
        "has_reasoning": bool(response.reasoning),
        "characters": len(response.text),
        "calls": response.calls,
        "tokens": response.tokens,
    }
    if is_translating(strategy):
        record |= {
            "translation": parse_translation(response, strategy),
            "reference": english_reference(example),
        }
    return record


def _lapses(table: Table) -> dict[tuple[int, int], dict[str, bool | None]]:
    """By question and route, the parts of its prompt that a reply skipped. An import's prompt is unknown."""
    shards = [column.shards.get(table.language) for column in table.columns]
    asked_by = {
        route: column.strategy
        for route, (column, shard) in enumerate(zip(table.columns, shards, strict=True))
        if shard and shard.header.prompt and column.strategy
    }
    versions = [shard and shard.path.name for shard in shards]
    checked = set(sample_ids(table.ids, CHECKED))
    cells = {
        (question, route): cell
        for question, route, cell in table.cells()
        if table.ids[question] in checked and route in asked_by
    }
    sources = [
        (cell.example.question, cell.response, versions[route], str(table.columns[route].route.place), route)
        for (_, route), cell in cells.items()
    ]
    found = table.cache.fetch(
        f"lapses-{reading_version()}-{package_version('polyroute.generation')}",
        sources,
        lambda part: [
            orjson.dumps(lapses(question, response, asked_by[route])._asdict())
            for question, response, *_, route in part
        ],
    )
    return dict(zip(cells, map(orjson.loads, found), strict=True))


def as_frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(records, columns=_COLUMNS)
    return frame.astype(dict.fromkeys(_MEASURES, float)).assign(failed=frame["key"].isna())


class _Scored(NamedTuple):
    """A table's frame as the cache holds it: its plain columns, and the two whose values are records."""

    plain: dict[str, np.ndarray]
    questions: list[Question | None]
    cells: list[Cell | None]

    @classmethod
    def of(cls, frame: pd.DataFrame) -> "_Scored":
        plain = {name: frame[name].to_numpy() for name in frame.columns.drop(["question", "cell"])}
        questions = [each if isinstance(each, Question) else None for each in frame["question"]]
        return cls(plain, questions, [each if isinstance(each, Cell) else None for each in frame["cell"]])

    def frame(self) -> pd.DataFrame:
        questions, cells = (np.fromiter(each, object, len(each)) for each in (self.questions, self.cells))
        return pd.DataFrame({**self.plain, "question": questions, "cell": cells})[[*_COLUMNS, "failed"]]


@dataclass(frozen=True)
class _Scoring:
    """The work of `score_table`, of which only `computed` takes long enough for a worker."""

    columns: Sequence[Column]
    dataset: str
    language: str
    cache: Cache
    gold: Gold
    limit: int | None
    browsable: int

    @cached_property
    def _place(self) -> CachedTable:
        settings = ["scores", self.dataset, self.gold, self.limit, self.browsable]
        return CachedTable(self.cache, self.columns, self.language, settings)

    def cached(self) -> _Scored | None:
        return self._place.read(_Scored)

    def computed(self) -> _Scored:
        place = self._place  # It is named before the shards are read, so that it notices any change to them.
        table = Table.read(self.columns, self.language, self.cache, self.limit)
        scored = _Scored.of(_scored_rows(table, self.dataset, self.gold, self.browsable))
        if not table.has_damage:
            place.write(scored)
        return scored


def score_table(
    columns: Sequence[Column],
    dataset: str,
    language: str,
    cache: Cache,
    gold: Gold,
    limit: int | None = None,
    browsable: int = 0,
) -> pd.DataFrame:
    """A row per request of one table, with its own usage alone.

    Where it `failed`, every measure is NaN. Where it has neither gold nor score, `correct` is NaN, and
    `question` is kept so that answers can still be compared. `browsable` questions keep their `cell`.
    """
    scoring = _Scoring(columns, dataset, language, cache, gold, limit, browsable)
    return (scoring.cached() or scoring.computed()).frame()


def _scored_rows(table: Table, dataset: str, gold: Gold, browsable: int) -> pd.DataFrame:
    columns, language = table.columns, table.language
    scores, ids, browsed = gold.scores(table), set(table.ids), set(sample_ids(table.ids, browsable))
    places = [
        dict(zip(KEYS, (c.route.model, dataset, c.route.stored_strategy, language), strict=False))
        for c in columns
    ]
    records: list[dict[str, Any]] = [
        {**place, "id": key}
        for place, failed in zip(places, table.failed, strict=True)
        for key in sorted(failed & ids)
    ]
    fingerprints = [example and identities(example) for example in table.examples]
    skipped = _lapses(table)
    measured = (values[table.exists].tolist() for values in (table.answers, scores, table.cost))
    for (question, route, cell), answer, score, cost in zip(table.cells(), *measured, strict=True):
        key = table.ids[question]
        records.append(
            {
                **places[route],
                **_described(cell, places[route]["strategy"]),
                **{"id": key, "answer": answer, "unparsed": answer is None, "correct": score},
                **skipped.get((question, route), {}),
                "cost": cost,
                "identities": fingerprints[question],
                "question": cell.example.question if math.isnan(score) else None,
                "cell": cell if key in browsed else None,
            }
        )
    return as_frame(records)


def score_columns(
    columns: Columns,
    cache: Cache,
    span_metric: SpanMetric,
    limit: int | None = None,
    jobs: int = 1,
    browsable: int = BROWSABLE,
) -> pd.DataFrame:
    """The rows of `score_table` for every model, dataset and language."""
    work, owners = [], []
    for model, dataset in sorted({place[:2] for place in columns}):
        own = {place: column for place, column in columns.items() if place[:2] == (model, dataset)}
        # A table also holds the routes of other models that its own routes read.
        needed = [
            (route.model, dataset, route.stored_strategy) for each in own.values() for route in each.needs
        ]
        joined = list((own | {place: columns[place] for place in needed if place in columns}).values())
        for language in stored_languages(list(own.values())):
            work.append(_Scoring(joined, dataset, language, cache, Gold(span_metric), limit, browsable))
            owners.append(model)
    cached = [each.cached() for each in work]
    missing = [each for each, found in zip(work, cached, strict=True) if found is None]
    shards = [c.shards[each.language] for each in missing for c in each.columns if each.language in c.shards]
    jobs = jobs if worth_workers(shards) else 1
    computed = iter(run_all(_Scoring.computed, [(each,) for each in missing], jobs, "scoring"))
    frames = [(found or next(computed)).frame() for found in cached]
    own_rows = [frame[frame["model"] == model] for frame, model in zip(frames, owners, strict=True)]
    return pd.concat(own_rows, ignore_index=True) if own_rows else as_frame([])
