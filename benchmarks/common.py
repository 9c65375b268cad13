"""What the benchmarks share: the shipped config, recorded responses, and timing a command."""

import argparse
import subprocess
import sys
import time
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

import pandas as pd
import psutil
from hydra import compose, initialize_config_dir

from polyroute.exchange.importer import import_responses
from polyroute.features import Cache
from polyroute.project.config import CONFIG_FOLDER, build, build_features
from polyroute.rows.layout import Layout
from polyroute.store import Store
from polyroute.training.fitting import Recipe
from polyroute.training.loading import Loader

POLYROUTE = str(Path(sys.executable).with_name("polyroute"))
TWO_ROUTES = ("native", "translate")


def parser(description, recordings=True):
    parser = argparse.ArgumentParser(description=description)
    if recordings:
        parser.add_argument(
            "--root", type=Path, default=Path("outputs/benchmarks"), help="the working folder"
        )
        parser.add_argument("recordings", type=Path, help="a file or folder that `polyroute import` reads")
    return parser


@cache
def config(*overrides, command="train"):
    with initialize_config_dir(str(CONFIG_FOLDER), version_base="1.3"):
        return compose(command, list(overrides))


def recipe(*overrides, seed=0):
    cfg = config(*overrides)
    return Recipe(build(cfg, "policy"), build(cfg, "classifier"), seed=seed)


def imported(recordings, root):
    """The routes of each (model, dataset)."""
    routes = {}
    for header, _ in import_responses(recordings, Store(root / "store"), Layout()).added:
        routes.setdefault((header.model, header.dataset), set()).add(header.strategy)
    return {place: tuple(sorted(names)) for place, names in routes.items()}


def loader(root, model, routes=TWO_ROUTES, overrides=(), jobs=2):
    configured = [route for route in routes if (CONFIG_FOLDER / "strategy" / f"{route}.yaml").exists()]
    assumed = {
        route: build(config(f"strategy={route}", command="generate"), "strategy") for route in configured
    }
    features = build_features(config(*overrides))
    return Loader(
        Store(root / "store"), model, routes, features, Cache(root / "cache"), assumed=assumed, jobs=jobs
    )


class Timing(NamedTuple):
    seconds: float
    megabytes: float


def timed(command, beside=None, **options):
    """Wall time, and the peak resident memory of the process, a server `beside` it, and their children."""
    started, peak = time.perf_counter(), 0
    process = psutil.Popen([str(part) for part in command], stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        with suppress(psutil.Error):
            parents = [process, beside] if beside else [process]
            family = [each for parent in parents for each in (parent, *parent.children(recursive=True))]
            peak = max(peak, sum(each.memory_info().rss for each in family))
        time.sleep(0.1)
    if process.returncode:
        sys.exit(f"Failed: {command}")
    return Timing(time.perf_counter() - started, peak / 1e6)


def print_table(title, rows):
    frame = pd.DataFrame(rows).fillna("–")
    lines = [list(frame.columns), ["---"] * frame.shape[1], *frame.to_numpy().tolist()]
    print(f"\n{title}\n", *(f"| {' | '.join(map(str, line))} |" for line in lines), sep="\n", flush=True)
