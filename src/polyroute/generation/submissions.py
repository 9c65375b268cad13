"""Finding the stored responses that a grader is to score, and storing their scores."""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, Self

from polyroute.base.errors import UserError, suggest
from polyroute.generation.agreement import agreement_key, agreements_path
from polyroute.generation.grading import Scores, Submission, graders_in
from polyroute.languages import language_code, selects
from polyroute.records import Example, Reference, Response
from polyroute.store import Shard, Store
from polyroute.store.grades import grade_key, grades_path, save_grades
from polyroute.tasks import get_task, read_answer

log = logging.getLogger(__name__)


class Selection(NamedTuple):
    """The stored responses that are wanted. No models, datasets or languages means all of them."""

    models: Sequence[str]
    datasets: Sequence[str]
    languages: Sequence[str]
    tasks: Sequence[str]
    setups: Sequence[str]

    def shards(self, store: Store) -> list[Shard]:
        """Each route's responses in the setup that `train` would use, so that no other is paid for."""
        stored = {(shard.header.model, shard.header.dataset) for shard in store.shards()}
        models = _among("models", self.models, {model for model, _ in stored})
        datasets = _among("datasets", self.datasets, {dataset for _, dataset in stored})
        languages = [language_code(name) for name in self.languages]
        return [
            shard
            for model, dataset in sorted(stored)
            if model in models and dataset in datasets
            for (_, language), shard in store.select(model, dataset, self.setups).items()
            if not languages or any(selects(wanted, language) for wanted in languages)
        ]


def _among(setting: str, names: Sequence[str], stored: set[str]) -> set[str]:
    """The names that a setting lists, which must be stored, or else all that are stored."""
    for name in names:
        if name not in stored:
            raise UserError(
                f"{setting} names '{name}', which the store does not have. {suggest(name, stored)}"
            )
    return set(names) or stored


def _route_of(shard: Shard) -> str:
    return f"{shard.header.model}/{shard.header.strategy}"


def _reference_shards(store: Store, wanted: Selection, reference: str) -> list[Shard]:
    routes = set(map(_route_of, store.shards()))
    if reference not in routes:
        hint = suggest(reference, routes) if routes else "The store is empty."
        raise UserError(f"reference={reference} is no stored MODEL/STRATEGY. {hint}")
    of_its_model = wanted._replace(models=[reference.rpartition("/")[0]]).shards(store)
    return [shard for shard in of_its_model if _route_of(shard) == reference]


class Submissions:
    """The responses to score, and where their scores go. Routes that replied alike are graded once."""

    def __init__(self) -> None:
        # By key: those that need a grader, and the scores of those that need none.
        self.open: dict[str, Submission] = {}
        self._settled: Scores = {}
        # The key of every response, under the file that its score goes to.
        self.keys: dict[Path, list[str]] = defaultdict(list)
        self.datasets: set[str] = set()

    @classmethod
    def find(cls, store: Store, wanted: Selection, reference: str | None = None) -> Self:
        """The selected responses: to be graded or, with a `reference` route, to be compared with its own."""
        tasks = [get_task(name).name for name in wanted.tasks]
        shards = wanted.shards(store)
        if reference is None:
            found = cls.to_grade(shards, tasks)
        else:
            references = _reference_shards(store, wanted, reference)
            found = cls.to_compare(
                [each for each in shards if _route_of(each) != reference], references, tasks
            )
        if not found.keys:
            compared = f" to compare with those of {reference}" if reference else ""
            raise UserError(
                f"{store.folder} has no such responses of the task {' or '.join(tasks)}{compared}. Generate "
                "or import them first, or name other tasks, as in tasks=short."
            )
        return found

    @classmethod
    def to_grade(cls, shards: Iterable[Shard], tasks: Collection[str]) -> Self:
        """Each response, with its question's golds. One without an answer scores 0."""
        found = cls()
        for shard in shards:
            path = grades_path(shard.path, shard.header.language)
            for example, response in _rows(shard, tasks):
                answer = read_answer(response.text, example.question).answer
                found.datasets.add(shard.header.dataset)
                found._add(
                    path, grade_key(example, response), example, answer, 0.0 if answer is None else None
                )
        return found

    @classmethod
    def to_compare(cls, shards: Iterable[Shard], references: Sequence[Shard], tasks: Collection[str]) -> Self:
        """Each response, with the reference route's answer in the gold's place. Equal answers score 1."""
        found = cls()
        theirs = {
            (shard.header.dataset, example.id, example.question.asked): response
            for shard in references
            for example, response in _rows(shard, tasks)
        }
        for shard in shards:
            path = agreements_path(shard)
            for example, response in _rows(shard, tasks):
                question = example.question
                if reference := theirs.get((shard.header.dataset, example.id, question.asked)):
                    answer, other = (
                        read_answer(each.text, question).answer for each in (response, reference)
                    )
                    settled = 0.0 if None in (answer, other) else 1.0 if answer == other else None
                    found.datasets.add(shard.header.dataset)
                    compared = Example(example.id, question, Reference(other or ""))
                    found._add(path, agreement_key(question, response, reference), compared, answer, settled)
        return found

    def _add(self, path: Path, key: str, example: Example, answer: str | None, settled: float | None) -> None:
        self.keys[path].append(key)
        if settled is None:
            self.open[key] = Submission(example, answer)
        else:
            self._settled[key] = settled

    def why_not_replace(self, grader: str, scores: Scores, is_done: bool) -> str | None:
        """Why another grader's scores must stay in use, if they must: two scales are never mixed."""
        others = ", ".join(sorted(graders_in(self.keys) - {grader}))
        if not others:
            return None
        count = sum(score is not None for score in scores.values())
        if not is_done or (self.open and not count):
            return (
                f"The scores of {others} stay in use until this grader has graded every response. It has "
                f"{count:,} of {len(self.open):,}."
            )
        log.info("The scores of %s take the place of those of %s.", grader, others)
        return None

    def save(self, grader: str, scores: Scores) -> list[float | None]:
        """Store the scores, in place of any other grader's. Returns one per response."""
        every = scores | self._settled
        for path, keys in self.keys.items():
            save_grades(path, grader, {key: every.get(key) for key in keys})
        return [every.get(key) for keys in self.keys.values() for key in keys]


def _rows(shard: Shard, tasks: Collection[str]) -> list[tuple[Example, Response]]:
    return [row for row in shard.read().rows.values() if row[0].question.task in tasks]


def warn_of_mixed_graders(store: Store, dataset: str) -> None:
    paths = (grades_path(shard.path, shard.header.language) for shard in store.shards(None, dataset))
    if len(graders := graders_in(paths)) > 1:
        log.warning(
            "%s now has the scores of several graders (%s), which cannot be compared. Run this again "
            "without models= and languages=, to grade all of it alike.",
            dataset,
            ", ".join(sorted(graders)),
        )
