"""Requests and their replies, appended to a file of rows that `polyroute import` reads."""

import logging
import os
from collections.abc import Iterable, Mapping
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import Any

import orjson

from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError
from polyroute.chat.calls import USAGE_FIELDS, Reply
from polyroute.chat.fields import allowed
from polyroute.chat.requests import ChatRequest
from polyroute.generation.plan import shard_header
from polyroute.records import Question, Response
from polyroute.routing.saved import RouterFile
from polyroute.routing.turn import Decision
from polyroute.serving.exchange import Exchange
from polyroute.serving.routed import RoutedRequest
from polyroute.serving.triage import detected_language
from polyroute.tasks import known_tasks

log = logging.getLogger(__name__)
_MOST_NAMED_FIELDS = 100
_QUESTION_FIELDS = ("language", "task", "options", "context", "subject", "category", "ignored_fields", "use")
# A reply of the Responses API also repeats its request, whose tools may hold secrets.
_REPLY_FIELDS = ("object", "model", "choices", "output", "status", "incomplete_details", "usage")
_RESPONSE_FIELDS = (
    *("reasoning", "finish_reason", *USAGE_FIELDS, "cost_is_computed", "calls"),
    *("logprobs", "option_logprobs", "steps", "saw", "host"),
)


class LineFile:
    """A JSON Lines file that only its owner can read. It may be moved away while the proxy runs."""

    def __init__(self, path: Path) -> None:
        self._path = path
        path.parent.mkdir(parents=True, exist_ok=True)
        self._write(b"")

    def append(self, rows: Iterable[dict[str, Any]]) -> None:
        """A full disk costs the rows, and never a client's reply."""
        try:
            self._write(b"".join(orjson.dumps(row) + b"\n" for row in rows))
        except OSError as error:
            log.warning("Cannot write to %s: %s.", self._path, error.strerror)

    def _write(self, content: bytes) -> None:
        """A line that a crash or a full disk has torn is ended first, so that it spoils no other."""
        with open(self._path, "a+b", opener=lambda path, flags: os.open(path, flags, 0o600)) as file:
            if content and file.tell():
                file.seek(-1, os.SEEK_END)
                content = content if file.read(1) == b"\n" else b"\n" + content
            file.write(content)


def _row(exchange: Exchange, chat: ChatRequest, question: Question, response: Response) -> dict[str, Any]:
    return {
        "id": exchange.id,
        "time": datetime.fromtimestamp(exchange.created, UTC).isoformat(),
        "system": chat.system_prompt or None,
        "question": question.text,
        **{name: getattr(question, name) for name in _QUESTION_FIELDS},
        "streamed": chat.stream or None,
        "response": response.text,
        **{name: getattr(response, name) for name in _RESPONSE_FIELDS},
    }


class TrafficFile:
    """The file of `record=`. All the rows of one request have that request's id."""

    def __init__(self, path: Path, saved: RouterFile, endpoints: Mapping[str, Endpoint]) -> None:
        if path.suffix != ".jsonl":
            raise UserError(
                f"record={path} must end in .jsonl, by which `polyroute import` knows its format."
            )
        self._file, self._saved, self._endpoints = LineFile(path.expanduser()), saved, endpoints
        self._origin = lru_cache(maxsize=1000)(self._origin_of)
        self._dropped: set[str] = set()

    def add_routed(self, routed: RoutedRequest, choice: Decision | None, is_audited: bool) -> None:
        """A row for each route that answered. `choice` is the router's own, also in a shadow."""
        question = routed.question
        about = {
            "request": self._allowed(orjson.loads(question.request)) if question.request else None,
            "router": self._saved.id,
            "confidence": choice and choice.confidence,
            "audited": is_audited,
            "shadow": routed.exchange.mode == "shadow",
        }
        self._append(
            {
                **_row(routed.exchange, routed.chat, question, response),
                **self._origin(route, question.language, question.task),
                **about,
                "chosen": choice and choice.strategy == route,
            }
            for route, response in routed.responses.items()
        )

    def add_relayed(self, exchange: Exchange, chat: ChatRequest, reply: Reply) -> None:
        """With no router, a row of an application's log. Else one of free text, if the last turn is text."""
        if self._saved.trained_on.get("only_records"):
            self._add_logged(exchange, chat, reply)
            return
        last, response = chat.messages[-1], reply.read()
        has_calls = reply.message.get("tool_calls")
        if last.role == "user" and (last.text or "").strip() and response.text and not has_calls:
            task = next(name for name, task in known_tasks().items() if task.free_form)
            question = Question(last.text or "", detected_language(chat), task)
            place = {"model": exchange.model, "dataset": "traffic_unrouted", "strategy": "unrouted"}
            self._append([{**_row(exchange, chat, question, response), **place, "router": self._saved.id}])

    def _add_logged(self, exchange: Exchange, chat: ChatRequest, reply: Reply) -> None:
        if not (reply.message or (reply.body or {}).get("output")):  # An error is no reply to learn from.
            return
        streaming = {"stream": True} if exchange.wants_stream else {}
        row = {
            "id": exchange.id,
            "time": datetime.fromtimestamp(exchange.created, UTC).isoformat(),
            "model": exchange.model,
            "request": {**self._allowed(chat.body), **streaming},
            "response": {name: value for name, value in (reply.body or {}).items() if name in _REPLY_FIELDS},
            "latency": round(exchange.seconds, 4),
            "cost": reply.cost,
        }
        self._append([row])

    def _allowed(self, request: dict[str, Any]) -> dict[str, Any]:
        """The request as it may be recorded. Each field that is dropped is named once."""
        kept, dropped = allowed(request)
        if len(self._dropped) < _MOST_NAMED_FIELDS and (new := dropped - self._dropped):
            self._dropped |= new
            log.warning("Not recording these fields, which may hold secrets: %.300s.", ", ".join(sorted(new)))
        return kept

    def _origin_of(self, name: str, language: str, task: str) -> dict[str, Any]:
        """What `import` needs to file a response where `generate` will find it, and not buy it again."""
        route, strategy = self._saved.route(name), self._saved.strategy(name)
        header = shard_header(
            self._endpoints[route.model], strategy, "traffic", (language, route.sample), {task}
        )
        return {
            "model": route.model,
            "dataset": header.dataset,
            "strategy": route.stored_strategy,
            "model_settings": header.settings,
            "strategy_settings": header.prompt,
            "wording": header.wording,
        }

    def _append(self, rows: Iterable[dict[str, Any]]) -> None:
        self._file.append(
            {name: cell for name, cell in row.items() if cell not in (None, ())} for row in rows
        )
