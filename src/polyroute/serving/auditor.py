"""What follows a routed reply: counting and recording it, and on a random share asking the other routes."""

import asyncio
import logging
import math
import random
from collections.abc import AsyncIterator, Iterable
from contextlib import asynccontextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from polyroute.backends.backend import Session, UpstreamError
from polyroute.base.errors import UserError
from polyroute.generation.grading import FunctionGrader, Submission
from polyroute.money import Usage
from polyroute.records import Example, Question, Reference, Response
from polyroute.routing.saved import RouterFile
from polyroute.routing.turn import Decision
from polyroute.serving.audits import SINGLE_USE, AuditSummary, Tally, Terms
from polyroute.serving.judge import Judge
from polyroute.serving.model_ids import ModelIds
from polyroute.serving.monitoring import Monitor
from polyroute.serving.routed import RoutedRequest, ServedRouter
from polyroute.serving.settings import Settings
from polyroute.serving.spending import Account, check_prices
from polyroute.serving.state import state_url
from polyroute.serving.traffic import TrafficFile
from polyroute.serving.verdict import SharedVerdict
from polyroute.tasks import agree, get_task, read_answer

log = logging.getLogger(__name__)
_MOST_PENDING = 256
# While a promise is void, every request is compared, until there are this many comparisons.
_LONGEST_TRIAL = 2000
# How long the audits in progress may go on when the proxy stops.
_GRACE_SECONDS = 5


def _dollars(cost: float | None) -> float:
    return math.nan if cost is None else cost


def _seconds(responses: Iterable[Response]) -> float:
    return sum(math.nan if each.latency is None else each.latency for each in responses)


def _agrees(_: RouterFile, question: Question, answer: str | None, reference_text: str) -> bool:
    return agree(answer, read_answer(reference_text, question).answer, question)


class Auditor:
    """Runs a router's audits. They continue those of every proxy with the same `root` or `state`."""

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
        terms = replace(terms, use=saved.use or SINGLE_USE)
        if promise:
            terms = replace(terms, confidence=promise.confidence)
        self._share = settings.audit.share_for(saved)
        self._is_on = settings.shadow or self._share > 0
        # Only a promise can be void.
        endpoints = {model: each.endpoint for model, each in served.upstreams.items() if promise}
        self._verdict = SharedVerdict(terms, ModelIds(saved, endpoints), self._warn)
        self._judge = judge if isinstance(judge := settings.audit.judge, Judge) else None
        if self._judge and settings.spending.limit is not None:
            check_prices({self._judge.endpoint.name: self._judge.endpoint})
        self._judges_session: Session | None = None
        self._pending: set[asyncio.Task[None]] = set()
        if self._is_on or promise:
            self._verdict.open(state_url(settings.state, root), root)

    @property
    def shadow_reason(self) -> str | None:
        """Why clients get the reference's reply although `shadow` is off, if they do."""
        return self._verdict.problem if self._settings.audit.then == "reference" else None

    @property
    def shadows(self) -> bool:
        """Whether clients get the reference's reply."""
        return self._settings.shadow or self.shadow_reason is not None

    def lacks_judge(self, question: Question) -> bool:
        """Whether clients would get free text under a promise that the audits cannot check."""
        is_promised = self._served.saved.promise is not None and not self._settings.shadow
        return is_promised and self._is_on and not self._can_compare(question)

    def summary(self) -> AuditSummary:
        return self._verdict.summary()

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        judging = self._judge.endpoint.session() if self._judge else nullcontext()
        async with self._verdict.sharing(), judging as self._judges_session:
            try:
                yield
            finally:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_GRACE_SECONDS):
                        await asyncio.gather(*self._pending, return_exceptions=True)

    def follow(self, routed: RoutedRequest) -> None:
        """Take a request that has ended, with or without a reply.

        Whether it is audited never depends on what its router chose, which would bias the audits.
        """
        exchange, audits = routed.exchange, self._verdict.audits
        is_on_trial = audits.is_void and not audits.is_broken and audits.trial.count < _LONGEST_TRIAL
        is_drawn = self._settings.shadow or random.random() < self._share
        is_tried = self._is_on and is_on_trial and self.shadows and self._can_compare(routed.question)
        is_compared = is_drawn or is_tried
        self._notice_models(routed)
        if self._is_on:
            self._count(routed, Tally(int(bool(routed.decision)), _dollars(exchange.account.usage.cost)))
        if routed.decision and is_compared and not exchange.account.met_limit:
            if self._has_room(exchange.account):
                self._pending.add(task := asyncio.create_task(self._audit(routed, is_drawn)))
                task.add_done_callback(self._pending.discard)
                return
            self._monitor.skipped_audits.inc()
        if self._traffic:
            self._traffic.add_routed(routed, None if exchange.mode == "shadow" else routed.decision, False)

    def _can_compare(self, question: Question) -> bool:
        compares_free_text = bool(self._settings.audit.function or self._judge)
        return compares_free_text or get_task(question.task).has_firm_agreement

    def _notice_models(self, routed: RoutedRequest) -> None:
        for route, response in routed.responses.items():
            self._verdict.notice(self._served.saved.route(route).model, response.reported_model)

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
                    is_audited, tally = is_drawn, await self._compared(routed, choice, account)
        except (TimeoutError, UpstreamError, UserError) as failure:
            log.warning("The audit of %s did not end: %s", exchange.id, str(failure) or "the deadline passed")
        except Exception:  # Such as in the user's function.
            log.exception("The audit of %s failed.", exchange.id)
        finally:
            if not tally.paired:
                self._monitor.skipped_audits.inc()
            tally.audit_cost = _dollars(account.usage.cost)
            self._notice_models(routed)
            self._count(routed, tally)
            if self._traffic:
                self._traffic.add_routed(routed, choice, is_audited)

    async def _compared(self, routed: RoutedRequest, choice: Decision, account: Account) -> Tally:
        """The router's choice beside the reference's reply."""
        responses, is_shadowed = routed.responses, routed.exchange.mode == "shadow"
        if (theirs := responses.get(self._served.reference)) is None:
            return Tally()
        asked = [responses[route] for route in choice.asked if route in responses]
        own = Usage.of(asked) if is_shadowed else routed.exchange.account.usage
        tally = Tally(
            paired=1,
            router_cost=_dollars(own.cost),
            reference_cost=_dollars(theirs.cost),
            shadowed=int(is_shadowed),
            router_seconds=_seconds(asked),
            reference_seconds=_seconds([theirs]),
        )
        if (agreement := await self._agreement(routed.question, choice, theirs.text, account)) is not None:
            tally.audited, tally.differing = 1, 1 - agreement
        return tally

    async def _agreement(
        self, question: Question, choice: Decision, reference_text: str, account: Account
    ) -> float | None:
        """How far the answers agree, from 0 to 1. None for free text, unless a function or a judge says."""
        is_firm, function = get_task(question.task).has_firm_agreement, self._settings.audit.function
        if not (is_firm or function or self._judge):
            return None
        if choice.strategy == self._served.reference:
            return 1.0
        if is_firm:
            return float(await self._served.workers.run(_agrees, question, choice.answer, reference_text))
        theirs = read_answer(reference_text, question).answer
        if choice.answer is None or theirs is None or choice.answer == theirs:
            return float(agree(choice.answer, theirs, question))
        submission = Submission(Example("audit", question, Reference(theirs)), choice.answer)
        if function:
            return await asyncio.to_thread(FunctionGrader(function=function).score, submission)
        assert self._judge and self._judges_session
        try:
            agrees = await self._judge.agrees(submission, self._judges_session, account)
        except (UpstreamError, UserError) as failure:
            log.warning("The judge gave no verdict: %s", failure)
            return None
        return None if agrees is None else float(agrees)

    def _count(self, routed: RoutedRequest, tally: Tally) -> None:
        self._verdict.add(self._monitor.language_label(routed.question.language), tally)

    def _warn(self, summary: AuditSummary) -> None:
        """Say that the promise has been broken, voided or restored."""
        if not (summary.is_broken or summary.is_void):
            advice = "Requests are routed."
        elif self.shadows:
            advice = f"Clients get the replies of {summary.reference}."
        else:
            advice = f"audit.then=reference would serve {summary.reference}."
        if summary.is_broken:
            advice += " Train a new router."
        elif summary.is_void and not self._is_on:
            advice += " Audits are off: set audit.share above 0."
        use = "" if summary.use == SINGLE_USE else f"Use {summary.use}: "
        log.warning("%s%s So far, %s. %s", use, summary.verdict, summary.overall, advice)
