"""A request that is routed: asking as the policy says, and replying with what is safe to show."""

import asyncio
import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import orjson

from polyroute.backends.backend import RequestFailed, UpstreamError
from polyroute.base.errors import UserError
from polyroute.chat.calls import REFUSED, Call
from polyroute.chat.completions import completion, with_routing
from polyroute.chat.streams import chunk, completion_events, event
from polyroute.chat.usage import usage_details
from polyroute.records import Response
from polyroute.routes import STUDENT
from polyroute.routing.inquiry import Inquiry
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.saved import RouterFile
from polyroute.routing.turn import Decision
from polyroute.serving import display
from polyroute.serving.exchange import EVENT_STREAM, JSON, Exchange, Refusal
from polyroute.serving.failover import Fallback, fail_over
from polyroute.serving.routers import is_foreign
from polyroute.serving.sessions import RouteSession
from polyroute.serving.spending import Account
from polyroute.serving.triage import Routable
from polyroute.serving.upstream import Upstream
from polyroute.serving.workers import Workers
from polyroute.tasks import get_task, read_answer

log = logging.getLogger(__name__)
_SHOWN_FIELDS = ("answer", "confidence", "language", "asked", "missing")


@dataclass(frozen=True)
class ServedRouter:
    """A router as it is served. `reference` is the route that its promise and its audits compare with."""

    saved: RouterFile
    upstreams: Mapping[str, Upstream]
    workers: Workers
    reference: str

    def upstream(self, route: str) -> Upstream:
        return self.upstreams[self.saved.route(route).model]

    @cached_property
    def routes(self) -> list[str]:
        """The router's candidate routes, and then the spare routes of other models with an endpoint."""
        saved = self.saved
        further = self.upstreams.keys() - set(saved.models)
        spare = [
            route
            for route, strategy in saved.strategies.items()
            if saved.route(route).model in further and strategy.servable and not strategy.after
        ]
        return [*saved.routes_in_use, *spare]


class RoutedRequest:
    """One routed request, from its first call to its audit. `decision` is what its client got."""

    def __init__(self, served: ServedRouter, routable: Routable, exchange: Exchange) -> None:
        self.chat, self.question, self.exchange = routable.chat, routable.question, exchange
        self.decision: Decision | None = None
        self._served, self._saved, self._routable = served, served.saved, routable
        self._sessions = {route: self._new_session(route) for route in served.routes}
        self._inquiries: list[Inquiry] = []
        self._live = display.LiveAnswer()

    @property
    def responses(self) -> dict[str, Response]:
        """The response of every route that has answered."""
        return {route: each for inquiry in self._inquiries for route, each in inquiry.responses.items()}

    async def answer(self, first_choice: str | None, translates: bool | None) -> None:
        """Reply to the client. `first_choice` is as in `decide`, and `translates` is `translate_reply`."""
        try:
            async with asyncio.timeout_at(self.exchange.ends_at):
                decision = await self.decide(self.exchange.account, first_choice)
        except TimeoutError:
            if self.exchange.has_begun or not self.responses:
                raise
            decision, translates = self._unscored(), False
        session = self._sessions.get(decision.strategy)
        self._note(decision.strategy)
        if session is None:
            assert decision.response is not None  # The student's, in the form of the reference's replies.
            await self._reply(decision, decision.response.text, is_translated=False)
        elif session.is_as_is and not self.chat.twin_of:
            await self._reply_unchanged(decision, session)
        elif session.is_as_is:
            await self._reply(decision, display.written_text(session.replies[-1][1]), is_translated=False)
        else:
            text, translation = display.shown_text(decision, self._routable), None
            if not self.exchange.has_begun and self._may_translate(decision, translates):
                translation = await self._translation(text, decision)
            text = display.with_own_label(translation or text, decision, self._routable)
            await self._reply(decision, text, is_translated=translation is not None)
        self.decision = decision

    async def decide(self, account: Account, first_choice: str | None = None) -> Decision:
        """The router's decision, with its calls charged to the account. Raises only if no route answers.

        `first_choice` takes the policy's place. If it fails the policy decides, except in a shadow.
        """
        inquiry = self._new_inquiry(account)
        if first_choice:
            await self._ask_final(inquiry, first_choice)
            if first_choice in inquiry.responses or self.exchange.mode == "shadow":
                return await inquiry.decide(asks_more=False)
        while self._may_stream and (wanted := (await inquiry.step()).wanted):
            await (self._ask_final(inquiry, *wanted) if self._is_final(wanted) else inquiry.ask(wanted))
        try:
            decision = await inquiry.decide(asks_more=not self.exchange.is_streaming)
        except (RequestFailed, UserError):
            decision = await self._last_resort(inquiry)
        return decision if self._is_readable(decision) else await self._readable(decision, account)

    async def ask_others(self, account: Account) -> None:
        """Ask each route that has not answered."""
        inquiry = self._new_inquiry(account)
        for route in self._sessions:
            await self._ask(inquiry, route)

    @property
    def _may_stream(self) -> bool:
        """Whether the client could get a reply while it is being written."""
        if not self.chat.stream or self.exchange.has_begun:
            return False
        return get_task(self.question.task).free_form or any(
            each.is_as_is for each in self._sessions.values()
        )

    def _is_final(self, wanted: list[str]) -> bool:
        """Whether the rule wants one route, and will choose it whatever it replies.

        Only free text is sure to be readable, so any other reply is held until it has been read.
        """
        saved, rule = self._saved, self._saved.rule
        if len(wanted) > 1 or any(saved.needs):
            return False
        asks_one = rule.asks_one or (isinstance(rule, EconomyRule) and rule.plan.level is None)
        if wanted[0] == self._served.reference:
            return asks_one or saved.promise is not None
        return asks_one and get_task(self.question.task).free_form and not self.chat.wants_json

    def _new_session(self, route: str) -> RouteSession:
        strategy, upstream = self._saved.strategy(route), self._served.upstream(route)
        return RouteSession(route, strategy, upstream, self._routable, self.exchange, self._fallback)

    def _new_inquiry(self, account: Account) -> Inquiry:
        take_step = self._served.workers.step
        self._inquiries.append(Inquiry(self._saved, self.question, self._sessions, account, take_step))
        return self._inquiries[-1]

    def _fallback(self, asking: RouteSession) -> Fallback:
        """A call may be given up for a route that has answered, or for one that is still to be asked."""
        others = (each for each in self._sessions.values() if each is not asking)
        idle = [each for each in others if not (each.is_calling or each.has_failed)]
        return Fallback.SOUND if any(each.replies for each in idle) else Fallback.among(idle)

    async def _ask(self, inquiry: Inquiry, route: str) -> None:
        """Ask a route, after its prerequisites."""
        for position in self._saved.needs[self._saved.routes.index(route)]:
            await self._ask(inquiry, self._saved.routes[position])
        if route not in inquiry.responses:
            await inquiry.ask([route])

    async def _ask_final(self, inquiry: Inquiry, route: str) -> None:
        """Ask a route whose reply will be chosen, and stream it to a client that wants a stream."""
        session = self._sessions[route]

        def is_held() -> bool:
            """Until the first text, another route can still take this one's place, as after a refusal."""
            assert session.incoming is not None
            is_refused = session.incoming.is_refusal and route != self._served.reference
            return not self.exchange.has_begun and (is_refused or not session.incoming.has_output)

        async def relay(_: dict[str, str]) -> None:
            if session.incoming and not is_held():
                self._note(route)
                await session.incoming.pass_on(self.exchange)

        async def relay_answer(added: dict[str, str]) -> None:
            if is_held():
                return
            delta = {**added, "content": self._live.feed(added.get("content", ""))}
            if added and not self.exchange.has_begun:
                self._note(route)
                await self.exchange.start(200, EVENT_STREAM)
                delta["role"] = "assistant"
            if any(delta.values()):
                await self.exchange.write(event(chunk(self._heading(route), delta)))

        if self._may_stream and (session.is_as_is or get_task(self.question.task).free_form):
            session.on_lines = relay if session.is_as_is else relay_answer
        await self._ask(inquiry, route)
        session.on_lines = None
        if self.exchange.is_streaming and route not in inquiry.responses:
            raise Refusal(502, "The model gave no whole reply: its stream broke off.")

    async def _last_resort(self, inquiry: Inquiry) -> Decision:
        """When no route has answered, ask those that were skipped or are spare. Raises if they fail too."""

        async def ask(session: RouteSession, _: Sequence[RouteSession]) -> dict[str, Response] | None:
            if not session.has_failed:
                session.is_last_resort = True
                await self._ask(inquiry, session.route)
            return inquiry.responses or None

        if not inquiry.responses:
            await fail_over(self._sessions.values(), ask, self.exchange)
        return await inquiry.decide(asks_more=False)

    def _is_readable(self, decision: Decision) -> bool:
        """Whether the chosen reply holds an answer, and its server did not mark it as a refusal."""
        if decision.strategy == STUDENT:
            return True
        session = self._sessions[decision.strategy]
        is_refusal = (session.incoming and session.incoming.is_refusal) or any(
            reply.finish_reason == REFUSED or reply.message.get("refusal") for _, reply in session.replies
        )
        return decision.answer is not None and not is_refusal

    async def _readable(self, decision: Decision, account: Account) -> Decision:
        """After an unreadable reply, ask the reference. For JSON, then ask the other routes too."""
        asked = list(decision.asked)

        async def ask(session: RouteSession, _: Sequence[RouteSession]) -> Decision | None:
            inquiry, session.is_last_resort = self._new_inquiry(account), True
            await self._ask(inquiry, session.route)
            if session.route not in inquiry.responses:
                return None
            asked.append(session.route)
            other = await inquiry.decide(asks_more=False)
            return other if self._is_readable(other) or not self.chat.wants_json else None

        untried = [each for each in self._sessions.values() if each.route not in (*asked, *decision.missing)]
        untried.sort(key=lambda session: session.route != self._served.reference)
        if not self.chat.wants_json:
            untried = [each for each in untried if each.route == self._served.reference]
        valid = await fail_over(untried, ask, self.exchange)
        return replace(valid or decision, asked=tuple(asked), missing=decision.missing)

    def _unscored(self) -> Decision:
        """The decision when time has run out: the reference's response if there is one, else the latest."""
        responses, question = self.responses, self.question
        route = self._served.reference if self._served.reference in responses else list(responses)[-1]
        response, usage = responses[route], self.exchange.account.usage
        answer = read_answer(response.text, question).answer
        return Decision(route, answer, math.nan, question.language, response, tuple(responses), (), usage)

    def _note(self, route: str) -> None:
        self.exchange.route, self.exchange.model = (
            route,
            self._sessions[route].upstream.model if route in self._sessions else route,
        )

    def _heading(self, route: str) -> dict[str, Any]:
        session = self._sessions.get(route)
        return self.exchange.heading(session.upstream.endpoint.name if session else route)

    def _may_translate(self, decision: Decision, translates: bool | None) -> bool:
        """By default, only a route that asks for another language is translated, as its cost assumes."""
        if translates is None:
            return is_foreign(self._saved, decision.strategy, decision.language, self.question.task)
        return translates and display.is_prose(self.question.task)

    async def _translation(self, text: str, decision: Decision) -> str | None:
        """The text in the user's language; None if it already is, or if the call fails."""
        asked_in = self._saved.reply_language(decision.strategy, decision.language)
        if not display.needs_translation(text, decision.language, asked_in):
            return None
        exchange, upstream = self.exchange, self._sessions[decision.strategy].upstream
        call = Call.of(display.translation_prompt(text, decision.language))
        # The untranslated reply is at hand to fall back on.
        calling = upstream.calling(exchange, exchange.account, lambda: Fallback.SOUND)
        try:
            async with calling as (connection, meter):
                response = (await connection.send(call, meter, retries=0)).read()
        except UpstreamError as failure:
            log.warning("A reply is shown untranslated: %s", failure)
            return None
        return None if response.truncated else response.text or None

    def _routing(self, decision: Decision) -> dict[str, Any]:
        shown = {name: getattr(decision, name) for name in _SHOWN_FIELDS}
        return {"route": decision.strategy, **shown, "task": self.question.task}

    async def _reply_unchanged(self, decision: Decision, session: RouteSession) -> None:
        incoming, exchange = session.incoming, self.exchange
        assert incoming is not None
        if incoming.is_stream:
            await incoming.pass_on(exchange, is_last=True)
        else:
            content = with_routing(bytes(incoming.content), self._routing(decision), exchange.account.usage)
            await exchange.reply(incoming.status, incoming.headers, content)

    async def _reply(self, decision: Decision, text: str, is_translated: bool) -> None:
        exchange, response = self.exchange, decision.response
        assert response is not None
        message: dict[str, Any] = {"content": self._live.rest(text)}
        if (session := self._sessions.get(decision.strategy)) and session.is_as_is:
            message["tool_calls"] = session.replies[-1][1].message.get("tool_calls")
        if response.reasoning and not exchange.has_begun:
            message["reasoning_content"] = response.reasoning
        routing = {**self._routing(decision), "raw": response.text, "translated": is_translated}
        finish_reason = response.finish_reason or "stop"
        whole = completion(
            self._heading(decision.strategy), message, finish_reason, exchange.account.usage, routing
        )
        if whole["usage"]:
            replies = [reply for each in self._sessions.values() for _, reply in each.replies]
            whole["usage"] |= usage_details([reply.body for reply in replies])
        if exchange.turns and self.chat.twin_of:
            await exchange.turns.reply(self.chat.twin_of, whole, exchange)
            return
        if not self.chat.stream:
            await exchange.reply(200, JSON, orjson.dumps(whole))
            return
        if exchange.has_begun:
            del whole["choices"][0]["message"]["role"]  # Clients join the deltas' roles like their text.
        else:
            await exchange.start(200, EVENT_STREAM)
        await exchange.end(b"".join(completion_events(whole, self.chat.wants_usage)))
