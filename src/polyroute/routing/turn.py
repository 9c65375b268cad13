"""Running a router's rule on one live question, as its responses arrive."""

import os
from dataclasses import dataclass, replace
from functools import cached_property
from threading import Lock

import numpy as np

from polyroute.base.errors import UserError
from polyroute.features import Cache, ParsedResponse
from polyroute.features.responses import parse_responses
from polyroute.money import Usage
from polyroute.records import Question, Response
from polyroute.routes import STUDENT
from polyroute.routing.classifiers.forecast import Forecasting
from polyroute.routing.policies import View
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.saved import RouterFile
from polyroute.routing.student import Opinion, Student, WithStudent, with_student
from polyroute.table.answers import UNPARSED, AnswerDetails, codes_of
from polyroute.table.batch import Flags, Floats, featured_batch, kinds_of
from polyroute.table.lessons import Lesson
from polyroute.table.needs import askable

# Tokenizers and NLP pipelines are not safe to share between threads.
_ONE_AT_A_TIME = Lock()
if hasattr(os, "register_at_fork"):  # A child must not start with the lock held by a thread that it lacks.
    _release = _ONE_AT_A_TIME.release
    os.register_at_fork(before=_ONE_AT_A_TIME.acquire, after_in_parent=_release, after_in_child=_release)


@dataclass(frozen=True)
class Decision:
    """The route that a router chose, with its answer.

    `asked` lists the routes whose responses were read, and `missing` those that the policy wanted but that
    failed or were not given. `usage` sums the calls; its tokens and cost are None where they are not known.
    """

    strategy: str
    answer: str | None
    confidence: float
    language: str
    response: Response | None
    asked: tuple[str, ...]
    missing: tuple[str, ...]
    usage: Usage

    @property
    def calls(self) -> int:
        return self.usage.calls

    @property
    def cost(self) -> float | None:
        return self.usage.cost


def _free_response(text: str) -> Response:
    return Response(
        text, finish_reason="stop", prompt_tokens=0, completion_tokens=0, cost=0.0, recorded_calls=0
    )


class Turn:
    """The responses to one question so far. To the rule, a failed route is one that gave no answer.

    A student is the rule's last route. It is free, so it has been asked from the start.
    """

    def __init__(self, saved: RouterFile, question: Question) -> None:
        self.question = question
        self._saved = saved
        self._responses: dict[str, Response | None] = {}
        self._student = saved.model.student if isinstance(saved.model, WithStudent) else None
        self._cache = Cache()
        self._forecast: Floats | None = None
        self._state: tuple[View, list[ParsedResponse]] | None = None

    @cached_property
    def _opinion(self) -> Opinion:
        assert self._student is not None
        with _ONE_AT_A_TIME:
            return self._student.consider(Lesson(self.question))

    @property
    def starts_by_reading(self) -> bool:
        """Whether the first route depends on the question's features, or on a student's opinion of it."""
        rule = self._saved.rule
        has_fixed_start = isinstance(rule, EconomyRule) and rule.plan.first is not None
        return self._student is not None or (rule.reads == "question" and not has_fixed_start)

    @property
    def _has_asked_student(self) -> bool:
        return self._student is not None and bool(self._look()[0].asked[0, -1])

    @property
    def student_may_answer(self) -> bool:
        """Whether the student has a label. One that the rule doubted never stands in for a failed route."""
        has_failed = not all(self._responses.values())
        return self._has_asked_student and self._opinion.label is not None and not has_failed

    def wanted(self) -> list[str]:
        """Return the routes to ask now. If all that the rule wants have failed, another is asked instead."""
        saved, (view, _) = self._saved, self._look()
        routes = self._askable(saved.rule.wanted(view))
        if routes or any(self._responses.values()) or self.student_may_answer:
            return routes
        rescuers = self._askable(np.isin([saved.routes], saved.routes_in_use))
        return [saved.best] if saved.best in rescuers else rescuers[:1]

    def _askable(self, wanted: Flags) -> list[str]:
        width = len(self._saved.routes)
        [marks] = askable(wanted[:, :width], self._look()[0].asked[:, :width], self._saved.needs)
        return [route for route, mark in zip(self._saved.routes, marks, strict=True) if mark]

    def earlier(self, route: str) -> dict[str, Response]:
        """Return the responses that a route reads, less those that failed."""
        routes = self._saved.routes
        needed = (routes[position] for position in self._saved.needs[routes.index(route)])
        return {name: response for name in needed if (response := self._responses.get(name))}

    def receive(self, responses: dict[str, Response | None]) -> None:
        self._responses |= responses
        self._state = None

    def decision(self, models_only: bool = False) -> Decision:
        """Return the decision among the responses so far. Raises a `UserError` if there is none."""
        routes, (view, replies) = self._saved.routes, self._look()
        answered = {route: response for route, response in self._responses.items() if response}
        answers = [reply.reading.answer for reply in replies] or [None] * len(routes)
        missing = tuple(route for route in self._responses if route not in answered)
        usage, asked = Usage.of(answered.values()), tuple(answered)
        if self._student:
            routes, answers = (*routes, STUDENT), [*answers, label := self._opinion.label]
            if self._has_asked_student and not models_only:
                asked = (STUDENT, *asked)
            if label and self.student_may_answer and not models_only:
                answered = {STUDENT: _free_response(self._student.replies[label]), **answered}
        if not answered:
            raise UserError(
                f"This router asks only {', '.join(self._responses)}, and reads no other route's response. "
                "Pass responses= with at least one of those keys."
            )
        available = np.array([[route in answered for route in routes]])
        [choice], [confidence] = self._saved.rule.choose(view, available)
        answer, route = answers[choice], routes[choice]
        return Decision(
            route, answer, float(confidence), self.question.language, answered[route], asked, missing, usage
        )

    def plan(self) -> Decision:
        """Return the one route to ask first, as a decision without a response, or the student's answer."""
        routes = self.wanted()
        if not routes:
            return self.decision()
        if len(routes) > 1:
            raise UserError(
                f"This router compares responses. Pass responses= with the keys {', '.join(routes)}."
            )
        confidence = self._saved.rule.prior(self._look()[0])[0, self._saved.routes.index(routes[0])]
        return Decision(
            routes[0], None, float(confidence), self.question.language, None, (), tuple(routes), Usage()
        )

    def _look(self) -> tuple[View, list[ParsedResponse]]:
        """Return what the rule may see now, and each route's response behind it."""
        if self._state is None and self._student:
            self._state = self._look_with(self._student)
        if self._state is None:
            rule, routes, question = self._saved.rule, self._saved.routes, self.question
            asked = np.array([[route in self._responses for route in routes]])
            answers, details = np.full(asked.shape, UNPARSED), None
            logits: Floats = np.zeros(asked.shape)
            replies: list[ParsedResponse] = []
            if self._responses or self.starts_by_reading:
                distinct, places = self._parsed()
                replies = [distinct[place] for place in places]
                details = AnswerDetails.of([distinct], [""] * len(distinct)).spread(places, kinds_of(routes))
                answers = codes_of(details.agrees)
                if rule.reads != "nothing":
                    logits = self._logits(distinct, places, details)
            language, task = (np.array([name], object) for name in (question.language, question.task))
            paid = View.hiding_unasked(language, task, asked, answers, logits, details)
            self._state = rule.view(paid, logits), replies
        return self._state

    def _look_with(self, student: Student) -> tuple[View, list[ParsedResponse]]:
        """`_look` for a router with a student. Before any model is asked, it computes no features."""
        saved, rule, width = self._saved, self._saved.rule, len(self._saved.routes)
        language, task = (np.array([name], object) for name in (self.question.language, self.question.task))
        replies: list[ParsedResponse] = []
        if self._responses:
            distinct, places = self._parsed()
            replies = [distinct[place] for place in places]
            details = AnswerDetails.of([distinct], [""] * len(distinct)).spread(
                places, kinds_of(saved.routes)
            )
            with _ONE_AT_A_TIME:
                batch = featured_batch(saved.features, saved.routes, [distinct], self._cache, details)
            answers = np.array([[reply.reading.answer for reply in replies]], object)
            batch = student.joined(
                replace(batch, responses=batch.responses[:, places]), answers, [self._opinion]
            )
            assert batch.details is not None
            details, logits = batch.details, saved.policy.logits(saved.model, batch)
        else:
            details = AnswerDetails.from_codes(np.full((1, width), UNPARSED))
            details = with_student(
                details, np.full((1, width), None), np.array([self._opinion.label], object)
            )
            logits = np.concatenate([np.zeros(width), self._opinion.columns])[None]
        assert isinstance(rule, EconomyRule)
        asked = np.array(
            [[*(route in self._responses for route in saved.routes), *rule.asks_student(language, task)]]
        )
        paid = View.hiding_unasked(language, task, asked, codes_of(details.agrees), logits, details)
        return rule.view(paid, logits), replies

    def _parsed(self) -> tuple[list[ParsedResponse], list[int]]:
        """Return the parsed responses, and each route's position among them.

        A route that failed has a blank one. All that were not asked share another, so that they cost no time.
        """
        saved, question, asked = self._saved, self.question, list(self._responses)
        items = [
            (question, response or Response(""), saved.reply_language(route, question.language))
            for route, response in self._responses.items()
        ]
        if len(asked) < len(saved.routes):
            items.append((question, Response(""), None))
        places = [asked.index(route) if route in asked else len(asked) for route in saved.routes]
        return parse_responses(items, self._cache), places

    def _logits(self, distinct: list[ParsedResponse], places: list[int], details: AnswerDetails) -> Floats:
        """Return the policy's logits. A forecast depends on the question alone, so it is computed once."""
        saved = self._saved
        with _ONE_AT_A_TIME:
            batch = featured_batch(saved.features, saved.routes, [distinct], self._cache, details)
            batch = replace(batch, responses=batch.responses[:, places])
            if not isinstance(saved.model, Forecasting):
                return saved.policy.logits(saved.model, batch)
            if self._forecast is None:
                self._forecast = saved.model.forecast(batch)
            scores: Floats = np.zeros((1, len(places)))
            if self._responses:
                scores = saved.policy.logits(saved.model.responses, batch)
            return np.hstack([scores, self._forecast])
