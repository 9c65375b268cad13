"""policy=economy on many models' replies to the same questions: with gold, with one call, without gold."""

import resource
import time
from dataclasses import replace

import numpy as np
import pandas as pd

from benchmarks.common import imported, loader, parser, print_table, recipe
from polyroute import Router
from polyroute.results.methods import mixed_accuracy
from polyroute.routing.policies.fixed import route_order
from polyroute.store import Store
from polyroute.table import stored_routes
from polyroute.training.experiment import evaluate, run_experiment
from polyroute.training.saving import router_file
from polyroute.training.splits import KFold

FIVE_FOLDS = KFold(name="kfold")
GOALS = {
    "mmlu": (),
    "mmlu_pro": (),
    "tumlu": ("policy.language_tolerance=3",),
    "routerbench": (),
    "shaberi": (),
}
QUESTIONS_WITHOUT_GOLD = 1250


def priced(data):
    """Where no cost is recorded, a reply is taken to cost its length."""
    if not np.isnan(data.cost).any():
        return data
    return replace(data, cost=np.vectorize(lambda answer: len(answer or ""))(data.answers).astype(float))


def trained(data, options, seed, *overrides):
    """The experiment, its entry of metrics.json, and the CPU seconds of both."""
    own, started = recipe("policy=economy", *overrides, *options.overrides, seed=seed), time.process_time()
    experiment = run_experiment(own, FIVE_FOLDS, data)
    return experiment, experiment.metrics()[data.dataset], time.process_time() - started


def figures(result):
    """Points over the best route, and percentages of its cost."""
    best, cheaper = result["accuracy"][result["best_fixed"]], result["best_cheaper"]
    found = {
        "points": 100 * result["gain"]["mean"],
        "cost": 100 * result["cost_share"],
        "mix": 100 * (result["baselines"]["mix"] - best),
        **{f"in {code}": 100 * own["gain"]["mean"] for code, own in result["languages"].items()},
    }
    if cheaper:
        found |= {
            "cheaper route": 100 * (cheaper["accuracy"] - best),
            "its cost": 100 * cheaper["cost_share"],
        }
    if (agreement := result["baselines"]["agreement"]) is not None:
        curve = pd.DataFrame(result["curve"])
        level = np.interp(agreement, curve["accuracy"].cummax(), curve["cost_share"])
        share = result["baseline_usage"]["agreement"]["cost"] / result["routes"][result["best_fixed"]]["cost"]
        found |= {"agreement": 100 * (agreement - best), "at": 100 * share, "curve there": 100 * level}
    return found


def mean_row(name, runs):
    row = {"": name, **pd.DataFrame(runs).mean().round(2).to_dict()}
    print(row, flush=True)
    return row


def gold(datasets, options):
    for name, stored in datasets.items():
        results = [
            trained(priced(stored.data), options, seed, *GOALS[name])[1:] for seed in range(options.seeds)
        ]
        yield mean_row(name, [figures(result) | {"CPU s": seconds} for result, seconds in results])


def one_call(datasets, options):
    """The mean lead over a random mix, along the curve up to the best route's cost."""
    for name, stored in datasets.items():
        runs = []
        for seed in range(options.seeds):
            _, result, seconds = trained(priced(stored.data), options, seed, "policy.max_calls=1")
            routes = [(own["cost"], result["accuracy"][route]) for route, own in result["routes"].items()]
            leads = [
                point["accuracy"] - mixed_accuracy(*zip(*routes, strict=True), point["cost"])
                for point in result["curve"]
                if point["max_cost"] <= 1
            ]
            runs.append({"over mix": 100 * np.mean(leads), **figures(result), "CPU s": seconds})
        yield mean_row(name, runs)


def without_gold(datasets, options):
    """The best route is the reference. Gold only says afterwards what was truly lost."""
    for name, stored in datasets.items():
        if "open" in stored.data.batch.tasks:
            continue
        best, runs = route_order(stored.data)[0], []
        for seed in range(options.seeds):
            data = stored.data.take(
                np.random.default_rng(seed).permutation(len(stored.data))[:QUESTIONS_WITHOUT_GOLD]
            )
            agrees = data.batch.details.agrees[:, :, best] | (np.arange(len(data.batch.routes)) == best)
            hidden = replace(data, correct=agrees.astype(float), reference=best)
            experiment, result, _ = trained(hidden, options, seed, "policy.max_disagreement=0.1")
            scores = pd.DataFrame(data.correct, [data.batch.languages, data.ids], data.batch.routes)
            chosen = scores.stack()[
                pd.MultiIndex.from_frame(experiment.predictions[["language", "id", "choice"]])
            ]
            runs.append(figures(result) | {"by gold": 100 * (chosen.mean() - data.correct[:, best].mean())})
        yield mean_row(name, runs)


def live(datasets, options):
    """CPU milliseconds of a decision among stored responses, and whether it is the offline one."""
    for name, stored in datasets.items():
        own = recipe("policy=economy", *GOALS[name], *options.overrides)
        fit, source = own.fit(priced(stored.data)), options.loaders[name]
        router = Router(router_file([stored], source.features, fit, source.cache))
        router.warm_up()
        offline = evaluate(router.saved, priced(stored.data)).predictions.set_index(["language", "id"])
        runs = []
        for language in sorted(set(stored.data.batch.languages)):
            by_route = {
                f"{shard.header.model}/{shard.header.strategy}": shard.read().rows
                for shard in source.store.shards(None, name)
                if shard.header.language == language
            }
            for key, row in offline.loc[language].head(100).iterrows():
                responses = {route: rows[key][1] for route, rows in by_route.items()}
                started = time.process_time()
                decision = router.choose(by_route[row.choice][key][0].question, responses=responses)
                is_same = (decision.strategy, set(decision.asked)) == (row.choice, set(row.asked.split(",")))
                runs.append(
                    {"ms": 1000 * (time.process_time() - started), "calls": decision.calls, "same": is_same}
                )
        yield mean_row(name, runs)


TABLES = {table.__name__: table for table in (gold, one_call, without_gold, live)}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    arguments.add_argument("--datasets", nargs="+", choices=GOALS, default=list(GOALS))
    arguments.add_argument("--overrides", nargs="+", default=[], help="such as classifier=linear")
    arguments.add_argument("--seeds", type=int, default=3)
    options = arguments.parse_args()
    options.loaders = {}
    for name in options.datasets:
        files = [file for each in (name, f"{name}_cot") for file in options.recordings.glob(f"{each}.jsonl*")]
        for file in files:
            imported(file, options.root)
        routes = tuple(route.name for route in stored_routes(Store(options.root / "store"), name))
        options.loaders[name] = loader(options.root, "", routes, jobs=1)
    datasets = {name: source.load(name) for name, source in options.loaders.items()}
    for name in options.tables:
        print_table(
            f"{name}: five folds, mean of {options.seeds} seeds", list(TABLES[name](datasets, options))
        )
    print(f"\nPeak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3:,.0f} MB")


if __name__ == "__main__":
    main()
