"""Whether and when a failed request is made again. Live calls, batches and the proxy all decide it here."""

import random
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import count
from typing import Any

from polyroute.backends.backend import UpstreamError
from polyroute.backends.meter import Attempt
from polyroute.backends.rejections import Rejection, spent_account, wrong_setting
from polyroute.backends.remote import RemoteModel

_LONGEST_BACKOFF_SECONDS = 60
# A server that asks for a longer wait than this has a spent quota, and not a passing overload.
_LONGEST_RETRY_AFTER_SECONDS = 900
_REQUEST_TIMEOUT, _CONFLICT = 408, 409


def is_transient(rejection: Rejection) -> bool:
    """Whether the same request may succeed later: it was lost, or the server was busy or broken."""
    if rejection.is_final or rejection.is_refusal:
        return False
    status = rejection.status
    return status is None or status in (_REQUEST_TIMEOUT, _CONFLICT) or status >= 500 or rejection.is_overload


@dataclass(frozen=True)
class RetryRule:
    """Retries a transient failure up to `retries` times, with exponential backoff or as `Retry-After` says.

    Without `waits`, as when a client of the proxy is waiting, only a lost request is retried, and at once.
    `was_answered` says whether any request has succeeded, which shows that the key and settings are accepted.
    """

    endpoint: RemoteModel
    retries: int
    waits: bool = True
    was_answered: Callable[[], bool] = lambda: False

    def attempts(self, request: dict[str, Any], worst_cost: float | None = None) -> Iterator[Attempt]:
        """Yields attempts until one succeeds, and raises an `UpstreamError` if none does.

        The caller waits for each attempt's `delay`, sends it, and sets its `error` if it was rejected.
        """
        delay = 0.0
        for failures in count(1):
            attempt = Attempt(worst_cost, delay)
            yield attempt
            if not isinstance(attempt.error, Rejection):
                return
            verdict = self.verdict(attempt.error, request, failures, was_billed=attempt.reply is not None)
            if isinstance(verdict, UpstreamError):
                verdict.reply = attempt.reply
                raise verdict
            delay = verdict

    def verdict(
        self, rejection: Rejection, request: dict[str, Any], failures: int, was_billed: bool = False
    ) -> float | UpstreamError:
        """The seconds to wait before retrying a request that has failed so often, or else its final error."""
        if rejection.is_refusal:
            return rejection.failure()
        if fix := spent_account(rejection, self.endpoint, request, _LONGEST_RETRY_AFTER_SECONDS):
            return rejection.failure(fix)
        if not is_transient(rejection):
            return rejection.failure(wrong_setting(rejection, self.endpoint, request, self.was_answered()))
        delay = self._delay(rejection, failures, was_billed) if failures <= self.retries else None
        return rejection.failure() if delay is None else delay

    def _delay(self, rejection: Rejection, failures: int, was_billed: bool) -> float | None:
        """None if the retry is not worth the wait."""
        asked = rejection.retry_after
        if not self.waits:
            was_lost = rejection.status is None or rejection.status >= 500
            return 0.0 if was_lost and asked is None and not was_billed else None
        if asked is None:
            backoff = self.endpoint.provider.backoff * 2 ** (failures - 1)
            return min(_LONGEST_BACKOFF_SECONDS, backoff) * random.uniform(0.5, 1)
        return asked if asked <= _LONGEST_RETRY_AFTER_SECONDS else None
