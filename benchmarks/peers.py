"""polyroute beside TRACER and BARGAIN, without gold, on the same rows, folds and vectors. See docs/peers.md.

Each method's result on each fold is kept in ROOT/peers, so a run resumes. Delete that folder to start anew.
"""

import json
import subprocess
import tempfile
import time
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from benchmarks.common import imported, loader, parser, print_table, recipe
from polyroute.store import Store
from polyroute.table import stored_routes
from polyroute.training.experiment import predict
from polyroute.training.splits import KFold

PACKAGES = ("tracer-llm==0.3.3", "bargain==0.1.3")
REFERENCES = {"banking77": "gpt4/as_is", "topics": "gpt41/as_is"}
# polyroute's `max_disagreement`. BARGAIN's targets are one less these.
LIMITS = (0.05, 0.1, 0.15)
DEFAULT_LIMIT = 0.1


class Fold(NamedTuple):
    data: object
    train: np.ndarray
    test: np.ndarray


@cache
def load(recordings, root, dataset, student, alone):
    """Return the dataset with its reference `alone`, or with the cheap models too."""
    if not any((root / "store").glob(f"*/{dataset}")):
        imported(recordings / f"{dataset}.jsonl.gz", root)
    reference = REFERENCES[dataset]
    routes = [reference] if alone else [route.name for route in stored_routes(Store(root / "store"), dataset)]
    source = replace(loader(root, "", tuple(routes), jobs=1), reference=reference, student=student)
    return source.load(dataset).data


def figures(fold, cost, agrees):
    """Return percentages on the test questions. `cost` and `agrees` have a value for each."""
    data, differs = fold.data.take(fold.test), 100 * (1 - np.asarray(agrees, float))
    return {
        "cost": 100 * np.sum(cost) / data.cost[:, data.reference].sum(),
        "disagreement": differs.mean(),
        "worst language": pd.Series(differs).groupby(data.batch.languages).mean().max(),
    }


def run_polyroute(fold, _):
    for limit in LIMITS:
        own, started = recipe("policy=economy", f"policy.max_disagreement={limit}"), time.process_time()
        rows = predict(own.fit(fold.data.take(fold.train)), fold.data.take(fold.test))
        seconds = time.process_time() - started
        yield {"setting": limit, **figures(fold, rows["cost"], rows["correct"]), "CPU s": seconds}


@cache
def peers_python(environment):
    """Return the Python of the peers' environment, after installing them there."""
    if not environment.exists():
        subprocess.run(["uv", "venv", "--quiet", environment], check=True)
    subprocess.run(["uv", "pip", "install", "--quiet", "--python", environment, *PACKAGES], check=True)
    return environment.absolute() / "bin" / "python"


def run_peer(tool, fold, environment):
    data = fold.data
    labels = data.answers[:, data.reference].astype(str)
    split = {
        "texts": [lesson.question.text for lesson in data.lessons],
        "vectors": [lesson.vector for lesson in data.lessons],
        "labels": labels,
    }
    with tempfile.TemporaryDirectory() as folder:
        np.savez(Path(folder, "split.npz"), train=fold.train, test=fold.test, **split)
        command = [peers_python(environment), "-I", Path(__file__).with_name("peer_tools.py"), tool, folder]
        # No key or address of the user's reaches them, and they compute on one thread.
        variables = {"HOME": folder, "OMP_NUM_THREADS": "1", "LOKY_MAX_CPU_COUNT": "1"}
        subprocess.run(command, check=True, cwd=folder, env=variables)
        results = json.loads(Path(folder, "results.json").read_text())
    for result in results:
        deferred = np.array(result["deferred"])
        cost = deferred * data.cost[fold.test, data.reference]
        agrees = deferred | (np.array(result["answers"], str) == labels[fold.test])
        yield {"setting": result["target"], **figures(fold, cost, agrees), "CPU s": result["CPU s"]}


class Method(NamedTuple):
    run: object
    student: str
    alone: bool
    style: str


METHODS = {
    "TRACER": Method(partial(run_peer, "TRACER"), "encoder", True, "C1s-"),
    "polyroute": Method(run_polyroute, "encoder", True, "C0o-"),
    "BARGAIN": Method(partial(run_peer, "BARGAIN"), "encoder", True, "C2^-"),
    "polyroute, n-grams": Method(run_polyroute, "ngrams", True, "C7o:"),
    "polyroute, cheap models": Method(run_polyroute, "encoder", False, "C4o--"),
}


def measured(options, dataset, name, number):
    """Return a method's rows on one fold."""
    file, method = options.root / "peers" / f"{dataset}-{name}-{number}.csv", METHODS[name]
    if not file.exists():
        data = load(options.recordings, options.root, dataset, method.student, method.alone)
        fold = Fold(data, *KFold(name="kfold").parts(data, seed=0)[number])
        rows = pd.DataFrame(method.run(fold, options.environment or options.root / "peers-environment"))
        file.parent.mkdir(exist_ok=True)
        rows.assign(questions=fold.test.sum()).to_csv(file, index=False)
        print(file.stem, rows.round(1).to_string(index=False), sep="\n", flush=True)
    return pd.read_csv(file).assign(data=dataset, method=name)


def draw(means, file):
    datasets = means.groupby("data", sort=False)
    figure = Figure(figsize=(5 * len(datasets), 4.4), layout="constrained")
    for axes, (dataset, rows) in zip(
        figure.subplots(1, len(datasets), squeeze=False)[0], datasets, strict=True
    ):
        for name, own in rows.groupby("method", sort=False):
            axes.plot(own["disagreement"], own["cost"], METHODS[name].style, label=name)
        axes.axvline(100 * DEFAULT_LIMIT, color="0.8", zorder=0)
        axes.set(xlabel="Disagreement with the reference (%)", ylabel="Cost (% of the reference's)")
        axes.set(title=dataset, xlim=0, ylim=(0, 102))
        axes.legend(frameon=False)
    figure.savefig(file, dpi=110)


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", choices=REFERENCES, default=list(REFERENCES))
    arguments.add_argument("--methods", nargs="+", choices=METHODS, default=list(METHODS))
    arguments.add_argument("--folds", type=int, choices=range(1, 6), default=5, help="how many of the five")
    arguments.add_argument("--environment", type=Path, help="the peers' own; default: in the working folder")
    options = arguments.parse_args()
    rows = pd.concat(
        measured(options, dataset, name, number)
        for dataset in options.datasets
        for number in range(options.folds)
        for name in options.methods
    )
    means = rows.groupby(["data", "method", "setting"], sort=False, as_index=False).mean()
    draw(means, options.root / "peers.png")
    table = means.round(dict.fromkeys(means.columns.drop("setting"), 1))
    print_table(f"Mean of {options.folds} of five folds, in percent", table)


if __name__ == "__main__":
    main()
