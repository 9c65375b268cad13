"""`polyroute generate`."""

import gc
import logging
from collections import defaultdict
from contextlib import suppress
from dataclasses import asdict
from typing import TYPE_CHECKING, Annotated

import orjson
from omegaconf import DictConfig
from pydantic import Field, PositiveFloat

from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.datasets.base import Dataset
from polyroute.datasets.local import FileDataset
from polyroute.generation.hosts import Served, uneven_serving
from polyroute.generation.materials import supply_for
from polyroute.generation.outcome import Outcome
from polyroute.generation.runner import Job
from polyroute.generation.shots import with_shots
from polyroute.languages import warn_of_missing_cues
from polyroute.money import Usage, dollars
from polyroute.project import sweep
from polyroute.project.config import build, build_model, names, open_store, setting
from polyroute.project.invocation import Invocation
from polyroute.runs.folders import Paths
from polyroute.store import Store
from polyroute.store.header import setup_id

if TYPE_CHECKING:
    from polyroute.runs.tracking import TrackedRun

_Cap = PositiveFloat | None
log = logging.getLogger(__name__)


def _job(cfg: DictConfig, paths: Paths, dry_run: bool) -> tuple[Job, Dataset]:
    backend, dataset, strategy = build_model(cfg), build(cfg, "dataset"), build(cfg, "strategy")
    samples = setting(cfg, "samples", Annotated[int, Field(ge=1, le=1000)])
    if not dry_run:
        backend.check()
    if samples > 1 and backend.temperature == 0:
        log.warning("At temperature 0 the samples will be much alike. Set model.temperature, such as 0.7.")
    strategy, examples = with_shots(strategy, dataset, dataset.storable())
    if strategy.asks_english and isinstance(dataset, FileDataset):
        examples = {language: dataset.with_english_rows(rows) for language, rows in examples.items()}
    warn_of_missing_cues(examples)
    store = open_store(paths, dataset)
    if store.current and not dry_run and (retired := store.list_questions(backend.name, dataset.name)):
        log.info(
            "%d questions are no longer in %s, so they are no longer used. Their calls stay stored.",
            retired,
            dataset.path,
        )
    store = Store(store.folder)
    supply = supply_for(strategy, dataset, store, backend.name, names(cfg, "setups"))
    retry_refused = setting(cfg, "retry_refused", bool)
    return Job(store, backend, strategy, dataset.name, examples, samples, supply, retry_refused), dataset


def _report_unasked(job: Job, may_wait: bool) -> None:
    """With `may_wait`, the routes that it reads may be missing only because this run is dry or capped."""
    strategy, total = job.strategy, job.outcome.total
    if total("not_needed"):
        print(f"{total('not_needed'):,} questions needed no call of {strategy.name}.")
    if not total("unavailable"):
        return
    if strategy.after:
        needed = f"a response of {' or '.join(strategy.after)}"
        fix = "Generate them first, or name other routes with strategy.after=[a,b]."
    elif strategy.translations:
        needed, fix = "an English version", "Give each translation its question's id and language."
    else:
        needed, fix = "an English version", "Give your file question_en, and options_en for a choice."
    message = f"{total('unavailable'):,} questions lack {needed}, so {strategy.name} cannot ask them. {fix}"
    has_none = total("unavailable") >= job.samples * sum(map(len, job.examples.values()))
    if has_none and not (strategy.after and may_wait):
        raise UserError(message)
    log.warning(message)


def _report_serving(job: Job, dataset: str) -> None:
    """Warn of uneven serving. Where replies name their host, the model's other routes are compared too."""
    routes = {job.strategy.name: job.outcome.served}
    if job.outcome.served.hosts.keys() - {job.backend.address}:
        routes, setup = defaultdict(Served), setup_id(job.backend.settings())
        for shard in job.store.shards(job.backend.name, dataset):
            if shard.setup == setup:
                routes[shard.header.strategy] += Served.of(each for _, each in shard.read().rows.values())
    for note in uneven_serving(routes):
        log.warning(note)


def _report_cap(outcome: Outcome, max_cost: float | None, max_total_cost: float | None) -> None:
    needed, spent = outcome.unaffordable or 0.0, outcome.usage.cost or 0.0
    is_own = max_total_cost is None or (max_cost is not None and spent + needed > max_cost)
    cap = f"max_cost={max_cost}" if is_own else f"max_total_cost={max_total_cost}"
    advice = "Run this again to go on from here." if spent else "Raise the cap, or lower model.max_tokens."
    print(f"Stopped at the cost cap, {cap}: the next call could cost up to {dollars(needed)}. {advice}")


def _report(job: Job, title: str, dataset: str) -> None:
    total = job.outcome.total
    print(
        f"{title}: {total('generated'):,} generated, {total('stored'):,} already stored, "
        f"{total('failed'):,} failed. {job.outcome.usage}"
    )
    if total("truncated"):
        own_limit = getattr(job.strategy, "max_tokens", None)
        limits = f"model.max_tokens={job.backend.max_tokens}"
        limits += f" or strategy.max_tokens={own_limit}" if own_limit else ""
        log.warning("%d responses were cut off at %s.", total("truncated"), limits)
    if total("refused"):
        log.warning(
            "%d prompts or replies were refused by a content filter. They count as unanswered, and are asked "
            "again only with retry_refused=true.",
            total("refused"),
        )
    _report_serving(job, dataset)


def _record(outcome: Outcome, dataset: Dataset, invocation: Invocation, tracking: "TrackedRun") -> None:
    totals = {name: outcome.total(name) for name in ("stored", "generated", "truncated", "refused", "failed")}
    languages = dict(outcome.counts)
    metrics = {dataset.name: {**totals, **asdict(outcome.usage), **dataset.origin(), "languages": languages}}
    (invocation.paths.output / "generation.json").write_bytes(
        orjson.dumps(metrics, option=orjson.OPT_INDENT_2)
    )
    tracking.metrics(metrics)
    sweep.add_to_total({tracking.id: outcome.usage}, invocation, is_estimate=False)


def _dry_run(job: Job, title: str, invocation: Invocation) -> None:
    parts = job.calls_to_buy()
    usage = Usage.of(parts.values())
    print(f"{title}: {job.outcome.total('stored'):,} stored. Still to ask, estimated: {usage}")
    sweep.add_to_total(parts, invocation, is_estimate=True)
    _report_unasked(job, may_wait=True)


def run(invocation: Invocation) -> None:
    cfg = invocation.cfg
    paths, dry_run = invocation.paths, setting(cfg, "dry_run", bool)
    max_cost, max_total_cost = (setting(cfg, key, _Cap) for key in ("max_cost", "max_total_cost"))
    job, dataset = _job(cfg, paths, dry_run)
    title = f"{job.backend.name} {dataset.name} {job.strategy.name}"
    if dry_run:
        _dry_run(job, title, invocation)
        return

    outcome, ledger = job.outcome, sweep.ledger(max_total_cost, invocation)
    with invocation.tracked(title) as tracking:
        tracking.tags(
            data_fingerprint=digest([digest(example) for rows in job.examples.values() for example in rows])
        )
        tracking.tags(**{f"dataset_{name}": value for name, value in dataset.origin().items() if value})
        gc.freeze()  # Or every full collection walks through MLflow and the dataset, and stalls the requests.
        try:
            job.run(max_cost, ledger)
        except BaseException:
            if outcome.usage.calls:
                print(f"{title}: {outcome.total('generated'):,} generated before the stop. {outcome.usage}")
            with suppress(Exception):  # On a full disk this fails too, and would hide the cause.
                _record(outcome, dataset, invocation, tracking)
            raise
        _record(outcome, dataset, invocation, tracking)
        _report(job, title, dataset.name)
        _report_unasked(job, may_wait=ledger is not None)
        if outcome.capped:
            _report_cap(outcome, max_cost, max_total_cost)
        if outcome.errors:
            causes = "".join(f"\n  {count:,} x {error}" for error, count in outcome.errors.most_common(3))
            raise UserError(
                f"{outcome.total('failed'):,} requests of {title} failed. They are not scored; run this "
                f"again to retry them.{causes}"
            )
