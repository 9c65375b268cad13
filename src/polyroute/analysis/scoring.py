"""From the store to one table, with a row per request."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from polyroute.analysis.translations import english_reference, is_translating, parse_translation
from polyroute.base.parallel import run_all
from polyroute.calls import REFUSED
from polyroute.features import Cache
from polyroute.features.responses import parse_responses
from polyroute.generation.strategies import Materials, Native, Strategy
from polyroute.money import Price
from polyroute.records import Example, Response
from polyroute.routes import Route
from polyroute.store import IMPORTED, Shard
from polyroute.store.catalog import sample_ids, worth_workers
from polyroute.store.lines import response_key
from polyroute.tasks import SpanMetric, grade

KEYS = ["model", "dataset", "strategy", "language", "id"]
USAGE = ["calls", "tokens", "cost"]
_MEASURES = ["correct", "unparsed", "truncated", "refused", "has_reasoning", "characters", *USAGE]
_DETAILS = ["key", "task", "subset", "answer", "question", "translation", "reference", "host"]
# A stored route's model, dataset and strategy.
Place = tuple[str, str, str]


@dataclass(frozen=True)
class RouteTerms:
    """How a stored route is asked and priced. `strategy` is None for an import that no preset describes."""

    strategy: Strategy | None = None
    price: Price = field(default_factory=Price)

    @property
    def servable(self) -> bool:
        return self.strategy is None or self.strategy.servable

    def needs(self, model: str) -> list[Route]:
        """The routes whose responses it reads."""
        return [Route.parse(name, model) for name in self.strategy.after] if self.strategy else []


def stored_strategy(shard: Shard) -> Strategy | None:
    """The settings that every strategy has, as a shard records them. Its own class may be a plugin's."""
    spec = shard.header.prompt
    return Native(**{name: spec[name] for name in Strategy.model_fields if name in spec}) if spec else None


def _still_current(
    rows: dict[str, tuple[Example, Response]], needed: Sequence[Shard]
) -> dict[str, tuple[Example, Response]]:
    """Without the responses that read other routes' responses which have since been replaced."""
    earlier = [shard.read().rows for shard in needed]

    def would_see(key: str) -> str | None:
        found = {str(index): each[key][1] for index, each in enumerate(earlier) if key in each}
        return Materials(earlier=found).fingerprint

    return {key: row for key, row in rows.items() if row[1].saw in (None, would_see(key))}


def _score_shard(
    shard: Shard,
    terms: RouteTerms,
    needed: Sequence[Shard],
    cache: Cache,
    span_metric: SpanMetric,
    limit: int | None,
) -> pd.DataFrame:
    header, (rows, failed) = shard.header, shard.read()
    rows = _still_current(rows, needed) if needed else rows
    ids = sample_ids({*rows, *failed}, limit)
    kept = [rows[key] for key in ids if key in rows]
    if shard.setup == IMPORTED and terms.strategy:
        kept = [(example, terms.strategy.counted(response)) for example, response in kept]
    parsed = parse_responses(
        [(example.question, response, None) for example, response in kept], cache.within(header.language)
    )
    translating = is_translating(header.strategy)
    records: list[dict[str, Any]] = [{"id": key} for key in ids if key in failed]
    for (example, response), reply in zip(kept, parsed, strict=True):
        answer = reply.reading.answer
        correct = grade(answer, example.reference, example.question, span_metric)
        records.append(
            {
                "id": example.id,
                "key": response_key(example, response),
                "task": example.question.task,
                "subset": example.reference.subset,
                "answer": answer,
                "question": example.question if correct is None else None,
                "translation": parse_translation(response, header.strategy) if translating else None,
                "reference": english_reference(example) if translating else None,
                "host": response.host if response.calls else None,
                "correct": correct,
                "unparsed": answer is None,
                "truncated": response.truncated,
                "refused": response.finish_reason == REFUSED,
                "has_reasoning": bool(response.reasoning),
                "characters": len(response.text),
                "calls": response.calls,
                "tokens": response.tokens,
                "cost": terms.price.of(response),
            }
        )
    return _frame(records).assign(
        model=header.model, dataset=header.dataset, strategy=header.strategy, language=header.language
    )


def _frame(records: list[dict[str, Any]]) -> pd.DataFrame:
    frame = pd.DataFrame(records, columns=[*KEYS, *_DETAILS, *_MEASURES])
    return frame.astype(dict.fromkeys(_MEASURES, float)).assign(failed=frame["key"].isna())


def score_shards(
    shards: Sequence[Shard],
    cache: Cache,
    span_metric: SpanMetric,
    limit: int | None,
    jobs: int,
    terms: Mapping[Place, RouteTerms] | None = None,
) -> pd.DataFrame:
    """A row per request, with its own usage alone.

    Where it `failed`, every measure is NaN. Where it has neither gold nor score, `correct` is NaN, and
    `question` is kept so that answers can still be compared.
    """
    by_identity = {shard.header.identity[:4]: shard for shard in shards}
    work = []
    for shard in shards:
        header = shard.header
        own = (terms or {}).get((header.model, header.dataset, header.strategy), RouteTerms())
        wanted = [
            (route.model, header.dataset, route.stored_strategy, header.language)
            for route in own.needs(header.model)
        ]
        needed = [by_identity[key] for key in wanted] if by_identity.keys() >= set(wanted) else []
        work.append((shard, own, needed, cache, span_metric, limit))
    frames = run_all(_score_shard, work, jobs if worth_workers(shards) else 1, "scoring")
    return pd.concat(frames, ignore_index=True) if frames else _frame([])
