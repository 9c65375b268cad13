"""Which stored questions cannot be trained on, and what the user is told about them."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from polyroute.base.errors import UserError
from polyroute.records import Example
from polyroute.routes import Route
from polyroute.table import Labels, Table
from polyroute.table.batch import Flags

_ROUTES_LISTED = 3
_PROXY_REQUEST_ID = re.compile(r"chatcmpl-[0-9a-f]{32}")


class MissingResponses(UserError):
    """Responses that the store lacks. The commands add the `generate` call that supplies them."""

    def __init__(self, problem: str, dataset: str, routes: Sequence[str], languages: Sequence[str]) -> None:
        super().__init__(problem)
        self.dataset, self.routes, self.languages = dataset, routes, languages


@dataclass(frozen=True)
class LeftOut:
    """The numbers of one language's questions that cannot be trained on, by cause."""

    unaudited: int
    unanswered_by_route: Counter[str]
    unlabelled_by_task: Counter[str]
    # Those of a large log that only a student learns from.
    unsampled: int = 0


class Usable(NamedTuple):
    table: Table
    left_out: LeftOut
    # For a student: every question, also those that cannot be trained on.
    logged: Table | None = None


def usable_questions(table: Table, labels: Labels) -> Usable:
    """Return the questions that every route answered and that have labels, and counts of the others."""
    is_unbiased = _unbiased_rows(table)
    table = table.where(is_unbiased)

    unanswered = Counter[str]()
    for column, exists in zip(table.columns, table.exists.T, strict=True):
        unanswered[column.route.name] = int((~exists).sum())
    table = table.where(table.exists.all(axis=1))

    has_labels = labels.known(table).all(axis=1)
    unlabelled = Counter(each.question.task for each in table.where(~has_labels).examples if each)
    return Usable(table.where(has_labels), LeftOut(int((~is_unbiased).sum()), unanswered, unlabelled))


def _unbiased_rows(table: Table) -> Flags:
    """Return flags for all rows but those that a proxy recorded without auditing them.

    Such a row has every route's response only if its question was hard, so those rows are a biased sample.
    They are no longer biased once `generate` has asked every route all of them.
    """
    marks = table.spread([_audit_mark(cell.example) for _, _, cell in table.cells()])
    is_unaudited = (marks == 0).any(axis=1) & ~(marks == 1).any(axis=1)
    if table.exists[is_unaudited].all():
        return np.ones(len(table), bool)
    return ~is_unaudited


def _audit_mark(example: Example) -> bool | None:
    """Return whether the proxy that recorded a row audited it, or None if no proxy recorded it."""
    if example.reference.audited is not None:
        return example.reference.audited
    # Before there were audits, the proxy wrote rows of exactly this form, without the mark.
    question = example.question
    if question.dataset == "traffic" and question.request is None and _PROXY_REQUEST_ID.fullmatch(example.id):
        return False
    return None


def unusable_reasons(dataset: str, labels: Labels, by_language: Mapping[str, LeftOut]) -> list[str]:
    """Return a message for the questions without labels, and one for a proxy's biased rows, if any."""
    reasons = []
    unlabelled = sum((each.unlabelled_by_task for each in by_language.values()), Counter[str]())
    if unlabelled:
        reasons.append(f"{unlabelled.total():,} questions of {dataset} {labels.why_unknown(unlabelled)}")
    if unaudited := sum(each.unaudited for each in by_language.values()):
        reasons.append(
            f"{unaudited:,} questions of {dataset} are a proxy's traffic that was not audited. They have "
            "only the routes that its router chose to ask, so those with every route are biased toward hard "
            "ones. Serve with audit.share=0.05, or run generate on this dataset for every route."
        )
    return reasons


def missing_responses(
    dataset: str, routes: Sequence[str], by_language: Mapping[str, LeftOut]
) -> MissingResponses | None:
    """Return which routes lack how many responses in which languages, or None if none lacks any."""
    lacking_routes, lacking_languages, descriptions = [], set[str](), []
    for route in routes:
        counts = {code: each.unanswered_by_route[route] for code, each in by_language.items()}
        counts = {code: count for code, count in counts.items() if count}
        if counts:
            lacking_routes.append(route)
            lacking_languages.update(counts)
            listing = ", ".join(f"{code} {count:,}" for code, count in counts.items())
            descriptions.append(f"{route} lacks {sum(counts.values()):,} ({listing})")
    if not lacking_routes:
        return None
    if (unlisted := len(descriptions) - _ROUTES_LISTED) > 0:
        descriptions[_ROUTES_LISTED:] = [f"and {unlisted} more routes lack some"]
    listing = "; ".join(descriptions)
    problem = f"Some questions of {dataset} are missing a response, and are left out: {listing}."
    return MissingResponses(problem, dataset, lacking_routes, sorted(lacking_languages))


def nothing_usable(
    dataset: str, routes: Sequence[Route], labels: Labels, by_language: Mapping[str, LeftOut]
) -> UserError:
    """Return the error that says why a dataset has no question to train on."""
    if reasons := unusable_reasons(dataset, labels, by_language):
        return UserError(reasons[0])
    names = [route.name for route in routes]
    if missing := missing_responses(dataset, names, by_language):
        return missing
    models = " and ".join(dict.fromkeys(route.model for route in routes))
    problem = (
        f"No question of {dataset} has a response of {models}: every request failed, or the file's "
        "questions have changed. generate restores stored calls for free."
    )
    return MissingResponses(problem, dataset, names, list(by_language))
