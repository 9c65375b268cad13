"""A log's rows beside those that earlier imports stored, whose ids, languages, tasks and uses they keep."""

from collections import Counter, defaultdict
from dataclasses import replace
from functools import cached_property

from polyroute.base.containers import grouped
from polyroute.chat.fields import allowed_text
from polyroute.exchange.entries import Entry
from polyroute.logs.rows import numbered
from polyroute.logs.templates import Template
from polyroute.logs.uses import OTHER, matching_use, request_of, templates_of, use_names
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
    if not row.states("use"):
        question = replace(question, use=stored.use)
    return (
        question if row.states("ignored_fields") else replace(question, ignored_fields=stored.ignored_fields)
    )


def _in_use(question: Question, name: str, stored: Question, row: Row) -> Question:
    """A new request of a stored use. It gets that use's task and labels, which a short log may not show."""
    labels = (*stored.options, *(question.options if question.task == stored.task else ()))
    known = replace(stored, language=question.language, use=name, options=tuple(sorted(set(labels))))
    return _as_stored(question, known, row)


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

    @cached_property
    def _uses(self) -> dict[str, list[Question]]:
        questions = [each for each in self._questions.values() if each.request]
        by_name = grouped(zip(use_names(questions), questions, strict=True), lambda pair: pair[0])
        return {name: [question for _, question in own] for name, own in by_name.items() if name != OTHER}

    @cached_property
    def _templates(self) -> dict[str, list[Template]]:
        return {name: templates_of(list(map(request_of, own))) for name, own in self._uses.items()}

    def _id(self, entry: Entry) -> str:
        """That of the same request with the same reply, or else the next that its copies have left."""
        route, request = (entry.header.model, entry.header.strategy), entry.example.id.partition("-")[0]
        # Earlier releases did not read a row's start and end as its latency.
        for response in (entry.response, replace(entry.response, latency=None)) if entry.response else ():
            if same := self._unclaimed.get((route, request, response)):
                return same.pop()
        while True:
            self._copies[route, request] += 1
            if (route, key := numbered(request, self._copies[route, request])) not in self._ids:
                return key

    def placed(self, row: Row, entry: Entry) -> Entry:
        """The entry under the id that it is to be stored under, and read as that question already is."""
        key, question = entry.example.id if row.has_id else self._id(entry), entry.example.question
        stored = self._questions.get(key)
        if stored and (stored.text, allowed_text(stored.request)) == (question.text, question.request):
            question = _as_stored(question, stored, row)
        elif self._uses and not row.states("use"):
            name = matching_use(self._templates, request_of(question))
            question = _in_use(question, name, self._uses[name][0], row) if name else question
        header = replace(entry.header, language=question.language)
        return entry._replace(header=header, example=replace(entry.example, id=key, question=question))
