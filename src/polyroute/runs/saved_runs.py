"""Earlier runs, read back from MLflow, and the commands that train or serve them again."""

import filecmp
import logging
import re
import shlex
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Self

import mlflow
import yaml
from hydra.core.hydra_config import HydraConfig
from mlflow.utils.file_utils import local_file_uri_to_path

from polyroute.analysis.content import Note
from polyroute.analysis.runs import TrainedRun
from polyroute.base.errors import UserError
from polyroute.project.presets import model_key, read_preset
from polyroute.routes import Route
from polyroute.routing.saved import FILE as ROUTER_FILE
from polyroute.runs.tracking import experiment_name

log = logging.getLogger(__name__)
_UNREADABLE = (mlflow.MlflowException, OSError, ValueError, KeyError, yaml.YAMLError)
_LOCAL_MODEL = "polyroute.backends.local.LocalModel"
_MODEL_OVERRIDE = re.compile(r"\+*(model|provider)(?:\.([\w.]+))?=(.*)", re.DOTALL)


def _key(override: str) -> str:
    return override.lstrip("+~").partition("=")[0]


def _value(text: object) -> str:
    """A path or a name as the value of an override, in quotes unless it is plain."""
    plain = re.fullmatch(r"[A-Za-z_/][A-Za-z0-9_/.@-]*", str(text))
    return str(text) if plain else "'{}'".format(str(text).replace("'", "\\'"))


@dataclass(frozen=True)
class Invocation:
    """How a run was started, with its paths as they are now that the project folder is at `root`."""

    overrides: list[str]
    config_folder: Path | None
    output: Path

    @classmethod
    def read(cls, folder: Path, params: Mapping[str, str], root: Path) -> Self | None:
        """From a run's files and resolved settings. None if Hydra was told not to save its own files."""
        if not (file := folder / ".hydra" / "hydra.yaml").exists():
            return None
        hydra = yaml.load(file.read_bytes(), yaml.CSafeLoader)["hydra"]
        runtime = hydra["runtime"]
        old_root = Path(runtime["cwd"], params["paths.root"]).resolve()

        def moved(path: str) -> Path:
            then = Path(runtime["cwd"], Path(path).expanduser()).resolve()
            return root / then.relative_to(old_root) if then.is_relative_to(old_root) else then

        # A sweep escapes the colons of a URL, which reads badly and is not needed.
        given = [each.replace("\\:", ":") for each in hydra["overrides"]["task"]]
        overrides = [
            f"dataset.path={_value(moved(params['dataset.path']))}" if _key(each) == "dataset.path" else each
            for each in given
            if _key(each) != "paths.root"
        ]
        own = [source["path"] for source in runtime["config_sources"] if source["provider"] == "command-line"]
        return cls(overrides, moved(own[0]) if own else None, moved(runtime["output_dir"]))


def _is_local(info: mlflow.entities.RunInfo) -> bool:
    return info.artifact_uri.startswith(("file:", "/"))


def _is_retrained(run: TrainedRun, newer: Sequence[TrainedRun]) -> bool:
    """Whether its command was run again after an upgrade, whose new settings change its configuration."""
    return bool(run.retrain) and any(
        other.retrain == run.retrain and other.settings.keys() != run.settings.keys() for other in newer
    )


def _router_location(run_id: str, artifacts: Path, started: Invocation | None, is_local: bool) -> str:
    """The folder that train named, if it still holds this very router. Otherwise MLflow's copy."""
    copy = artifacts / "router" / ROUTER_FILE
    own = started and started.output / "router" / ROUTER_FILE
    if own and own.exists() and filecmp.cmp(own, copy, shallow=False):
        return str(own.parent)
    return str(copy.parent) if is_local else f"runs:/{run_id}/router"


@dataclass(frozen=True)
class SavedRuns:
    """The runs that MLflow holds for the project at `root`."""

    client: mlflow.MlflowClient
    root: Path

    def _search(self, command: str, query: str) -> Iterator[mlflow.entities.Run]:
        """A command's runs, newest first."""
        experiment = self.client.get_experiment_by_name(experiment_name(command))
        token = None
        while experiment:
            try:
                page = self.client.search_runs(
                    [experiment.experiment_id], query, order_by=["start_time DESC"], page_token=token
                )
            except mlflow.MlflowException as error:
                raise UserError(f"MLflow refuses runs.filter: {error.message}") from None
            yield from page
            if not (token := page.token):
                return

    @contextmanager
    def _files(self, info: mlflow.entities.RunInfo) -> Iterator[Path]:
        if _is_local(info):
            yield Path(local_file_uri_to_path(info.artifact_uri))
            return
        with TemporaryDirectory() as folder:
            yield Path(self.client.download_artifacts(info.run_id, "", folder))

    def _command(self, name: str, overrides: Sequence[str], config_folder: Path | None) -> str:
        """A command to paste, which works from where this one was typed."""
        is_here = Path(HydraConfig.get().runtime.cwd).resolve() == self.root
        return shlex.join(
            [
                *("polyroute", name),
                *(["--config-dir", str(config_folder)] if config_folder else []),
                *overrides,
                *([] if is_here else [f"paths.root={_value(self.root)}"]),
            ]
        )

    def _read(self, found: mlflow.entities.Run) -> TrainedRun:
        info = found.info
        with self._files(info) as folder:
            run = TrainedRun.read(info.run_id, folder)
            started = Invocation.read(folder, found.data.params, self.root)
            router = _router_location(info.run_id, folder, started, _is_local(info))
        retrain = self._command("train", started.overrides, started.config_folder) if started else ""
        return replace(run, router=router, retrain=retrain)

    def trained(
        self, query: str, latest: bool, models: Collection[str], datasets: Collection[str]
    ) -> list[TrainedRun]:
        """Finished training runs, newest first. With `latest`, a rerun takes the place of an earlier run."""
        finished = "attributes.status = 'FINISHED' and tags.configuration LIKE '%'"
        chosen: dict[str, mlflow.entities.Run] = {}
        for found in self._search("train", f"{finished} and {query}" if query else finished):
            tags = found.data.tags
            asked = set(tags.get("models", found.data.params["model.name"]).splitlines())
            tested = set(tags["datasets"].splitlines())
            if asked & set(models or asked) and tested & set(datasets or tested):
                chosen.setdefault(tags["configuration"] if latest else found.info.run_id, found)
        runs: list[TrainedRun] = []
        for found in chosen.values():
            try:
                run = self._read(found)
            except _UNREADABLE:
                name, place = found.info.run_name, found.info.artifact_uri
                log.warning("The files of the run '%s' are not whole at %s: skipped.", name, place)
                continue
            if not (latest and _is_retrained(run, runs)):
                runs.append(run)
        return runs

    @cached_property
    def _generated(self) -> dict[str, mlflow.entities.Run]:
        """Each model's last run of `generate`, and a finished one if it has any."""
        found = list(self._search("generate", "attributes.status = 'FINISHED'"))
        stopped = list(self._search("generate", "attributes.status != 'FINISHED'"))
        return {each.data.params.get("model.name"): each for each in reversed(found + stopped)}

    def _generation(self, model: str) -> Invocation | None:
        if (found := self._generated.get(model)) is None:
            return None
        try:
            with self._files(found.info) as folder:
                return Invocation.read(folder, found.data.params, self.root)
        except _UNREADABLE:
            return None

    def _model_overrides(self, model: str) -> list[str]:
        """Those that it was generated with. For an imported or a local one, capitals mark what to fill in."""
        started = self._generation(model)
        if started and self._generated[model].data.params.get("model._target_") != _LOCAL_MODEL:
            return [each for each in started.overrides if _MODEL_OVERRIDE.fullmatch(each)]
        if not started and (preset := read_preset("model", model)) and preset.get("_target_") != _LOCAL_MODEL:
            return [f"model={model}"]
        endpoint = ["provider=custom", "provider.base_url=URL"]
        return ["model=custom", f"model.name={_value(model)}", "model.id=ID", *endpoint]

    def _listed_overrides(self, model: str) -> list[str]:
        """The same, as `serve` takes them for a router's further models."""
        prefix = f"+models.{model_key(model)}"
        parts = [
            match.groups() for match in map(_MODEL_OVERRIDE.fullmatch, self._model_overrides(model)) if match
        ]
        settings = {"provider": "openrouter"} | {name or group: value for group, name, value in parts}
        return [f"{prefix}.{name}={value}" for name, value in settings.items() if name != "name"]

    def how_to_serve(self, routes: Sequence[Route], run: TrainedRun | None) -> Note:
        """The command that serves a run's router, or else the one fixed route."""
        first, *others = dict.fromkeys(route.model for route in routes)
        plugins = run.config.get("plugins") if run else None
        folder = started.config_folder if (started := self._generation(first)) else None
        overrides = [
            f"router={_value(run.router)}" if run else f"route={_value(routes[0].strategy)}",
            *self._model_overrides(first),
            *(each for model in others for each in self._listed_overrides(model)),
            *([f"plugins=[{','.join(plugins)}]"] if plugins else []),
        ]
        is_open = any(each.endswith("base_url=URL") for each in overrides)
        text = "To serve it, fill in your endpoint's ID and URL:" if is_open else "Serve it with:"
        return Note(text, command=self._command("serve", overrides, folder))
