"""`polyroute analyze`."""

import logging
import webbrowser
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd
from omegaconf import DictConfig
from pydantic import NonNegativeInt, PositiveInt

from polyroute.base.collector import rare_collections
from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.datasets.base import Languages
from polyroute.features import Cache
from polyroute.generation.stored import strategy_of
from polyroute.generation.strategies import Native, Strategy
from polyroute.languages import selects, warn_of_missing_cues
from polyroute.money import price_names
from polyroute.project.config import build, names, setting
from polyroute.project.history import History
from polyroute.project.invocation import Invocation, Result
from polyroute.project.stored import configured_prices, store_listing
from polyroute.report.content import HowToServe, Note, Section, Topic, Verdict
from polyroute.report.grids import Grid, grids
from polyroute.report.page import glossary, write_report
from polyroute.report.quality import Metric
from polyroute.report.runs import TrainedRun, recorded_price
from polyroute.report.samples import pick_samples, question_counts
from polyroute.report.scoring import BROWSABLE, KEYS, Place, RouteTerms, columns_by_place, score_shards
from polyroute.report.sections import across, cost, features, promises, routers, strategies, ungraded
from polyroute.report.sections.generalisation import generalisation
from polyroute.report.sections.languages import by_language
from polyroute.report.sections.translation import translation_quality
from polyroute.report.sections.verdicts import verdicts
from polyroute.report.staleness import RunChecker, Select
from polyroute.report.study import Study
from polyroute.report.wording import brief, counted
from polyroute.runs.tracking import record_finished
from polyroute.serving.audits import summarise_audits
from polyroute.store import Shard, Store
from polyroute.table import Column
from polyroute.tasks import SpanMetric

log = logging.getLogger(__name__)
# The first of these that the report has is printed.
_PRINTED_TABLES = ("table2_routers", "disagreement", "table1_strategies", "agreement", "length_and_cost")


def _shards(cfg: DictConfig, store: Store, pairs: Iterable[tuple[str, str]]) -> list[Shard]:
    selectors = setting(cfg, "dataset.languages", Languages)
    return [
        shard
        for pair in sorted(pairs)
        for (_, language), shard in store.select(*pair, names(cfg, "setups")).items()
        if selectors is None or any(selects(each, language) for each in selectors)
    ]


class _Unloaded(Native):
    """A plugin's strategy whose module is not loaded. Only what all strategies have is known."""

    def reasons(self, language: str) -> bool:
        return False


def _stored_strategy(column: Column) -> Strategy | None:
    try:
        return strategy_of(column.shards.values())
    except UserError:
        spec = next(filter(None, (shard.header.prompt for shard in column.shards.values())))
        return _Unloaded(**{name: spec[name] for name in Strategy.model_fields if name in spec})


def _terms(
    invocation: Invocation, shards: Sequence[Shard], runs: Sequence[TrainedRun]
) -> dict[Place, RouteTerms]:
    """A route's price is the one given to this command, else to the newest run, else its model's own."""
    columns = columns_by_place(shards, {})
    prices = configured_prices(invocation, [column.route for column in columns.values()])
    given, preset, terms = set(invocation.cfg.prices or ()), cache(invocation.presets.strategy), {}
    for place, column in columns.items():
        route = column.route
        recorded = recorded_price(runs, route, place[1]) if given.isdisjoint(price_names(route)) else None
        terms[place] = RouteTerms(
            _stored_strategy(column) or preset(route.strategy), recorded or prices.for_route(route)
        )
    return terms


def _quiet_select(store: Store) -> Select:
    """`Store.select`, without saying once more for every run which versions are left out."""

    @cache
    def select(*arguments: Any) -> dict[tuple[str, str], Shard]:
        announcer = logging.getLogger("polyroute.store.versions")
        announcer.disabled = True
        try:
            return store.select(*arguments)
        finally:
            announcer.disabled = False

    return select


def _study(invocation: Invocation, history: History, browsable: int) -> Study:
    """The selected responses, their runs, and the responses of any further model that those runs ask."""
    cfg, store, cache = invocation.cfg, Store(invocation.paths.store), Cache(invocation.paths.cache)
    models, datasets = names(cfg, "model.name"), names(cfg, "dataset.name")
    span_metric = setting(cfg, "span_metric", SpanMetric)
    limit = setting(cfg, "dataset.limit", PositiveInt | None)
    stored = {(shard.header.model, shard.header.dataset) for shard in store.shards()}
    stored = {(model, dataset) for model, dataset in stored if dataset in (datasets or [dataset])}
    if not (pairs := {pair for pair in stored if pair[0] in (models or pair[:1])}):
        if listing := store_listing(store):
            raise UserError(f"No stored responses match that model and dataset.{listing}")
        log.warning(strategies.NO_RESPONSES)
    runs = history.trained(
        setting(cfg, "runs.filter", str), setting(cfg, "runs.latest", bool), models, datasets
    )
    joined = {(model, dataset) for run in runs for model in run.models for dataset in run.metrics}
    shards = _shards(cfg, store, pairs | (joined & stored))
    warn_of_missing_cues(shard.header.language for shard in shards)
    terms = _terms(invocation, shards, runs)
    requests = score_shards(shards, cache, span_metric, limit, invocation.jobs, terms, browsable)
    checker = RunChecker(_quiet_select(store), shards, requests, cache, span_metric, limit)
    return Study(
        shards,
        requests,
        list(map(checker.checked, runs)),
        terms,
        audits=summarise_audits(invocation.paths.root),
    )


def _sections(
    study: Study, how_to_serve: HowToServe, metrics: list[Metric], cache: Cache, jobs: int
) -> list[Section]:
    """What bears on the verdict comes first. Where nothing has a score, those on accuracy are left out."""
    promised = [*promises.promises(study), *promises.live_audits(study)]
    if study.responses.empty and not (study.answered.empty or study.groups):
        return [
            *promised,
            *ungraded.without_gold(study),
            strategies.health(study),
            strategies.datasets(study),
        ]
    return [
        *promised,
        *by_language(study),
        cost.cost(study, how_to_serve),
        strategies.fixed_strategies(study),
        *ungraded.without_gold(study),
        strategies.health(study),
        routers.routers(study),
        *generalisation(study),
        across.significance(study),
        across.selection(study),
        features.importance(study),
        features.ablations(study),
        translation_quality(study, metrics, cache, jobs),
        across.beside_the_paper(study),
        strategies.datasets(study),
    ]


def _run_name(study: Study) -> str:
    """What the report covers, with the routers first, since those are what tells two reports apart."""
    methods = list(dict.fromkeys(map(study.label, study.runs)))
    models, datasets = (sorted({place[at] for place in study.columns}) for at in (0, 1))
    if not models:
        return "empty report"
    routers = ", ".join(methods) if 0 < len(methods) < 3 else counted(len(methods), "router")
    covered = f"{brief('+'.join(models))} on {brief('+'.join(datasets))}"
    return f"{routers}: {covered}, {counted(len(study.answered), 'response')}"


def _record(invocation: Invocation, study: Study) -> None:
    rows = pd.util.hash_pandas_object(study.requests[[*KEYS, "correct"]], index=False)
    tags = {"data_fingerprint": digest(rows.tolist()), "training_runs": str(len(study.runs))}
    accuracy = study.responses.groupby(["dataset", "model", "strategy", "language"])["correct"].mean()
    means = accuracy.groupby(level=[0, 1, 2]).mean()
    metrics = {".".join([*key, "accuracy"]): value for key, value in (*means.items(), *accuracy.items())}
    record_finished(invocation.cfg, invocation.paths, "analyze", _run_name(study), tags, metrics)


def _grid_lines(grid: Grid) -> Iterator[str]:
    lines = [grid.header, *([text for text, _ in row] for row in grid.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    yield f"\n{grid.title}"
    for line in lines:
        cells = zip(line, widths, grid.numeric, strict=True)
        yield "  ".join(text.rjust(width) if numeric else text.ljust(width) for text, width, numeric in cells)


def _note_lines(note: Note) -> list[str]:
    return [f"  {note.text}", *([f"    {note.command}"] if note.command else [])]


def _verdict_lines(verdict: Verdict) -> Iterator[str]:
    languages = f", in {verdict.languages} only" if verdict.languages else ""
    yield f"\n{brief(verdict.model)} on {verdict.dataset}{languages}: {verdict.advice}"
    if verdict.is_minor:
        return
    for choice in verdict.choices:
        sentences = f"{choice.role}: {choice.name}.", choice.result, choice.worst, choice.serving.text
        yield from _note_lines(choice.serving._replace(text=" ".join(filter(None, sentences))))
    for note in (*verdict.notes, *map(Note, verdict.reasons), *verdict.warnings):
        yield from _note_lines(note)


@dataclass(frozen=True, repr=False)
class Analysis(Result):
    """The report's page, and what it holds."""

    report: Path
    sections: Sequence[Section]
    verdicts: Sequence[Verdict]

    def lines(self) -> Iterator[str]:
        tables = {table.name: table for section in self.sections for table in section.tables}
        for table in [tables[name] for name in _PRINTED_TABLES if name in tables][:1]:
            yield table.caption
            for grid in grids(table):
                yield from _grid_lines(grid)
        for verdict in self.verdicts:
            if verdict.choices or not verdict.is_minor:
                yield from _verdict_lines(verdict)
        yield f"\nReport: {self.report}"


@rare_collections()
def run(invocation: Invocation) -> Analysis:
    cfg, paths, history = invocation.cfg, invocation.paths, History(invocation)
    metrics = [metric for metric in build(cfg, "quality").values() if metric]
    sample_count, opens = setting(cfg, "samples", NonNegativeInt), setting(cfg, "open", bool)
    study = _study(invocation, history, sample_count and max(sample_count, BROWSABLE))
    sections = _sections(study, history.how_to_serve, metrics, Cache(paths.cache), invocation.jobs)
    advice = verdicts(study, history.how_to_serve)
    featured = {Topic(each.model, each.dataset): each.featured for each in advice[::-1] if each.featured}
    samples = pick_samples(study, sample_count, featured)
    report = write_report(advice, sections, samples, paths.output, glossary(study), question_counts(study))
    _record(invocation, study)
    if opens and not webbrowser.open(report.resolve().as_uri()):
        log.warning("No browser was found. Open the report in one.")
    return Analysis(report, sections, advice)
