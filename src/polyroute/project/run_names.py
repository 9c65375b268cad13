"""Telling runs apart: a run's name in MLflow, and the table that ends a multirun."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from polyroute.base.components import digest
from polyroute.base.folders import runs_under
from polyroute.project.invocation import Invocation, override_key
from polyroute.project.printing import leave_details, report_step
from polyroute.results.labels import CONSTANT, DEFAULT_ROUTES, seed_groups
from polyroute.results.run import Run, read_runs
from polyroute.results.scorecard import Scorecard
from polyroute.results.summary import side_by_side
from polyroute.results.sweeps import Variant, sweep_lines
from polyroute.results.wording import counted, tidy

# Settings that cannot change a result.
_INCIDENTAL = (
    *("jobs", "paths", "plugins", "provider", "launcher", "hydra"),
    *("models_dir", "experiment_name", "verbose"),
)
_LONGEST = 40


def _short(text: str) -> str:
    """A long text as its start and a fingerprint, so that two such texts still differ."""
    return text if len(text) <= _LONGEST else f"{text[: _LONGEST - 6]}~{digest(text)[:5]}"


def _swept_keys(invocation: Invocation) -> set[str]:
    """The keys whose values differ among the jobs of this multirun."""
    file = invocation.sweep_folder and invocation.sweep_folder / "multirun.yaml"
    if not (file and file.exists()):
        return set()
    given = yaml.load(file.read_bytes(), yaml.CSafeLoader)["hydra"]["overrides"]["task"]
    return {override_key(each) for each in given if each not in invocation.hydra.overrides.task}


def run_name(run: Run, invocation: Invocation) -> str:
    """Every setting that the run was given. MLflow cuts a name short, so what a multirun varies is first."""
    routes = run.route_names
    model = run.model if len(run.models) <= 2 else f"{len(run.models)} models"
    listed = "+".join(routes) if len(routes) <= 3 else f"{len(routes)} routes ~{digest(routes)[:5]}"
    parts = {
        ("policy", "classifier", "policy.budget", "policy.tolerance", "policy.max_cost"): run.method,
        ("features.drop",): f"without {' and '.join(run.dropped)}" if run.dropped else "",
        ("model", "dataset", "model.name", "dataset.name"): f"{model} on {run.dataset}",
        ("seed",): f"seed {run.seed}",
        ("routes",): "" if routes == DEFAULT_ROUTES else listed,
        ("features",): f"{run.features} features",
        ("split",): f"{run.split} split",
    }
    named = {key for keys in parts for key in keys}
    for override in invocation.overrides:
        key = override_key(override)
        if key not in named and key.partition(".")[0] not in _INCIDENTAL:
            parts[key,] = _short(override.lstrip("+"))
    swept = _swept_keys(invocation)
    return ", ".join(parts[keys] for keys in sorted(parts, key=swept.isdisjoint) if parts[keys])


def _swept_settings(runs: Sequence[Run]) -> dict[Run, dict[str, str]]:
    """Each run's values of the overrides in which the runs differ."""
    given = {
        run: dict(override.partition("=")[::2] for override in run.files.started["overrides"]["task"])
        for run in runs
    }
    swept = [key for key in given[runs[0]] if len({own.get(key) for own in given.values()}) > 1]
    return {run: {key: _short(own[key]) for key in swept} for run, own in given.items()}


def _each_run(runs: Sequence[Run]) -> Iterator[str]:
    """A table with a row per run and dataset, led by the overrides in which the runs differ."""
    results = []
    for run, leading in _swept_settings(runs).items():
        if any(each.is_constant for each in runs):
            leading[CONSTANT] = "yes" if run.is_constant else "no"
        if run.validation_objective is not None:
            leading["validation"] = f"{tidy(100 * run.validation_objective):.1f}"
        results += [(leading | {"dataset": dataset}, Scorecard.of(run, dataset)) for dataset in run.metrics]
    yield f"{counted(len(runs), 'run')}, in percent. `learned` is the learned rule before any fallback."
    if runs[0].validation_objective is not None:
        yield "Choose by `validation`, the objective on folds of the training questions."
    yield side_by_side(results)


def _variants(runs: Sequence[Run]) -> list[Variant]:
    settings, variants = _swept_settings(runs), []
    for group in seed_groups(runs):
        varied = {key: value for key, value in settings[group[0]].items() if key != "seed"}
        variants += [Variant(varied, group, dataset) for dataset in group[0].metrics]
    return variants


class SweepComparison(Callback):
    """Runs where the multirun was started, on any launcher, and prints its runs side by side."""

    def __init__(self, command: str) -> None:
        self._command = command

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        folders = [
            each for each in runs_under(Path(config.hydra.sweep.dir), self._command, "*") if each.started
        ]
        runs = read_runs(sorted(folders, key=lambda folder: folder.started["job"]["num"]))
        if not runs:
            return
        invocation, details = Invocation(self._command, config, config.hydra), list(_each_run(runs))
        more = leave_details(invocation, Path(config.hydra.sweep.dir), details)
        closing = details if config.verbose else [more, report_step(invocation)]
        print("", *sweep_lines(_variants(runs)), "", *closing, sep="\n")
