"""Training runs: one's files, and the groups of those that differ only in seed."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import orjson
import pandas as pd
import yaml

from polyroute.base.components import digest
from polyroute.base.nesting import flatten
from polyroute.money import Price, price_names
from polyroute.report.wording import method_name, route_list
from polyroute.routes import Route, split_sample

QUESTION = ["language", "id"]
_DEFAULT_ROUTES = ["native", "translate"]
# Settings that cannot change what a run learns, or that `about` and its fingerprint already cover.
_INCIDENTAL = ("seed", "jobs", "paths", "plugins", "model", "provider", "dataset", "features_only")
# A router counts as fallen back if an untrained rule decided this share of its test questions.
_FALLEN_SHARE = 0.5
FELL_BACK = "fell back"


def _optional_frame(path: Path) -> pd.DataFrame | None:
    return pd.read_parquet(path) if path.exists() else None


@dataclass(frozen=True, eq=False)
class TrainedRun:
    """The files of one `train` or `evaluate` run. One of release 78e9be6 has no `responses`.

    `router` is where its router is now, and `retrain` the command that trains it again. A run that is
    `outdated`, or `apart` from the responses that the report shows, says why there and enters no verdict.
    `curve` holds each test question's result at each point of an economy router's curve, and `review` is
    the newest review.json of its disagreements.
    """

    id: str
    about: dict[str, Any]
    metrics: dict[str, Any]
    predictions: pd.DataFrame
    importance: pd.DataFrame
    coverage: pd.DataFrame
    responses: pd.DataFrame | None = None
    config: dict[str, Any] = field(default_factory=dict)
    router: str = ""
    retrain: str = ""
    outdated: str = ""
    apart: str = ""
    curve: pd.DataFrame | None = None
    review: dict[str, Any] | None = None
    review_command: str = ""

    @classmethod
    def read(cls, run_id: str, folder: Path) -> Self:
        about, metrics = (orjson.loads((folder / f"{name}.json").read_bytes()) for name in ("run", "metrics"))
        importance, coverage = (
            _optional_frame(folder / f"{name}.parquet") for name in ("importance", "coverage")
        )
        config = folder / ".hydra" / "config.yaml"
        return cls(
            *(run_id, about, metrics, pd.read_parquet(folder / "predictions.parquet")),
            importance=pd.DataFrame(columns=["title", "gain", "permutation"])
            if importance is None
            else importance,
            coverage=pd.DataFrame() if coverage is None else coverage,
            responses=_optional_frame(folder / "responses.parquet"),
            config=yaml.load(config.read_bytes(), yaml.CSafeLoader) if config.exists() else {},
            curve=_optional_frame(folder / "curve.parquet"),
        )

    @property
    def model(self) -> str:
        """Its model, or its models joined by `+`."""
        return "+".join(self.models)

    @property
    def models(self) -> tuple[str, ...]:
        return tuple(self.about.get("models", [self.about["model"]]))

    @property
    def dataset(self) -> str:
        return self.about["dataset"]

    @cached_property
    def routes(self) -> list[Route]:
        if self.responses is None:
            return [Route(name, self.model, name) for name in self.about["routes"]]
        used = self.responses.drop_duplicates("route")
        return [
            Route(name, model, *split_sample(strategy))
            for name, model, strategy in zip(used["route"], used["model"], used["strategy"], strict=True)
        ]

    @property
    def team(self) -> list[Route]:
        """The routes that its router can ask."""
        return [route for route in self.routes if route.name in self.about.get("team", [route.name])]

    @property
    def reference(self) -> str | None:
        """The route that it learned to agree with, if it was trained without gold."""
        return self.about.get("reference")

    @property
    def source(self) -> tuple[str, str]:
        """The model and the dataset that its router was trained on."""
        trained = self.about.get("evaluated") or {"model": self.model, "dataset": self.dataset}
        return trained["model"], trained["dataset"]

    @property
    def is_reduced(self) -> bool:
        """Whether features, questions or languages were kept from it, as an experiment does."""
        return any(self.about.get(name) for name in ("dropped", "train_limit", "train_languages"))

    @property
    def saw_its_test(self) -> bool:
        """Whether `evaluate` tested its router on questions that it was trained on."""
        overlap = (self.metrics[self.dataset] or {}).get("overlap")
        return bool(overlap and overlap["shared_questions"] > overlap["left_out"])

    @property
    def _fell_back_in_tests(self) -> bool:
        return ((self.metrics[self.dataset] or {}).get("fallback_share") or 0) >= _FALLEN_SHARE

    @property
    def fell_back(self) -> bool:
        """Whether an untrained rule decides in its saved router, or did on most of its test questions."""
        return bool(self.about.get("fallback")) or self._fell_back_in_tests

    @property
    def is_overstated(self) -> bool:
        """Whether its saved router fell back, while its test scores are mostly those of learned rules."""
        return self.fell_back and not self._fell_back_in_tests

    @property
    def method(self) -> str:
        return method_name(self.about)

    @property
    def routed_method(self) -> str:
        return f"{self.method} ({routes})" if (routes := self.traits()["routes"]) else self.method

    @cached_property
    def settings(self) -> dict[str, Any]:
        """By dotted key, all that decides what it learns, apart from its seed and its data."""
        return dict(flatten({key: value for key, value in self.config.items() if key not in _INCIDENTAL}))

    def recipe(self, *apart_from: str) -> str:
        """A fingerprint that runs on any data share if they were trained alike, but for these settings."""
        left_out = ("eval_datasets", *apart_from)
        settings = {key: value for key, value in self.settings.items() if key not in left_out}
        return digest([self.routed_method, self.about.get("evaluated"), settings])

    def traits(self) -> dict[str, str]:
        """What, besides the method, may tell it from another run."""
        about, pooled = self.about, self.about.get("train_datasets")
        return {
            "routes": "" if about["routes"] == _DEFAULT_ROUTES else route_list(about["routes"]),
            "features": about["features"],
            "dropped": f"without {'+'.join(about['dropped'])}" if about["dropped"] else "",
            "pooled": f"also trained on {'+'.join(pooled)}" if pooled else "",
            "evaluated": "trained for {} on {}".format(*self.source) if about.get("evaluated") else "",
            "split": f"{about['split']} split",
            "trials": f"{about['trials']} trials" if about["trials"] else "",
        }

    def tested_on(self, dataset: str) -> pd.DataFrame:
        return self.predictions[self.predictions["dataset"] == dataset]

    def route_name(self, model: str, strategy: str) -> str | None:
        """What it calls that route, if it has it."""
        return next((route.name for route in self.routes if route.place == (model, strategy)), None)


def recorded_price(runs: Sequence[TrainedRun], route: Route, dataset: str) -> Price | None:
    """The price that the newest run on a dataset gave this route, or else gave its model as a whole."""
    own, of_model = [], []
    for run in (run for run in runs if dataset in run.metrics):
        for other in (other for other in run.routes if other.model == route.model):
            price = Price(**run.about.get("prices", {}).get(other.name, {}))
            is_by_model = set(price_names(other)[1:]).isdisjoint(run.config.get("prices") or ())
            own += [price] if other.strategy == route.strategy else []
            of_model += [price] if is_by_model else []
    return next((price for price in (*own, *of_model) if price != Price()), None)


@dataclass(frozen=True, eq=False)
class SeedGroup:
    """Runs that differ only in seed, newest first. The report shows them as one router."""

    runs: list[TrainedRun]

    @property
    def newest(self) -> TrainedRun:
        return self.runs[0]

    def tested_on(self, dataset: str) -> pd.DataFrame:
        """Every seed's predictions, so that a mean of these rows is a mean over seeds."""
        return pd.concat([run.tested_on(dataset) for run in self.runs], ignore_index=True)

    def mean(self, dataset: str, *path: str) -> float:
        """The mean over seeds of an entry of metrics.json. NaN if any lacks it."""
        return float(self._values(dataset, path).mean(skipna=False))

    def spread(self, dataset: str, *path: str) -> float:
        """Its standard deviation over seeds. NaN for one seed."""
        return float(self._values(dataset, path).std())

    def _values(self, dataset: str, path: Sequence[str]) -> pd.Series:
        values = [run.metrics[dataset] for run in self.runs]
        for key in path:
            values = [(value or {}).get(key) for value in values]
        return pd.Series(values, dtype=float)


def seed_groups(runs: Sequence[TrainedRun]) -> list[SeedGroup]:
    """A second run of the same seed is a rerun, and joins another group."""
    groups: dict[tuple[str, int], list[TrainedRun]] = {}
    seen: Counter[tuple[str, int]] = Counter()
    for run in runs:
        data = [run.model, run.dataset, sorted(run.metrics), run.about.get("fingerprint")]
        variant = digest([data, run.method, run.traits(), run.settings, bool(run.outdated)])
        groups.setdefault((variant, seen[variant, run.about["seed"]]), []).append(run)
        seen[variant, run.about["seed"]] += 1
    return [SeedGroup(members) for members in groups.values()]


def _as_override(key: str, value: object) -> str:
    if isinstance(value, list):
        return f"{key}=[{route_list(value) if key == 'routes' else ','.join(map(str, value))}]"
    return f"{key}={'null' if value is None else value}"


def _telling_apart(run: TrainedRun, twins: Sequence[TrainedRun]) -> list[str]:
    """The first settings in which it differs from `twins`, or else its id."""
    differing = [
        key
        for key, value in run.settings.items()
        if key != "eval_datasets" and any(twin.settings.get(key, value) != value for twin in twins)
    ][:2]
    if any(all(twin.settings.get(key) == run.settings[key] for key in differing) for twin in twins):
        return [f"run {run.id[:6]}"]
    return [_as_override(key, run.settings[key]) for key in differing]


def name_among(run: TrainedRun, peers: Sequence[TrainedRun], marks: Sequence[str] = ()) -> str:
    """The method, with whatever tells it from the `peers`, and then the `marks`."""
    own = run.traits()
    notes = [text for name, text in own.items() if text and any(p.traits()[name] != text for p in peers)]
    twins = [peer for peer in peers if (peer.method, peer.traits()) == (run.method, own)]
    tested_too = run.metrics.keys() - {run.dataset}
    alike = [twin for twin in twins if twin.metrics.keys() - {twin.dataset} == tested_too]
    if tested_too and len(alike) < len(twins):
        notes.append(f"also tested on {'+'.join(sorted(tested_too))}")
    notes += [*_telling_apart(run, alike), *marks]
    return f"{run.method} ({', '.join(notes)})" if notes else run.method


def label_of(group: SeedGroup, groups: Sequence[SeedGroup]) -> str:
    """A router's name among those of its model and dataset, which says if it fell back or is outdated."""
    run = group.newest
    peers = [
        peer
        for peer in (other.newest for other in groups if other is not group)
        if (peer.model, peer.dataset, bool(peer.outdated)) == (run.model, run.dataset, bool(run.outdated))
    ]
    marks = {FELL_BACK: run.fell_back, "outdated": run.outdated}
    return name_among(run, peers, [mark for mark, applies in marks.items() if applies])
