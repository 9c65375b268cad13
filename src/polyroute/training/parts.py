"""One language's table as a labelled batch, and what is said about the questions that it leaves out."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.chat.calls import REFUSED
from polyroute.features import FeatureSet
from polyroute.features.responses import reading_version
from polyroute.generation.hosts import Served, uneven_serving
from polyroute.records import Example, Question
from polyroute.routes import Route
from polyroute.store.lines import response_key
from polyroute.table import Labels, ReferenceAgreement, Table, identities
from polyroute.table.batch import LabelledBatch, make_batch
from polyroute.table.needs import Needs
from polyroute.tasks import get_task
from polyroute.tasks.span import span_tokens

log = logging.getLogger(__name__)
_SAMPLE_PER_LANGUAGE = 300


@dataclass(frozen=True)
class Usable:
    """The questions that every route answered and that have labels, and counts of the others."""

    table: Table
    lacking: list[int]  # By route.
    unlabelled: Counter[str]  # By task.
    unaudited: int

    @classmethod
    def of(cls, table: Table, labels: Labels) -> "Usable":
        is_fair = _fair_sample(table)
        table = table.where(is_fair)
        lacking = (~table.exists).sum(axis=0).tolist()
        table = table.where(table.exists.all(axis=1))
        has_labels = labels.known(table).all(axis=1)
        unlabelled = Counter(each.question.task for each in table.where(~has_labels).examples if each)
        return cls(table.where(has_labels), lacking, unlabelled, int((~is_fair).sum()))


def _fair_sample(table: Table) -> np.ndarray:
    """Of a proxy's traffic, the random audits: elsewhere only a hard question has every route's response.

    All of it is fair once `generate` has asked every route every question.
    """

    def mark(example: Example) -> bool | None:
        """A proxy that could not audit yet marked no row, and called its dataset `traffic`."""
        audited = example.reference.audited
        return False if audited is None and example.question.dataset == "traffic" else audited

    marks = table.spread([mark(cell.example) for _, _, cell in table.cells()])
    is_routed = (marks == 0).any(axis=1) & ~(marks == 1).any(axis=1)
    return ~is_routed | table.exists[is_routed].all()


@dataclass(frozen=True)
class LanguagePart:
    """All that training keeps of one language, once its responses' texts are dropped."""

    data: LabelledBatch | None
    identities: list[tuple[str, ...]]
    questions: list[Question]
    lacking: list[int]
    unlabelled: Counter[str]
    unaudited: int
    served: list[Served]
    refused: list[int]


def _wordings(table: Table, examples: Sequence[Example]) -> np.ndarray:
    """For each question, fingerprints of its own text and its English one; "" for one that it lacks."""

    def fingerprints(texts: list[tuple[str | None, str]]) -> list[bytes]:
        return [digest(span_tokens(text, language)).encode() if text else b"" for text, language in texts]

    texts = [
        text
        for each in examples
        for text in ((each.question.text, table.language), (each.reference.question_en, "en"))
    ]
    found = table.cache.fetch(f"wordings-{reading_version()}", texts, fingerprints)
    return np.array([each.decode() for each in found], object).reshape(len(examples), 2)


def _batch(dataset: str, table: Table, labels: Labels, features: FeatureSet, needs: Needs) -> LabelledBatch:
    examples = [each for each in table.examples if each]
    names = [column.route.name for column in table.columns]
    return LabelledBatch(
        dataset=dataset,
        batch=make_batch(features, names, table.parsed, table.cache, needs),
        ids=np.array(table.ids, object),
        wordings=_wordings(table, examples),
        answers=table.answers,
        correct=labels.scores(table),
        calls=table.of_responses(lambda response: response.calls),
        tokens=table.of_responses(lambda response: response.tokens),
        cost=table.cost,
        truncated=table.of_responses(lambda response: response.truncated),
        response_keys=table.spread([response_key(*cell) for _, _, cell in table.cells()], object),
        chance=np.array([get_task(each.question.task).chance(each.question) for each in examples], float),
        reference=labels.reference if isinstance(labels, ReferenceAgreement) else None,
    )


def language_part(
    dataset: str, table: Table, labels: Labels, features: FeatureSet, needs: Needs
) -> LanguagePart:
    usable = Usable.of(table, labels)
    table = usable.table
    examples = [each for each in table.examples if each]
    by_route = [
        [cell.response for row in table.rows if (cell := row[at])] for at in range(len(table.columns))
    ]
    return LanguagePart(
        data=_batch(dataset, table, labels, features, needs) if examples else None,
        identities=list(map(identities, examples)),
        questions=[each.question for each in examples[:: 1 + len(examples) // _SAMPLE_PER_LANGUAGE]],
        lacking=usable.lacking,
        unlabelled=usable.unlabelled,
        unaudited=usable.unaudited,
        served=[Served.of(responses) for responses in by_route],
        refused=[sum(each.finish_reason == REFUSED for each in responses) for responses in by_route],
    )


def check_left_out(
    dataset: str, labels: Labels, parts: Sequence[Usable | LanguagePart], is_empty: bool
) -> None:
    """Warn of questions without labels, and of a proxy's biased rows. Raises if they leave nothing."""
    problems = []
    if unlabelled := sum((part.unlabelled for part in parts), Counter[str]()):
        problems.append(f"{unlabelled.total():,} questions of {dataset} {labels.why_unknown(unlabelled)}")
    if unaudited := sum(part.unaudited for part in parts):
        problems.append(
            f"{unaudited:,} questions of {dataset} are a proxy's traffic that was not audited. They have "
            "only the routes that its router chose to ask, so those with every route are biased toward hard "
            "ones. Serve with audit.share=0.05, or run generate on this dataset for every route."
        )
    for problem in problems:
        if is_empty:
            raise UserError(problem)
        log.warning("%s They are left out.", problem)


def warn_of_serving(dataset: str, routes: Sequence[Route], parts: list[LanguagePart]) -> None:
    """Warn of refused requests, and of a model's routes that were not served alike."""
    served: dict[str, dict[str, Served]] = {route.model: {} for route in routes}
    for index, route in enumerate(routes):
        served[route.model][route.name] = sum((part.served[index] for part in parts), Served())
        if refused := sum(part.refused[index] for part in parts):
            log.warning(
                "A filter refused %d requests of %s on %s. They count as wrong.", refused, route.name, dataset
            )
    for of_model in served.values():
        for note in uneven_serving(of_model):
            log.warning("%s", note)
