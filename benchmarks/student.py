"""The student on real labels, without gold: from the log alone, and with cheap models.

Each method in `METHODS` takes a dataset and seeds, and gives each question's answer and cost as a test
question. Another tool joins as one more entry, and `FIVE_FOLDS.parts(data, seed)` gives it the same splits.
"""

import gzip
import time
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import orjson
import pandas as pd

from benchmarks.common import imported, loader, parser, print_table, recipe
from polyroute.training.experiment import run_experiment
from polyroute.training.splits import KFold

FIVE_FOLDS = KFold(name="kfold")
REFERENCES = {"banking77": "gpt4/as_is", "topics": "gpt41/as_is"}


class Case(NamedTuple):
    """A dataset with its reference alone, or with its cheap models too."""

    root: object
    dataset: str
    routes: tuple[str, ...]

    def load(self, student):
        own = loader(self.root, "", self.routes, jobs=1)
        return replace(own, reference=REFERENCES[self.dataset], student=student).load(self.dataset).data


def routed(student, case, seeds, overrides=()):
    """Yield polyroute's predictions for each seed, with the CPU seconds that they took."""
    data = case.load(student)
    for seed in seeds:
        started = time.process_time()
        experiment = run_experiment(
            recipe("policy=economy", *overrides, seed=seed), _NoRefit(name="kfold"), data
        )
        yield experiment.predictions, time.process_time() - started


class _NoRefit(KFold):
    refits = False


METHODS = {
    "none": partial(routed, None),
    "ngrams": partial(routed, "ngrams"),
    "encoder": partial(routed, "encoder"),
}


def hidden_gold(file, reference):
    """Each question's gold, and whether the reference is right, by language and id."""
    rows = pd.DataFrame(map(orjson.loads, gzip.decompress(file.read_bytes()).splitlines())).set_index(
        ["language", "id"]
    )
    rows = rows[rows["model"] == reference.partition("/")[0]]
    return pd.DataFrame({"gold": rows["answer"], "reference_is_right": rows["response"] == rows["answer"]})


def figures(rows, gold, reference):
    """Percentages. `rows` need `language`, `id`, `answer`, `correct`, `cost` and the reference's cost."""
    rows, bill = rows.join(gold, on=["language", "id"]), rows[f"{reference}.cost"].sum()
    differs = 100 * (1 - rows["correct"].astype(float))
    found = {
        "cost": 100 * rows["cost"].sum() / bill,
        "disagreement": differs.mean(),
        "points by gold": 100 * ((rows["answer"] == rows["gold"]).mean() - rows["reference_is_right"].mean()),
        **{f"in {code}": own for code, own in differs.groupby(rows["language"]).mean().items()},
    }
    # Of the untrained rules, `retry` is the reference itself and `majority` costs more than it.
    if (rule := "agreement") in rows:
        found |= {
            f"{rule} cost": 100 * rows[f"{rule}_cost"].sum() / bill,
            rule: 100 * (1 - rows[rule].mean()),
        }
    return found


def main():
    arguments = parser(__doc__)
    arguments.add_argument("--datasets", nargs="+", default=list(REFERENCES))
    arguments.add_argument("--methods", nargs="+", default=list(METHODS))
    arguments.add_argument("--routes", nargs="+", default=["alone", "all"], choices=["alone", "all"])
    arguments.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    options, rows = arguments.parse_args(), []
    for dataset in options.datasets:
        file, reference = options.recordings / f"{dataset}.jsonl.gz", REFERENCES[dataset]
        if not any((options.root / "store").glob(f"*/{dataset}")):
            imported(file, options.root)
        models = sorted(folder.parent.name for folder in (options.root / "store").glob(f"*/{dataset}"))
        gold = hidden_gold(file, reference)
        for which in options.routes:
            routes = (reference,) if which == "alone" else tuple(f"{model}/as_is" for model in models)
            for method in options.methods:
                if (which, method) == ("alone", "none"):
                    continue
                runs = METHODS[method](Case(options.root, dataset, routes), options.seeds)
                found = [figures(own, gold, reference) | {"CPU s": seconds} for own, seconds in runs]
                means = pd.DataFrame(found).mean().round(1).to_dict()
                rows.append({"data": dataset, "routes": which, "method": method, **means})
                print(rows[-1], flush=True)
    print_table(f"Five folds, mean of seeds {options.seeds}, in percent", rows)


if __name__ == "__main__":
    main()
