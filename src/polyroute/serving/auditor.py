"""What follows a routed reply: counting and recording it, and on a random share asking the other routes."""

import asyncio
import logging
import math
import random
import time
from collections import defaultdict
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from dataclasses import asdict
from pathlib import Path
from typing import Any

from polyroute.backends.backend import RequestFailed
from polyroute.base.errors import UserError
from polyroute.generation.grading import FunctionGrader, Submission
from polyroute.money import Usage
from polyroute.records import Example, Question, Reference
from polyroute.routing.saved import RouterFile
from polyroute.routing.turn import Decision
from polyroute.serving.audits import FOLDER, Audits, Tally, Terms
from polyroute.serving.monitoring import Monitor
from polyroute.serving.routed import RoutedRequest, ServedRouter
from polyroute.serving.settings import Settings
from polyroute.serving.spending import Account
from polyroute.serving.traffic import LineFile, TrafficFile
from polyroute.tasks import agree, get_task, read_answer

log = logging.getLogger(__name__)
_MOST_PENDING = 256
_SAVE_SECONDS = 10
# How long the audits in progress may go on when the proxy stops.
_GRACE_SECONDS = 5


def _dollars(cost: float | None) -> float:
    return math.nan if cost is None else cost


def _agrees(_: RouterFile, question: Question, answer: str | None, reference_text: str) -> bool:
    return agree(answer, read_answer(reference_text, question).answer, question)


def _graded(
    function: Callable[..., Any], question: Question, answer: str | None, reference_text: str
) -> float | None:
    """The score that the user's function gives an answer, as in `grade reference=`."""
    theirs = read_answer(reference_text, question).answer
    if answer is None or theirs is None or answer == theirs:
        return float(agree(answer, theirs, question))
    submission = Submission(Example("audit", question, Reference(theirs)), answer)
    return FunctionGrader(function=function).score(submission)


class Auditor:
    """Runs a router's audits. With `root`, they continue those of its earlier runs in that project."""

    def __init__(
        self,
        served: ServedRouter,
        settings: Settings,
        monitor: Monitor,
        traffic: TrafficFile | None,
        root: Path | None,
        source: str,
    ) -> None:
        self._served, self._settings, self._monitor, self._traffic = served, settings, monitor, traffic
        saved, promise = served.saved, served.saved.promise
        limit, language_limit = (
            (promise.max_disagreement, promise.language_limit) if promise else (None, None)
        )
        terms = Terms(saved.id, source, served.reference, limit, language_limit, monitor.language_count)
        path = root / FOLDER / f"{saved.id}.jsonl" if root else None
        self.audits = (Audits.read(path) if path else None) or Audits(terms)
        self._is_on = settings.shadow or settings.audit.share > 0
        self._file = LineFile(path) if path and self._is_on else None
        if self._file:
            self._file.append([{"terms": asdict(terms)}])
        self._unsaved: dict[str, Tally] = defaultdict(Tally)
        self._saved_at = time.monotonic()
        self._pending: set[asyncio.Task[None]] = set()
        if self.audits.is_broken:
            self._warn()

    @property
    def shadows(self) -> bool:
        """Whether clients get the reference's reply."""
        return self._settings.shadow or (self._settings.audit.then == "reference" and self.audits.is_broken)

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        try:
            yield
        finally:
            with suppress(TimeoutError):
                async with asyncio.timeout(_GRACE_SECONDS):
                    await asyncio.gather(*self._pending, return_exceptions=True)
            self._save()

    def follow(self, routed: RoutedRequest) -> None:
        """Take a request that has ended, with or without a reply.

        Whether it is audited never depends on what its router chose, which would bias the audits.
        """
        exchange = routed.exchange
        if self._is_on:
            self._count(routed, Tally(int(bool(routed.decision)), _dollars(exchange.account.usage.cost)))
        is_drawn = random.random() < self._settings.audit.share
        if routed.decision and (is_drawn or self._settings.shadow) and not exchange.account.met_limit:
            if self._has_room(exchange.account):
                self._pending.add(task := asyncio.create_task(self._audit(routed, is_drawn)))
                task.add_done_callback(self._pending.discard)
                return
            self._monitor.skipped_audits.inc()
        if self._traffic:
            self._traffic.add_routed(routed, None if exchange.mode == "shadow" else routed.decision, False)

    def _has_room(self, account: Account) -> bool:
        is_failing = self._served.upstream(self._served.reference).breaker.is_open
        return len(self._pending) < _MOST_PENDING and account.spender.has_room_for_audit() and not is_failing

    async def _audit(self, routed: RoutedRequest, is_drawn: bool) -> None:
        """Ask the other routes if the request was drawn, and compare. In shadow mode, route it first."""
        exchange, tally, is_audited = routed.exchange, Tally(), False
        account = Account(exchange.account.spender, is_audit=True)
        choice = None if exchange.mode == "shadow" else routed.decision
        try:
            async with asyncio.timeout(self._settings.deadline):
                choice = choice or await routed.decide(account)
                if is_drawn:
                    await routed.ask_others(account)
                if not account.met_limit:
                    is_audited, tally = is_drawn, await self._compared(routed, choice)
        except (TimeoutError, RequestFailed, UserError) as failure:
            log.warning("The audit of %s did not end: %s", exchange.id, str(failure) or "the deadline passed")
        except Exception:  # Such as in the user's function.
            log.exception("The audit of %s failed.", exchange.id)
        finally:
            if not tally.paired:
                self._monitor.skipped_audits.inc()
            tally.audit_cost = _dollars(account.usage.cost)
            self._count(routed, tally)
            self._save()
            if self._traffic:
                self._traffic.add_routed(routed, choice, is_audited)

    async def _compared(self, routed: RoutedRequest, choice: Decision) -> Tally:
        """The router's choice beside the reference's reply."""
        responses, is_shadowed = routed.responses, routed.exchange.mode == "shadow"
        if (theirs := responses.get(self._served.reference)) is None:
            return Tally()
        own = (
            Usage.of(responses[route] for route in choice.asked)
            if is_shadowed
            else routed.exchange.account.usage
        )
        tally = Tally(
            paired=1,
            router_cost=_dollars(own.cost),
            reference_cost=_dollars(theirs.cost),
            shadowed=int(is_shadowed),
        )
        if (agreement := await self._agreement(routed.question, choice, theirs.text)) is not None:
            tally.audited, tally.differing = 1, 1 - agreement
        return tally

    async def _agreement(self, question: Question, choice: Decision, reference_text: str) -> float | None:
        """How far the answers agree, from 0 to 1. None for free text, unless the user gave a function."""
        is_firm, function = get_task(question.task).has_firm_agreement, self._settings.audit.function
        if not (is_firm or function):
            return None
        if choice.strategy == self._served.reference:
            return 1.0
        if is_firm:
            return float(await self._served.workers.run(_agrees, question, choice.answer, reference_text))
        assert function is not None
        return await asyncio.to_thread(_graded, function, question, choice.answer, reference_text)

    def _count(self, routed: RoutedRequest, tally: Tally) -> None:
        language, was_broken = self._monitor.language_label(routed.question.language), self.audits.is_broken
        self.audits.add(language, tally)
        self._unsaved[language].add(tally)
        if time.monotonic() - self._saved_at > _SAVE_SECONDS:
            self._save()
        if self.audits.is_broken and not was_broken:
            self._warn()

    def _save(self) -> None:
        if self._file and self._unsaved:
            now = int(time.time())
            self._file.append(
                {
                    "time": now,
                    "language": language,
                    **{name: each for name, each in vars(tally).items() if each},
                }
                for language, tally in self._unsaved.items()
            )
        self._unsaved.clear()
        self._saved_at = time.monotonic()

    def _warn(self) -> None:
        summary = self.audits.summary()
        if self.shadows:
            advice = f"Clients get the replies of {summary.reference}. Train a new router."
        else:
            advice = f"Train a new router; until then, audit.then=reference serves {summary.reference}."
        log.warning("%s So far, %s. %s", summary.verdict, summary.overall, advice)
