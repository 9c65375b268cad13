"""One language's part of a stored dataset, and the parts together."""

import logging
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from polyroute.base.errors import UserError
from polyroute.calls import REFUSED
from polyroute.generation.hosts import Served, uneven_serving
from polyroute.records import Question
from polyroute.routes import Route
from polyroute.routing.batch import LabelledBatch
from polyroute.store import Shard
from polyroute.tasks import get_task
from polyroute.training.joining import join_routes
from polyroute.training.labelling import Labeller, is_graded

log = logging.getLogger(__name__)
_SAMPLE_PER_LANGUAGE = 300


@dataclass(frozen=True)
class LanguagePart:
    """One language's part. Counts are by route, but those of `ungraded` questions are by task."""

    data: LabelledBatch | None
    lacking: list[int]
    ungraded: Counter[str]
    served: list[Served]
    refused: list[int]
    questions: list[Question]


def load_language(labeller: Labeller, shards: list[Shard | None], limit: int | None) -> LanguagePart:
    joined = join_routes(labeller.routes, shards, labeller.strategies, labeller.needs, limit)
    graded, ungraded = [], Counter[str]()
    for rows in joined.rows:
        if all(is_graded(example) for example, _ in rows):
            graded.append(rows)
        else:
            ungraded[rows[0][0].question.task] += 1
    by_route = [[rows[index][1] for rows in graded] for index in range(len(shards))]
    return LanguagePart(
        data=labeller.label(graded) if graded else None,
        lacking=joined.lacking,
        ungraded=ungraded,
        served=[Served.of(responses) for responses in by_route],
        refused=[sum(each.finish_reason == REFUSED for each in responses) for responses in by_route],
        questions=[rows[0][0].question for rows in graded[:: 1 + len(graded) // _SAMPLE_PER_LANGUAGE]],
    )


def _why_ungraded(dataset: str, by_task: Counter[str]) -> str:
    if any(get_task(task).free_form for task in by_task):
        return (
            f"{by_task.total():,} questions of {dataset} have no score. Free text needs a grader: run "
            "`polyroute grade`, or import the responses with a `score` from 0 to 1."
        )
    return (
        f"{by_task.total():,} questions of {dataset} have no gold answer and no score, and a router learns "
        "from which responses were right. Give your file an `answer` column and run generate again, "
        "which buys nothing twice, or import the responses with a `score` from 0 to 1."
    )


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


def join_languages(dataset: str, parts: list[LanguagePart], if_empty: UserError) -> LabelledBatch:
    """The languages as one batch."""
    batches = [part.data for part in parts if part.data is not None]
    if ungraded := sum((part.ungraded for part in parts), Counter[str]()):
        problem = _why_ungraded(dataset, ungraded)
        if not batches:
            raise UserError(problem)
        log.warning("%s They are left out.", problem)
    if not batches:
        raise if_empty
    data = LabelledBatch.join(batches)
    distinct_in_english = set(data.wordings[:, 1]) - {""}
    if len(batches) > 1 and len(set(data.ids)) == len(data) > len(distinct_in_english):
        log.warning(
            "No id of %s occurs in two languages. If its rows are translations of each other, give "
            "them one id, or the router is tested on translations of its training questions.",
            dataset,
        )
    return data
