"""The strategy that adds nothing: an application's own request, put to another model."""

import logging
from functools import lru_cache
from typing import Any, Self

import orjson
from pydantic import model_validator

from polyroute.base.errors import UserError
from polyroute.base.json_values import amount
from polyroute.chat.calls import LIMIT_FIELDS, Call, Send
from polyroute.chat.fields import allowed
from polyroute.generation.strategies import Materials, Strategy, Wording, labels, layout
from polyroute.records import Question, Response

log = logging.getLogger(__name__)


@lru_cache(maxsize=1000)
def _warn_once(field: str) -> None:
    log.warning("Replaying without the requests' %.100s, which may hold secrets.", field)


def _replayed(request: str) -> dict[str, Any]:
    """A stored request's allowed fields. Earlier releases stored others too."""
    kept, dropped = allowed(orjson.loads(request))
    for field in sorted(dropped):
        _warn_once(field)
    return kept


class AsIs(Strategy):
    """Sends a question's request with its allowed fields, or else the question as a plain user message.

    `settings` replace those of the request, and None leaves one out.
    """

    settings: dict[str, Any] = {}

    @model_validator(mode="after")
    def _adds_no_text(self) -> Self:
        for name in ("system", "wordings", "shots", "asks_english", "translations", "after"):
            if getattr(self, name):
                raise UserError(f"strategy={self.name} sends messages unchanged. Leave out strategy.{name}.")
        return self

    def compose(self, language: str) -> Wording:
        return {}

    def reply_language(self, language: str) -> str | None:
        return None

    def call(self, question: Question, sample: int = 1) -> Call:
        fields: dict[str, Any] = {}
        if question.request is None:
            messages = Call.of(layout(question, labels("en"), labelled=False)).messages
        else:
            # The model's own temperature is not added: the application sends none when this is served.
            fields = {"temperature": None, **_replayed(question.request)}
            messages = tuple(fields.pop("messages"))
        limits = self.settings if self.settings.keys() & LIMIT_FIELDS else fields
        fields = fields | self.settings
        for name in LIMIT_FIELDS:  # A limit such as -1 or None would switch off the one that a cap needs.
            if not amount(limits.get(name)):
                fields.pop(name, None)
        if sample > 1 and isinstance(fields.get("seed"), int):  # Under one seed, all samples are the same.
            fields["seed"] += sample - 1
        limit = max(amount(fields.get(name)) or 0 for name in LIMIT_FIELDS)
        return Call(messages, sample, 0, self.top_logprobs, int(limit) or None, fields)

    async def respond(
        self, question: Question, send: Send, materials: Materials | None = None, sample: int = 1
    ) -> Response:
        reply = await send(self.call(question, sample))
        return self.finish(question, reply.read(), reply)
