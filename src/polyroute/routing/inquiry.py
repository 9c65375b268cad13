"""Asking models one question, as a router's policy directs."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from typing import NamedTuple

from polyroute.backends.backend import Hopeless, RequestFailed, Session, UpstreamError
from polyroute.backends.meter import Meter
from polyroute.base.errors import UserError
from polyroute.chat.calls import Send
from polyroute.generation.as_is import AsIs
from polyroute.generation.strategies import Materials, Strategy
from polyroute.records import Question, Response
from polyroute.routing.outlook import Outlook
from polyroute.routing.saved import RouterFile
from polyroute.routing.turn import Decision, Turn


class Step(NamedTuple):
    """The routes to ask next, or else the decision. It has neither if every route failed."""

    wanted: list[str]
    decision: Decision | None


def next_steps(turns: Sequence[Turn], is_last: bool) -> list[Step]:
    """What follows for turns that have asked the same routes. With `is_last`, nothing more may be asked."""
    outlook = Outlook(turns)
    wanted = [[] for _ in turns] if is_last else outlook.wanted()
    if all(wanted):
        return [Step(routes, None) for routes in wanted]
    pairs = zip(wanted, outlook.decisions(models_only=is_last), strict=True)
    return [Step(routes, None if routes else decision) for routes, decision in pairs]


# `next_steps` for one turn, computed where it holds up no other work.
TakeStep = Callable[[Turn, bool], Awaitable[Step]]


async def step_in_thread(turn: Turn, is_last: bool) -> Step:
    if not turn.has_text_to_read:
        return next_steps([turn], is_last)[0]
    return (await asyncio.to_thread(next_steps, [turn], is_last))[0]


def _in_request(send: Send, strategy: Strategy, question: Question) -> Send:
    """Sends the call that answers as a part of the application's own request, as `generate` does."""
    if isinstance(strategy, AsIs):
        return send
    numbers = count(1)
    return lambda call: send(call.within(question.request) if next(numbers) >= strategy.calls else call)


class Inquiry:
    """`sessions` has each model's, or a route's own. `meter` counts every request, also those that fail.

    Each step that needs features is left to `take_step`.
    """

    def __init__(
        self,
        saved: RouterFile,
        question: Question,
        sessions: Mapping[str, Session],
        meter: Meter,
        take_step: TakeStep = step_in_thread,
    ) -> None:
        self._saved, self._sessions, self._meter, self._take_step = saved, sessions, meter, take_step
        self._turn = Turn(saved, question)
        self._errors: dict[str, Exception] = {}

    @property
    def responses(self) -> dict[str, Response]:
        return self._turn.responses

    async def step(self, is_last: bool = False) -> Step:
        return await self._take_step(self._turn, is_last)

    async def ask(self, routes: Sequence[str], through: Session | None = None) -> None:
        """Ask routes at once, each through its model's session unless another is given."""
        attempts = [asyncio.create_task(self._attempt(route, through)) for route in routes]
        try:
            responses = await asyncio.gather(*attempts)
        except BaseException:  # No call runs on, and each is on the meter before the error is seen.
            for attempt in attempts:
                attempt.cancel()
            await asyncio.wait(attempts)
            raise
        self._turn.receive(dict(zip(routes, responses, strict=True)))

    async def decide(self, asks_more: bool = True) -> Decision:
        """The decision, after asking all that the policy wants or nothing more. Raises if none answered."""
        while (step := await self.step(is_last=not asks_more)).wanted:
            await self.ask(step.wanted)
        if step.decision is None:
            raise self._failure()
        return replace(step.decision, usage=self._meter.usage) if self._turn.received else step.decision

    async def _attempt(self, name: str, through: Session | None) -> Response | None:
        route, question = self._saved.route(name), self._turn.question
        session = through or self._sessions.get(name) or self._sessions[route.model]
        send = partial(session.send, meter=self._meter)
        try:
            strategy, earlier = self._saved.strategy(name), self._turn.earlier(name)
            if strategy.after and not earlier:
                raise RequestFailed("the routes that it reads failed")
            materials = Materials(earlier=earlier)
            return await strategy.respond(
                question, _in_request(send, strategy, question), materials, route.sample
            )
        except (RequestFailed, UserError) as error:
            self._errors[name] = error
            return None

    def _failure(self) -> Exception:
        """One error for all routes, with what a server said about the first that it answered."""
        errors = list(self._errors.values())
        if all(isinstance(error, UserError) for error in errors):
            return next((error for error in errors if isinstance(error, Hopeless)), errors[0])
        failure = RequestFailed("; ".join(f"{route}: {error}" for route, error in self._errors.items()))
        if first := next((e for e in errors if isinstance(e, UpstreamError) and e.status), None):
            failure.status, failure.body = first.status, first.body
            failure.retry_after, failure.refused = first.retry_after, first.refused
        return failure
