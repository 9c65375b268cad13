"""`polyroute generate`."""

import gc
import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from itertools import chain
from typing import TYPE_CHECKING, Annotated

import orjson
from pydantic import Field, PositiveFloat

from polyroute.backends.backend import Backend
from polyroute.backends.endpoint import Endpoint
from polyroute.base.collector import rare_collections
from polyroute.base.components import digest
from polyroute.base.errors import UserError
from polyroute.datasets.base import Dataset, are_few
from polyroute.datasets.local import FileDataset
from polyroute.generation.adherence import adherence, adherence_lines, adherence_warning
from polyroute.generation.as_is import AsIs
from polyroute.generation.hosts import Served, uneven_serving
from polyroute.generation.materials import supply_for
from polyroute.generation.outcome import Outcome
from polyroute.generation.runner import Job
from polyroute.generation.shots import Examples, with_shots
from polyroute.generation.stored import with_edition
from polyroute.generation.strategies import Strategy
from polyroute.languages import warn_of_missing_cues
from polyroute.money import Usage, dollars, estimate_text
from polyroute.project import sweep
from polyroute.project.config import build, build_model, names, open_store, setting
from polyroute.project.invocation import Invocation, Result
from polyroute.project.next_commands import after_generate, batch_lines, this_command
from polyroute.records import Example
from polyroute.store import Store
from polyroute.store.header import setup_id

if TYPE_CHECKING:
    from polyroute.runs.tracking import TrackedRun

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Generation(Result):
    """What a job did. `usage` is what it spent or, in a dry run, what it would."""

    outcome: Outcome
    usage: Usage
    text: Sequence[str]

    def lines(self) -> Sequence[str]:
        return self.text


def _needs_cues(example: Example) -> bool:
    """Whether its answer is found by the language's word for "answer"."""
    return example.question.task not in ("json", "label", "open")


def _askable(strategy: Strategy, examples: Examples) -> Examples:
    """Without a few stray questions in languages for which the strategy has no wording."""
    errors = {}
    for language in examples:
        try:
            strategy.wording(language)
        except UserError as error:
            errors[language] = error
    if not errors:
        return examples
    count = sum(len(examples[language]) for language in errors)
    first_error = next(iter(errors.values()))
    if not are_few(count, sum(map(len, examples.values()))):
        raise first_error
    listing = ", ".join(f"{len(examples[language])} in {language}" for language in errors)
    log.warning("%s leaves out %d questions (%s). %s", strategy.name, count, listing, first_error)
    return {language: rows for language, rows in examples.items() if language not in errors}


def _for_replay(backend: Backend, invocation: Invocation, is_capped: bool) -> Backend:
    """The model, which adds its token limit to a request only if the user set it or a cap needs it."""
    is_default = backend.max_tokens == Backend.model_fields["max_tokens"].default
    if (
        isinstance(backend, Endpoint)
        and is_default
        and not (is_capped or invocation.sets("model.max_tokens"))
    ):
        return backend.replace(adds_limit=False)
    return backend


def _has_requests(examples: Mapping[str, Sequence[Example]]) -> bool:
    return any(example.question.request for rows in examples.values() for example in rows)


def _job(invocation: Invocation, dry_run: bool, is_capped: bool) -> tuple[Job, Dataset]:
    cfg = invocation.cfg
    backend, dataset, strategy = build_model(cfg), build(cfg, "dataset"), build(cfg, "strategy")
    dataset = dataset.opened(invocation.paths.store, invocation.frame)
    store = Store(invocation.paths.store)
    strategy = with_edition(strategy, store, backend.name, dataset.name)
    samples = setting(cfg, "samples", Annotated[int, Field(ge=1, le=1000)])
    if not dry_run:
        backend.check()
    strategy, examples = with_shots(strategy, dataset, dataset.storable())
    if isinstance(strategy, AsIs) and _has_requests(examples):
        backend = _for_replay(backend, invocation, is_capped)
        if invocation.sets("model.temperature") and backend.temperature is not None:
            log.warning(
                "A logged request keeps its own temperature. To replace it, add "
                "+strategy.settings.temperature=%s in place of model.temperature.",
                backend.temperature,
            )
    elif samples > 1 and backend.temperature == 0:
        log.warning("At temperature 0 the samples will be much alike. Set model.temperature, such as 0.7.")
    if strategy.asks_english and isinstance(dataset, FileDataset):
        examples = {language: dataset.with_english_rows(rows) for language, rows in examples.items()}
    examples = _askable(strategy, examples)
    warn_of_missing_cues(code for code, rows in examples.items() if any(map(_needs_cues, rows)))
    listed = open_store(invocation.paths, dataset)
    if listed.current and not dry_run and (retired := listed.list_questions(backend.name, dataset.name)):
        log.info(
            "%d questions are no longer in %s, so they are no longer used. Their calls stay stored.",
            retired,
            dataset.path,
        )
    supply = supply_for(strategy, dataset, store, backend.name, names(cfg, "setups"))
    retry_refused = setting(cfg, "retry_refused", bool)
    return Job(store, backend, strategy, dataset.name, examples, samples, supply, retry_refused), dataset


def _check_unavailable(job: Job, may_wait: bool) -> None:
    """With `may_wait`, the routes that it reads may be missing only because this run is dry or capped."""
    strategy, count = job.strategy, job.outcome.total("unavailable")
    if not count:
        return
    if strategy.after:
        needed = f"a response of {' or '.join(strategy.after)}"
        fix = "Generate them first, or name other routes with 'strategy.after=[a,b]'."
    elif strategy.translations:
        needed, fix = "an English version", "Give each translation its question's id and language."
    else:
        needed, fix = "an English version", "Give your file question_en, and options_en for a choice."
    message = f"{count:,} questions lack {needed}, so {strategy.name} cannot ask them. {fix}"
    if count >= job.samples * sum(map(len, job.examples.values())) and not (strategy.after and may_wait):
        raise UserError(message)
    log.warning(message)


def _warn_of_replies(job: Job) -> None:
    """Of cut, refused and unevenly served ones. Where they name their host, other routes are compared too."""
    if truncated := job.outcome.total("truncated"):
        limits = f"model.max_tokens={job.backend.max_tokens}"
        if own_limit := getattr(job.strategy, "max_tokens", None):
            limits += f" or strategy.max_tokens={own_limit}"
        if isinstance(job.backend, Endpoint) and not job.backend.adds_limit:
            limits = "their request's own limit, or the server's"
        elif _has_requests(job.examples):
            limits += ", or at their request's own limit"
        log.warning("%d responses were cut off at %s.", truncated, limits)
    if refused := job.outcome.total("refused"):
        log.warning(
            "%d prompts or replies were refused by a content filter. They count as unanswered, and are asked "
            "again only with retry_refused=true.",
            refused,
        )
    routes = {job.strategy.name: job.outcome.served}
    if job.outcome.served.hosts.keys() - {job.backend.address}:
        routes, setup = defaultdict(Served), setup_id(job.backend.settings())
        for shard in job.store.shards(job.backend.name, job.dataset):
            if shard.setup == setup:
                routes[shard.header.strategy] += Served.of(each for _, each in shard.read().rows.values())
    for note in uneven_serving(routes):
        log.warning(note)


def _summary(job: Job, max_cost: float | None, max_total_cost: float | None) -> Iterator[str]:
    outcome, total = job.outcome, job.outcome.total
    yield (
        f"{job.title}: {total('generated'):,} generated, {total('stored'):,} already stored, "
        f"{total('failed'):,} failed. {outcome.usage}"
    )
    found = adherence(chain.from_iterable(outcome.latest.values()), job.strategy)
    yield from adherence_lines(found)
    if note := adherence_warning(job.strategy.name, found):
        log.warning(note)
    if total("not_needed"):
        yield f"{total('not_needed'):,} questions needed no call of {job.strategy.name}."
    if outcome.capped:
        needed, spent = outcome.unaffordable or 0.0, outcome.usage.cost or 0.0
        reserved = sum(batch.reserved for batch in outcome.batches)
        is_own = max_total_cost is None or (max_cost is not None and spent + reserved + needed > max_cost)
        cap = f"max_cost={max_cost}" if is_own else f"max_total_cost={max_total_cost}"
        if outcome.batches:
            yield f"{cap} has no room for more until a batch ends and gives back what it did not use."
            return
        advice = (
            "Run this again to go on from here." if spent else "Raise the cap, or lower model.max_tokens."
        )
        yield f"Stopped at the cost cap, {cap}: the next call could cost up to {dollars(needed)}. {advice}"


def _record(outcome: Outcome, dataset: Dataset, invocation: Invocation, tracking: "TrackedRun") -> None:
    totals = {name: outcome.total(name) for name in ("stored", "generated", "truncated", "refused", "failed")}
    totals["pending"], languages = outcome.pending, dict(outcome.counts)
    metrics = {dataset.name: {**totals, **asdict(outcome.usage), **dataset.origin(), "languages": languages}}
    file = invocation.paths.output / "generation.json"
    file.write_bytes(orjson.dumps(metrics, option=orjson.OPT_INDENT_2))
    tracking.metrics(metrics)
    sweep.add_to_total("bill", {tracking.id: outcome.usage}, invocation)


def _dry_run(job: Job, invocation: Invocation) -> Generation:
    parts = job.calls_to_buy()
    sweep.add_to_total("estimate", parts, invocation)
    if invocation.sweep_folder:
        sweep.add_to_total(
            "batch_estimate", {name: job.in_batches(part) for name, part in parts.items()}, invocation
        )
    _check_unavailable(job, may_wait=True)
    live, outcome = Usage.of(parts.values()), job.outcome
    pending = f", {outcome.pending:,} in pending batches" if outcome.pending else ""
    estimate = estimate_text(live, job.in_batches(live).cost)
    text = [f"{job.title}: {outcome.total('stored'):,} stored{pending}. Still to ask, estimated: {estimate}"]
    if live.calls and invocation.frame is None and not invocation.sweep_folder:
        text.append(f"Next: {this_command(invocation, without=['dry_run'])}")
    return Generation(outcome, job.in_batches(live) if job.is_batched else live, text)


def run(invocation: Invocation) -> Generation:
    cfg, dry_run = invocation.cfg, setting(invocation.cfg, "dry_run", bool)
    max_cost, max_total_cost = (
        setting(cfg, key, PositiveFloat | None) for key in ("max_cost", "max_total_cost")
    )
    with rare_collections():
        job, dataset = _job(invocation, dry_run, is_capped=bool(max_cost or max_total_cost))
    if dry_run:
        return _dry_run(job, invocation)
    outcome, shared_cap = job.outcome, sweep.shared_cap(max_total_cost, invocation)
    with invocation.tracked(job.title) as tracking:
        fingerprint = digest([digest(example) for rows in job.examples.values() for example in rows])
        origin = {f"dataset_{name}": value for name, value in dataset.origin().items() if value}
        tracking.tags(data_fingerprint=fingerprint, **origin)
        gc.freeze()  # Or every full collection walks through MLflow and the dataset, and stalls the requests.
        try:
            goes_on = sweep.run_job(job, invocation, max_cost, shared_cap)
        except BaseException:
            if outcome.usage.calls:
                done = outcome.total("generated")
                log.warning("%s: %d generated before the stop. %s", job.title, done, outcome.usage)
            with suppress(Exception):  # On a full disk this fails too, and would hide the cause.
                _record(outcome, dataset, invocation, tracking)
            raise
        finally:
            gc.unfreeze()
        _record(outcome, dataset, invocation, tracking)
        _warn_of_replies(job)
        _check_unavailable(job, may_wait=bool(shared_cap or (job.is_batched and invocation.sweep_folder)))
        text = [*_summary(job, max_cost, max_total_cost), *batch_lines(job, invocation, goes_on)]
        if not goes_on:  # Else its last run reports the failures.
            outcome.check(job.title, text)
    if outcome.has_responses and not outcome.batches:
        text += after_generate(job, invocation)
    return Generation(outcome, outcome.usage, text)
