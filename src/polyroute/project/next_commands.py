"""The commands that a command suggests, ready to paste: the next step, or what supplies missing responses."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from omegaconf import OmegaConf

from polyroute.project.invocation import Invocation, override_key, override_value
from polyroute.project.models import Models, shortest_overrides
from polyroute.routes import Route
from polyroute.store import IMPORTED, Shard
from polyroute.tasks import get_task

if TYPE_CHECKING:
    from polyroute.generation.runner import Job
    from polyroute.training.left_out import MissingResponses
    from polyroute.training.loading import Loader

# The presets that are suggested as a judge of other models' replies, the stronger first.
_JUDGES = ("deepseek", "llama")


def this_command(invocation: Invocation, *added: str, without: Sequence[str] = ()) -> str:
    """The command that is running, without the overrides of some keys and with others added.

    It names its model as briefly as the project allows.
    """
    dropped = invocation.overrides_of("paths", "model", "provider", "remember", *without)
    kept = [each for each in invocation.overrides if each not in dropped]
    return invocation.command_line(invocation.command, *shortest_overrides(invocation), *kept, *added)


def train_command(invocation: Invocation, dataset: str, reference: str | None, *more: str) -> str:
    """The command that trains on all of a dataset's routes, by gold or by agreement with a reference."""
    arguments = [f"dataset={override_value(dataset)}", "routes=all"]
    if invocation.choice("experiment") and not reference:  # An experiment has its own routes, of one model.
        arguments[-1] = f"model={override_value(str(invocation.cfg.model.name))}"
    if reference:
        arguments += [
            f"reference={override_value(reference)}",
            "policy=economy",
            "policy.max_disagreement=0.1",
        ]
    return invocation.command_line("train", *arguments, *more)


def logged_route(shards: Sequence[Shard]) -> str | None:
    """The route of an application's log: the largest that was imported as it was asked."""
    sizes: Counter[str] = Counter()
    for shard in shards:
        if shard.setup == IMPORTED and shard.header.strategy == "as_is":
            sizes[f"{shard.header.model}/as_is"] += sum(path.stat().st_size for path in shard.files)
    return max(sizes, key=sizes.__getitem__, default=None)


def after_generate(job: "Job", invocation: Invocation) -> Iterator[str]:
    """What to do with a job's responses. Without gold, they are measured against a log's own."""
    examples = [example for rows in job.examples.values() for example in rows]
    shards = job.store.shards(None, job.dataset)
    reference = None if all(example.reference.golds for example in examples) else logged_route(shards)
    if len({(shard.header.model, shard.header.strategy) for shard in shards}) < 2:
        if invocation.frame is None and not invocation.sweep_folder:
            other = "native" if job.strategy.name == "translate" else "translate"
            yield "A router needs a second route: another model, or another strategy."
            yield f"Next: {this_command(invocation, f'strategy={other}', without=['strategy'])}"
        return
    is_free_text = [get_task(example.question.task).free_form for example in examples]
    # Without a judge, a log's free text stays with its reference, and its other uses can be trained.
    can_train = not (all(is_free_text) if reference else any(is_free_text))
    if any(is_free_text):
        graded = {shard.header.model for shard in shards}
        judge = next((name for name in _JUDGES if name not in graded), "JUDGE")
        arguments = [f"datasets={override_value(job.dataset)}", f"model={judge}"]
        if reference:
            arguments.append(f"reference={override_value(reference)}")
        yield "Free text needs a judge. Name as `model` the best one you can that wrote none of the replies."
        grade = invocation.command_line("grade", *arguments, "dry_run=true")
        yield f"To route that too: {grade}" if can_train else f"Next: {grade}"
    if can_train:
        yield f"Next: {train_command(invocation, job.dataset, reference)}"


def _dataset_overrides(name: str, invocation: Invocation) -> list[str]:
    """A dataset without a preset or a file is asked from the questions that are stored."""
    cfg, choice = invocation.cfg, invocation.choice("dataset")
    is_typed = invocation.sets("dataset", "dataset.name") or name == choice
    if not is_typed or name != str(cfg.dataset.name) or choice in (None, "recorded"):
        return [f"dataset={override_value(name)}"]
    given = [each for each in invocation.overrides_of("dataset") if "." in override_key(each)]
    path = ["dataset.path=FILE"] if OmegaConf.is_missing(cfg.dataset, "path") else []
    return [f"dataset={choice}", *(each for each in given if "dataset.languages" not in each), *path]


def _model_overrides(name: str, invocation: Invocation) -> list[str]:
    """Those that this command described the model with, or else its name and what the project lacks."""
    presets = invocation.presets.names("model") - {"recorded"}
    is_own = name == str(invocation.cfg.model.name) and invocation.choice("model") in presets
    if is_own and (typed := invocation.overrides_of("model", "provider")):
        return typed
    if name in presets or name in Models(invocation).remembered:
        return [f"model={override_value(name)}"]
    return ["model=custom", f"model.name={override_value(name)}", "model.id=ID"]


def _generate_command(routes: list[Route], missing: "MissingResponses", invocation: Invocation) -> str:
    """The command for routes of one model."""
    strategies = list(dict.fromkeys(route.strategy for route in routes))
    samples = max(route.sample for route in routes)
    return invocation.command_line(
        "generate",
        *(["-m"] if len(strategies) > 1 else []),
        *_model_overrides(routes[0].model, invocation),
        *_dataset_overrides(missing.dataset, invocation),
        *([f"dataset.languages=[{','.join(missing.languages)}]"] if missing.languages else []),
        f"strategy={','.join(strategies)}",
        *([f"samples={samples}"] if samples > 1 else []),
    )


def how_to_supply(missing: "MissingResponses", invocation: Invocation, loader: "Loader") -> str:
    """The message that names the missing responses, with the commands that supply them."""
    routes = [route for route in loader.parsed_routes if route.name in missing.routes]
    has_presets = {route.strategy for route in routes} <= invocation.presets.names("strategy")
    if invocation.choice("model") == "recorded" or not has_presets:
        return f"{missing} Import them with:\n  {invocation.command_line('import', 'path=FILE')}"
    commands = "\n  ".join(
        _generate_command([route for route in routes if route.model == model], missing, invocation)
        for model in dict.fromkeys(route.model for route in routes)
    )
    whole = "\nThat asks the whole dataset, unless you add dataset.limit=N; dry_run=true shows the cost."
    return f"{missing} Generate them with:\n  {commands}{'' if invocation.cfg.dataset.limit else whole}"
