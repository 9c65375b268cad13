"""A request that is routed: asking as the policy says, and replying with what is safe to show."""

import logging
from collections.abc import Mapping
from typing import Any

import orjson

from polyroute.backends.backend import UpstreamError, sender
from polyroute.backends.connection import Connection
from polyroute.calls import Call
from polyroute.records import Response
from polyroute.routing.inquiry import Inquiry, TakeStep
from polyroute.routing.saved import RouterFile
from polyroute.routing.turn import Decision
from polyroute.serving import display
from polyroute.serving.completions import chunk, completion, event, events
from polyroute.serving.exchange import EVENT_STREAM, JSON, Exchange, Refusal
from polyroute.serving.requests import ChatRequest
from polyroute.serving.sessions import ClientSession
from polyroute.serving.triage import Routable
from polyroute.tasks import get_task

log = logging.getLogger(__name__)
_SHOWN_FIELDS = ("answer", "confidence", "language", "asked", "missing")


class RoutedRequest:
    """The work on one routed request."""

    def __init__(
        self,
        saved: RouterFile,
        connections: Mapping[str, Connection],
        chat: ChatRequest,
        routable: Routable,
        exchange: Exchange,
        take_step: TakeStep | None,
    ) -> None:
        self._saved, self._connections = saved, connections
        self._chat, self._routable, self._exchange = chat, routable, exchange
        sessions = {model: ClientSession(each, chat) for model, each in connections.items()}
        self._inquiry = Inquiry(saved, routable.question, sessions, exchange.meter, take_step)
        self._live = display.LiveAnswer()
        exchange.language = routable.question.language

    @property
    def responses(self) -> dict[str, Response]:
        """Those of every route that has answered."""
        return self._inquiry.responses

    async def run(self, only_route: str | None, translates: bool) -> None:
        """Reply to the client. `only_route` takes the policy's place."""
        decision = await self._decide(only_route)
        self._exchange.route = decision.strategy
        text = display.shown_text(decision, self._routable)
        translation = (
            await self._translation(text, decision) if translates and not self._exchange.has_begun else None
        )
        text = display.with_own_label(translation or text, decision, self._routable)
        await self._reply(decision, text, is_translated=translation is not None)

    def _connection(self, route: str) -> Connection:
        return self._connections[self._saved.route(route).model]

    def _heading(self) -> dict[str, Any]:
        assert self._exchange.route is not None
        return self._exchange.heading(self._connection(self._exchange.route).endpoint.name)

    async def _decide(self, only_route: str | None) -> Decision:
        is_streamable = self._chat.stream and get_task(self._routable.question.task).free_form
        if only_route:
            await (self._stream(only_route) if is_streamable else self._inquiry.ask([only_route]))
            return await self._inquiry.decide(asks_more=False)
        if is_streamable and self._saved.rule.asks_one and not any(self._saved.needs):
            [route] = (await self._inquiry.step()).wanted
            await self._stream(route)
        return await self._inquiry.decide()

    async def _stream(self, route: str) -> None:
        """Ask one route, and relay its answer as it is written."""
        self._exchange.route, calls = route, self._saved.strategy(route).calls
        await self._inquiry.ask(
            [route], ClientSession(self._connection(route), self._chat, calls, self._relay)
        )
        if self._exchange.has_begun and route not in self.responses:
            raise Refusal(502, "The model's reply broke off.")

    async def _relay(self, _: bytes, added: dict[str, str]) -> None:
        delta = {**added, "content": self._live.feed(added.get("content", ""))}
        if added and not self._exchange.has_begun:
            await self._exchange.start(200, EVENT_STREAM)
            delta["role"] = "assistant"
        if any(delta.values()):
            await self._exchange.write(event(chunk(self._heading(), delta)))

    async def _translation(self, text: str, decision: Decision) -> str | None:
        """The text in the user's language; None if it already is, or if the call fails."""
        asked_in = self._saved.reply_language(decision.strategy, decision.language)
        if not display.needs_translation(text, decision.language, asked_in):
            return None
        send = sender(self._connection(decision.strategy).variant(retries=0), self._exchange.meter)
        try:
            response = (await send(Call.of(display.translation_prompt(text, decision.language)))).read()
        except UpstreamError as failure:
            log.warning("A reply is shown untranslated: %s", failure)
            return None
        return None if response.truncated else response.text or None

    async def _reply(self, decision: Decision, text: str, is_translated: bool) -> None:
        exchange, response = self._exchange, decision.response
        assert response is not None
        message = {"content": self._live.rest(text)}
        if response.reasoning and not self._exchange.has_begun:
            message["reasoning_content"] = response.reasoning
        routing = {
            "route": decision.strategy,
            **{name: getattr(decision, name) for name in _SHOWN_FIELDS},
            "task": self._routable.question.task,
            "raw": response.text,
            "translated": is_translated,
        }
        whole = completion(
            self._heading(), message, response.finish_reason or "stop", exchange.meter.usage, routing
        )
        if not self._chat.stream:
            await exchange.reply(200, JSON, orjson.dumps(whole))
            return
        if self._exchange.has_begun:
            del whole["choices"][0]["message"]["role"]  # Clients join the deltas' roles like their text.
        else:
            await exchange.start(200, EVENT_STREAM)
        await exchange.end(b"".join(events(whole, self._chat.wants_usage)))
