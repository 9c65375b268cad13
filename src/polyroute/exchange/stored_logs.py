"""A log's rows beside those that earlier imports stored, whose ids, languages and tasks they keep."""

from collections import Counter, defaultdict
from dataclasses import replace

from polyroute.exchange.entries import Entry
from polyroute.logs.rows import numbered
from polyroute.records import Question, Response
from polyroute.rows.row import Row
from polyroute.store import Store

# A model and a strategy.
_Route = tuple[str, str]


def _as_stored(question: Question, stored: Question, row: Row) -> Question:
    """What was only inferred gives way, since another file may suggest another language or other labels."""
    if row.detects_language:
        question = replace(question, language=stored.language)
    # A gold was read for this row's own task and options.
    if not (row.states("options") or row.cell("answer")) and (
        question.task == stored.task or not row.states("task")
    ):
        question = replace(question, task=stored.task, options=stored.options)
    return (
        question if row.states("ignored_fields") else replace(question, ignored_fields=stored.ignored_fields)
    )


class StoredLog:
    """The stored requests of one dataset."""

    def __init__(self, store: Store, dataset: str) -> None:
        self._questions: dict[str, Question] = {}
        self._ids: set[tuple[_Route, str]] = set()
        self._unclaimed: dict[tuple[_Route, str, Response], list[str]] = defaultdict(list)
        self._copies: Counter[tuple[_Route, str]] = Counter()
        for shard in sorted(store.shards(None, dataset), key=lambda shard: shard.last_used):
            route = shard.header.model, shard.header.strategy
            for key, (example, response) in reversed(shard.read().rows.items()):
                self._questions[key] = example.question
                self._ids.add((route, key))
                self._unclaimed[route, key.partition("-")[0], response].append(key)

    def _id(self, entry: Entry) -> str:
        """That of the same request with the same reply, or else the next that its copies have left."""
        route, request = (entry.header.model, entry.header.strategy), entry.example.id.partition("-")[0]
        if entry.response and (same := self._unclaimed.get((route, request, entry.response))):
            return same.pop()
        while True:
            self._copies[route, request] += 1
            if (route, key := numbered(request, self._copies[route, request])) not in self._ids:
                return key

    def placed(self, row: Row, entry: Entry) -> Entry:
        """The entry under the id that it is to be stored under, and read as that question already is."""
        key, question = entry.example.id if row.has_id else self._id(entry), entry.example.question
        stored = self._questions.get(key)
        if stored and (stored.text, stored.request) == (question.text, question.request):
            question = _as_stored(question, stored, row)
        header = replace(entry.header, language=question.language)
        return entry._replace(header=header, example=replace(entry.example, id=key, question=question))
