"""Earlier runs as the report needs them, with the commands that train or serve them again."""

import logging
import re
import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import yaml

from polyroute.project.invocation import Invocation, model_key, override_key, override_value
from polyroute.report.content import Note
from polyroute.report.runs import TrainedRun
from polyroute.routes import Route
from polyroute.runs.folders import RunFolder, find_runs
from polyroute.runs.tracking import listed_runs

log = logging.getLogger(__name__)
_UNREADABLE = (OSError, ValueError, KeyError, yaml.YAMLError)
_OPEN_PROVIDER = ("provider=custom", "provider.base_url=URL")
_MODEL_OVERRIDE = re.compile(r"\+*(model|provider)(?:\.([\w.]+))?=(.*)", re.DOTALL)


def _is_local_model(model: dict) -> bool:
    return model.get("_target_", "").endswith(".LocalModel")


def _is_retrained(run: TrainedRun, newer: Sequence[TrainedRun]) -> bool:
    """Whether its command was run again after an upgrade, whose new settings change its configuration."""
    return bool(run.retrain) and any(
        other.retrain == run.retrain and other.settings.keys() != run.settings.keys() for other in newer
    )


@dataclass(frozen=True)
class History:
    """The runs of the project that `invocation` works on."""

    invocation: Invocation

    def _moved(self, run: RunFolder, path: str) -> Path:
        """Where a path of that run is, now that the project's folder may have moved."""
        cwd = run.started["runtime"]["cwd"]
        old_root = Path(cwd, str(run.config["paths"]["root"])).resolve()
        then = Path(cwd, Path(path).expanduser()).resolve()
        root = self.invocation.paths.root
        return root / then.relative_to(old_root) if then.is_relative_to(old_root) else then

    def _overrides(self, run: RunFolder) -> list[str]:
        """Those that the run was started with, less its root."""
        given = [each.replace("\\:", ":") for each in run.started["overrides"]["task"]]
        return [
            f"dataset.path={override_value(self._moved(run, run.config['dataset']['path']))}"
            if override_key(each) == "dataset.path"
            else each
            for each in given
            if override_key(each) != "paths.root"
        ]

    def _command(self, name: str, overrides: Sequence[str], like: RunFolder | None) -> str:
        """A command to paste, with the config folder of the run `like`."""
        sources = like.started["runtime"]["config_sources"] if like else []
        own = [source["path"] for source in sources if source["provider"] == "command-line"]
        config_dir = ["--config-dir", str(self._moved(like, own[0]))] if like and own else []
        return shlex.join(["polyroute", name, *config_dir, *overrides, *self.invocation.root_override])

    def _read(self, run: RunFolder, command: str) -> TrainedRun:
        retrain = self._command(command, self._overrides(run), run) if run.started else ""
        router = run.about.get("router") or str(run.folder / "router")
        sheet = [f"run={override_value(run.folder)}", "path=review.csv"]
        return replace(
            TrainedRun.read(run.id, run.folder),
            router=router,
            retrain=retrain,
            review=self._reviews.get(run.id),
            review_command=self._command("review", sheet, None),
        )

    @cached_property
    def _reviews(self) -> dict[str, dict[str, Any]]:
        """By training run, its newest review."""
        reviews = (run.json("review.json") for run in find_runs(self.invocation.paths.root, "review"))
        return {review["run"]: review for review in reviews}

    def trained(
        self, query: str, latest: bool, models: Collection[str], datasets: Collection[str]
    ) -> list[TrainedRun]:
        """Runs of `train` and `evaluate`, newest first. With `latest`, a rerun replaces an earlier run."""
        paths = self.invocation.paths
        chosen: dict[str, tuple[RunFolder, str]] = {}
        found = [
            (run, command) for command in ("train", "evaluate") for run in listed_runs(paths, command, query)
        ]
        for run, command in sorted(found, key=lambda pair: pair[0].time)[::-1]:
            has_model = not models or any(model in models for model in run.models)
            has_dataset = not datasets or any(dataset in datasets for dataset in run.metrics)
            if has_model and has_dataset:
                chosen.setdefault(run.about["configuration"] if latest else run.id, (run, command))
        runs: list[TrainedRun] = []
        for run, command in chosen.values():
            try:
                read = self._read(run, command)
            except _UNREADABLE:
                log.warning("The files of a run are not whole at %s: skipped.", run.folder)
                continue
            if not (latest and _is_retrained(read, runs)):
                runs.append(read)
        return runs

    @cached_property
    def _generated(self) -> dict[str, RunFolder]:
        """Each model's last run of `generate`, and one that got responses if it has any."""

        def got_responses(run: RunFolder) -> bool:
            return any(each["generated"] or each["stored"] for each in run.json("generation.json").values())

        runs = [run for run in find_runs(self.invocation.paths.root, "generate") if run.started]
        return {str(run.config["model"]["name"]): run for run in sorted(runs, key=got_responses)}

    def _is_logged(self, model: str, routes: Sequence[Route]) -> bool:
        """Whether it is known only from an application's log, which names a model by its id."""
        return model not in self._generated and any(route.place == (model, "as_is") for route in routes)

    def _model_overrides(self, model: str, routes: Sequence[Route]) -> list[str]:
        """Those that it was generated with. For an imported or a local one, capitals mark what to fill in."""
        run, preset = self._generated.get(model), self.invocation.presets.read("model", model)
        if run and not _is_local_model(run.config["model"]):
            return [each for each in self._overrides(run) if _MODEL_OVERRIDE.fullmatch(each)]
        if not run and preset and not _is_local_model({"_target_": preset.get("_target_", "")}):
            return [f"model={model}"]
        name = override_value(model)
        model_id = name if self._is_logged(model, routes) else "ID"
        return ["model=custom", f"model.name={name}", f"model.id={model_id}", *_OPEN_PROVIDER]

    def _shared_provider(self, routes: Sequence[Route]) -> list[str] | None:
        """The one provider of all these models, if the router itself knows all else about them.

        A logged model is taken to be at the provider of the others.
        """
        presets, providers = self.invocation.presets.names("model"), set()
        for model in {route.model for route in routes if not self._is_logged(route.model, routes)}:
            given = self._model_overrides(model, routes)
            provider = [each for each in given if override_key(each).partition(".")[0] == "provider"]
            is_changed_preset = model in presets and set(given) - {*provider, f"model={model}"}
            if is_changed_preset or "model.id=ID" in given:
                return None
            providers.add(tuple(provider or ["provider=openrouter"]))
        return None if len(providers) > 1 else list(next(iter(providers), _OPEN_PROVIDER))

    def _listed_overrides(self, model: str, routes: Sequence[Route]) -> list[str]:
        """The same, as `serve` takes them for a router's further models."""
        prefix = f"+models.{model_key(model)}"
        matches = map(_MODEL_OVERRIDE.fullmatch, self._model_overrides(model, routes))
        parts = [match.groups() for match in matches if match]
        is_preset = model in self.invocation.presets.names("model")
        implied = [("provider", "custom"), *([] if is_preset else [("model", "custom")])]
        settings = {"provider": "openrouter"} | {name or group: value for group, name, value in parts}
        return [
            f"{prefix}.{name}={value}"
            for name, value in settings.items()
            if name != "name" and (name, value) not in implied
        ]

    def serve_command(
        self, routes: Sequence[Route], choice: Sequence[str], plugins: Sequence[str] = ()
    ) -> str:
        """The command that serves `choice`, such as `router=FOLDER`, with the endpoints of these routes."""
        first, *others = dict.fromkeys(route.model for route in routes)
        endpoints = (others and self._shared_provider(routes)) or [
            *self._model_overrides(first, routes),
            *(each for model in others for each in self._listed_overrides(model, routes)),
        ]
        overrides = [*choice, *endpoints, *([f"plugins=[{','.join(plugins)}]"] if plugins else [])]
        return self._command("serve", overrides, self._generated.get(first))

    def how_to_serve(self, routes: Sequence[Route], run: TrainedRun | None, setting: str = "") -> Note:
        """The command that serves a run's router, with any further `setting`, or else the one fixed route."""
        choice = (
            f"router={override_value(run.router)}" if run else f"route={override_value(routes[0].strategy)}"
        )
        command = self.serve_command(
            routes, [choice, *filter(None, [setting])], run.config.get("plugins", ()) if run else ()
        )
        blanks = [blank for blank in ("ID", "URL") if re.search(rf"\.(id|base_url)={blank}\b", command)]
        text = f"To serve it, fill in your endpoint's {' and '.join(blanks)}:" if blanks else "Serve it with:"
        return Note(text, command=command)
