"""A project's earlier runs, and the commands that train, review or serve their routers."""

import shlex
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pydantic import TypeAdapter

from polyroute.base.folders import OutputFolder, find_runs
from polyroute.project.invocation import Invocation, model_key, override_key, override_value
from polyroute.project.models import Models
from polyroute.project.tracking import listed_runs
from polyroute.results.run import Run
from polyroute.review.disagreements import Finding
from polyroute.routes import Route


@dataclass(frozen=True)
class History:
    """The runs of the project that `invocation` works on. It supplies a report's `Commands`."""

    invocation: Invocation

    def runs(self, query: str, latest: bool, models: Collection[str], datasets: Collection[str]) -> list[Run]:
        """Runs of `train` and `evaluate`, newest first. With `latest`, a rerun replaces an earlier run."""
        paths, cfg = self.invocation.paths, self.invocation.cfg
        listed = [*listed_runs(paths, "train", query, cfg), *listed_runs(paths, "evaluate", query, cfg)]
        found: list[Run] = []
        for run in sorted(listed, key=lambda run: run.files.time)[::-1]:
            has_model = not models or any(model in models for model in run.models)
            has_dataset = not datasets or any(dataset in datasets for dataset in run.metrics)
            if has_model and has_dataset and not (latest and any(self._reruns(new, run) for new in found)):
                found.append(run)
        return found

    def _reruns(self, newer: Run, older: Run) -> bool:
        """An upgrade adds settings and so changes a configuration. The same command is then still a rerun."""
        if newer.configuration == older.configuration:
            return True
        return (
            newer.settings.keys() != older.settings.keys()
            and self.retrain(newer) == self.retrain(older) != ""
        )

    def reviews(self) -> dict[str, Finding]:
        """The newest review of each training run that has one, by the run's id."""
        reviews = (each.json("review.json") for each in find_runs(self.invocation.paths.root, "review"))
        return {review["run"]: TypeAdapter(Finding).validate_python(review) for review in reviews}

    def _moved(self, run: OutputFolder, path: str) -> Path:
        """Where a path of that run is, now that the project's folder may have moved."""
        cwd = run.started["runtime"]["cwd"]
        old_root = Path(cwd, str(run.config["paths"]["root"])).resolve()
        then = Path(cwd, Path(path).expanduser()).resolve()
        root = self.invocation.paths.root
        return root / then.relative_to(old_root) if then.is_relative_to(old_root) else then

    def _command(self, name: str, overrides: Sequence[str], like: OutputFolder | None = None) -> str:
        """A command to paste, with the config folder that the run `like` was given."""
        config_dir = []
        for source in like.started["runtime"]["config_sources"] if like else ():
            if like and source["provider"] == "command-line":
                config_dir = ["--config-dir", str(self._moved(like, source["path"]))]
        return shlex.join(["polyroute", name, *config_dir, *overrides, *self.invocation.root_override])

    def retrain(self, run: Run) -> str:
        """The command that started a run, with today's paths. It is empty if Hydra did not record it."""
        if not run.files.started:
            return ""
        overrides = []
        for override in run.files.started["overrides"]["task"]:
            if override_key(override) == "dataset.path":
                path = self._moved(run.files, run.config["dataset"]["path"])
                overrides.append(f"dataset.path={override_value(path)}")
            elif override_key(override) != "paths.root":
                overrides.append(override.replace("\\:", ":"))  # A sweep escapes the colons of a URL.
        return self._command("evaluate" if run.evaluated else "train", overrides, run.files)

    def review(self, run: Run) -> str:
        return self._command(
            "review", [f"run={override_value(self.invocation.short(run.folder))}", "path=review.csv"]
        )

    @cached_property
    def _models(self) -> Models:
        return Models(self.invocation)

    @cached_property
    def _generated(self) -> dict[str, OutputFolder]:
        """Each model's last run of `generate`, whose config folder has any strategy of the user's."""
        runs = find_runs(self.invocation.paths.root, "generate")
        return {str(run.config["model"]["name"]): run for run in runs if run.started}

    def _unknown_models(self, routes: Sequence[Route]) -> dict[str, str]:
        """The models whose endpoint the project does not know, each with its id or the blank `ID`."""
        unknown = {route.model: "ID" for route in routes if not self._models.has_endpoint(route.model)}
        # An application's log names a model by its id.
        logged = {route.model for route in routes if route.strategy == "as_is"}
        return unknown | {model: override_value(model) for model in logged & unknown.keys()}

    def serve(self, routes: Sequence[Route], run: Run | None, setting: str = "") -> tuple[str, str]:
        """A lead-in and the command that serves a run's router, or without a run, the one fixed route."""
        unknown = self._unknown_models(routes)
        lead_in = "To serve it, fill in the words in capitals:" if unknown else "Serve it with:"
        if run is None:
            [route] = routes
            model = [f"model={override_value(route.model)}"]
            if unknown:
                model = ["model=custom", f"model.name={override_value(route.model)}"]
                model += [f"model.id={unknown[route.model]}", "provider=custom", "provider.base_url=URL"]
            overrides = [f"route={override_value(route.strategy)}", *model]
            return lead_in, self._command("serve", overrides, self._generated.get(route.model))
        path = run.router_source or self.invocation.short(run.router_path)
        overrides = [f"router={override_value(path)}", *filter(None, [setting])]
        for name, model_id in unknown.items():
            overrides += [
                f"+models.{model_key(name)}.id={model_id}",
                f"+models.{model_key(name)}.base_url=URL",
            ]
        if plugins := run.config.get("plugins"):
            overrides.append(f"plugins={override_value(plugins)}")
        return lead_in, self._command("serve", overrides)
