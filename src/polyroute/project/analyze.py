"""`polyroute analyze`."""

import logging
import webbrowser
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import pandas as pd
from omegaconf import DictConfig
from pydantic import NonNegativeInt, PositiveInt

from polyroute.analysis.content import Scope, Section
from polyroute.analysis.glossary import glossary
from polyroute.analysis.grids import grids
from polyroute.analysis.quality import Metric
from polyroute.analysis.report import write_report
from polyroute.analysis.runs import TrainedRun, recorded_price
from polyroute.analysis.samples import pick_samples
from polyroute.analysis.scoring import KEYS, Place, RouteTerms, score_shards, stored_strategy
from polyroute.analysis.sections import across, cost, features, routers, strategies, ungraded
from polyroute.analysis.sections.translation import translation_quality
from polyroute.analysis.sections.verdicts import Verdict, verdicts
from polyroute.analysis.staleness import Auditor, Select
from polyroute.analysis.study import Study
from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.commands.printing import print_grid
from polyroute.datasets.base import Languages
from polyroute.features import Cache
from polyroute.languages import selects, warn_of_missing_cues
from polyroute.money import price_names
from polyroute.project.advice import store_listing
from polyroute.project.config import Paths, build, job_count, names, setting
from polyroute.project.presets import configured_strategy
from polyroute.project.pricing import check_price_names, configured_prices
from polyroute.routes import Route, split_sample
from polyroute.runs.saved_runs import SavedRuns
from polyroute.runs.tracking import Run, tracked
from polyroute.store import Shard, Store
from polyroute.tasks import SpanMetric

log = logging.getLogger(__name__)
# The first of these that the report has is printed.
_PRINTED_TABLES = ("table2_routers", "table1_strategies", "agreement", "length_and_cost")


def _stored_pairs(store: Store, models: Sequence[str], datasets: Sequence[str]) -> list[tuple[str, str]]:
    stored = sorted({(shard.header.model, shard.header.dataset) for shard in store.shards()})
    return [(m, d) for m, d in stored if m in (models or [m]) and d in (datasets or [d])]


def _shards(cfg: DictConfig, store: Store, pairs: Sequence[tuple[str, str]]) -> list[Shard]:
    selectors = setting(cfg, "dataset.languages", Languages)
    return [
        shard
        for pair in pairs
        for (_, language), shard in store.select(*pair, names(cfg, "setups")).items()
        if selectors is None or any(selects(each, language) for each in selectors)
    ]


def _terms(cfg: DictConfig, shards: Sequence[Shard], runs: Sequence[TrainedRun]) -> dict[Place, RouteTerms]:
    """A route's price is the one given to this command, else to the newest run, else its model's own."""
    by_place = {(each.header.model, each.header.dataset, each.header.strategy): each for each in shards}
    routes = {place: Route(place[2], place[0], *split_sample(place[2])) for place in by_place}
    prices = configured_prices(cfg, sorted({route.model for route in routes.values()}))
    check_price_names(prices, list(routes.values()))
    given, preset, terms = set(cfg.prices or ()), cache(configured_strategy), {}
    for place, route in routes.items():
        recorded = recorded_price(runs, route, place[1]) if given.isdisjoint(price_names(route)) else None
        strategy = stored_strategy(by_place[place]) or preset(route.strategy)
        terms[place] = RouteTerms(strategy, recorded or prices.for_route(route))
    return terms


def _quiet_select(store: Store) -> Select:
    """`Store.select`, without saying once more for every run which versions are left out."""

    @cache
    def select(
        model: str, dataset: str, setups: tuple[str, ...], wanted: tuple[str, ...]
    ) -> dict[tuple[str, str], Shard]:
        announcer = logging.getLogger("polyroute.store.versions")
        announcer.disabled = True
        try:
            return store.select(model, dataset, setups, wanted)
        finally:
            announcer.disabled = False

    return select


def _study(cfg: DictConfig, paths: Paths, saved: SavedRuns, pairs: list[tuple[str, str]]) -> Study:
    """The responses of `pairs`, their runs, and the responses of any further model that those runs ask."""
    store, cache = Store(paths.store), Cache(paths.cache)
    models, datasets = names(cfg, "model.name"), names(cfg, "dataset.name")
    span_metric = setting(cfg, "span_metric", SpanMetric)
    limit = setting(cfg, "dataset.limit", PositiveInt | None)
    runs = saved.trained(
        setting(cfg, "runs.filter", str), setting(cfg, "runs.latest", bool), models, datasets
    )
    joined = {(model, dataset) for run in runs for model in run.models for dataset in run.metrics}
    pairs = [pair for pair in _stored_pairs(store, (), datasets) if pair in {*pairs, *joined}]
    shards = _shards(cfg, store, pairs)
    warn_of_missing_cues(shard.header.language for shard in shards)
    terms = _terms(cfg, shards, runs)
    requests = score_shards(shards, cache, span_metric, limit, job_count(cfg), terms)
    auditor = Auditor(_quiet_select(store), shards, requests, cache, span_metric, limit)
    return Study(shards, requests, list(map(auditor.checked, runs)), terms)


def _sections(study: Study, metrics: list[Metric], cache: Cache, jobs: int) -> list[Section]:
    return [
        strategies.fixed_strategies(study),
        *ungraded.without_gold(study),
        strategies.health(study),
        routers.routers(study),
        cost.cost(study),
        across.significance(study),
        across.selection(study),
        features.importance(study),
        features.ablations(study),
        translation_quality(study, metrics, cache, jobs),
        across.beside_the_paper(study),
        strategies.datasets(study),
    ]


def _log(run: Run, study: Study) -> None:
    rows = pd.util.hash_pandas_object(study.requests[[*KEYS, "correct"]], index=False)
    run.tags(data_fingerprint=digest(rows.tolist()), training_runs=len(study.runs))
    accuracy = study.responses.groupby(["dataset", "model", "strategy", "language"])["correct"].mean()
    means = accuracy.groupby(level=[0, 1, 2]).mean()
    run.metrics({".".join([*key, "accuracy"]): value for key, value in (*means.items(), *accuracy.items())})


def _print_verdict(verdict: Verdict) -> None:
    languages = f", in {verdict.languages} only" if verdict.languages else ""
    print(f"\n{verdict.model} on {verdict.dataset}{languages}: {verdict.advice}")
    for choice in verdict.choices:
        print(f"  {choice.role}: {choice.name}. {choice.result} {choice.serving.text}")
        print(f"    {choice.serving.command}")
    if verdict.reasons:
        print(f"  {' '.join(verdict.reasons)}")
    for warning in verdict.warnings:
        print(f"  {warning.text}\n    {warning.command}".rstrip())


def _print_results(sections: Sequence[Section], advice: Sequence[Verdict], report: Path) -> None:
    tables = {table.name: table for section in sections for table in section.tables}
    for table in [tables[name] for name in _PRINTED_TABLES if name in tables][:1]:
        print(table.caption)
        for grid in grids(table):
            print_grid(grid)
    for verdict in advice:
        _print_verdict(verdict)
    print(f"\nReport: {report}")


def main(cfg: DictConfig) -> None:
    paths, models, datasets = Paths.of(cfg), names(cfg, "model.name"), names(cfg, "dataset.name")
    metrics = [metric for metric in build(cfg, "quality").values() if metric]
    sample_count, store = setting(cfg, "samples", NonNegativeInt), Store(paths.store)
    opens = setting(cfg, "open", bool)
    if not (pairs := _stored_pairs(store, models, datasets)):
        if listing := store_listing(store):
            raise UserError(f"No stored responses match that model and dataset.{listing}")
        log.warning(strategies.NO_RESPONSES)
    with tracked(cfg, paths, "analyze", f"report on {' '.join(models + datasets) or 'everything'}") as run:
        saved = SavedRuns(run.client, paths.root)
        study = _study(cfg, paths, saved, pairs)
        sections = _sections(study, metrics, Cache(paths.cache), job_count(cfg))
        advice = verdicts(study, saved.how_to_serve)
        featured = {Scope(each.model, each.dataset): each.featured for each in advice[::-1] if each.featured}
        samples = pick_samples(study, sample_count, featured, job_count(cfg))
        report = write_report(advice, sections, samples, paths.output, glossary(study))
        _log(run, study)
    _print_results(sections, advice, report)
    if opens and not webbrowser.open(report.resolve().as_uri()):
        print("No browser was found. Open that file in one.")
