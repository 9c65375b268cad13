"""The models that a project remembers: each one's provider, id, settings and prices.

They are kept in the project's folder, and not in `store/`. An entry says which server gets the key of which
environment variable, so it must not travel with a store or a router that someone else made.
"""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from polyroute.base.containers import grouped
from polyroute.base.errors import UserError
from polyroute.base.files import locked, replacing
from polyroute.base.folders import OutputFolder, find_runs
from polyroute.store.catalog import Store
from polyroute.store.header import setup_id
from polyroute.store.shard import Shard

FILE = "known_models.yaml"
_HEADING = """\
# What model=NAME means in this project. Edit an entry, or delete it to forget the model.
# api_key_env names the variable that holds a key. Never write a key itself here.
"""
_SHIPPED_MODELS = ("deepseek", "llama", "granite")

# A model's settings as its config has them. Under `provider` are its provider's, if it has one.
Entry = dict[str, Any]


@dataclass(frozen=True)
class KnownModels:
    """The file of a project's remembered models. Several processes may change it at once."""

    root: Path

    @property
    def path(self) -> Path:
        return self.root / FILE

    def read(self) -> dict[str, Entry]:
        """The entries by name. A project that is older than this file has those of its runs of `generate`."""
        if not self.path.exists():
            return _entries_of_runs(self.root)
        try:
            entries = yaml.load(self.path.read_bytes(), yaml.CSafeLoader) or {}
        except yaml.YAMLError as error:
            raise UserError(f"{self.path} is not valid YAML. Correct it:\n{error}") from None
        if not (isinstance(entries, dict) and all(map(_is_entry, entries.values()))):
            raise UserError(
                f"{self.path} must map each model's name to its settings, with those of its provider under "
                "`provider`. Correct it, or delete the entry."
            )
        return {str(name): entry for name, entry in entries.items()}

    def add(self, name: str, entry: Entry, overwrite: bool = False) -> bool:
        """Remember a model, unless one has that name already. Returns whether the entry was written."""
        with locked(self._lock):
            entries = self.read()
            is_written = overwrite or name not in entries
            if is_written or not self.path.exists():
                self._write((entries | {name: entry}) if is_written else entries)
        return is_written

    def forget(self, name: str) -> None:
        with locked(self._lock):
            self._write({other: entry for other, entry in self.read().items() if other != name})

    @property
    def _lock(self) -> Path:
        return self.root / f".{FILE}"

    def _write(self, entries: dict[str, Entry]) -> None:
        with replacing(self.path) as scratch:
            text = yaml.safe_dump(entries, sort_keys=False, allow_unicode=True)
            scratch.write_text(_HEADING + text, encoding="utf-8")


def _is_entry(entry: Any) -> bool:
    return isinstance(entry, dict) and isinstance(entry.get("provider", {}), dict)


def _entries_of_runs(root: Path) -> dict[str, Entry]:
    """Each model as one of its runs configured it, so that the commands of those runs buy nothing again."""
    runs = [run for run in find_runs(root, "generate") if "model" in run.config and _response_count(run)]
    entries = {str(run.config["model"]["name"]): _entry_of(run) for run in sorted(runs, key=_rank_of_run)}
    return {name: entry for name, entry in entries.items() if entry}


def _rank_of_run(run: OutputFolder) -> tuple[int, int]:
    """The run that changed its preset least ranks highest, and then the one with the most responses.

    The latest run may have been a small experiment. `model=custom` has no values of its own to change.
    """
    changes = 0 if _preset_of(run) in ("custom", "local") else len(_model_overrides(run))
    return -changes, _response_count(run)


def _response_count(run: OutputFolder) -> int:
    totals = run.json("generation.json").values()
    return sum(each["generated"] + each["stored"] + each.get("pending", 0) for each in totals)


def _preset_of(run: OutputFolder) -> str | None:
    return run.started.get("runtime", {}).get("choices", {}).get("model")


def _model_overrides(run: OutputFolder) -> set[str]:
    """The keys of a run's overrides of its model and its provider."""
    keys = (each.lstrip("+~").partition("=")[0] for each in run.started.get("overrides", {}).get("task", ()))
    return {key for key in keys if key.startswith(("model.", "provider"))}


def _entry_of(run: OutputFolder) -> Entry:
    """A run's model. Under a shipped preset's own name, the sampling stays the preset's."""
    model, typed = run.config["model"], _model_overrides(run)
    if model["name"] == _preset_of(run) and model["name"] in _SHIPPED_MODELS:
        if "provider" not in model:
            return {}
        entry = {name: model[name] for name in model if name == "id" or name.endswith("_price")}
        entry["preset"] = model["name"]
    else:
        entry = dict(model)
    if "provider" in model:
        entry["provider"] = {name: value for name, value in run.config["provider"].items() if name != "batch"}
    if _preset_of(run) in _SHIPPED_MODELS:  # Their rough prices have given way to list prices.
        entry |= {name: None for name in ("input_price", "output_price") if f"model.{name}" not in typed}
    return entry


def stored_settings(store: Store, model: str) -> dict[str, Any] | None:
    """The id and sampling of the model's largest setup.

    They are empty if all its responses were imported, and None if it has no response.
    """
    setups = grouped(store.shards(model), lambda shard: shard.setup).values()
    for shards in sorted(setups, key=_rank_of_setup, reverse=True):
        if _has_rows(shards):
            return shards[0].header.settings or {}
    return None


def has_responses(store: Store, model: str, settings: dict[str, Any]) -> bool:
    """Whether the model has ever answered with these settings."""
    return _has_rows([shard for shard in store.shards(model) if shard.setup == setup_id(settings)])


def _rank_of_setup(shards: list[Shard]) -> tuple[bool, int]:
    """Setups rank by having settings, and then by size."""
    size = sum(path.stat().st_size for shard in shards for path in shard.files)
    return shards[0].header.settings is not None, size


def _has_rows(shards: list[Shard]) -> bool:
    """A job whose every request failed leaves files too."""
    return any(shard.read().rows for shard in shards)
