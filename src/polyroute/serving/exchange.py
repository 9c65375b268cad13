"""One client's request while it is served: the way back to the client, and what it has used so far."""

import asyncio
import math
import time
import uuid
from collections.abc import Iterable
from typing import Any, Literal
from urllib.parse import quote

import orjson
from starlette.types import Send

from polyroute.chat.completions import error
from polyroute.chat.streams import event
from polyroute.serving.spending import Account

Headers = Iterable[tuple[bytes, bytes]]
JSON = [(b"content-type", b"application/json")]
# The second header keeps nginx from collecting a stream before it sends it on.
EVENT_STREAM = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]


class Refusal(Exception):
    """An error for the client. `body` is the upstream's own account of it, if there is one."""

    def __init__(self, status: int, message: str, retry_after: float | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status, self.retry_after, self.body = status, retry_after, body


class Exchange:
    """One request and the way back to its client.

    `mode`, `route`, `model` and `reason` are set once they are known, and go into the reply's headers.
    """

    def __init__(self, send: Send, account: Account, deadline: float) -> None:
        self.id = f"chatcmpl-{uuid.uuid4().hex}"
        self.account = account
        # On the event loop's clock.
        self.ends_at = asyncio.get_running_loop().time() + deadline
        self.mode: Literal["routed", "shadow", "passed", "none"] = "none"
        self.model: str | None = None
        self.route: str | None = None
        self.reason: str | None = None
        self.language: str | None = None
        # The status that was sent, or that of the error which ended a stream.
        self.status: int | None = None
        self.has_ended = False
        self.created, self._started = int(time.time()), time.monotonic()
        self._send = send

    @property
    def seconds(self) -> float:
        return time.monotonic() - self._started

    @property
    def has_begun(self) -> bool:
        return self.status is not None

    @property
    def is_streaming(self) -> bool:
        """Whether the client has a part of a reply, and waits for the rest."""
        return self.has_begun and not self.has_ended

    def heading(self, model: str) -> dict[str, Any]:
        """The fields that a completion and all its chunks share."""
        return {"id": self.id, "created": self.created, "model": model}

    async def start(self, status: int, headers: Headers) -> None:
        if self.account.met_limit:
            self.reason = "spending-limit"
        own = {
            b"x-polyroute-id": self.id,
            b"x-polyroute-mode": self.mode,
            b"x-polyroute-route": self.route,
            b"x-polyroute-model": self.model,
            b"x-polyroute-reason": self.reason,
        }
        added = [(name, quote(value, safe="/@").encode()) for name, value in own.items() if value]
        self.status = status
        await self._send({"type": "http.response.start", "status": status, "headers": [*headers, *added]})

    async def write(self, content: bytes) -> None:
        await self._send({"type": "http.response.body", "body": content, "more_body": True})

    async def end(self, content: bytes = b"") -> None:
        self.has_ended = True
        await self._send({"type": "http.response.body", "body": content})

    async def reply(self, status: int, headers: Headers, content: bytes) -> None:
        await self.start(status, [*headers, (b"content-length", b"%d" % len(content))])
        await self.end(content)

    async def refuse(self, refusal: Refusal) -> None:
        """Send an error reply. If a stream has begun, send an error event, which OpenAI's clients raise."""
        own = error(refusal.status, str(refusal))
        if self.has_begun:
            self.status = refusal.status
            await self.end(event(own))
            return
        wait = (
            [] if refusal.retry_after is None else [(b"retry-after", b"%d" % math.ceil(refusal.retry_after))]
        )
        is_json = refusal.body.lstrip().startswith(("{", "["))
        await self.reply(
            refusal.status, [*JSON, *wait], refusal.body.encode() if is_json else orjson.dumps(own)
        )
