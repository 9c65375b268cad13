"""`polyroute generate`: ask one model a dataset's questions under one strategy, and store the responses."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from typing import TYPE_CHECKING, Annotated

import orjson
from pydantic import Field, PositiveFloat, PositiveInt

from polyroute.base.collector import rare_collections
from polyroute.base.components import digest
from polyroute.base.containers import grouped
from polyroute.datasets.base import Dataset
from polyroute.datasets.local import FileDataset
from polyroute.generation.as_is import AsIs
from polyroute.generation.diagnostics import check_unavailable, summarise, warn_of_replies
from polyroute.generation.materials import supply_for
from polyroute.generation.outcome import Outcome
from polyroute.generation.preparation import for_replay, has_requests, questions_to_ask, replay_sample
from polyroute.generation.runner import Job
from polyroute.logs.uses import check_uses, use_names
from polyroute.money import Usage
from polyroute.project import sweep
from polyroute.project.buying import BuyingSettings, Caps, buy, estimate_line
from polyroute.project.config import build, build_model, open_store
from polyroute.project.invocation import Invocation, Result
from polyroute.project.next_commands import after_generate, this_command
from polyroute.project.settings import Names, settings_of
from polyroute.records import Example
from polyroute.store import Store

if TYPE_CHECKING:
    from polyroute.project.tracking import TrackedRun

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Generation(Result):
    """What a job did. `usage` is what it spent or, in a dry run, what it would."""

    outcome: Outcome
    usage: Usage
    text: Sequence[str]

    def lines(self) -> Sequence[str]:
        return self.text


@dataclass(frozen=True)
class GenerateSettings(BuyingSettings):
    """The command's own settings. conf/generate.yaml explains each."""

    samples: Annotated[int, Field(ge=1, le=1000)]
    setups: Names
    uses: Names
    requests_per_use: PositiveInt | None
    max_total_cost: PositiveFloat | None
    retry_refused: bool


def run(invocation: Invocation) -> Generation:
    settings = settings_of(invocation.cfg, GenerateSettings)
    with rare_collections():
        job, dataset = _job(invocation, settings)
    if settings.dry_run:
        return _dry_run(job, invocation)
    outcome, caps = job.outcome, Caps.of(invocation, job.backend, settings.max_cost, settings.max_total_cost)

    def summary() -> list[str]:
        warn_of_replies(job)
        # In a sweep, the routes that this one reads may still be capped, or waiting for their batches.
        may_wait = settings.max_total_cost or (job.is_batched and invocation.sweep_folder)
        check_unavailable(job, may_wait=bool(may_wait))
        return summarise(job)

    with invocation.tracked(job.title) as tracking:
        fingerprint = digest([digest(example) for rows in job.examples.values() for example in rows])
        origin = {f"dataset_{name}": value for name, value in dataset.origin().items() if value}
        tracking.tags(data_fingerprint=fingerprint, **origin)
        record = partial(_record, outcome, dataset, invocation, tracking)
        text = buy(job, invocation, caps, record, summary, settings.wait, settings.cancel)
    if outcome.has_responses and not outcome.batches:
        text += after_generate(job, invocation)
    return Generation(outcome, outcome.usage, text)


def _of_uses(examples: Mapping[str, Sequence[Example]], wanted: Names) -> dict[str, list[Example]]:
    """The requests of some of a log's uses, by language."""
    every = [example for own in examples.values() for example in own]
    names = use_names([example.question for example in every])
    check_uses(wanted, names)
    kept = [example for example, name in zip(every, names, strict=True) if name in wanted]
    return grouped(kept, lambda example: example.question.language)


def _sampled(examples: Mapping[str, Sequence[Example]], size: int) -> dict[str, list[Example]]:
    sample = replay_sample(examples, size)
    kept, total = (sum(map(len, each.values())) for each in (sample, examples))
    if kept < total:
        log.info(
            "Replaying a sample of %s of the %s requests, which is enough to train on. "
            "requests_per_use=null replays all.", f"{kept:,}", f"{total:,}",
        )  # fmt: skip
    return sample


def _job(invocation: Invocation, settings: GenerateSettings) -> tuple[Job, Dataset]:
    cfg, store = invocation.cfg, Store(invocation.paths.store)
    backend, dataset, strategy = build_model(cfg), build(cfg, "dataset"), build(cfg, "strategy")
    dataset = dataset.opened(invocation.paths.store, invocation.frame)
    if not settings.dry_run:
        backend.check()
    strategy, examples = questions_to_ask(strategy, dataset)
    if settings.uses:
        examples = _of_uses(examples, settings.uses)
    if isinstance(strategy, AsIs) and has_requests(examples):
        if settings.requests_per_use and not dataset.limit:
            examples = _sampled(examples, settings.requests_per_use)
        caps = Caps.of(invocation, backend, settings.max_cost, settings.max_total_cost)
        needs_limit = caps.is_limited or invocation.sets("model.max_tokens")
        backend = for_replay(backend, needs_limit, sets_temperature=invocation.sets("model.temperature"))
    elif settings.samples > 1 and backend.temperature == 0:
        log.warning("At temperature 0 the samples will be much alike. Set model.temperature, such as 0.7.")
    listed = open_store(invocation.paths, dataset)
    if listed.current and not settings.dry_run:
        _warn_of_retired(listed.list_questions(backend.name, dataset.name), dataset)
    supply = supply_for(strategy, dataset, store, backend.name, settings.setups)
    job = Job(
        store, backend, strategy, dataset.name, examples, settings.samples, supply, settings.retry_refused
    )
    return job, dataset


def _warn_of_retired(count: int, dataset: FileDataset) -> None:
    if count:
        log.info(
            "%d questions are no longer in %s, so they are no longer used. Their calls stay stored.",
            count,
            dataset.path,
        )


def _dry_run(job: Job, invocation: Invocation) -> Generation:
    parts = job.calls_to_buy()
    if invocation.sweep_folder:
        sweep.add_to_total("estimate", parts, invocation)
        in_batches = {name: job.in_batches(part) for name, part in parts.items()}
        sweep.add_to_total("batch_estimate", in_batches, invocation)
    check_unavailable(job, may_wait=True)
    live, outcome = Usage.of(parts.values()), job.outcome
    pending = f", {outcome.pending:,} in pending batches" if outcome.pending else ""
    text = [f"{job.title}: {outcome.total('stored'):,} stored{pending}. {estimate_line(job, live)}"]
    if live.calls and invocation.frame is None and not invocation.sweep_folder:
        text.append(f"Next: {this_command(invocation, without=['dry_run'])}")
    return Generation(outcome, job.in_batches(live) if job.is_batched else live, text)


def _record(outcome: Outcome, dataset: Dataset, invocation: Invocation, tracking: "TrackedRun") -> None:
    """Write the job's counts and usage to generation.json and MLflow."""
    totals = {name: outcome.total(name) for name in ("stored", "generated", "truncated", "refused", "failed")}
    totals["pending"], languages = outcome.pending, dict(outcome.counts)
    metrics = {dataset.name: {**totals, **asdict(outcome.usage), **dataset.origin(), "languages": languages}}
    file = invocation.paths.output / "generation.json"
    file.write_bytes(orjson.dumps(metrics, option=orjson.OPT_INDENT_2))
    tracking.metrics(metrics)
