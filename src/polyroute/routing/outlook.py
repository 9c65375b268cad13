"""Running a router's rule on live questions.

A rule works on arrays, so twenty questions take it little longer than one. The proxy therefore gives it all
the questions that are waiting at the same time.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress

import numpy as np

from polyroute.base.containers import chunks
from polyroute.base.errors import UserError
from polyroute.features.responses import parse_responses
from polyroute.money import Usage
from polyroute.records import Response
from polyroute.routes import STUDENT
from polyroute.routing.classifiers.forecast import Forecasting
from polyroute.routing.policies import View
from polyroute.routing.policies.economy_rule import EconomyRule
from polyroute.routing.student import Student, with_student
from polyroute.routing.turn import ONE_AT_A_TIME, Decision, Turn
from polyroute.table.answers import UNPARSED, AnswerDetails, codes_of
from polyroute.table.batch import Batch, Flags, Floats, featured_batch, kinds_of
from polyroute.table.needs import askable


def _free_response(text: str) -> Response:
    return Response(
        text, finish_reason="stop", prompt_tokens=0, completion_tokens=0, cost=0.0, recorded_calls=0
    )


class Outlook:
    """What a rule may see now of some turns of one router, which have all asked the same routes.

    To the rule, a failed route is one that gave no answer. A student is the rule's last route. It is free, so
    it has been asked from the start.
    """

    def __init__(self, turns: Sequence[Turn]) -> None:
        self._turns, first = turns, turns[0]
        self._saved, self._student = first.saved, first.student
        self._languages = np.array([turn.question.language for turn in turns], object)
        self._tasks = np.array([turn.question.task for turn in turns], object)
        # These two are by [turn, route], without the student. `_read` fills in the answers.
        self._asked = np.array([[route in first.received for route in self._saved.routes]] * len(turns))
        self._answers = np.full(self._asked.shape, None)
        self._view = self._view_with(self._student) if self._student else self._view_without_student()

    def wanted(self) -> list[list[str]]:
        """Return each turn's routes to ask now. If all that the rule wants have failed, another is asked."""
        saved = self._saved
        wanted = self._askable(saved.rule.wanted(self._view))
        for at, turn in enumerate(self._turns):
            if not (wanted[at] or turn.responses or self._student_may_answer(at)):
                rescuers = self._askable(np.isin([saved.routes], saved.routes_in_use))[at]
                wanted[at] = [saved.best] if saved.best in rescuers else rescuers[:1]
        return wanted

    def decisions(self, models_only: bool = False) -> list[Decision | None]:
        """Return each turn's decision among its responses so far, or None if it has none."""
        routes = (*self._saved.routes, STUDENT) if self._student else self._saved.routes
        offers = [self._offers(at, models_only) for at in range(len(self._turns))]
        available = np.array([[route in offered for route in routes] for offered in offers])
        choices, confidences = self._saved.rule.choose(self._view, available)
        decisions: list[Decision | None] = []
        for at, (turn, choice) in enumerate(zip(self._turns, choices.tolist(), strict=True)):
            if not offers[at]:
                decisions.append(None)
                continue
            responses, is_local = turn.responses, choice == len(self._saved.routes)
            has_read_student = self._has_asked_student(at) and not models_only
            decision = Decision(
                strategy=routes[choice],
                answer=turn.opinion.label if is_local else self._answers[at, choice],
                confidence=float(confidences[at]),
                language=turn.question.language,
                response=offers[at][routes[choice]],
                asked=(STUDENT, *responses) if has_read_student else tuple(responses),
                missing=tuple(route for route in turn.received if route not in responses),
                usage=Usage.of(responses.values()),
            )
            decisions.append(decision)
        return decisions

    def only_decision(self) -> Decision:
        """Return the decision of the only turn. Raises a `UserError` if there is none."""
        [turn], [decision] = self._turns, self.decisions()
        if decision is None:
            raise UserError(
                f"This router asks only {', '.join(turn.received)}, and reads no other route's response. "
                "Pass responses= with at least one of those keys."
            )
        return decision

    def only_plan(self) -> Decision:
        """Return the only turn's first route, as a decision without a response, or the student's answer."""
        [turn], [routes] = self._turns, self.wanted()
        if not routes:
            return self.only_decision()
        if len(routes) > 1:
            raise UserError(
                f"This router compares responses. Pass responses= with the keys {', '.join(routes)}."
            )
        confidence = float(self._saved.rule.prior(self._view)[0, self._saved.routes.index(routes[0])])
        return Decision(routes[0], None, confidence, turn.question.language, None, (), tuple(routes), Usage())

    def _askable(self, wanted: Flags) -> list[list[str]]:
        routes = self._saved.routes
        marks = askable(wanted[:, : len(routes)], self._asked, self._saved.needs)
        return [list(compress(routes, row)) for row in marks.tolist()]

    def _has_asked_student(self, at: int) -> bool:
        return self._student is not None and bool(self._view.asked[at, -1])

    def _student_may_answer(self, at: int) -> bool:
        """Whether the student has a label. One that the rule doubted never stands in for a failed route."""
        turn = self._turns[at]
        return self._has_asked_student(at) and turn.opinion.label is not None and all(turn.received.values())

    def _offers(self, at: int, models_only: bool) -> dict[str, Response]:
        """Return the responses that a turn's decision may give, by route."""
        turn = self._turns[at]
        if models_only or not self._student_may_answer(at):
            return turn.responses
        assert self._student is not None and turn.opinion.label is not None
        return {STUDENT: _free_response(self._student.replies[turn.opinion.label]), **turn.responses}

    def _view_without_student(self) -> View:
        logits: Floats = np.zeros(self._asked.shape)
        if not self._turns[0].has_text_to_read:
            return self._view_of(self._asked, logits, None)
        batch, details = self._read(with_features=self._saved.rule.reads != "nothing")
        return self._view_of(self._asked, self._logits(batch) if batch else logits, details)

    def _view_with(self, student: Student) -> View:
        """Before any model is asked, a router with a student computes no features."""
        saved, opinions = self._saved, [turn.opinion for turn in self._turns]
        if self._asked.any():
            batch, _ = self._read(with_features=True)
            assert batch is not None
            batch = student.joined(batch, self._answers, opinions)
            details, logits = batch.details, saved.policy.logits(saved.model, batch)
        else:
            labels = np.array([opinion.label for opinion in opinions], object)
            unanswered = AnswerDetails.from_codes(np.full(self._asked.shape, UNPARSED))
            details = with_student(unanswered, self._answers, labels)
            logits = np.hstack([np.zeros(self._asked.shape), [opinion.columns for opinion in opinions]])
        assert isinstance(saved.rule, EconomyRule)
        asked = np.column_stack([self._asked, saved.rule.asks_student(self._languages, self._tasks)])
        return self._view_of(asked, logits, details)

    def _view_of(self, asked: Flags, logits: Floats, details: AnswerDetails | None) -> View:
        codes = codes_of(details.agrees) if details else np.full(asked.shape, UNPARSED)
        paid = View.hiding_unasked(self._languages, self._tasks, asked, codes, logits, details)
        return self._saved.rule.view(paid, logits)

    def _read(self, with_features: bool) -> tuple[Batch | None, AnswerDetails]:
        """Read the answers into `_answers`, and return any features and how the answers compare.

        A route that failed has a blank response. All that were not asked share another, so that they cost no
        time.
        """
        saved, cache, asked = self._saved, self._turns[0].cache, list(self._turns[0].received)
        places = [asked.index(route) if route in asked else len(asked) for route in saved.routes]
        items = []
        for turn in self._turns:
            question = turn.question
            for route in asked:
                expected = saved.reply_language(route, question.language)
                items.append((question, turn.received[route] or Response(""), expected))
            if len(asked) < len(saved.routes):
                items.append((question, Response(""), None))
        table = chunks(parse_responses(items, cache), len(items) // len(self._turns))
        self._answers = np.array([[row[place].reading.answer for place in places] for row in table], object)
        details = AnswerDetails.of(table, [""] * len(table[0])).spread(places, kinds_of(saved.routes))
        if not with_features:
            return None, details
        with ONE_AT_A_TIME:
            batch = featured_batch(saved.features, saved.routes, table, cache, details)
        return replace(batch, responses=batch.responses[:, places]), details

    def _logits(self, batch: Batch) -> Floats:
        """Return the policy's logits. Before there is a response, a forecast is all that counts."""
        policy, model = self._saved.policy, self._saved.model
        with ONE_AT_A_TIME:
            if isinstance(model, Forecasting) and not self._asked.any():
                return np.hstack([np.zeros(self._asked.shape), model.forecast(batch)])
            return policy.logits(model, batch)
