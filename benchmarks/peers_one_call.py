"""polyroute's one-call rule beside routers by nearest neighbours and by clusters. See docs/peers.md."""

import time
from functools import partial
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Normalizer

from benchmarks.common import imported, loader, parser, print_table, recipe
from polyroute.results.methods import mixed_accuracy
from polyroute.routing.folds import held_out_folds
from polyroute.routing.policies.fixed import route_order
from polyroute.store import Store
from polyroute.table import stored_routes
from polyroute.training.curves import trace
from polyroute.training.splits import KFold

# Shares of the best route's cost.
BUDGETS = (0.1, 0.2, 0.3, 0.5, 0.7, 1.0)
# How much score is given up to save the best route's cost.
COST_WEIGHTS = np.array([0, *np.geomspace(0.001, 30, 100)])
NEIGHBOURS, CLUSTERS = (10, 30, 100, 300), (4, 8, 16, 32, 64)
INNER_FOLDS, DIMENSIONS = 3, 128


class Outcome(NamedTuple):
    """Scores and costs, each with a row per question."""

    score: np.ndarray
    cost: np.ndarray


def neighbours(known, new, count):
    """Return, by [new question, known question], whether the known one is among the `count` nearest."""
    nearest = np.argsort(-new @ known.T, axis=1)[:, :count]
    is_near = np.zeros((len(new), len(known)), bool)
    np.put_along_axis(is_near, nearest, True, axis=1)
    return is_near


def clusters(known, new, count):
    """Return, by [new question, known question], whether k-means puts the two in one cluster."""
    model = KMeans(count, n_init=1, random_state=0).fit(known)
    return model.predict(new)[:, None] == model.labels_


def routed(similar, count, data, vectors, known, new):
    """Return outcomes by [new question, cost weight]. A route is rated by its means on similar questions."""
    weights = similar(vectors[known], vectors[new], count).astype(np.float32)
    weights /= weights.sum(axis=1, keepdims=True)
    score, cost = weights @ data.correct[known], weights @ data.cost[known] / best_cost(data, known)
    choice = (score[:, None] - COST_WEIGHTS[:, None] * cost[:, None]).argmax(axis=2)
    return Outcome(*(np.take_along_axis(each[new], choice, axis=1) for each in (data.correct, data.cost)))


def best_cost(data, rows):
    return data.cost[rows, data.correct[rows].mean(axis=0).argmax()].mean()


def tuned(similar, counts, data, vectors, train):
    """Return the count, and each budget's cost weight, that do best on held-out training questions."""
    rows, candidates = np.flatnonzero(train), []
    folds = held_out_folds(data.take(train), INNER_FOLDS, seed=0)
    for count in counts:
        outcomes = [routed(similar, count, data, vectors, rows[~fold], rows[fold]) for fold in folds]
        score, cost = (np.concatenate(each).mean(axis=0) for each in zip(*outcomes, strict=True))
        limits = np.maximum(np.array(BUDGETS) * best_cost(data, train), cost.min())
        picks = np.where(cost <= limits[:, None], score, -np.inf).argmax(axis=1)
        candidates.append((score[picks].mean(), count, picks))
    return max(candidates, key=lambda each: each[0])[1:]


def run_rival(similar, counts, data, vectors_of, train, test):
    vectors = vectors_of(train)
    count, picks = tuned(similar, counts, data, vectors, train)
    return Outcome(*(each[:, picks] for each in routed(similar, count, data, vectors, train, test)))


def run_polyroute(data, _, train, test):
    fit = recipe("policy=economy", "policy.max_calls=1").fit(data.take(train))
    points = [point for point in trace([(fit, data.take(test))], fit) if point.goal.max_cost]
    # A budget has no point of its own if it changes no decision, or is below the cheapest rule.
    within = [[point for point in points if point.goal.max_cost <= each] or points[:1] for each in BUDGETS]
    return Outcome(*(np.stack([own[-1].rows[key] for own in within], axis=1) for key in ("correct", "cost")))


METHODS = {
    "polyroute": run_polyroute,
    "neighbours": partial(run_rival, neighbours, NEIGHBOURS),
    "clusters": partial(run_rival, clusters, CLUSTERS),
}


def vectoriser(source, data):
    """Return a function from the training rows to every question's unit vector."""
    questions = {
        (shard.header.language, key): example.question
        for shard in source.store.shards(data.batch.routes[0].partition("/")[0], data.dataset)
        for key, (example, _) in shard.read().rows.items()
    }
    ordered = [questions[key] for key in zip(data.batch.languages, data.ids, strict=True)]
    texts = np.array([" ".join([each.text, *each.options]) for each in ordered], object)
    steps = (
        TfidfVectorizer(sublinear_tf=True, min_df=2),
        TruncatedSVD(DIMENSIONS, random_state=0),
        Normalizer(),
    )
    return lambda train: make_pipeline(*steps).fit(texts[train]).transform(texts)


def compared(source, data):
    """Yield a row for each method: points behind the best route at a share of its cost, by budget."""
    parts, best = KFold(name="kfold").parts(data, seed=0), route_order(data)[0]
    vectors_of = vectoriser(source, data)
    route_scores, route_costs = data.correct.mean(axis=0), data.cost.mean(axis=0)
    leads = {}
    for name, run in METHODS.items():
        started, (score, cost) = time.process_time(), np.zeros((2, len(data), len(BUDGETS)))
        for train, test in parts:
            score[test], cost[test] = run(data, vectors_of, train, test)
        seconds = (time.process_time() - started) / len(parts)
        mix = [mixed_accuracy(route_costs, route_scores, each) for each in cost.mean(axis=0)]
        leads[name] = 100 * (score - mix).mean(axis=1)
        difference = pd.Series(leads[name] - leads["polyroute"]).groupby(data.groups).mean()
        points, shares = (
            100 * (score.mean(axis=0) - route_scores[best]),
            cost.mean(axis=0) / route_costs[best],
        )
        yield {
            "data": data.dataset,
            "router": name,
            **{
                f"{budget:.0%}": f"{points[at]:+.1f} at {shares[at]:.0%}" for at, budget in enumerate(BUDGETS)
            },
            "over mix": f"{leads[name].mean():+.1f}",
            "over polyroute": f"{difference.mean():+.1f} ± {1.96 * difference.sem():.1f}",
            "CPU s": round(seconds, 1),
        }


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=["mmlu", "routerbench"])
    options, rows = arguments.parse_args(), []
    store = Store(options.root / "store")
    for dataset in options.datasets:
        if not any((options.root / "store").glob(f"*/{dataset}")):
            imported(options.recordings / f"{dataset}.jsonl.gz", options.root)
        source = loader(
            options.root, "", tuple(route.name for route in stored_routes(store, dataset)), jobs=1
        )
        for row in compared(source, source.load(dataset).data):
            print(row, flush=True)
            rows.append(row)
    print_table("Five folds", rows)


if __name__ == "__main__":
    main()
