"""One live question with its responses so far, and the decision that it ends in."""

import os
from dataclasses import dataclass
from functools import cached_property
from threading import Lock

from polyroute.features import Cache
from polyroute.money import Usage
from polyroute.records import Question, Response
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.saved import RouterFile
from polyroute.routing.student import Opinion, Student, WithStudent
from polyroute.table.lessons import Lesson

# By route, its response, or None if it failed.
Received = dict[str, Response | None]

# Tokenizers and NLP pipelines are not safe to share between threads.
ONE_AT_A_TIME = Lock()
if hasattr(os, "register_at_fork"):  # A child must not start with the lock held by a thread that it lacks.
    _release = ONE_AT_A_TIME.release
    os.register_at_fork(before=ONE_AT_A_TIME.acquire, after_in_parent=_release, after_in_child=_release)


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


class Turn:
    """The responses to one question so far. `cache` keeps the features of one step for the next."""

    def __init__(self, saved: RouterFile, question: Question, received: Received | None = None) -> None:
        self.saved, self.question = saved, question
        self.received: Received = received or {}
        self.cache = Cache()

    @property
    def responses(self) -> dict[str, Response]:
        """Those of the routes that have answered."""
        return {route: response for route, response in self.received.items() if response}

    @property
    def student(self) -> Student | None:
        return self.saved.model.student if isinstance(self.saved.model, WithStudent) else None

    @cached_property
    def opinion(self) -> Opinion:
        """The student's opinion of the question."""
        assert self.student is not None
        with ONE_AT_A_TIME:
            return self.student.consider(Lesson(self.question))

    @property
    def has_text_to_read(self) -> bool:
        """Whether the next step depends on a response, the question's features, or a student's opinion."""
        rule = self.saved.rule
        has_fixed_start = isinstance(rule, EconomyRule) and rule.plan.first is not None
        return bool(self.received or self.student) or (rule.reads == "question" and not has_fixed_start)

    def earlier(self, route: str) -> dict[str, Response]:
        """Return the responses that a route reads, less those that failed."""
        routes = self.saved.routes
        needed = (routes[position] for position in self.saved.needs[routes.index(route)])
        return {name: response for name in needed if (response := self.received.get(name))}

    def receive(self, responses: Received) -> None:
        self.received = self.received | responses
