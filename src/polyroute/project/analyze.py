"""`polyroute analyze`."""

import logging
import math
import webbrowser
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any

import pandas as pd
from pydantic import NonNegativeInt, PositiveInt

from polyroute.base.collector import rare_collections
from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.datasets.base import Languages
from polyroute.features import Cache
from polyroute.languages import selects, warn_of_missing_cues
from polyroute.project.config import build, names
from polyroute.project.history import History
from polyroute.project.invocation import Invocation, Result
from polyroute.project.settings import Names, settings_of
from polyroute.project.stored import configured_prices, store_listing
from polyroute.project.tracking import record_finished
from polyroute.report.build import Report, build_report
from polyroute.report.columns import columns_by_place, described
from polyroute.report.content import ALL_LANGUAGES
from polyroute.report.scoring import BROWSABLE, KEYS, score_columns
from polyroute.report.sections.promises import latency_cells
from polyroute.report.sections.strategies import NO_RESPONSES
from polyroute.report.staleness import RunChecker
from polyroute.report.study import LiveAudit, Study
from polyroute.results.run import Run
from polyroute.results.wording import brief, counted
from polyroute.serving.audits import SINGLE_USE, AuditFigures, AuditSummary, summarise_audits
from polyroute.store import Shard, Store
from polyroute.tasks import SpanMetric

log = logging.getLogger(__name__)
# An MLflow run's name lists up to this many routers, and otherwise counts them.
_MOST_NAMED_ROUTERS = 2


@dataclass(frozen=True)
class _Questions:
    languages: Languages = None
    limit: PositiveInt | None = None


@dataclass(frozen=True)
class _Runs:
    filter: str
    latest: bool


@dataclass(frozen=True)
class Settings:
    """The settings of conf/analyze.yaml. Names, prices and metrics are validated where they are read."""

    dataset: _Questions
    runs: _Runs
    setups: Names
    span_metric: SpanMetric
    samples: NonNegativeInt
    open: bool
    verbose: bool


class Analysis(Report, Result):
    """The path of the report's page, as `report`, and what the page holds."""


def _selected(
    store: Store, models: Names, datasets: Names, runs: Sequence[Run], settings: Settings
) -> list[Shard]:
    """The shards of the chosen models and datasets, and those of any further model that their runs ask."""
    languages = settings.dataset.languages
    stored = {(shard.header.model, shard.header.dataset) for shard in store.shards()}
    stored = {(model, dataset) for model, dataset in stored if not datasets or dataset in datasets}
    chosen = {(model, dataset) for model, dataset in stored if not models or model in models}
    if not chosen:
        if listing := store_listing(store):
            raise UserError(f"No stored responses match that model and dataset.{listing}")
        log.warning(NO_RESPONSES)
    chosen |= stored & {(model, dataset) for run in runs for model in run.models for dataset in run.metrics}
    return [
        shard
        for model, dataset in sorted(chosen)
        for (_, language), shard in store.select(model, dataset, settings.setups).items()
        if languages is None or any(selects(each, language) for each in languages)
    ]


def _audit_row(language: str, figures: AuditFigures) -> dict[str, Any]:
    low, high = figures.interval or (None, None)
    shares = {"disagreement": figures.disagreement, "low": low, "high": high}
    shares |= {"saving": figures.saving, "net_saving": figures.net_saving}
    seconds = {"router": figures.router_seconds, "reference": figures.reference_seconds}
    return {
        "language": language,
        "requests": figures.requests,
        "audited": figures.audited,
        **{name: math.nan if share is None else 100 * share for name, share in shares.items()},
        **latency_cells({side: own and own._asdict() for side, own in seconds.items()}),
        "note": "promise broken" if figures.is_broken else None,
    }


def _live_audit(audit: AuditSummary) -> LiveAudit:
    by_language = {ALL_LANGUAGES: audit.overall, **audit.by_language}
    return LiveAudit(
        router_id=audit.router,
        router_path=audit.source,
        reference=audit.reference,
        use="" if audit.use == SINGLE_USE else audit.use,
        figures=str(audit.overall),
        verdict=audit.verdict,
        is_broken=audit.is_broken,
        was_shadowed=audit.shadowed,
        by_language=[_audit_row(language, figures) for language, figures in by_language.items()],
    )


def _study(invocation: Invocation, settings: Settings) -> Study:
    cfg, paths, history = invocation.cfg, invocation.paths, History(invocation)
    store, answers = Store(paths.store), Cache(paths.cache)
    models, datasets = names(cfg, "model.name"), names(cfg, "dataset.name")
    runs = history.runs(settings.runs.filter, settings.runs.latest, models, datasets)
    shards = _selected(store, models, datasets, runs, settings)
    warn_of_missing_cues(shard.header.language for shard in shards)

    columns = columns_by_place(shards)
    prices = configured_prices(invocation, [column.route for column in columns.values()])
    columns = described(columns, runs, prices, cache(invocation.presets.strategy))
    browsable = settings.samples and max(settings.samples, BROWSABLE)
    requests = score_columns(
        columns, answers, settings.span_metric, settings.dataset.limit, invocation.jobs, browsable
    )

    checker = RunChecker(
        cache(partial(store.select, quiet=True)), shards, requests, answers, settings.span_metric
    )
    outdated = {run: why for run in runs if (why := checker.why_outdated(run))}
    apart = {run: why for run in runs if run not in outdated and (why := checker.why_apart(run))}
    audits = list(map(_live_audit, summarise_audits(paths.root, cfg.state)))
    return Study(columns, requests, runs, history, outdated, apart, history.reviews(), audits)


def _run_name(study: Study) -> str:
    """What the report covers, with the routers first, since those are what tells two reports apart."""
    labels = list(dict.fromkeys(map(study.label, study.runs)))
    models = sorted({model for model, _, _ in study.columns})
    datasets = sorted({dataset for _, dataset, _ in study.columns})
    if not models:
        return "empty report"
    routers = ", ".join(labels) if 0 < len(labels) <= _MOST_NAMED_ROUTERS else counted(len(labels), "router")
    covered = f"{brief('+'.join(models))} on {brief('+'.join(datasets))}"
    return f"{routers}: {covered}, {counted(len(study.answered), 'response')}"


def _record(invocation: Invocation, study: Study) -> None:
    rows = pd.util.hash_pandas_object(study.requests[[*KEYS, "correct"]], index=False)
    tags = {"data_fingerprint": digest(rows.tolist()), "training_runs": str(len(study.runs))}
    accuracy = study.responses.groupby(["dataset", "model", "strategy", "language"])["correct"].mean()
    means = accuracy.groupby(["dataset", "model", "strategy"]).mean()
    metrics = {".".join([*key, "accuracy"]): value for key, value in (*means.items(), *accuracy.items())}
    record_finished(invocation.cfg, invocation.paths, "analyze", _run_name(study), tags, metrics)


@rare_collections()
def run(invocation: Invocation) -> Analysis:
    settings, paths = settings_of(invocation.cfg, Settings), invocation.paths
    metrics = [metric for metric in build(invocation.cfg, "quality").values() if metric]
    study = _study(invocation, settings)
    built = build_report(study, paths.output, metrics, settings.samples, Cache(paths.cache), invocation.jobs)
    _record(invocation, study)
    if settings.open and not webbrowser.open(built.report.resolve().as_uri()):
        log.warning("No browser was found. Open the report in one.")
    return Analysis(built.report, built.sections, built.verdicts, settings.verbose)
