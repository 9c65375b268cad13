"""Studies from made-up responses and runs, so that a section can be tested without training."""

import math

import pandas as pd

from polyroute.exchange.importer import import_responses
from polyroute.features import Cache
from polyroute.money import Price, Prices
from polyroute.project.invocation import Presets
from polyroute.report.columns import columns_by_place, described
from polyroute.report.scoring import score_columns
from polyroute.report.study import Study
from polyroute.results.metrics import summarise
from polyroute.results.run import Run
from polyroute.routes import Route
from polyroute.rows.layout import Layout
from polyroute.store import Store
from tests.conftest import write_rows


class NoCommands:
    def serve(self, routes, run, setting=""):
        return "", ""

    def retrain(self, run):
        return ""

    def review(self, run):
        return ""


def answered(strategy, right, count=100, language="de", **fields):
    """Responses to `count` sums, of which those whose number is in `right` are right."""
    place = {"model": "m", "dataset": "d", "language": language, "strategy": strategy, "task": "number"}
    return [
        {**place, "id": f"q{n}", "question": f"{n} + 1?", "answer": str(n + 1), **fields}
        | {"response": f"Answer: {n + 1 if n in right else n + 2}"}
        for n in range(count)
    ]


def study_of(folder, rows, runs=(), **call_prices):
    store = Store(folder / "store")
    import_responses(write_rows(folder / "rows.jsonl", rows), store, Layout())
    prices = Prices(given={name: Price(call=price) for name, price in call_prices.items()})
    columns = described(columns_by_place(store.shards()), runs, prices, Presets().strategy)
    return Study(columns, score_columns(columns, Cache(), "contains"), list(runs), NoCommands())


def run_of(folder, rows, tested, choose, **facts):
    """A run over the routes of `rows`. On each `tested` question, it asks `choose(number)`."""
    stored = pd.DataFrame(rows)
    stored["correct"] = (stored["response"] == "Answer: " + stored["answer"]).astype(float)
    routes = [Route(name, rows[0]["model"], name) for name in stored["strategy"].unique()]
    scores = stored.pivot(index=["dataset", "language", "id"], columns="strategy", values="correct")
    predictions = []
    for (dataset, language, key), own in scores.iterrows():
        if (number := int(key[1:])) in tested:
            choice = choose(number)
            row = {"dataset": dataset, "language": language, "id": key, "group": key, "chance": math.nan}
            row |= {"tokens": math.nan, "cost": math.nan}
            row |= {"choice": choice, "asked": choice, "confidence": 0.5, "fallback": False, "calls": 1}
            row |= dict.fromkeys(["correct", "learned", "per_language"], own[choice])
            for name in own.index:
                row |= {f"{name}.correct": own[name], f"{name}.calls": 1}
                row |= {
                    f"{name}.{figure}": math.nan for figure in ("tokens", "cost", "unparsed", "truncated")
                }
            predictions.append(row)
    frame, dataset = pd.DataFrame(predictions), rows[0]["dataset"]
    defaults = {"policy": "upfront", "classifier": "linear", "features": "fast", "split": "holdout"}
    run = Run(folder=folder, dataset=dataset, routes=routes, **defaults | facts)
    vars(run).update(predictions=frame, metrics={dataset: summarise(frame, run.route_names)})
    return run
