"""The steps of a decision. Evaluation and live routing both take them."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.routing.classifiers.base import Classifier, Constant, Inputs, Model
from polyroute.table.answers import AnswerDetails
from polyroute.table.batch import (
    UNPARSED,
    Batch,
    Flags,
    Floats,
    Integers,
    LabelledBatch,
    Names,
    language_mean,
    picked,
)
from polyroute.table.needs import askable

MIN_LABELS = 10


@dataclass(frozen=True)
class View:
    """What is known once the routes in `asked` have been paid for. Arrays are [question, route]."""

    languages: Names
    tasks: Names
    asked: Flags
    answers: Integers
    logits: Floats
    given_details: AnswerDetails | None = None

    @cached_property
    def parsed(self) -> Flags:
        """Whether a route was asked and gave an answer."""
        return self.answers != UNPARSED

    @cached_property
    def details(self) -> AnswerDetails:
        return (self.given_details or AnswerDetails.from_codes(self.answers)).only(self.parsed)

    @cached_property
    def votes(self) -> Flags:
        """Whether a route gave an answer of its own."""
        return self.parsed & ~self.details.inherited

    def is_outside(self, tasks: Sequence[str]) -> Flags:
        """For each question, whether its task is none of these."""
        return np.array([task not in tasks for task in self.tasks], bool)


class Rule(Component):
    """A fitted policy. `reads` says what its logits come from."""

    reads: ClassVar[Literal["nothing", "question", "responses"]] = "responses"
    # Whether it settles on one route before any response, and never wants a second.
    asks_one: ClassVar[bool] = False

    @abstractmethod
    def wanted(self, view: View) -> Flags:
        """The routes to ask next, together. None in a row ends that question."""

    @abstractmethod
    def confidence(self, view: View) -> Floats:
        """The probability that each route's answer is right."""

    def prior(self, view: View) -> Floats:
        """The same, before any route is asked."""
        return self.confidence(view)

    def ranking(self, view: View) -> Floats:
        """How much it prefers each route's answer."""
        return self.confidence(view)

    def view(self, languages: Names, tasks: Names, asked: Flags, answers: Integers, logits: Floats) -> View:
        """A view that hides all that has not been paid for."""
        shown = logits if self.reads == "question" else np.where(asked, logits, 0.0)
        return View(languages, tasks, asked, np.where(asked, answers, UNPARSED), shown)

    def choose(self, view: View, available: Flags) -> tuple[Integers, Floats]:
        """The route and its confidence. Among equally ranked routes, the response that looks best wins."""
        details, ranking = view.details, self.ranking(view).round(9)
        least_important_first = (details.tiebreak, view.logits, ~details.inherited, ranking, available)
        choice = np.lexsort(least_important_first, axis=1)[:, -1]
        return choice, picked(self.confidence(view) * view.parsed, choice)


def with_details(view: View, details: AnswerDetails | None) -> View:
    return replace(view, given_details=details and details.only(view.asked))


def reveal(rule: Rule, batch: Batch, logits: Floats, asked: Flags) -> View:
    """What the rule sees of stored responses once the routes in `asked` have been paid for."""
    return with_details(rule.view(batch.languages, batch.tasks, asked, batch.answers, logits), batch.details)


class Decisions(NamedTuple):
    choice: Integers
    confidence: Floats
    asked: Flags


def play(rule: Rule, batch: Batch, logits: Floats | None = None) -> Decisions:
    """The rule's decisions on stored responses, as if each had to be bought. Some rules need no `logits`."""
    asked = np.zeros(batch.answers.shape, bool)
    logits = np.zeros(asked.shape) if logits is None else logits
    while True:
        view = reveal(rule, batch, logits, asked)
        more = askable(rule.wanted(view), asked, batch.needs)
        if not more.any():
            return Decisions(*rule.choose(view, asked), asked)
        asked = asked | more


def one_hot(choice: Integers, width: int) -> Flags:
    """[question, route]: true at each question's chosen route."""
    return choice[:, None] == np.arange(width)


def short_list(routes: Sequence[str], most: int = 4) -> str:
    named = ", ".join(routes[:most])
    return named if len(routes) <= most else f"{named} and {len(routes) - most} more"


class TrainingRows(NamedTuple):
    inputs: Inputs
    labels: Flags | Floats
    ids: Names


def per_route(batch: Batch, with_response: bool) -> Inputs:
    """A row for each question and route. The route's kind is a category, so one model serves all routes."""
    width = len(batch.routes)
    routes = np.tile(np.array(batch.kinds, object), len(batch))
    categories = {name: values.repeat(width) for name, values in batch.categories.items()} | {"route": routes}
    if "language" in categories:
        categories["language:route"] = categories["language"] + ":" + routes
    responses = batch.responses.reshape(len(routes), 1, len(batch.response_columns))
    if not with_response:
        responses = responses[:, :0]
    return Inputs(
        batch.question_columns,
        batch.response_columns,
        categories,
        batch.question.repeat(width, axis=0),
        responses,
    )


class Policy(Component):
    """What a classifier learns, by default whether a response is right, and the rule that uses its scores.

    `folds` divides the training questions, for scores that the classifier has not seen the labels of. With
    `fallback`, `retry` replaces the rule unless that beats it by `margin` standard errors on those scores.
    """

    name: str
    folds: int = Field(default=4, ge=2)
    fallback: bool = True
    margin: float = Field(default=0.75, ge=0)

    labels: ClassVar[str] = "responses"
    classes: ClassVar[tuple[str, str]] = ("every response is wrong", "every response is right")
    # Whether the rule is fitted to held-out scores.
    validates: ClassVar[bool] = True
    # Whether its confidence assumes that exactly one route is right.
    comparative: ClassVar[bool] = False

    def check(self, routes: tuple[str, ...]) -> None:
        """Raise a `UserError` if the policy cannot choose among these routes."""

    def check_data(self, data: LabelledBatch) -> None:
        """Raise a `UserError` if the policy cannot be fitted to these training questions."""

    def check_labels(self, data: LabelledBatch) -> None:
        """Raise a `UserError` if the training questions leave the classifier nothing to learn."""
        if data.reference is not None:
            raise UserError(
                f"policy={self.name} looks for right answers, and with a reference route there is only "
                "agreement. Add policy=economy policy.max_disagreement=0.1."
            )
        labels = self.examples(data).labels
        if len(labels) < MIN_LABELS:
            uses_all = self.labels == Policy.labels
            alternative = "" if uses_all else " policy=verify learns from every response."
            raise UserError(
                f"Too few training labels: policy={self.name} learns from {self.labels}, and "
                f"the training part of {data.dataset} has {len(labels)} where it needs {MIN_LABELS}. "
                f"Generate more questions, and use split=kfold if you do not already.{alternative}"
            )
        if np.ptp(labels.astype(float)) == 0:
            alike = self.classes[int(labels[0])] if labels[0] in (0, 1) else f"every score is {labels[0]:g}"
            raise UserError(
                f"The training labels of {data.dataset} have a single class: {alike} "
                f"(routes: {short_list(data.batch.routes)}). There is nothing to learn; use a fixed "
                "strategy, or train on more questions: raise dataset.limit, and use split=kfold if you do "
                "not already."
            )

    def held_back(self, data: LabelledBatch, seed: int) -> Flags:
        """The training rows that nothing is fitted to, so that `certify` can test the rule on them."""
        return np.zeros(len(data), bool)

    def certify(self, rule: Rule, model: Model, data: LabelledBatch, held: Flags, seed: int) -> Rule:
        """The rule, as far as the rows that were `held` back bear it out."""
        return rule

    def for_data(self, data: LabelledBatch) -> Self:
        """The policy with whatever it settles before the classifier is fitted."""
        return self

    def suited(self, classifier: Classifier) -> Classifier:
        """The classifier with the policy's own defaults."""
        return classifier

    def fit_model(self, classifier: Classifier, data: LabelledBatch, seed: int) -> Model:
        inputs, scores, groups = self.examples(data)
        labels: Any = scores if classifier.takes_fractions else scores >= 0.5
        return classifier.fit(inputs, labels, groups, seed) if len(np.unique(labels)) > 1 else Constant()

    def objective(self, logits: Floats, data: LabelledBatch) -> float:
        """What tuning maximises, by default the accuracy of the rule that is fitted to these scores."""
        choice = play(self.rule(logits, data), data.batch, logits).choice
        return float(language_mean(picked(data.correct, choice), data.batch.languages))

    def may_retry(self, calls: float) -> bool:
        """Whether it may fall back to `retry`, at that many calls on average, or only to one route."""
        return True

    def inputs(self, batch: Batch) -> Inputs:
        return per_route(batch, with_response=True)

    def examples(self, data: LabelledBatch) -> TrainingRows:
        return TrainingRows(
            self.inputs(data.batch), data.labels.ravel(), data.groups.repeat(len(data.batch.routes))
        )

    def logits(self, model: Model, batch: Batch) -> Floats:
        """A score for each question and route."""
        return model.logits(self.inputs(batch)).reshape(batch.answers.shape)

    @abstractmethod
    def rule(self, logits: Floats, data: LabelledBatch) -> Rule:
        """Fit the rule to held-out `logits` of the training questions."""
