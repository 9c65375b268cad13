"""What speaks for and against each route's answer, as named numbers."""

from collections.abc import Sequence

import numpy as np

from polyroute.routing.policies.base import View
from polyroute.table.batch import Floats

# An option is never taken to be less likely than this, however sure a model claims to be.
_LEAST_PROBABILITY = 1e-3


def signals_of(view: View, kinds: Sequence[int]) -> dict[str, Floats]:
    """Each signal, by [question, route, column].

    An answer's backers are the routes that give it, its own included, and its rivals those that give another.
    `contested_backers_by_kind` has a column for each value in `kinds`, which samples of a strategy share.
    """
    details, scores = view.details, view.logits[:, None, :]
    backers = view.votes[:, None, :] & details.agrees
    rivals = view.votes[:, None, :] & ~details.agrees
    group_size = backers.sum(axis=2)
    group_score = (backers * scores).sum(axis=2) / group_size.clip(min=1)
    is_contested = rivals.sum(axis=2) > 0
    best_rival_score = np.where(rivals, group_score[:, None, :], -np.inf).max(axis=2)
    silent_routes = (view.asked & ~view.parsed).sum(axis=1, keepdims=True)
    log_support = np.log(details.support.clip(min=_LEAST_PROBABILITY))
    log_support = np.where(view.votes[:, None, :], np.nan_to_num(log_support), 0)

    overall: dict[str, np.ndarray] = {
        "lone_score": group_score * (group_size == 1),
        "shared_score": group_score * (group_size > 1),
        "other_backers": group_size - 1,
        "best_rival_score": np.where(is_contested, best_rival_score, 0),
        "largest_rival_group": (rivals * (group_size[:, None, :] - 1)).max(axis=2),
        "silent_routes": np.broadcast_to(silent_routes, group_size.shape),
        "implausible": ~details.plausible,
        "log_support": log_support.sum(axis=2),
    }
    is_of_kind = np.array(kinds)[:, None] == np.unique(kinds)
    contested_backers = (backers * is_contested[:, :, None]) @ is_of_kind.astype(float)
    single_columns = {name: values[:, :, None] for name, values in overall.items()}
    return {**single_columns, "contested_backers_by_kind": contested_backers}
