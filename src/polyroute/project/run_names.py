"""Telling runs apart: a run's name in MLflow, and the table that ends a multirun."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.experimental.callback import Callback
from omegaconf import DictConfig

from polyroute.base.components import digest
from polyroute.project.invocation import Invocation, override_key
from polyroute.report.wording import method_name, points
from polyroute.runs.folders import RunFolder, runs_under

# Settings that cannot change a result.
_INCIDENTAL = ("jobs", "paths", "plugins", "provider", "launcher", "hydra", "models_dir")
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


def run_name(about: dict[str, Any], invocation: Invocation) -> str:
    """Every setting that the run was given. MLflow cuts a name short, so what a multirun varies is first."""
    routes, models = list(about["routes"]), about["models"]
    model = about["model"] if len(models) <= 2 else f"{len(models)} models"
    listed = "+".join(routes) if len(routes) <= 3 else f"{len(routes)} routes ~{digest(routes)[:5]}"
    parts = {
        ("policy", "classifier", "policy.budget", "policy.tolerance", "policy.max_cost"): method_name(about),
        ("features.drop",): f"without {' and '.join(about['dropped'])}" if about["dropped"] else "",
        ("model", "dataset", "model.name", "dataset.name"): f"{model} on {about['dataset']}",
        ("seed",): f"seed {about['seed']}",
        ("routes",): "" if routes == ["native", "translate"] else listed,
        ("features",): f"{about['features']} features",
        ("split",): f"{about['split']} split",
    }
    named = {key for keys in parts for key in keys}
    for override in invocation.overrides:
        key = override_key(override)
        if key not in named and key.partition(".")[0] not in _INCIDENTAL:
            parts[key,] = _short(override.lstrip("+"))
    swept = _swept_keys(invocation)
    return ", ".join(parts[keys] for keys in sorted(parts, key=swept.isdisjoint) if parts[keys])


def _percent(share: float | None) -> str:
    return "" if share is None else f"{100 * share:.1f}"


def _compared(result: dict[str, Any]) -> dict[str, str]:
    """One run's cells: the router beside the best untrained rule, with its cost and its worst language."""
    gain, best = result["gain"], result["best_fixed"]
    rules = {
        name: score
        for name, score in result["baselines"].items()
        if score is not None and name not in ("chance_oracle", "mix")
    }
    rule = max(rules, key=rules.__getitem__, default=None)
    worst = result["worst_language"]
    fallback = result["fallback_share"]
    return {
        "router": _percent(result["accuracy"]["router"]),
        "learned": _percent(result["learned"]),
        "best route": _percent(result["accuracy"][best]),
        "gain (95%)": f"{points(gain['mean'])} ({points(gain['low'])}, {points(gain['high'])})",
        "best untrained": f"{rule} {_percent(rules[rule])}" if rule else "",
        "calls": f"{result['calls_per_question']:.2f}",
        "cost %": _percent(result["cost_share"]),
        "worst language": f"{worst['language']} {points(worst['mean'])}",
        "fell back": f"{fallback:.0%} of folds" if 0 < fallback < 1 else "yes" if fallback else "no",
    }


def comparison_lines(runs: Sequence[RunFolder]) -> Iterator[str]:
    """A row per run and dataset, led by the overrides in which the runs differ."""
    given = [dict(each.partition("=")[::2] for each in run.started["overrides"]["task"]) for run in runs]
    swept = [key for key in given[0] if len({own.get(key) for own in given}) > 1]
    rows = [
        {**{key: _short(own[key]) for key in swept}, "dataset": dataset, **_compared(result)}
        for run, own in zip(runs, given, strict=True)
        for dataset, result in run.metrics.items()
    ]
    table = [list(rows[0]), *(list(row.values()) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    yield f"\n{len(runs)} runs, in percent. `learned` is the learned rule before any fallback."
    for line in table:
        yield "  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip()


class SweepComparison(Callback):
    """Runs where the multirun was started, on any launcher, and prints its runs side by side."""

    def __init__(self, command: str) -> None:
        self._command = command

    def on_multirun_end(self, config: DictConfig, **_: Any) -> None:
        runs = [run for run in runs_under(Path(config.hydra.sweep.dir), self._command, "*") if run.started]
        runs.sort(key=lambda run: run.started["job"]["num"])
        if len(runs) > 1:
            print(*comparison_lines(runs), sep="\n")
