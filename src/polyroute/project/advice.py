"""The command that supplies missing responses."""

from omegaconf import OmegaConf

from polyroute.project.invocation import Invocation, override_key, override_value
from polyroute.project.models import Models
from polyroute.routes import Route
from polyroute.training.left_out import MissingResponses
from polyroute.training.loading import Loader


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


def _generate_command(routes: list[Route], missing: MissingResponses, invocation: Invocation) -> str:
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


def how_to_supply(missing: MissingResponses, invocation: Invocation, loader: Loader) -> str:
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
