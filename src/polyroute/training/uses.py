"""A log's uses in training: what each costs, which routes can serve it, and what would let more do so."""

from collections import Counter
from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
import orjson

from polyroute.base.containers import flatten, grouped
from polyroute.base.json_values import listed, mapping
from polyroute.features import Cache
from polyroute.generation.as_is import AsIs
from polyroute.logs.uses import OTHER, check_uses, is_routable, matching_use, request_of, use_names
from polyroute.reading.objects import parse_json
from polyroute.records import Question
from polyroute.routing.saved import RouterFile
from polyroute.table import Table, stored_languages
from polyroute.table.batch import LabelledBatch
from polyroute.training.loading import Loader

# A route is a candidate of a use if it answered this share of what the most replayed route did.
_REPLAYED_SHARE = 0.5
# A field of JSON replies is taken for free text if it differs on this share of the requests.
_FREE_TEXT_SHARE = 0.5
_MOST_CHECKED = 2000


@dataclass(frozen=True)
class LoggedRequest:
    """A request, with what the reference's reply to it cost, and the routes that have answered it."""

    id: str
    question: Question
    cost: float
    routes: tuple[str, ...]


@dataclass(frozen=True)
class Use:
    """The requests of one use."""

    name: str
    requests: Sequence[LoggedRequest]

    @property
    def task(self) -> str:
        return Counter(each.question.task for each in self.requests).most_common(1)[0][0]

    @property
    def streams(self) -> bool:
        return 2 * sum(bool(each.question.streamed) for each in self.requests) > len(self.requests)

    @property
    def cost(self) -> float:
        """What the reference was paid for it, or NaN if that is unknown."""
        return sum(each.cost for each in self.requests)

    def candidates(self, loader: Loader) -> tuple[str, ...]:
        """The reference, and the routes on which enough of the use was replayed."""
        answered = Counter(route for each in self.requests for route in each.routes)
        most = max((count for route, count in answered.items() if route != loader.reference_name), default=1)
        enough = {route for route, count in answered.items() if count >= _REPLAYED_SHARE * most}
        return tuple(route for route in loader.routes if route in enough or route == loader.reference_name)

    def share_where(self, condition: Callable[[Question], bool]) -> float:
        """The share of its bill, or else of its requests, that meets a condition. A large use is sampled."""
        sample = self.requests[:: 1 + len(self.requests) // _MOST_CHECKED]
        weights = [each.cost for each in sample]
        meets = [condition(each.question) for each in sample]
        return float(np.average(meets, weights=weights if sum(weights) > 0 else None))


def _can_be_routed(question: Question) -> bool:
    return question.request is None or is_routable(orjson.loads(question.request))


@dataclass(frozen=True)
class Log:
    """The uses of a dataset that came from an application's log, with the dearest first."""

    uses: Sequence[Use]
    # The ids of the requests that failed when they were logged, and so belong to no use.
    failed: frozenset[str] = frozenset()

    @classmethod
    def read(
        cls, loader: Loader, dataset: str, languages: Sequence[str] | None, limit: int | None
    ) -> Self | None:
        """The requests that the reference answered, or else the first route. None for a benchmark."""
        columns = loader.columns(dataset)
        if not any(isinstance(column.strategy, AsIs) for column in columns):
            return None
        payer = loader.routes.index(loader.reference_name or loader.routes[0])
        if not any(shard.has_requests() for column in columns for shard in column.shards.values()):
            return None
        requests, unaudited, failed, is_partial = [], set(), set(), False
        for language in stored_languages(columns, languages):
            table = Table.read(columns, language, Cache(), limit)
            for key, row, cost in zip(table.ids, table.rows, table.cost[:, payer], strict=True):
                marks = {cell.example.reference.audited for cell in row if cell}
                if is_unaudited := False in marks and True not in marks:
                    unaudited.add(key)
                if paid := row[payer]:
                    routes = tuple(route for route, cell in zip(loader.routes, row, strict=True) if cell)
                    requests.append(LoggedRequest(key, paid.example.question, cost, routes))
                elif marks:
                    is_partial |= is_unaudited
                else:
                    failed.add(key)
        if is_partial:  # A proxy asked the reference only its hard requests, and the random audited ones.
            requests = [each for each in requests if each.id not in unaudited]
        if not any(each.question.request for each in requests):
            return None
        return cls._of(requests, use_names([each.question for each in requests]), frozenset(failed))

    @classmethod
    def _of(cls, requests: Sequence[LoggedRequest], names: Sequence[str], failed: frozenset[str]) -> Self:
        by_name = grouped(zip(names, requests, strict=True), lambda pair: pair[0])
        uses = [Use(name, [request for _, request in own]) for name, own in by_name.items()]
        return cls(sorted(uses, key=lambda use: (-np.nan_to_num(use.cost), -len(use.requests))), failed)

    def as_served_by(self, saved: RouterFile) -> Self:
        """The log with each request under the router's use that the proxy would take it for."""
        requests = [each for use in self.uses for each in use.requests]
        names = [matching_use(saved.templates, request_of(each.question)) or OTHER for each in requests]
        return self._of(requests, names, self.failed)

    def selected(self, names: Collection[str]) -> list[Use]:
        """The uses of these names, or all if there are none."""
        check_uses(names, [use.name for use in self.uses])
        return [use for use in self.uses if use.name in names or not names]

    def bill_share(self, use: Use) -> float | None:
        total = sum(each.cost for each in self.uses)
        return use.cost / total if total > 0 else None

    def loader_of(self, loader: Loader, uses: Sequence[Use], routable_only: bool = True) -> Loader:
        """A loader of these uses' requests alone."""
        own = [each for use in uses for each in use.requests]
        kept = {each.id for each in own if not routable_only or _can_be_routed(each.question)}
        others = frozenset(each.id for use in self.uses for each in use.requests) - kept
        return replace(loader, skipped_ids=others | self.failed)

    def names_by_id(self) -> dict[str, str]:
        return {each.id: use.name for use in self.uses for each in use.requests}


def _fields(answer: Any, task: str) -> dict[str, Any]:
    """An answer's values by dotted path, as `ignored_fields` names them."""
    value = mapping(parse_json(answer or ""))
    calls = listed(value.get("tool_calls")) if task == "tools" else [{"arguments": value}]
    return {path: each for call in calls for path, each in flatten(mapping(mapping(call).get("arguments")))}


def _differing_fields(data: LabelledBatch, route: int) -> Iterator[set[str]]:
    """For each request, the fields in which a route's answer is not the reference's."""
    for answers, task in zip(data.answers, data.batch.tasks, strict=True):
        own, theirs = _fields(answers[route], task), _fields(answers[data.reference], task)
        yield {path for path in own.keys() | theirs.keys() if own.get(path) != theirs.get(path)}


def free_text_advice(data: LabelledBatch, ignored: Sequence[str]) -> str | None:
    """Name the one field of JSON replies that keeps a cheaper route from agreeing, if there is one."""
    if not set(data.batch.tasks) <= {"json", "tools"}:
        return None
    found = []
    for route in set(range(len(data.batch.routes))) - {data.reference}:
        differing = (fields.difference(ignored) for fields in _differing_fields(data, route))
        alone = Counter(fields.pop() for fields in differing if len(fields) == 1)
        found += [(count, path, route) for path, count in alone.most_common(1)]
    if not found or max(found)[0] < _FREE_TEXT_SHARE * len(data):
        return None
    count, path, route = max(found)
    return (
        f"On {count / len(data):.0%} of the requests, {data.batch.routes[route]} differs only in the field "
        f"`{path}`. If that is free text, train with 'ignored_fields=[{','.join([*ignored, path])}]'."
    )
