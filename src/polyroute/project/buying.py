"""Running a command's job under its cost caps, and reporting what it bought."""

import gc
import logging
import math
import shlex
import uuid
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Self

from omegaconf import OmegaConf
from pydantic import BeforeValidator, PositiveFloat

from polyroute.backends.backend import Backend
from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError
from polyroute.generation.batch_files import pending_batches
from polyroute.generation.runner import Job
from polyroute.money import Price, Usage, dollars, estimate_text
from polyroute.project import sweep
from polyroute.project.invocation import Invocation
from polyroute.project.next_commands import this_command

log = logging.getLogger(__name__)
# The dollars that a command may spend under `max_cost=auto`.
DEFAULT_CAP = 5
# For the estimate alone, a hosted model without a known price is taken to be an expensive one.
_ASSUMED_PRICE = Price(input=10, output=30)
_GIVE_PRICES = "model.input_price and model.output_price ($ per million tokens)"
MaxCost = Annotated[PositiveFloat | None, BeforeValidator(lambda given: None if given == "auto" else given)]


@dataclass(frozen=True)
class BuyingSettings:
    """The settings that `generate` and `grade` have in common."""

    dry_run: bool
    max_cost: MaxCost
    wait: bool
    cancel: bool


@dataclass(frozen=True)
class Caps:
    """The dollars that a job may spend: on its `own`, and in `total` with the other jobs of its multirun."""

    own: float | None = None
    total: float | None = None
    is_default: bool = False

    @classmethod
    def of(
        cls, invocation: Invocation, backend: Backend, own: float | None, total: float | None = None
    ) -> Self:
        """The caps that were given or else, if the model costs money, the default for the whole command."""
        if own or total:
            if not backend.tariff.is_known:
                raise UserError(
                    f"{'max_cost' if own else 'max_total_cost'} needs prices: set {_GIVE_PRICES}."
                )
            return cls(own, total)
        if invocation.cfg.max_cost is None or not _may_cost_money(backend):
            return cls()
        if sweep.waits_for_jobs(invocation):
            return cls(total=DEFAULT_CAP, is_default=True)
        return cls(own=DEFAULT_CAP, is_default=True)

    @property
    def is_limited(self) -> bool:
        return bool(self.own or self.total)


def _may_cost_money(backend: Backend) -> bool:
    if backend.tariff.is_known:
        return bool(backend.price(1, 1))
    return isinstance(backend, Endpoint) and backend.provider.is_hosted


def buy(
    job: Job,
    invocation: Invocation,
    caps: Caps,
    record: Callable[[], None],
    summary: Callable[[], list[str]],
    wait: bool = True,
    cancel: bool = False,
) -> list[str]:
    """Run a job, and return its `summary` followed by any cap that stopped it and any batch that it awaits.

    `record` saves what the job did, and is called even if the job is stopped. If requests failed, or the
    default cap left the job unfinished, the same lines are raised in a `UserError`.
    """
    outcome = job.outcome
    if OmegaConf.select(invocation.cfg, "provider.batch") and not job.is_batched:
        raise UserError(f"{job.backend.name} runs here, and has no Batch API. Leave out provider.batch=true.")
    shared_cap = sweep.shared_cap(caps.total, invocation)
    gc.freeze()  # Or every full collection walks through MLflow and the dataset, and stalls the requests.
    try:
        if caps.is_default and not cancel:
            _check_estimate(job)
        job.run(caps.own, shared_cap, wait and not sweep.waits_for_jobs(invocation), cancel)
        goes_on = sweep.hand_over(job, invocation, wait, has_own_cap=caps.own is not None)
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
        text.append(_cap_line(job, caps))
    text += _batch_lines(job, invocation, goes_on)
    if not goes_on:  # Else its last run reports the failures.
        outcome.check(job.title, text)
    # A pending batch gives back what it reserved and did not use, so the cap may not be reached yet.
    may_get_more = outcome.batches or (shared_cap and job.is_batched and pending_batches(job.store))
    if caps.is_default and outcome.capped and not may_get_more:
        raise UserError("\n".join(text))
    return text


def _check_estimate(job: Job) -> None:
    """Raise a `UserError` with the job's estimate, if that is above the default cap."""
    usage, basis = job.preview(), ""
    if not job.backend.tariff.is_known:
        usage.cost = _ASSUMED_PRICE.of_tokens(usage.prompt_tokens, usage.completion_tokens)
        basis = (
            f" {job.backend.name} has no known price, so this assumes {_ASSUMED_PRICE.describe()}. Set "
            f"{_GIVE_PRICES} first."
        )
    if job.is_batched:
        usage = job.in_batches(usage)
    if usage.cost and usage.cost > DEFAULT_CAP:
        raise UserError(
            f"{job.title} is estimated above the default cap of ${DEFAULT_CAP}, so nothing was bought: "
            f"{usage}.{basis} Add max_cost={math.ceil(usage.cost)} or another cap in dollars, or "
            "max_cost=null for none."
        )


def estimate_line(job: Job, live: Usage) -> str:
    """What a dry run says of the calls that are still to be bought."""
    return f"Still to ask, estimated: {estimate_text(live, job.in_batches(live).cost)}"


def _record_bill(job: Job, invocation: Invocation, record: Callable[[], None]) -> None:
    record()
    sweep.add_to_total("bill", {uuid.uuid4().hex: job.outcome.usage}, invocation)


def _cap_line(job: Job, caps: Caps) -> str:
    """Which cap stopped the job, and how to go on."""
    outcome = job.outcome
    needed, spent = outcome.unaffordable or 0.0, outcome.usage.cost or 0.0
    reserved = sum(batch.reserved for batch in outcome.batches)
    passes_own_cap = caps.own is not None and spent + reserved + needed > caps.own
    is_total = caps.total and not passes_own_cap
    setting, cap = ("max_total_cost", caps.total) if is_total else ("max_cost", caps.own)
    if outcome.batches:
        return f"{setting}={cap} has no room for more until a batch ends and gives back what it did not use."
    next_call = f"the next call could cost up to {dollars(needed)}"
    if caps.is_default:
        return (
            f"Stopped at the default cap of ${cap}: {next_call}. What was bought is stored. To go on, add "
            f"{setting}=DOLLARS, or max_cost=null for no cap."
        )
    advice = "Run this again to go on from here." if spent else "Raise the cap, or lower model.max_tokens."
    return f"Stopped at the cost cap, {setting}={cap}: {next_call}. {advice}"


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
