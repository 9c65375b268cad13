"""What a server sent: as JSON that the store can hold, and as a reply or a rejection."""

import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from email.utils import parsedate_to_datetime
from typing import Any, NamedTuple

from polyroute.backends.masking import KeyMask
from polyroute.backends.meter import Attempt
from polyroute.backends.rejections import Rejection
from polyroute.backends.remote import RemoteModel
from polyroute.base.json_values import amount, mapping
from polyroute.chat.calls import CUT_SHORT, LEAST_LOGPROB, Reply
from polyroute.chat.usage import billed_cost, token_counts

MAX_DEPTH = 100
_LARGEST_INTEGER = 2**63 - 1
# How much of a body that cannot be read is stored.
_KEPT_CHARS = 1_000_000


class Received(NamedTuple):
    """A whole HTTP reply."""

    status: int
    headers: Mapping[str, str]
    content: bytes

    @property
    def retry_after(self) -> float | None:
        """The seconds that the server asks to wait."""
        value = self.headers.get("retry-after", "")
        with suppress(ValueError):
            return max(0.0, float(value)) if math.isfinite(float(value)) else None
        with suppress(ValueError):
            return max(0.0, parsedate_to_datetime(value).timestamp() - time.time())
        return None

    def text(self, mask: KeyMask) -> str:
        return mask.in_error(self.content[: 2 * _KEPT_CHARS].decode(errors="replace"))[:_KEPT_CHARS]


class Unreadable(ValueError):
    """A body that is not JSON."""


class OverLimit(Unreadable):
    """A body that is too large or too deeply nested. Asking again would buy the same."""


def _too_deep() -> OverLimit:
    return OverLimit(f"the reply's JSON is nested deeper than the limit of {MAX_DEPTH} levels")


def _storable(value: Any, mask: KeyMask, depth: int) -> Any:
    if isinstance(value, str):
        # Half of a surrogate pair becomes "?", since no file could hold it.
        return mask(value if value.isascii() else value.encode(errors="replace").decode())
    if isinstance(value, float) and not math.isfinite(value):
        return LEAST_LOGPROB if value < 0 else None
    if isinstance(value, int) and abs(value) > _LARGEST_INTEGER:
        return str(value)
    if not isinstance(value, list | dict):
        return value
    if depth >= MAX_DEPTH:
        raise _too_deep()
    if isinstance(value, list):
        return [_storable(item, mask, depth + 1) for item in value]
    return {_storable(name, mask, depth): _storable(item, mask, depth + 1) for name, item in value.items()}


def parse_body(content: bytes, mask: KeyMask) -> Any:
    """A body's JSON, changed only where it holds the key, a broken character or a number that JSON lacks."""
    try:
        parsed = json.loads(content.decode("utf-8-sig", errors="replace"), strict=False)
    except RecursionError:
        raise _too_deep() from None
    except ValueError:
        raise Unreadable("the reply is not JSON") from None
    return _storable(parsed, mask, 0)


def _error_in(received: Received, reply: Reply, mask: KeyMask) -> Rejection | None:
    """The error that the status reports, or one that came with HTTP 200."""
    if received.status >= 300:
        return Rejection(received.status, received.text(mask), received.retry_after)
    if error := mapping(reply.body).get("error") or reply.choice.get("error"):
        code = amount(mapping(error).get("code")) or 0
        text = mask.in_error(json.dumps({"error": error}, ensure_ascii=False))
        return Rejection(int(code) if 400 <= code < 600 else None, text, received.retry_after)
    return None


def accept(
    received: Received, endpoint: RemoteModel, mask: KeyMask, attempt: Attempt, latency: float | None = None
) -> Reply:
    """The reply that was received. Raises a `Rejection` if it is unusable. The attempt ends either way."""
    problem = None
    try:
        parsed = parse_body(received.content, mask)
    except Unreadable as error:
        parsed, problem = received.text(mask), error
    body = parsed if isinstance(parsed, dict) else {"unreadable": parsed}
    reply = Reply(body, endpoint.address, latency, endpoint.cost(body))
    attempt.end(reply)
    attempt.token_cost = endpoint.token_cost(body)
    if rejection := _error_in(received, reply, mask):
        if rejection.is_refusal:
            attempt.end(replace(reply, cost=reply.cost or 0.0, refused=True))
        elif not (reply.choice or any(token_counts(body)) or billed_cost(body, None)):
            attempt.end()
        raise rejection
    if isinstance(problem, OverLimit):
        raise Rejection(None, str(problem), is_final=True)
    if not reply.choice:
        raise Rejection(None, f"not a chat completion: {received.text(mask)}")
    if reply.finish_reason in CUT_SHORT:
        raise Rejection(None, f"the server cut the reply short: {reply.finish_reason}")
    context, prompt_tokens = endpoint.provider.context_tokens, token_counts(body)[0]
    if context and prompt_tokens in (context - 1, context):  # The reply is to what was left of the prompt.
        problem_and_fix = (
            f"the prompt was cut to the server's context of {context} tokens. Give the server more "
            "(OLLAMA_CONTEXT_LENGTH for Ollama), and set provider.context_tokens to match"
        )
        raise Rejection(None, problem_and_fix, is_final=True)
    if reply.read().is_empty:
        raise Rejection(None, "an empty reply", is_final=True)
    return reply
