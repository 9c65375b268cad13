"""One client's request while it is served: the way back to the client, and what it has used so far."""

import asyncio
import math
import time
import uuid
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import quote

import orjson
from starlette.requests import ClientDisconnect
from starlette.types import Message, Send

from polyroute.base.json_values import first_mapping, mapping
from polyroute.chat.completions import error
from polyroute.chat.streams import completion_events, event, json_object
from polyroute.serving.spending import Account

if TYPE_CHECKING:
    from polyroute.serving.turns import Turns

Headers = Iterable[tuple[bytes, bytes]]
JSON = [(b"content-type", b"application/json")]
# The second header keeps nginx from collecting a stream before it sends it on.
EVENT_STREAM = [(b"content-type", b"text/event-stream; charset=utf-8"), (b"x-accel-buffering", b"no")]
# A client that waits for a stream hears something this often. httpx gives up after five seconds by default.
_KEEP_ALIVE_SECONDS = 4.0
_KEEP_ALIVE = b": keep-alive\n\n"
# A client is dropped when it has read nothing for so long, or is so far behind its stream.
_STALLED_SECONDS, _MOST_UNSENT_BYTES = 30.0, 8_000_000


class Refusal(Exception):
    """An error for the client. `body` is the upstream's own account of it, if there is one."""

    def __init__(self, status: int, message: str, retry_after: float | None = None, body: str = "") -> None:
        super().__init__(message)
        self.status, self.retry_after, self.body = status, retry_after, body


class Exchange:
    """One request and the way back to its client.

    `mode`, `route`, `model` and `reason` are set once they are known, and go into the reply's headers.
    What is written waits in a queue of its own, so that a slow reader holds no connection to a model.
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
        self.use: str | None = None
        self.language: str | None = None
        # The status that was sent, or that of the error which ended a stream.
        self.status: int | None = None
        self.has_ended = False
        self.wants_stream = False
        # For a request to the Responses API, the turns that its client may name.
        self.turns: Turns | None = None
        self.created, self._started = int(time.time()), time.monotonic()
        self._send = send
        self._unsent: asyncio.Queue[Message] = asyncio.Queue()
        self._unsent_bytes = 0
        # Whether a keep-alive has opened the stream. Any route may still answer, but the status is spent.
        self._is_opened_early = False
        self._is_dropped = False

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

    @asynccontextmanager
    async def delivering(self) -> AsyncIterator[None]:
        """Sends what is written inside the block, and then waits until the client has all of it."""
        sender = asyncio.create_task(self._deliver())
        try:
            yield
            self.has_ended &= not self._is_dropped
            if self.has_ended:
                await sender
        finally:
            sender.cancel()

    async def start(self, status: int, headers: Headers) -> None:
        self.status = status
        if self._is_opened_early:
            await self.write(b"".join(b": %b: %b\n" % header for header in self._own_headers()) + b"\n")
        else:
            self._open(status, headers)

    async def write(self, content: bytes) -> None:
        """Raises `ClientDisconnect` if the client has stopped reading."""
        self._is_dropped |= self._unsent_bytes > _MOST_UNSENT_BYTES
        if self._is_dropped:
            raise ClientDisconnect
        self._queue(content, has_more=True)

    async def end(self, content: bytes = b"") -> None:
        self.has_ended = True
        self._queue(content, has_more=False)

    async def reply(self, status: int, headers: Headers, content: bytes) -> None:
        """Send a whole reply. If a keep-alive has already opened a stream, send it as events."""
        await self.start(status, [*headers, (b"content-length", b"%d" % len(content))])
        if self._is_opened_early:
            content = self._as_events(status, json_object(content))
        await self.end(content)

    async def refuse(self, refusal: Refusal) -> None:
        """Send an error reply. If a stream has begun, send an error event, which OpenAI's clients raise."""
        own = error(refusal.status, str(refusal))
        if self.has_ended:
            return
        if self.has_begun:
            self.status = refusal.status
            await self.end(self._as_events(refusal.status, own))
            return
        wait = (
            [] if refusal.retry_after is None else [(b"retry-after", b"%d" % math.ceil(refusal.retry_after))]
        )
        is_json = refusal.body.lstrip().startswith(("{", "["))
        await self.reply(
            refusal.status, [*JSON, *wait], refusal.body.encode() if is_json else orjson.dumps(own)
        )

    def _as_events(self, status: int, body: dict[str, Any]) -> bytes:
        if status < 400 and "message" in first_mapping(body.get("choices")):
            return b"".join(completion_events({**body, "choices": body["choices"][:1]}, with_usage=False))
        cause = (
            mapping(body.get("error")) or error(502, f"The model sent HTTP {status}, not a stream.")["error"]
        )
        if self.turns:
            return b"event: error\n" + event({**cause, "type": "error", "error": cause})
        return event({"error": cause})

    def _own_headers(self) -> list[tuple[bytes, bytes]]:
        if self.account.met_limit:
            self.reason = "spending-limit"
        own = {
            b"x-polyroute-id": self.id,
            b"x-polyroute-mode": self.mode,
            b"x-polyroute-use": self.use,
            b"x-polyroute-route": self.route,
            b"x-polyroute-model": self.model,
            b"x-polyroute-reason": self.reason,
        }
        return [(name, quote(value, safe="/@").encode()) for name, value in own.items() if value]

    def _open(self, status: int, headers: Headers) -> None:
        opening = {
            "type": "http.response.start",
            "status": status,
            "headers": [*headers, *self._own_headers()],
        }
        self._unsent.put_nowait(opening)

    def _queue(self, content: bytes, has_more: bool) -> None:
        self._unsent_bytes += len(content)
        self._unsent.put_nowait({"type": "http.response.body", "body": content, "more_body": has_more})

    def _keep_alive(self) -> None:
        if not (self.has_begun or self._is_opened_early):
            self._is_opened_early = True
            self._open(200, EVENT_STREAM)
        self._queue(_KEEP_ALIVE, has_more=True)

    async def _deliver(self) -> None:
        while not (self.has_ended and self._unsent.empty()):
            try:
                async with asyncio.timeout(_KEEP_ALIVE_SECONDS):
                    message = await self._unsent.get()
            except TimeoutError:
                if self.wants_stream and not self.has_ended:
                    self._keep_alive()
                continue
            try:
                async with asyncio.timeout(_STALLED_SECONDS):
                    await self._send(message)
            except (TimeoutError, OSError):
                self._is_dropped, self.has_ended = True, False  # It is counted as a client that left.
                return
            self._unsent_bytes -= len(message.get("body", b""))
