"""The command to run after `generate` and `grade`, ready to paste."""

from collections import Counter
from collections.abc import Iterator, Sequence

from polyroute.generation.runner import Job
from polyroute.project.invocation import Invocation, override_value
from polyroute.project.models import shortest_overrides
from polyroute.store import IMPORTED, Shard
from polyroute.tasks import get_task


def this_command(invocation: Invocation, *added: str, without: Sequence[str] = ()) -> str:
    """The command that is running, without the overrides of some keys and with others added.

    It names its model as briefly as the project allows.
    """
    dropped = invocation.overrides_of("paths", "model", "provider", "remember", *without)
    kept = [each for each in invocation.overrides if each not in dropped]
    return invocation.command_line(invocation.command, *shortest_overrides(invocation), *kept, *added)


def train_command(invocation: Invocation, dataset: str, reference: str | None) -> str:
    """The command that trains on all of a dataset's routes, by gold or by agreement with a reference."""
    arguments = [f"dataset={override_value(dataset)}", "routes=all"]
    if reference:
        arguments += [
            f"reference={override_value(reference)}",
            "policy=economy",
            "policy.max_disagreement=0.1",
        ]
    return invocation.command_line("train", *arguments)


def _logged_route(shards: Sequence[Shard]) -> str | None:
    """The route of an application's log: the largest that was imported as it was asked."""
    sizes: Counter[str] = Counter()
    for shard in shards:
        if shard.setup == IMPORTED and shard.header.strategy == "as_is":
            sizes[f"{shard.header.model}/as_is"] += sum(path.stat().st_size for path in shard.files)
    return max(sizes, key=sizes.__getitem__, default=None)


def after_generate(job: Job, invocation: Invocation) -> Iterator[str]:
    """What to do with a job's responses. Without gold, they are measured against a log's own."""
    examples = [example for rows in job.examples.values() for example in rows]
    shards = job.store.shards(None, job.dataset)
    reference = None if all(example.reference.golds for example in examples) else _logged_route(shards)
    if len({(shard.header.model, shard.header.strategy) for shard in shards}) < 2:
        if invocation.frame is None and not invocation.sweep_folder:
            other = "native" if job.strategy.name == "translate" else "translate"
            yield "A router needs a second route: another model, or another strategy."
            yield f"Next: {this_command(invocation, f'strategy={other}', without=['strategy'])}"
    elif any(get_task(example.question.task).free_form for example in examples):
        arguments = [f"datasets={override_value(job.dataset)}", *shortest_overrides(invocation)]
        if reference:
            arguments.append(f"reference={override_value(reference)}")
        yield "Free text needs a judge, which `model` names here. Give it the best model that you can."
        yield f"Next: {invocation.command_line('grade', *arguments, 'dry_run=true')}"
    else:
        yield f"Next: {train_command(invocation, job.dataset, reference)}"
