"""The command that supplies missing responses."""

import shlex
from pathlib import Path

from hydra.core.hydra_config import HydraConfig
from omegaconf import DictConfig, OmegaConf

from polyroute.project.config import CONFIG_FOLDER
from polyroute.project.presets import read_preset
from polyroute.routes import Route
from polyroute.store import Store
from polyroute.training.loading import MissingResponses


def _command_line(command: str, *overrides: str) -> str:
    """A command to suggest, in the form that the user runs them and on the same `paths.root`."""
    hydra = HydraConfig.get()
    script = Path(hydra.runtime.cwd, f"{command}.py")
    root = [override for override in hydra.overrides.task if override.startswith("paths.root=")]
    return shlex.join(
        [*(["python", script.name] if script.exists() else ["polyroute", command]), *overrides, *root]
    )


def _dataset_overrides(name: str, cfg: DictConfig) -> list[str]:
    hydra = HydraConfig.get()
    choice, as_file = (
        hydra.runtime.choices["dataset"],
        ["dataset=file", f"dataset.name={name}", "dataset.path=FILE"],
    )
    if name != str(cfg.dataset.name):
        return [f"dataset={name}"] if (CONFIG_FOLDER / "dataset" / f"{name}.yaml").exists() else as_file
    if choice == "recorded" or OmegaConf.is_missing(cfg.dataset, "path"):
        return as_file
    given = (each for each in hydra.overrides.task if each.lstrip("+").startswith("dataset."))
    return [f"dataset={choice}", *(each for each in given if "dataset.languages" not in each)]


def _model_overrides(name: str, cfg: DictConfig) -> list[str]:
    hydra = HydraConfig.get()
    if name == str(cfg.model.name):
        given = (each for each in hydra.overrides.task if each.lstrip("+").startswith(("model.", "provider")))
        return [f"model={hydra.runtime.choices['model']}", *given]
    return (
        [f"model={name}"]
        if read_preset("model", name)
        else ["model=custom", f"model.name={name}", "model.id=ID"]
    )


def _generate_command(routes: list[Route], missing: MissingResponses, cfg: DictConfig) -> str:
    """The command for routes of one model."""
    strategies, samples = (
        list(dict.fromkeys(route.strategy for route in routes)),
        max(route.sample for route in routes),
    )
    overrides = [
        *(["-m"] if len(strategies) > 1 else []),
        *_model_overrides(routes[0].model, cfg),
        *_dataset_overrides(missing.dataset, cfg),
        *([f"dataset.languages=[{','.join(missing.languages)}]"] if missing.languages else []),
        f"strategy={','.join(strategies)}",
        *([f"samples={samples}"] if samples > 1 else []),
    ]
    return _command_line("generate", *overrides)


def how_to_supply(missing: MissingResponses, cfg: DictConfig) -> str:
    routes = [Route.parse(name, str(cfg.model.name)) for name in missing.routes]
    is_recorded = HydraConfig.get().runtime.choices["model"] == "recorded"
    if is_recorded or not all(read_preset("strategy", route.strategy) for route in routes):
        return f"{missing} Import them with:\n  {_command_line('import', 'path=FILE')}"
    commands = "\n  ".join(
        _generate_command([route for route in routes if route.model == model], missing, cfg)
        for model in dict.fromkeys(route.model for route in routes)
    )
    whole = "\nThat asks the whole dataset, unless you add dataset.limit=N; dry_run=true shows the cost."
    return f"{missing} Generate them with:\n  {commands}{'' if cfg.dataset.limit else whole}"


def store_listing(store: Store) -> str:
    held = sorted({f"{shard.header.model} on {shard.header.dataset}" for shard in store.shards()})
    return f"\nThe store holds: {', '.join(held[:20])}." if held else ""
