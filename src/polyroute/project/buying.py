"""Running a command's job under its cost caps, and reporting what it bought."""

import gc
import logging
import shlex
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass

from omegaconf import OmegaConf
from pydantic import PositiveFloat

from polyroute.base.errors import UserError
from polyroute.budget import SharedLimit
from polyroute.generation.runner import Job
from polyroute.money import Usage, dollars, estimate_text
from polyroute.project import sweep
from polyroute.project.invocation import Invocation
from polyroute.project.next_commands import this_command

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class BuyingSettings:
    """The settings that `generate` and `grade` have in common."""

    dry_run: bool
    max_cost: PositiveFloat | None
    wait: bool
    cancel: bool


def buy(
    job: Job,
    invocation: Invocation,
    settings: BuyingSettings,
    record: Callable[[], None],
    summary: Callable[[], list[str]],
    shared_cap: SharedLimit | None = None,
) -> list[str]:
    """Run a job, and return its `summary` followed by any cap that stopped it and any batch that it awaits.

    `record` saves what the job did, and is called even if the job is stopped. If requests failed, the same
    lines are raised in a `UserError`.
    """
    outcome = job.outcome
    if OmegaConf.select(invocation.cfg, "provider.batch") and not job.is_batched:
        raise UserError(f"{job.backend.name} runs here, and has no Batch API. Leave out provider.batch=true.")
    gc.freeze()  # Or every full collection walks through MLflow and the dataset, and stalls the requests.
    try:
        job.run(
            settings.max_cost,
            shared_cap,
            settings.wait and not sweep.waits_for_jobs(invocation),
            settings.cancel,
        )
        goes_on = sweep.hand_over(job, invocation, settings.wait, has_own_cap=settings.max_cost is not None)
    except BaseException:
        if outcome.usage.calls:
            log.warning(
                "%s: %d generated before the stop. %s", job.title, outcome.total("generated"), outcome.usage
            )
        with suppress(Exception):  # On a full disk this fails too, and would hide the cause.
            _record_bill(job, invocation, record)
        raise
    finally:
        gc.unfreeze()
    _record_bill(job, invocation, record)
    text = summary()
    if outcome.capped:
        text.append(_cap_line(job, settings.max_cost, shared_cap))
    text += _batch_lines(job, invocation, goes_on)
    if not goes_on:  # Else its last run reports the failures.
        outcome.check(job.title, text)
    return text


def estimate_line(job: Job, live: Usage) -> str:
    """What a dry run says of the calls that are still to be bought."""
    return f"Still to ask, estimated: {estimate_text(live, job.in_batches(live).cost)}"


def _record_bill(job: Job, invocation: Invocation, record: Callable[[], None]) -> None:
    record()
    sweep.add_to_total("bill", {uuid.uuid4().hex: job.outcome.usage}, invocation)


def _cap_line(job: Job, max_cost: float | None, shared_cap: SharedLimit | None) -> str:
    """Which cap stopped the job, and how to go on."""
    outcome = job.outcome
    needed, spent = outcome.unaffordable or 0.0, outcome.usage.cost or 0.0
    reserved = sum(batch.reserved for batch in outcome.batches)
    passes_own_cap = max_cost is not None and spent + reserved + needed > max_cost
    cap = (
        f"max_total_cost={shared_cap.dollars}"
        if shared_cap and not passes_own_cap
        else f"max_cost={max_cost}"
    )
    if outcome.batches:
        return f"{cap} has no room for more until a batch ends and gives back what it did not use."
    advice = "Run this again to go on from here." if spent else "Raise the cap, or lower model.max_tokens."
    return f"Stopped at the cost cap, {cap}: the next call could cost up to {dollars(needed)}. {advice}"


def _batch_lines(job: Job, invocation: Invocation, goes_on: bool) -> Iterator[str]:
    """The batches that a job waits for and, unless it `goes_on` by itself, how to get their results."""
    batches = job.outcome.batches
    if not batches:
        return
    if job.outcome.pending == 1:
        yield "1 response waits for a batch, and is not bought again."
    else:
        yield f"{job.outcome.pending:,} responses wait for a batch, and are not bought again."
    yield from map(str, batches)
    for batch in batches:
        if batch.api == "vllm":
            files = "-i", str(batch.requests_path), "-o", str(batch.results_path)
            yield f"Run: {shlex.join(['vllm', 'run-batch', *files, '--model', job.backend.id])}"
    if goes_on:
        return
    if invocation.frame is not None or invocation.sweep_folder:
        yield "To store the results, run this again."
    else:
        yield f"Next, to store the results: {this_command(invocation)}"
