"""Comparing the routes' answers to each question: which agree, and which look plausible."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from polyroute.base.components import digest
from polyroute.features.responses import option_probabilities
from polyroute.tasks import ParsedResponse, get_task

UNPARSED = -1


class AnswerDetails(NamedTuple):
    """Arrays with a row per question. An entry depends only on the responses of its own routes."""

    # [question, route]: whether the answer passes its task's one-line check.
    plausible: NDArray[np.bool_]
    # [question, route]: whether the route only repeats an earlier route's answer, as an idle judge does.
    inherited: NDArray[np.bool_]
    # [question, route]: decides between equals. Among samples it follows the answer, not the sample's number.
    tiebreak: NDArray[np.floating]
    # [question, route, other]: whether both gave an answer, and the two mean the same.
    agrees: NDArray[np.bool_]
    # [question, route, other]: the probability that the other route gives this one's answer; NaN if unknown.
    support: NDArray[np.floating]

    @classmethod
    def of(cls, table: Sequence[Sequence[ParsedResponse]], kinds: Sequence[str]) -> Self:
        """Return the details of `table`, which holds each question's responses in the order of `kinds`."""
        kind_places = np.array([kinds.index(kind) for kind in kinds])
        return cls(
            plausible=np.array([[_is_plausible(each) for each in row] for row in table]),
            inherited=np.array([[each.response.calls == 0 for each in row] for row in table]),
            tiebreak=kind_places + np.array([[_tiebreak(each) for each in row] for row in table]),
            agrees=np.array([_agreement(row) for row in table]),
            support=np.array([_support(row) for row in table], np.float32),
        )

    @classmethod
    def from_codes(cls, codes: NDArray[np.integer]) -> Self:
        """Return the details that follow from answer codes alone."""
        parsed = codes != UNPARSED
        agrees = (codes[:, :, None] == codes[:, None, :]) & parsed[:, :, None]
        places = np.broadcast_to(np.arange(codes.shape[1], dtype=float), codes.shape)
        return cls(parsed, np.zeros_like(parsed), places, agrees, np.full(agrees.shape, np.nan))

    def of_routes(self, routes: list[int]) -> "AnswerDetails":
        by_route = (values[:, routes] for values in self)
        arrays: list[Any] = [values[:, :, routes] if values.ndim == 3 else values for values in by_route]
        return AnswerDetails(*arrays)

    def spread(self, places: list[int], kinds: Sequence[str]) -> "AnswerDetails":
        """Return the details of routes of these `kinds`, where several routes may share one response.

        `places` gives each route's response among those of `self`, which were compared as one kind.
        """
        details = self.of_routes(places)
        return details._replace(tiebreak=details.tiebreak + [kinds.index(kind) for kind in kinds])

    def only(self, shown: NDArray[np.bool_]) -> "AnswerDetails":
        """Return the details with those of the routes that are not `shown` blanked out."""
        both = shown[:, :, None] & shown[:, None, :]
        return AnswerDetails(
            plausible=self.plausible & shown,
            inherited=self.inherited & shown,
            tiebreak=np.where(shown, self.tiebreak, 0),
            agrees=self.agrees & both,
            support=np.where(both, self.support, np.nan),
        )


def _is_plausible(response: ParsedResponse) -> bool:
    answer, question = response.reading.answer, response.question
    return answer is not None and get_task(question.task).is_plausible(answer, question)


def _tiebreak(response: ParsedResponse) -> float:
    """Return a pseudo-random number from 0 to below 1 that depends only on the question and the answer."""
    return int(digest([response.question.text, response.reading.answer])[:8], 16) / 16**8


def _agreement(responses: Sequence[ParsedResponse]) -> list[list[bool]]:
    question = responses[0].question
    task, answers = get_task(question.task), [response.reading.answer for response in responses]
    distinct = dict.fromkeys(answer for answer in answers if answer is not None)
    rows: dict[str | None, list[bool]] = {None: [False] * len(answers)}
    for one in distinct:
        agreeing = {other for other in distinct if one == other or task.agree(one, other, question)}
        rows[one] = [other in agreeing for other in answers]
    return [rows[answer] for answer in answers]


def _support(responses: Sequence[ParsedResponse]) -> list[list[float]]:
    beliefs = [option_probabilities(response) for response in responses]
    if not any(beliefs):
        return [[math.nan] * len(responses)] * len(responses)
    return [
        [belief.get(response.reading.answer or "", math.nan) for belief in beliefs] for response in responses
    ]


def codes_of(agrees: NDArray[np.bool_]) -> NDArray[np.integer]:
    """Return, for each question and route, the position of the first route that agrees with it."""
    return np.where(agrees.any(axis=2), agrees.argmax(axis=2), UNPARSED)
