"""From a classifier's scores to probabilities, in the light of what the other routes answered."""

import warnings
from collections.abc import Sequence
from itertools import combinations, islice
from typing import Self

import numpy as np

from polyroute.base.components import Component
from polyroute.routing.classifiers.base import weighted_rows
from polyroute.routing.policies.base import View, with_details
from polyroute.routing.policies.fixed import route_order
from polyroute.routing.policies.signals import signals_of
from polyroute.table.batch import UNPARSED, Batch, Flags, Floats, Integers, LabelledBatch
from polyroute.table.needs import with_needs

_MAX_SUBSETS = 6
_MAX_ROWS = 30_000
_FORMAT_1_SIGNALS = (
    *("lone_score", "shared_score", "other_backers", "best_rival_score", "largest_rival_group"),
    *("silent_routes", "contested_backers_by_kind"),
)
SIGNALS = (*_FORMAT_1_SIGNALS, "implausible", "log_support")
# The classifier's scores mean nothing on a task that it never saw. Agreement still does.
NEW_TASK_SIGNALS = ("other_backers", "largest_rival_group", "contested_backers_by_kind", "implausible")


def sigmoid(logits: Floats) -> Floats:
    return (1 + np.tanh(logits / 2)) / 2


class Logistic(Component):
    weights: list[float]
    bias: float

    @classmethod
    def fit(cls, matrix: Floats, labels: Flags | Floats) -> Self:
        """A logistic regression. One blank row of each class is added, so that any training set will do."""
        from sklearn.exceptions import ConvergenceWarning
        from sklearn.linear_model import LogisticRegression

        padded = np.vstack([matrix, np.zeros((2, matrix.shape[1]))])
        padded_labels: np.ndarray = np.append(labels, [False, True])
        rows = weighted_rows(padded, padded_labels)
        with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
            fitted = LogisticRegression(solver="newton-cholesky").fit(*rows)
        return cls(weights=fitted.coef_[0].tolist(), bias=fitted.intercept_[0])

    def __call__(self, matrix: Floats) -> Floats:
        return sigmoid(matrix @ np.array(self.weights) + self.bias)


def _likely_subsets(data: LabelledBatch) -> list[Flags]:
    """Sets of routes that a policy may have asked: a few of each size, the most accurate first."""
    width, order = len(data.batch.routes), route_order(data)
    subsets: list[Flags] = []
    for size in range(1, width + 1):
        marked = (np.isin(np.arange(width), routes) for routes in combinations(order, size))
        askable = (marks for marks in marked if (with_needs(marks, data.batch.needs) == marks).all())
        subsets += islice(askable, _MAX_SUBSETS)
    return subsets


def _routes_heard(view: View) -> Integers:
    """The number of routes asked, less those that only repeat another."""
    return (view.asked & ~view.details.inherited).sum(axis=1)


def _matrix(signals: dict[str, Floats], names: Sequence[str]) -> Floats:
    return np.concatenate([signals[name] for name in names], axis=2)


def view_of(batch: Batch, logits: Floats, asked: Flags) -> View:
    """What is known of every question once the same routes, marked in `asked`, have been paid for."""
    asked = np.broadcast_to(asked, logits.shape)
    view = View(batch.languages, batch.tasks, asked, np.where(asked, batch.answers, UNPARSED), logits * asked)
    return with_details(view, batch.details)


class AgreementModel(Component):
    """The probability that an answer is right, from `signals`, with a model for each number of routes asked.

    On a task outside `tasks`, `new_task` takes its place. The defaults are those of a router of format 1.
    """

    models: list[Logistic]
    signals: tuple[str, ...] = _FORMAT_1_SIGNALS
    kinds: list[int] | None = None
    tasks: list[str] = []
    new_task: "AgreementModel | None" = None

    @classmethod
    def fit(cls, logits: Floats, data: LabelledBatch) -> Self:
        rows = np.arange(0, len(data), 1 + len(data) // _MAX_ROWS)
        sample = data.take(rows)
        views = [view_of(sample.batch, logits[rows], asked) for asked in _likely_subsets(sample)]
        kinds = [data.batch.kinds.index(kind) for kind in data.batch.kinds]
        signals = [signals_of(view, kinds) for view in views]
        votes = np.concatenate([view.votes for view in views])
        heard = np.concatenate([_routes_heard(view) for view in views])
        rows_by_count = [votes & (heard == count)[:, None] for count in range(1, len(kinds) + 1)]
        labels = np.tile(sample.labels, (len(views), 1))

        def fitted(names: tuple[str, ...]) -> list[Logistic]:
            matrix = np.concatenate([_matrix(each, names) for each in signals])
            return [Logistic.fit(matrix[rows], labels[rows]) for rows in rows_by_count]

        new_task = cls(models=fitted(NEW_TASK_SIGNALS), signals=NEW_TASK_SIGNALS, kinds=kinds)
        tasks = sorted(set(data.batch.tasks))
        return cls(models=fitted(SIGNALS), signals=SIGNALS, kinds=kinds, tasks=tasks, new_task=new_task)

    def confidence(self, view: View) -> Floats:
        """By [question, route]; 0 for a route that was not asked or gave no answer."""
        probability, heard = np.zeros(view.asked.shape), _routes_heard(view)
        if not heard.any():
            return probability
        matrix = _matrix(signals_of(view, self.kinds or range(len(self.models))), self.signals)
        for count in set(heard.tolist()) - {0}:
            probability[heard == count] = self.models[count - 1](matrix[heard == count])
        if self.new_task and (is_new := view.is_outside(self.tasks)).any():
            probability[is_new] = self.new_task.confidence(view)[is_new]
        return probability * view.parsed

    def __call__(self, logits: Floats, answers: Integers, asked: Flags) -> Floats:
        """`confidence`, on a known task, from scores and answer codes alone."""
        unnamed = np.full(len(logits), "", object)
        view = View(unnamed, unnamed, asked, np.where(asked, answers, UNPARSED), logits)
        return self.replace(new_task=None).confidence(view)
