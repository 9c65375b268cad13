"""The shipped benchmarks, for recognising their rows in a file or a log."""

from collections.abc import Iterable
from functools import cache
from importlib.resources import files
from typing import Any

import yaml

from polyroute.datasets.cells import column_key
from polyroute.datasets.hub import HubDataset


@cache
def _specs() -> list[dict[str, Any]]:
    """The files of conf/dataset that name a hub dataset. Each holds all that it needs, but for defaults."""
    paths = sorted((files("polyroute.conf") / "dataset").iterdir(), key=lambda path: path.name)
    specs = (yaml.load(path.read_bytes(), yaml.CSafeLoader) for path in paths if path.name.endswith(".yaml"))
    return [{key: spec[key] for key in spec if key != "defaults"} for spec in specs if spec.get("available")]


def preset_with_columns(columns: Iterable[str]) -> HubDataset | None:
    """The benchmark whose telling columns are among these."""
    present = set(map(column_key, columns))
    for spec in _specs():
        if spec.get("known_by") and present.issuperset(map(column_key, spec["known_by"])):
            return HubDataset.from_spec(spec)
    return None


def preset_of_source(source: str) -> HubDataset | None:
    """The benchmark with this hub id, under any owner, since repositories move."""
    name = source.rstrip("/").rpartition("/")[2].lower()
    specs = (spec for spec in _specs() if spec["source"].rpartition("/")[2].lower() == name)
    return next(map(HubDataset.from_spec, specs), None)
