"""Requests and their replies, appended to a file of rows that `polyroute import` reads."""

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import orjson

from polyroute.base.errors import UserError
from polyroute.calls import USAGE_FIELDS, Reply
from polyroute.records import Question, Response
from polyroute.routing.saved import RouterFile
from polyroute.serving.requests import ChatRequest
from polyroute.serving.triage import detected_language
from polyroute.tasks import known_tasks

log = logging.getLogger(__name__)
_QUESTION_FIELDS = ("language", "task", "options", "context", "subject", "category")
_RESPONSE_FIELDS = ("reasoning", "finish_reason", *USAGE_FIELDS, "calls", "logprobs", "option_logprobs")


def _row(question: Question, response: Response, **place: Any) -> dict[str, Any]:
    row = {
        **place,
        "question": question.text,
        **{name: getattr(question, name) for name in _QUESTION_FIELDS},
        "response": response.text,
        **{name: getattr(response, name) for name in _RESPONSE_FIELDS},
    }
    return {name: value for name, value in row.items() if value not in (None, ())}


class TrafficFile:
    """A row's id is its request's. Only the file's owner can read it, since it holds what users wrote."""

    def __init__(self, path: Path) -> None:
        self._path = path.expanduser()
        if self._path.suffix != ".jsonl":
            raise UserError(
                f"record={path} must end in .jsonl, by which `polyroute import` knows its format."
            )
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._write(b"")

    def add_routed(
        self, id: str, saved: RouterFile, question: Question, responses: Mapping[str, Response]
    ) -> None:
        """A row for each route that answered."""
        for name, response in responses.items():
            route = saved.route(name)
            place = {"model": route.model, "dataset": "traffic", "strategy": route.stored_strategy}
            self._append(_row(question, response, id=id, **place))

    def add_relayed(self, id: str, model: str, chat: ChatRequest, reply: Reply) -> None:
        """A row of free text, if the user's last turn and the reply are text."""
        last, response = chat.messages[-1], reply.read()
        if last.role == "user" and (last.text or "").strip() and response.text:
            task = next(name for name, task in known_tasks().items() if task.free_form)
            question = Question(last.text or "", detected_language(chat), task)
            self._append(
                _row(question, response, id=id, model=model, dataset="traffic_unrouted", strategy="unrouted")
            )

    def _append(self, row: dict[str, Any]) -> None:
        """A full disk costs the row, and never the client's reply."""
        try:
            self._write(orjson.dumps(row) + b"\n")
        except OSError as error:
            log.warning("Cannot record a request in %s: %s.", self._path, error.strerror)

    def _write(self, content: bytes) -> None:
        """The file is opened anew each time, so that it can be moved away while the proxy runs."""
        self._path.touch(mode=0o600)
        with self._path.open("ab") as file:
            file.write(content)
