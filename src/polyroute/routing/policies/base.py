"""What a policy and its rule must provide, and how a rule is run on stored responses.

A `Policy` is the training side: it says what the classifier learns, and fits a `Rule`. A `Rule` is the
deciding side: it says which routes to ask and whose answer to give. Evaluation and live routing run the same
rule, and show it only a `View` of the responses that have been paid for.
"""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from polyroute.base.components import Component
from polyroute.base.errors import UserError
from polyroute.routing.classifiers.base import Classifier, Constant, Inputs, Model
from polyroute.table.answers import UNPARSED, AnswerDetails
from polyroute.table.batch import Batch, Flags, Floats, Integers, LabelledBatch, Names, language_mean, picked
from polyroute.table.needs import askable

MIN_LABELS = 10
# Rankings are compared to this many decimals, so that rounding errors break no tie.
_RANKING_DECIMALS = 9


@dataclass(frozen=True)
class View:
    """What a rule knows once the routes in `asked` have been paid for. Arrays are [question, route]."""

    languages: Names
    tasks: Names
    asked: Flags
    answers: Integers
    logits: Floats
    given_details: AnswerDetails | None = None

    @classmethod
    def hiding_unasked(
        cls,
        languages: Names,
        tasks: Names,
        asked: Flags,
        answers: Integers,
        logits: Floats,
        details: AnswerDetails | None,
    ) -> "View":
        """Return a view in which the routes that were not asked have no answer, score or details."""
        return View(
            languages,
            tasks,
            asked,
            answers=np.where(asked, answers, UNPARSED),
            logits=np.where(asked, logits[:, : asked.shape[1]], 0.0),
            given_details=details and details.only(asked),
        )

    @classmethod
    def of_batch(cls, batch: Batch, logits: Floats, asked: Flags) -> "View":
        """Return the view of stored responses. One row of `asked` stands for every question."""
        asked = np.broadcast_to(asked, batch.answers.shape)
        return cls.hiding_unasked(batch.languages, batch.tasks, asked, batch.answers, logits, batch.details)

    @cached_property
    def parsed(self) -> Flags:
        """Whether a route was asked and gave an answer."""
        return self.answers != UNPARSED

    @cached_property
    def details(self) -> AnswerDetails:
        return (self.given_details or AnswerDetails.from_codes(self.answers)).only(self.parsed)

    @cached_property
    def votes(self) -> Flags:
        """Whether a route gave an answer of its own, and did not just repeat another route's."""
        return self.parsed & ~self.details.inherited

    def of_routes(self, routes: list[int]) -> "View":
        """Return the view of only these routes, in their order."""
        return View(
            self.languages,
            self.tasks,
            self.asked[:, routes],
            self.answers[:, routes],
            self.logits[:, routes],
            self.given_details and self.given_details.of_routes(routes),
        )

    def has_new_task(self, trained_tasks: Sequence[str]) -> Flags:
        """For each question, whether its task is none of those that were trained on."""
        return np.array([task not in trained_tasks for task in self.tasks], bool)


class Rule(Component):
    """A fitted policy: which routes to ask, and whose answer to give."""

    # What the classifier must have read before the rule can use its logits.
    reads: ClassVar[Literal["nothing", "question", "responses"]] = "responses"
    # Whether it settles on one route before any response, and never wants a second.
    asks_one: ClassVar[bool] = False

    @abstractmethod
    def wanted(self, view: View) -> Flags:
        """Return the routes to ask next, by [question, route]. A row with no new route ends that question."""

    @abstractmethod
    def confidence(self, view: View) -> Floats:
        """Return the probability that each route's answer is right."""

    def prior(self, view: View) -> Floats:
        """Return the probability that each route will be right, before any is asked."""
        return self.confidence(view)

    def ranking(self, view: View) -> Floats:
        """Return a number for each route. The answer of the route with the highest is given."""
        return self.confidence(view)

    def view(self, paid: View, logits: Floats) -> View:
        """Return what this rule may see. Logits that come from the question alone are free, so all show."""
        return replace(paid, logits=logits) if self.reads == "question" else paid

    def choose(self, view: View, available: Flags) -> tuple[Integers, Floats]:
        """Return each question's chosen route, among those `available`, and the confidence in its answer."""
        choice = top_ranked(view, self.ranking(view), available)
        return choice, picked(self.confidence(view) * view.parsed, choice)


def top_ranked(view: View, ranking: Floats, available: Flags) -> Integers:
    """Return the available route with the highest ranking, for each question.

    Ties go to a route with an answer of its own, and then to the response that the classifier scores highest.
    """
    least_important_first = (
        view.details.tiebreak,
        view.logits,
        ~view.details.inherited,
        ranking.round(_RANKING_DECIMALS),
        available,
    )
    return np.lexsort(least_important_first, axis=1)[:, -1]


class Decisions(NamedTuple):
    """For each question: the chosen route, the confidence in its answer, and the routes that were asked."""

    choice: Integers
    confidence: Floats
    asked: Flags


def play(rule: Rule, batch: Batch, logits: Floats | None = None) -> Decisions:
    """Return the rule's decisions on stored responses, as if each had to be bought.

    A rule that reads nothing needs no `logits`.
    """
    asked = np.zeros(batch.answers.shape, bool)
    if logits is None:
        logits = np.zeros(asked.shape)
    while True:
        view = rule.view(View.of_batch(batch, logits, asked), logits)
        more = askable(rule.wanted(view), asked, batch.needs)
        if not more.any():
            choice, confidence = rule.choose(view, asked)
            return Decisions(choice, confidence, asked)
        asked = asked | more


def one_hot(choice: Integers, width: int) -> Flags:
    """Return flags by [question, route] that are true at each question's chosen route."""
    return choice[:, None] == np.arange(width)


def short_list(routes: Sequence[str], most: int = 4) -> str:
    """Return the first few names with commas between them, and the number of the others."""
    named = ", ".join(routes[:most])
    return named if len(routes) <= most else f"{named} and {len(routes) - most} more"


class TrainingRows(NamedTuple):
    """What a classifier is fitted to. Rows that share one of `ids` belong to one question."""

    inputs: Inputs
    labels: Flags | Floats
    ids: Names


def per_route(batch: Batch, with_response: bool) -> Inputs:
    """Return a row for each question and route. The route is a category, so one model serves all routes."""
    width = len(batch.routes)
    routes = np.tile(np.array(batch.kinds, object), len(batch))
    categories = {name: values.repeat(width) for name, values in batch.categories.items()}
    categories["route"] = routes
    if "language" in categories:
        categories["language:route"] = categories["language"] + ":" + routes
    responses = batch.responses.reshape(len(routes), 1, len(batch.response_columns))
    return Inputs(
        batch.question_columns,
        batch.response_columns,
        categories,
        question=batch.question.repeat(width, axis=0),
        responses=responses if with_response else responses[:, :0],
        grams=None if batch.grams is None else batch.grams.repeat(width, axis=0),
    )


class Policy(Component):
    """What a classifier learns, by default whether a response is right, and the rule that uses its scores.

    The training questions are divided into `folds`, to get held-out scores for them. With `fallback`, the
    untrained rule `retry` is taken unless the policy's rule beats it by `margin` standard errors on those.
    """

    name: str
    folds: int = Field(default=4, ge=2)
    fallback: bool = True
    margin: float = Field(default=0.75, ge=0)

    # For messages: what the classifier learns from, and what it means if all labels are 0, or all are 1.
    labels: ClassVar[str] = "responses"
    classes: ClassVar[tuple[str, str]] = ("every response is wrong", "every response is right")
    # Whether the rule is fitted to held-out scores.
    validates: ClassVar[bool] = True
    # Whether its confidence assumes that exactly one route is right.
    comparative: ClassVar[bool] = False

    @property
    def needs_held_out_scores(self) -> bool:
        return self.validates or self.fallback

    @abstractmethod
    def rule(self, logits: Floats, data: LabelledBatch) -> Rule:
        """Fit the rule to held-out `logits` of the training questions."""

    def inputs(self, batch: Batch) -> Inputs:
        """Return the rows that the classifier scores."""
        return per_route(batch, with_response=True)

    def examples(self, data: LabelledBatch) -> TrainingRows:
        """Return the rows that the classifier learns from."""
        groups = data.groups.repeat(len(data.batch.routes))
        return TrainingRows(self.inputs(data.batch), data.labels.ravel(), groups)

    def fit_model(self, classifier: Classifier, data: LabelledBatch, seed: int) -> Model:
        inputs, scores, groups = self.examples(data)
        labels: Any = scores if classifier.takes_fractions else scores >= 0.5
        if len(np.unique(labels)) < 2:
            return Constant()
        return classifier.fit(inputs, labels, groups, seed)

    def logits(self, model: Model, batch: Batch) -> Floats:
        """Return a score for each question and route."""
        return model.logits(self.inputs(batch)).reshape(batch.answers.shape)

    def objective(self, logits: Floats, data: LabelledBatch) -> float:
        """Return what tuning maximises: by default, the accuracy of the rule that these scores give."""
        choice = play(self.rule(logits, data), data.batch, logits).choice
        return float(language_mean(picked(data.correct, choice), data.batch.languages))

    def may_retry(self, calls: float) -> bool:
        """Whether it may fall back to `retry`, which takes that many calls on average, or only to a route."""
        return True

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
