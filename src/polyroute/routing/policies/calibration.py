"""Calibration: from a classifier's scores, and from which routes agree, to the probability of being right."""

import warnings
from collections.abc import Sequence
from itertools import combinations, islice
from typing import Self

import numpy as np

from polyroute.base.components import Component
from polyroute.routing.classifiers.base import weighted_rows
from polyroute.routing.policies.base import View
from polyroute.routing.policies.fixed import route_order
from polyroute.table.batch import Flags, Floats, Integers, LabelledBatch
from polyroute.table.needs import with_needs

_MAX_SUBSETS_PER_SIZE = 6
_MAX_ROWS = 30_000
# An option is never taken to be less likely than this, however sure a model claims to be.
_LEAST_PROBABILITY = 1e-3
SIGNALS = (
    "lone_score",
    "shared_score",
    "other_backers",
    "best_rival_score",
    "largest_rival_group",
    "silent_routes",
    "contested_backers_by_kind",
    "implausible",
    "log_support",
)
# The classifier's scores mean nothing on a task that it never saw. Agreement still does.
NEW_TASK_SIGNALS = ("other_backers", "largest_rival_group", "contested_backers_by_kind", "implausible")


def sigmoid(logits: Floats) -> Floats:
    return (1 + np.tanh(logits / 2)) / 2


class Logistic(Component):
    """A fitted logistic regression."""

    weights: list[float]
    bias: float

    @classmethod
    def fit(cls, matrix: Floats, labels: Flags | Floats) -> Self:
        """Fit it. One row of zeros is added to each class, so that any training set will do."""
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


def signals_of(view: View, kinds: Sequence[int]) -> dict[str, Floats]:
    """Return what speaks for and against each route's answer: each signal by [question, route, column].

    An answer's backers are the routes that give it, its own included, and its rivals those that give another.
    `contested_backers_by_kind` has a column for each value in `kinds`, which samples of a strategy share.
    """
    # The arrays here have the question last, since NumPy is slow to sum over a short last axis.
    details = view.details
    agrees, support = np.ascontiguousarray(details.agrees.T), np.ascontiguousarray(details.support.T)
    other_votes = np.ascontiguousarray(view.votes.T)[:, None]
    backers = other_votes & agrees  # [other route, route, question]
    rivals = other_votes & ~agrees
    is_contested = rivals.any(axis=0)

    backer_count = backers.sum(axis=0)
    mean_backer_score = (backers * view.logits.T.copy()[:, None]).sum(axis=0) / np.maximum(backer_count, 1)
    best_rival_score = np.where(rivals, mean_backer_score[:, None], -np.inf).max(axis=0)
    routes_without_answer = (view.asked & ~view.parsed).sum(axis=1)
    is_known = other_votes & ~np.isnan(support)

    single_columns: dict[str, np.ndarray] = {
        "lone_score": mean_backer_score * (backer_count == 1),
        "shared_score": mean_backer_score * (backer_count > 1),
        "other_backers": backer_count - 1,
        "best_rival_score": np.where(is_contested, best_rival_score, 0),
        "largest_rival_group": (rivals * (backer_count[:, None] - 1)).max(axis=0),
        "silent_routes": np.broadcast_to(routes_without_answer, backer_count.shape),
        "implausible": ~details.plausible.T,
        "log_support": np.log(np.where(is_known, np.maximum(support, _LEAST_PROBABILITY), 1)).sum(axis=0),
    }
    signals = {name: values.T[:, :, None] for name, values in single_columns.items()}
    is_of_kind = np.equal.outer(sorted(set(kinds)), kinds).astype(float)
    signals["contested_backers_by_kind"] = np.tensordot(is_of_kind, backers & is_contested, 1).T
    return signals


def _signal_matrix(signals: dict[str, Floats], names: Sequence[str]) -> Floats:
    return np.concatenate([signals[name] for name in names], axis=2)


def _likely_subsets(data: LabelledBatch) -> list[Flags]:
    """Return sets of routes that a policy may have asked: a few of each size, the most accurate first."""
    width, order = len(data.batch.routes), route_order(data)
    subsets: list[Flags] = []
    for size in range(1, width + 1):
        of_size = (np.isin(np.arange(width), routes) for routes in combinations(order, size))
        with_all_needs = (asked for asked in of_size if (with_needs(asked, data.batch.needs) == asked).all())
        subsets += islice(with_all_needs, _MAX_SUBSETS_PER_SIZE)
    return subsets


def _independent_routes(view: View) -> Integers:
    """Return the number of routes asked, less those that only repeat another's answer."""
    return (view.asked & ~view.details.inherited).sum(axis=1)


class AgreementModel(Component):
    """The probability that an answer is right, by logistic regression on its `signals`.

    `models` has a regression for each number of routes asked. On a task outside `tasks`, the model `new_task`
    is used instead.
    """

    models: list[Logistic]
    signals: tuple[str, ...]
    kinds: list[int] | None = None
    tasks: list[str] = []
    new_task: "AgreementModel | None" = None

    @classmethod
    def fit(cls, logits: Floats, data: LabelledBatch) -> Self:
        """Fit it to the training questions, each seen with several sets of routes asked."""
        rows = np.arange(0, len(data), 1 + len(data) // _MAX_ROWS)
        sample = data.take(rows)
        kinds = [data.batch.kinds.index(kind) for kind in data.batch.kinds]
        views = [View.of_batch(sample.batch, logits[rows], asked) for asked in _likely_subsets(sample)]
        signals = [signals_of(view, kinds) for view in views]
        votes = np.concatenate([view.votes for view in views])
        counts = np.concatenate([_independent_routes(view) for view in views])
        labels = np.tile(sample.labels, (len(views), 1))

        def fit_models(names: tuple[str, ...]) -> list[Logistic]:
            matrix = np.concatenate([_signal_matrix(each, names) for each in signals])
            models = []
            for count in range(1, len(kinds) + 1):
                own = votes & (counts == count)[:, None]
                models.append(Logistic.fit(matrix[own], labels[own]))
            return models

        new_task = cls(models=fit_models(NEW_TASK_SIGNALS), signals=NEW_TASK_SIGNALS, kinds=kinds)
        tasks = sorted(set(data.batch.tasks))
        return cls(models=fit_models(SIGNALS), signals=SIGNALS, kinds=kinds, tasks=tasks, new_task=new_task)

    def confidence(self, view: View) -> Floats:
        """Return the probabilities by [question, route], with 0 for a route that gave no answer."""
        probability, counts = np.zeros(view.asked.shape), _independent_routes(view)
        if not counts.any():
            return probability
        matrix = _signal_matrix(signals_of(view, self.kinds or range(len(self.models))), self.signals)
        for count in set(counts.tolist()) - {0}:
            probability[counts == count] = self.models[count - 1](matrix[counts == count])
        if self.new_task and (is_new := view.has_new_task(self.tasks)).any():
            probability[is_new] = self.new_task.confidence(view)[is_new]
        return probability * view.parsed
