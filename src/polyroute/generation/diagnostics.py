"""What the user should know about a job that has run: its counts, and what casts doubt on its replies."""

import logging
from collections import defaultdict
from itertools import chain

from polyroute.backends.endpoint import Endpoint
from polyroute.base.errors import UserError
from polyroute.generation.adherence import adherence, adherence_lines, adherence_warning
from polyroute.generation.hosts import Served, uneven_serving
from polyroute.generation.preparation import has_requests
from polyroute.generation.runner import Job
from polyroute.store.header import setup_id

log = logging.getLogger(__name__)


def summarise(job: Job) -> list[str]:
    """Lines with the job's counts and usage, and how well its replies followed the prompt."""
    outcome, total = job.outcome, job.outcome.total
    found = adherence(chain.from_iterable(outcome.latest.values()), job.strategy)
    if note := adherence_warning(job.strategy.name, found):
        log.warning(note)
    lines = [
        f"{job.title}: {total('generated'):,} generated, {total('stored'):,} already stored, "
        f"{total('failed'):,} failed. {outcome.usage}",
        *adherence_lines(found),
    ]
    if total("not_needed"):
        lines.append(f"{total('not_needed'):,} questions needed no call of {job.strategy.name}.")
    return lines


def check_unavailable(job: Job, may_wait: bool) -> None:
    """Warn of questions that lack what the strategy reads, and raise a `UserError` if all of them do.

    With `may_wait`, the routes that it reads may be missing only because this run is dry or capped.
    """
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


def warn_of_replies(job: Job) -> None:
    """Warn of replies that were cut off, refused, or served by other hosts than the model's other routes."""
    if truncated := job.outcome.total("truncated"):
        limits = f"model.max_tokens={job.backend.max_tokens}"
        if own_limit := getattr(job.strategy, "max_tokens", None):
            limits += f" or strategy.max_tokens={own_limit}"
        if isinstance(job.backend, Endpoint) and not job.backend.adds_limit:
            limits = "their request's own limit, or the server's"
        elif has_requests(job.examples):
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
