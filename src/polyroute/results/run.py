"""`Run`, the record of one run of `train` or `evaluate`. docs/formats.md describes its files."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from pydantic import TypeAdapter

from polyroute.base.components import digest
from polyroute.base.containers import flatten
from polyroute.base.errors import UserError
from polyroute.base.folders import OutputFolder, write_json
from polyroute.money import Price
from polyroute.results.wording import counted
from polyroute.routes import Route, split_sample

if TYPE_CHECKING:
    import pandas as pd

    from polyroute.results.frame import Results
    from polyroute.routing.router import Router

log = logging.getLogger(__name__)
# Settings that cannot change what a run learns, or that its record and its fingerprint already cover.
_INCIDENTAL = (
    "seed",
    "jobs",
    "paths",
    "plugins",
    "model",
    "provider",
    "dataset",
    "features_only",
    "repeat",
    "experiment_name",
    "verbose",
)
# A router counts as fallen back if an untrained rule decided this share of its test questions.
_FALLEN_SHARE = 0.5
# The fields that run.json has under another key.
_STORED_KEYS = {"routes": "route_details", "candidates": "team", "router_source": "router"}


@dataclass(frozen=True)
class Limits:
    """The limits that a policy was fitted to, with its defaults filled in. None means that there is none."""

    budget: float | None = None
    tolerance: float | None = None
    max_cost: float | None = None
    max_disagreement: float | None = None
    language_tolerance: float | None = None
    confidence: float | None = None
    max_calls: int | None = None

    @property
    def label(self) -> str:
        """The main limit as it follows a policy's name: disagreement, calls, cost or points."""
        if self.max_disagreement is not None:
            return f"@{100 * self.max_disagreement:g}%differ"
        if self.budget:
            return f"@{self.budget:g}"
        if self.max_cost is not None:
            return f"@{100 * self.max_cost:g}%"
        return "" if self.tolerance is None else f"@{self.tolerance:g}pt"


@dataclass(frozen=True)
class Origin:
    """What the router that `evaluate` tested was trained on. Several models are joined by `+`."""

    model: str
    dataset: str
    languages: list[str]


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Run:
    """What was trained, on what, and with which settings.

    `metrics` has its results by dataset, `predictions` has them by question, and `router` is the router.
    Each is read from its `folder` on first use.
    """

    folder: Path
    id: str = ""  # MLflow's

    # The data.
    dataset: str
    routes: list[Route]
    reference: str | None = None  # The route that it learned to agree with, if it had no gold.
    prices: dict[str, Price] = field(default_factory=dict)  # By route name.
    train_datasets: list[str] = field(default_factory=list)
    train_languages: list[str] | None = None
    train_limit: int | None = None
    training_questions: float | None = None  # The mean over the split's fits.

    # The method. The defaults describe a router that `evaluate` was given without its run.
    policy: str
    limits: Limits = Limits()
    features: str
    dropped: list[str] = field(default_factory=list)
    classifier: str = "saved"
    split: str = "saved"
    seed: int = 0
    trials: int = 0

    # What was fitted.
    hyperparameters: dict[str, Any] = field(default_factory=dict)
    fallback: str | None = None  # The untrained rule that replaced the learned one in the saved router.
    candidates: list[str] = field(default_factory=list)  # The routes that the saved router can ask.
    rules: dict[str, list[str]] = field(default_factory=dict)  # The same for each saved untrained rule.
    training_labels: int | None = None  # How many labels the saved classifier learned from.
    is_constant: bool = False  # Whether it scores every question alike, or always picks the same route.
    validation_objective: float | None = None  # Of a tuned run or a multirun's job, on training folds.

    # Only for `evaluate`.
    evaluated: Origin | None = None
    router_source: str | None = None

    # Runs with the same responses share a `fingerprint`, and those that score them alike a `scoring`.
    # Ablations of one router share a `family`, and reruns a `configuration`.
    fingerprint: str = ""
    scoring: str = ""
    family: str = ""
    configuration: str = ""

    text: Sequence[str] = ()  # What its command printed. It is not saved.

    @classmethod
    def read(cls, source: OutputFolder | Path) -> Self:
        """The run in a folder. It raises `UserError` if the folder has none that this release can read."""
        files = OutputFolder(source) if isinstance(source, Path) else source
        if not (files.folder / "run.json").exists():
            raise UserError(f"{files.folder} holds no run. Give the folder that train wrote, or `latest`.")
        try:
            return cls._from_files(files)
        except (OSError, ValueError, KeyError) as error:
            raise UserError(
                f"The run in {files.folder} is damaged, or older than this release can read. Train it again, "
                "which buys nothing."
            ) from error

    @classmethod
    def _from_files(cls, files: OutputFolder) -> Self:
        stored, metrics = files.json("run.json"), files.json("metrics.json")
        if any("gain_by_question" not in entry for entry in metrics.values()):
            raise ValueError("Its predictions lack methods that results now have.")
        if "route_details" not in stored:
            stored["route_details"] = _routes_of_responses(files.folder / "responses.parquet")
        keys = {each.name: _STORED_KEYS.get(each.name, each.name) for each in fields(cls)}
        values = {name: stored[key] for name, key in keys.items() if key in stored}
        values |= {"folder": files.folder, "id": files.copy_id or stored["id"], "limits": stored}
        run = _ADAPTER.validate_python(values)
        vars(run).update(files=files, metrics=metrics)
        return run  # type: ignore[return-value]

    def write(self) -> None:
        """Write run.json."""
        values = _ADAPTER.dump_python(self, mode="json", exclude={"folder", "text"})
        limits = values.pop("limits")
        stored = {_STORED_KEYS.get(name, name): value for name, value in values.items()}
        names = {"model": self.model, "models": list(self.models), "routes": self.route_names}
        write_json(self.folder / "run.json", names | stored | limits)

    def __repr__(self) -> str:
        return "\n".join(self.text) or f"Run({self.method} on {self.dataset}, in {self.folder})"

    # Its files

    @cached_property
    def files(self) -> OutputFolder:
        """Its folder, with the time at which it started and Hydra's record of how."""
        return OutputFolder(self.folder)

    @property
    def config(self) -> dict[str, Any]:
        return self.files.config

    @cached_property
    def metrics(self) -> dict[str, Any]:
        """metrics.json, which has an entry for each dataset that was tested on."""
        return self.files.json("metrics.json")

    @cached_property
    def predictions(self) -> "pd.DataFrame":
        """A row per test question."""
        return _read_table(self.folder / "predictions.parquet")

    @cached_property
    def responses(self) -> "pd.DataFrame":
        """The fingerprint of each response that it used."""
        return _read_table(self.folder / "responses.parquet")

    @cached_property
    def curve(self) -> "pd.DataFrame | None":
        """Each test question at each point of an economy router's curve."""
        return self._optional_table("curve.parquet")

    @cached_property
    def importance(self) -> "pd.DataFrame | None":
        return self._optional_table("importance.parquet")

    @cached_property
    def coverage(self) -> "pd.DataFrame | None":
        return self._optional_table("coverage.parquet")

    def _optional_table(self, name: str) -> "pd.DataFrame | None":
        return _read_table(self.folder / name) if (self.folder / name).exists() else None

    @property
    def router_path(self) -> str:
        """Where its router is, as `router=` takes it."""
        return self.router_source or str(self.folder / "router")

    @cached_property
    def router(self) -> "Router":
        from polyroute.routing.router import Router

        return Router.load(self.router_path)

    def tested_on(self, dataset: str) -> "pd.DataFrame":
        return self.predictions[self.predictions["dataset"] == dataset]

    def results(self, dataset: str | None = None, with_curve: bool = True) -> "Results":
        """What each method scored and spent on the test questions of a dataset, by default its own."""
        from polyroute.results.frame import Results

        tested, curve = self.tested_on(dataset or self.dataset), self.curve if with_curve else None
        return Results.of_predictions(tested, self.route_names, self.reference, self.seed, curve)

    # What follows from its record

    @property
    def route_names(self) -> list[str]:
        return [route.name for route in self.routes]

    @property
    def candidate_routes(self) -> list[Route]:
        return [route for route in self.routes if route.name in self.candidates or not self.candidates]

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys(route.model for route in self.routes))

    @property
    def model(self) -> str:
        """Its model, or its models joined by `+`."""
        return "+".join(self.models)

    @property
    def source(self) -> tuple[str, str]:
        """The model and the dataset that its router was trained on."""
        return (
            (self.evaluated.model, self.evaluated.dataset) if self.evaluated else (self.model, self.dataset)
        )

    @property
    def method(self) -> str:
        """POLICY/CLASSIFIER, with the policy's limit after an @."""
        return f"{self.policy}{self.limits.label}/{self.classifier}"

    @property
    def setups(self) -> tuple[str, ...]:
        """The stored setups that its command named, if any."""
        given = self.config.get("setups") or []
        return tuple(map(str, given if isinstance(given, list) else [given]))

    @property
    def is_reduced(self) -> bool:
        """Whether features, questions or languages were kept from it, as an experiment does."""
        return bool(self.dropped or self.train_limit or self.train_languages)

    @property
    def saw_its_test(self) -> bool:
        """Whether `evaluate` tested its router on questions that it was trained on."""
        overlap = self.metrics[self.dataset].get("overlap")
        return bool(overlap and overlap["shared_questions"] > overlap["left_out"])

    @property
    def _fell_back_in_tests(self) -> bool:
        return self.metrics[self.dataset]["fallback_share"] >= _FALLEN_SHARE

    @property
    def fell_back(self) -> bool:
        """Whether an untrained rule decides in its saved router, or did on most of its test questions."""
        return bool(self.fallback) or self._fell_back_in_tests

    @property
    def is_overstated(self) -> bool:
        """Whether its saved router fell back, while its test scores are mostly those of learned rules."""
        return self.fell_back and not self._fell_back_in_tests

    @cached_property
    def settings(self) -> dict[str, Any]:
        """By dotted key, all that decides what it learns, apart from its seed and its data."""
        return dict(flatten({key: value for key, value in self.config.items() if key not in _INCIDENTAL}))

    def recipe(self, *apart_from: str) -> str:
        """A fingerprint that runs on any data share if they were trained alike, but for these settings."""
        left_out = ("eval_datasets", *apart_from)
        settings = {key: value for key, value in self.settings.items() if key not in left_out}
        return digest([self.method, self.route_names, self.evaluated, settings])


_ADAPTER = TypeAdapter(Run)


def _read_table(path: Path) -> "pd.DataFrame":
    import pandas as pd

    return pd.read_parquet(path)


def _routes_of_responses(path: Path) -> list[Route]:
    """The routes of a run whose run.json only names them, as earlier releases wrote it."""
    used = _read_table(path)[["route", "model", "strategy"]].drop_duplicates("route")
    return [Route(name, model, *split_sample(strategy)) for name, model, strategy in used.to_numpy()]


def read_runs(folders: Iterable[OutputFolder]) -> list[Run]:
    """The runs in these folders. One line says how many could not be read."""
    runs, skipped = [], []
    for folder in folders:
        try:
            runs.append(Run.read(folder))
        except UserError:
            skipped.append(folder.folder)
    if skipped:
        log.warning(
            "Skipped %s that this release cannot read, such as %s. Training again buys nothing.",
            counted(len(skipped), "older or damaged run"),
            skipped[-1],
        )
    return runs
