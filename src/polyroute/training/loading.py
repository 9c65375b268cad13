"""Loading a dataset's stored responses for training.

Each language is read once, into a `Table`, which yields its `LabelledBatch`. Those are joined into one.
The batch is cached, so the next run on the same shards reads no table.
"""

import logging
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from polyroute.base.components import digest
from polyroute.base.errors import UserError, suggest
from polyroute.base.parallel import end_workers, run_all
from polyroute.chat.calls import REFUSED
from polyroute.features import Cache, FeatureSet
from polyroute.generation.agreement import read_agreements
from polyroute.generation.grading import graders_in
from polyroute.generation.hosts import Served, uneven_serving
from polyroute.generation.strategies import Strategy, strategy_of
from polyroute.languages import selects, warn_of_missing_cues
from polyroute.money import Prices
from polyroute.records import Question
from polyroute.routes import Route
from polyroute.store import Shard, Store
from polyroute.store.catalog import worth_workers
from polyroute.store.grades import grades_path
from polyroute.table import (
    Column,
    Gold,
    Labels,
    ReferenceAgreement,
    Table,
    columns_of,
    groups_of,
    identities,
    stored_languages,
)
from polyroute.table.batch import Floats, LabelledBatch
from polyroute.table.cached import CachedTable
from polyroute.table.columns import strategies_of
from polyroute.table.lessons import Lesson
from polyroute.tasks import SpanMetric
from polyroute.training.courses import (
    StudentKind,
    course_of,
    further_lessons,
    has_only_labels,
    lesson_of,
    sampled,
)
from polyroute.training.left_out import (
    LeftOut,
    MissingResponses,
    Usable,
    missing_responses,
    nothing_usable,
    unusable_reasons,
    usable_questions,
)

log = logging.getLogger(__name__)
_SAMPLE_PER_LANGUAGE = 300
# With this many rows, a log that was replayed only in part is a sample, and lacks nothing.
_ENOUGH_REPLAYED = 2000
# After the features of more questions than this, the workers' memory matters more than starting them again.
_MANY_QUESTIONS = 20_000

# Takes the routes' names and the costs by [question, route], and raises a `UserError` if they will not do.
PriceCheck = Callable[[Sequence[str], Floats], None]


@dataclass(frozen=True)
class StoredDataset:
    """A dataset's responses, ready to train on, and the stored routes that they came from."""

    data: LabelledBatch
    columns: Sequence[Column]
    # A sample of each language's questions, or all of a log's, which show where its prompts vary.
    questions: Sequence[Question]
    # The questions that were left out because a route has no response to them.
    gaps: MissingResponses | None
    # By route, the hosts that served its responses, where they name any.
    hosts: Mapping[str, set[str]] = field(default_factory=dict)
    # By route, the model ids that its replies named.
    reported_models: Mapping[str, list[str]] = field(default_factory=dict)
    # The grader that compared free text with the reference's, if there was exactly one.
    agreement_grader: str | None = None

    @property
    def routes(self) -> tuple[Route, ...]:
        return tuple(column.route for column in self.columns)

    @property
    def strategies(self) -> dict[str, Strategy]:
        return strategies_of(self.columns)

    @property
    def settings(self) -> dict[str, Any] | None:
        """The first route's model settings, or None if its responses were imported."""
        return self.columns[0].settings

    @cached_property
    def fingerprint(self) -> str:
        """A digest that changes when a question or a response is added, removed or replaced."""
        assert self.data.response_keys is not None
        return digest([self.data.ids.tolist(), self.data.response_keys.tolist()])

    def used_responses(self) -> pd.DataFrame:
        """Return a row per response, with a `key` by which to tell later whether it was replaced."""
        data = self.data
        assert data.response_keys is not None
        frames = []
        for route, keys in zip(self.routes, data.response_keys.T, strict=True):
            columns = {
                "route": route.name,
                "model": route.model,
                "strategy": route.stored_strategy,
                "dataset": data.dataset,
                "language": data.batch.languages,
                "id": data.ids,
                "key": keys,
            }
            frames.append(pd.DataFrame(columns))
        return pd.concat(frames)


class _Notes(NamedTuple):
    """What is kept of a language's table besides its batch, so that the responses' texts can be dropped."""

    left_out: LeftOut
    identities: list[tuple[str, ...]]
    sample: list[Question]
    served_by_route: list[Served]
    refused_by_route: list[int]

    @classmethod
    def of(cls, table: Table, left_out: LeftOut) -> "_Notes":
        examples = [each for each in table.examples if each]
        is_logged = any(each.question.request for each in examples)
        stride = 1 if is_logged else 1 + len(examples) // _SAMPLE_PER_LANGUAGE
        by_route = [table.responses_of(route) for route in range(len(table.columns))]
        return cls(
            left_out,
            identities=[identities(each) for each in examples],
            sample=[each.question for each in examples[::stride]],
            served_by_route=[Served.of(responses) for responses in by_route],
            refused_by_route=[sum(each.finish_reason == REFUSED for each in own) for own in by_route],
        )


class _Loaded(NamedTuple):
    """All that training needs of a language. `data` is None if it has no usable question."""

    data: LabelledBatch | None
    notes: _Notes


class _Checked(NamedTuple):
    """A dataset that can be loaded. By language, it has what the cache held, and what had to be read."""

    dataset: str
    columns: list[Column]
    places: dict[str, CachedTable]
    cached: dict[str, _Loaded]
    read: dict[str, Usable]


@dataclass(frozen=True)
class Loader:
    """Reads datasets from a store.

    A route that names no model is taken to be of `model`. `assumed` has the strategies of imported routes,
    which the store does not know. With a `reference` route, the labels are agreement with it.
    """

    store: Store
    model: str
    routes: tuple[str, ...]
    features: FeatureSet
    cache: Cache = field(default_factory=Cache)
    span_metric: SpanMetric = "contains"
    setups: Sequence[str] = ()
    assumed: Mapping[str, Strategy] = field(default_factory=dict)
    jobs: int = 1
    prices: Prices = field(default_factory=Prices)
    reference: str | None = None
    ignored_fields: tuple[str, ...] = ()
    # The kind of student to prepare lessons for, where the task is `label`.
    student: StudentKind | None = None
    # The questions of a log's other uses.
    skipped_ids: frozenset[str] = frozenset()
    # Routes whose name does not say what they are, such as those of a router that is tried on another model.
    known_routes: Mapping[str, Route] = field(default_factory=dict)

    @cached_property
    def parsed_routes(self) -> tuple[Route, ...]:
        routes = tuple(self._parse(name) for name in self.routes)
        for route in routes:
            if twins := [other.name for other in routes if other.place == route.place and other is not route]:
                raise UserError(f"{route.name} and {twins[0]} are the same route. Leave one out of routes.")
        return routes

    @property
    def models(self) -> list[str]:
        return list(dict.fromkeys(route.model for route in self.parsed_routes))

    @cached_property
    def labels(self) -> Labels:
        if (position := self._reference_position) is None:
            return Gold(self.span_metric)
        return ReferenceAgreement(position, "/".join(self.parsed_routes[position].place))

    @property
    def reference_name(self) -> str | None:
        """The reference as `routes` names it."""
        return None if self._reference_position is None else self.routes[self._reference_position]

    @cached_property
    def _reference_position(self) -> int | None:
        if self.reference is None:
            return None
        places = [route.place for route in self.parsed_routes]
        wanted = self._parse(self.reference).place
        if wanted not in places:
            hint = suggest(self.reference, self.routes)
            raise UserError(f"reference={self.reference} is not among the routes. {hint}")
        return places.index(wanted)

    def columns(self, dataset: str) -> list[Column]:
        def strategy(route: Route, shards: Sequence[Shard]) -> Strategy | None:
            return strategy_of(shards) or self.assumed.get(route.name)

        return columns_of(self.store, dataset, self.parsed_routes, self.setups, self.prices, strategy)

    def lacks_languages(self, dataset: str, selectors: Sequence[str] | None) -> bool:
        """Whether the dataset is stored, but in none of the languages that `selectors` pick."""
        shards = [shard for model in self.models for shard in self.store.shards(model, dataset)]
        if not selectors or not shards:
            return False
        return not any(selects(each, shard.header.language) for each in selectors for shard in shards)

    def load(
        self, dataset: str, languages: Sequence[str] | None = None, limit: int | None = None
    ) -> StoredDataset:
        return self.load_all([dataset], languages, limit)[0]

    def load_all(
        self,
        datasets: Sequence[str],
        languages: Sequence[str] | None = None,
        limit: int | None = None,
        check_prices: PriceCheck | None = None,
    ) -> list[StoredDataset]:
        """Return the datasets, with at most `limit` questions in each language.

        Features can take long, so all the datasets are checked before those of any are computed.
        """
        is_early = len(datasets) > 1 or self.features.is_heavy
        checked = [self._check(dataset, languages, limit, check_prices, is_early) for dataset in datasets]
        self.features.check_models([code for each in checked for code in each.places], self.cache, self.jobs)
        return [self._load(each, limit) for each in checked]

    def _settings(self, dataset: str, limit: int | None) -> list[Any]:
        """All that shapes a language's batch, besides its columns."""
        groups = [[name, group.cache_name] for name, group in self.features.active.items()]
        features = [groups, self.features.question_columns]
        questions = [dataset, limit, sorted(self.skipped_ids), self.ignored_fields]
        return ["batch", questions, repr(self.labels), features]

    def _check(
        self,
        dataset: str,
        selectors: Sequence[str] | None,
        limit: int | None,
        check_prices: PriceCheck | None,
        is_early: bool,
    ) -> _Checked:
        """Raise if responses, labels or prices are missing. Returns what it read, so that none is read twice.

        A student or a check of prices needs every language. Otherwise one with usable questions settles it,
        and only if `is_early`: where no other long work comes first, `_load` finds out just as soon.
        """
        columns = self.columns(dataset)
        languages, settings = self._languages(dataset, columns, selectors), self._settings(dataset, limit)
        places = {code: CachedTable(self.cache, columns, code, settings) for code in languages}
        cached = {code: found for code, place in places.items() if (found := place.read(_Loaded))}
        read, is_usable = {}, bool(cached) or not (is_early or check_prices or self.student)
        for language in languages:
            if is_usable and check_prices is None and self.student is None:
                break
            if language not in cached:
                read[language] = self._read(columns, language, limit)
                is_usable |= len(read[language].table) > 0
        if not is_usable:
            left_out = {language: each.left_out for language, each in read.items()}
            raise nothing_usable(dataset, self.parsed_routes, self.labels, left_out)
        if check_prices:
            costs = [data.cost for data, _ in cached.values() if data]
            check_prices(self.routes, np.concatenate(costs + [each.table.cost for each in read.values()]))
        return _Checked(dataset, columns, places, cached, read)

    def _read(self, columns: list[Column], language: str, limit: int | None) -> Usable:
        table = Table.read(columns, language, self.cache, limit)
        if self.skipped_ids:
            table = table.where([key not in self.skipped_ids for key in table.ids])
        if self.ignored_fields:
            table = table.with_questions(ignored_fields=self.ignored_fields)
        usable = usable_questions(table, self.labels)
        has_student = self.student and has_only_labels(usable.table)
        return usable._replace(logged=table if has_student else None)

    def _load(self, checked: _Checked, limit: int | None) -> StoredDataset:
        dataset, columns, places, ready, read = checked
        languages = list(places)
        warn_of_missing_cues(languages)
        shards = [shard for column in columns for code, shard in column.shards.items() if code in languages]
        jobs = self.jobs if worth_workers(shards) or self.features.is_heavy else 1
        # A student needs labels in every language, and a table of labels is never cached.
        further = None if ready else self._set_aside(read)
        missing = [code for code in languages if code not in ready]
        if jobs > 1 and len(missing) > 1 and further is None:
            read.clear()  # A worker reads a table in less time than it takes to send it one.
        # The workers take a language each, or else the parts of the only one.
        own_jobs = jobs if len(missing) == 1 else 1
        work = [
            (dataset, columns, code, limit, read.pop(code, None), places[code], own_jobs) for code in missing
        ]
        ready |= zip(missing, run_all(self._load_language, work, jobs, f"{dataset} features"), strict=True)
        loaded = [ready.pop(code) for code in languages]
        if missing and jobs > 1 and sum(len(batch) for batch, _ in loaded if batch) > _MANY_QUESTIONS:
            end_workers()
        notes = [own for _, own in loaded]

        left_out = {language: own.left_out for language, own in zip(languages, notes, strict=True)}
        if all(batch is None for batch, _ in loaded):
            raise nothing_usable(dataset, self.parsed_routes, self.labels, left_out)
        _warn_of_serving(dataset, self.parsed_routes, notes)
        for reason in unusable_reasons(dataset, self.labels, left_out):
            log.warning("%s They are left out.", reason)

        data = LabelledBatch.join([batch for batch, _ in loaded if batch is not None])
        groups = groups_of(data.ids.tolist(), [each for own in notes for each in own.identities])
        data = replace(data, groups=np.array(groups, object))
        if self.student and further is not None and data.lessons is not None:
            lessons = data.lessons.tolist()
            if self.reference or all(each.label for each in lessons):  # Scores alone teach no label.
                data = replace(data, course=course_of(self.student, lessons, further, self.cache))
        if self.reference is None:
            _warn_of_unshared_ids(data)
            _warn_of_graders(dataset, shards)
        questions = [question for own in notes for question in own.sample]
        hosts = {
            name: {host for own in notes for host in own.served_by_route[at].hosts}
            for at, name in enumerate(self.routes)
        }
        gaps = missing_responses(dataset, self.routes, left_out)
        if (
            gaps
            and self.reference
            and self.reference_name not in gaps.routes
            and len(data) >= _ENOUGH_REPLAYED
        ):
            gaps = None
        reported_models = {
            column.route.name: sorted({model for own in notes for model in own.served_by_route[at].models})
            for at, column in enumerate(columns)
        }
        grader = self._agreement_grader(columns)
        return StoredDataset(data, columns, questions, gaps, hosts, reported_models, grader)

    def _agreement_grader(self, columns: Sequence[Column]) -> str | None:
        if self._reference_position is None:
            return None
        shards = columns[self._reference_position].shards.values()
        graders = {read_agreements(shard)[0] for shard in shards} - {None}
        return graders.pop() if len(graders) == 1 else None

    def _set_aside(self, read: dict[str, Usable]) -> list[Lesson] | None:
        """Return the student's further lessons, or None without a student. It cuts `read` to a sample."""
        logged = [each.logged for each in read.values() if each.logged is not None]
        if len(logged) < len(read):
            return None
        tables = {language: each.table for language, each in read.items()}
        used = sampled(tables) if self.reference else tables
        for language, table in used.items():
            left_out = replace(read[language].left_out, unsampled=len(tables[language]) - len(table))
            read[language] = Usable(table, left_out)
        return further_lessons(logged, list(used.values()), self._reference_position)

    def _load_language(
        self,
        dataset: str,
        columns: list[Column],
        language: str,
        limit: int | None,
        read: Usable | None,
        place: CachedTable,
        jobs: int,
    ) -> _Loaded:
        """Return a language's batch, and keep it in the cache. This may run in a worker."""
        table, left_out, _ = read or self._read(columns, language, limit)
        notes = _Notes.of(table, left_out)
        if not len(table):
            return _Loaded(None, notes)
        reference, has_damage = self._reference_position, table.has_damage
        lessons = [lesson_of(row, reference) for row in table.rows] if has_only_labels(table) else None
        work = [(dataset, part) for part in table.in_parts()]
        del table, read  # Each part's texts are then freed once it is done.
        data = LabelledBatch.join(run_all(self._batch_of, work, jobs, language))
        if reference is not None:
            logged = len(data) + left_out.unsampled + max(left_out.unanswered_by_route.values(), default=0)
            data = replace(data, sampled_share=np.full(len(data), len(data) / logged))
        if lessons:
            data = replace(data, lessons=np.array(lessons, object))
        elif not has_damage:
            place.write(_Loaded(data, notes))
        return _Loaded(data, notes)

    def _batch_of(self, dataset: str, table: Table) -> LabelledBatch:
        scores = self.labels.scores(table)
        return table.labelled_batch(dataset, self.features, scores, self._reference_position)

    def _parse(self, name: str) -> Route:
        """Return the route of that name. An imported strategy may have a slash in its own name."""
        if name in self.known_routes:
            return self.known_routes[name]
        if "/" in name and any(shard.header.strategy == name for shard in self.store.shards(self.model)):
            return Route(name, self.model, name)
        return Route.parse(name, self.model)

    def _languages(self, dataset: str, columns: list[Column], selectors: Sequence[str] | None) -> list[str]:
        """Return the stored languages that are asked for. Raises if a route has none of them."""
        stored, wanted = stored_languages(columns), stored_languages(columns, selectors)
        if absent := [column.route for column in columns if column.shards.keys().isdisjoint(wanted)]:
            model = absent[0].model
            strategies = " or ".join(route.stored_strategy for route in absent if route.model == model)
            where = f" in {', '.join(selectors)}" if selectors and stored else ""
            problem = f"The store has no {strategies} responses of {model} on {dataset}{where}."
            raise MissingResponses(problem, dataset, [route.name for route in absent], selectors or wanted)
        if skipped := [each for each in selectors or () if not any(selects(each, code) for code in stored)]:
            log.warning(
                "%s on %s has no responses in %s: skipped.",
                " and ".join(self.models),
                dataset,
                ", ".join(skipped),
            )
        return wanted


def _warn_of_serving(dataset: str, routes: Sequence[Route], notes: Sequence[_Notes]) -> None:
    """Warn of refused requests, and of a model's routes that were not served alike."""
    by_model: dict[str, dict[str, Served]] = {route.model: {} for route in routes}
    for at, route in enumerate(routes):
        by_model[route.model][route.name] = sum((own.served_by_route[at] for own in notes), Served())
        if refused := sum(own.refused_by_route[at] for own in notes):
            log.warning(
                "A filter refused %d requests of %s on %s. They count as wrong.", refused, route.name, dataset
            )
    for served in by_model.values():
        for difference in uneven_serving(served):
            log.warning("%s", difference)


def _warn_of_graders(dataset: str, shards: Sequence[Shard]) -> None:
    if len(graders := graders_in(grades_path(shard.path, shard.header.language) for shard in shards)) > 1:
        log.warning(
            "The responses on %s have the marks of %s, whose scales may differ. Run grade again until one "
            "has marked them all.", dataset, " and ".join(sorted(graders)),
        )  # fmt: skip


def _warn_of_unshared_ids(data: LabelledBatch) -> None:
    distinct_in_english = set(data.text_keys[:, 1]) - {""}
    if len(set(data.batch.languages)) > 1 and len(set(data.ids)) == len(data) > len(distinct_in_english):
        log.warning(
            "No id of %s occurs in two languages. If its rows are translations of each other, give "
            "them one id, or the router is tested on translations of its training questions.",
            data.dataset,
        )
