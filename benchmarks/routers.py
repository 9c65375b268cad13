"""The shipped routers on recorded responses, beside the untrained rules and their cost."""

from collections import defaultdict
from dataclasses import dataclass, field, replace
from pathlib import Path

import pandas as pd
from threadpoolctl import threadpool_limits

from benchmarks.common import TWO_ROUTES, imported, loader, parser, print_table, recipe
from benchmarks.economy import figures, mean_row, trained
from polyroute.money import Price, Prices
from polyroute.results.metrics import summarise
from polyroute.training.experiment import predict, run_experiment
from polyroute.training.splits import Auto, KFold

FIVE_FOLDS = KFold(name="kfold")
DIRECT = ("direct", "direct_reversed", "direct_translate")


@dataclass(frozen=True)
class Setup:
    """`prices` are per call."""

    model: str
    dataset: str
    routes: tuple[str, ...] = TWO_ROUTES
    policies: tuple[str, ...] = ("verify",)
    prices: dict[str, float] = field(default_factory=dict)

    @property
    def name(self):
        routes = "" if self.routes == TWO_ROUTES else f" ({', '.join(self.routes)})"
        return f"{self.dataset}{routes}" if self.prices else f"{self.model}.{self.dataset}{routes}"

    def load(self, options, limit=None, overrides=()):
        prices = Prices({name: Price(call=price) for name, price in self.prices.items()})
        unpriced = loader(options.root, self.model, self.routes, overrides, options.jobs)
        return replace(unpriced, prices=prices).load(self.dataset, limit=limit).data


def economy(dataset, routes, prices):
    return Setup(next(iter(prices)), dataset, routes, ("economy",), prices)


# Each with the tolerance to aim at. 4.69 points is 5% of GPT-4's accuracy.
ECONOMIES = (
    (economy("mgsm", ("gpt35/native", "gpt35/translate", "s1_32b/translate"), {"gpt35": 1, "s1_32b": 10}), 1),
    (economy("global_mmlu_lite", ("qwen_32b/native", "s1_32b/think4000"), {"qwen_32b": 1, "s1_32b": 8}), 1),
    (economy("gsm8k", ("mixtral/native", "gpt4/native"), {"mixtral": 1, "gpt4": 20}), 4.69),
)
ARITHMETIC = tuple(
    Setup(*name.split("."), policies=("verify", "cascade"))
    for name in ("gpt35.mgsm", "s1_32b.mgsm", "llama2_7b.mgsm", "llama2_7b.msvamp")
)
RECORDINGS = (
    *ARITHMETIC,
    Setup("granite_2b", "global_mmlu_lite", DIRECT),
    Setup("granite_2b", "global_mmlu_lite", (*DIRECT, "english")),
    Setup("qwen_32b", "global_mmlu_lite"),
    Setup("gpt41", "mgsm"),
    Setup("gpt35", "xcopa"),
    Setup("s1_32b", "global_mmlu_lite", ("think500", "think2000", "think4000")),
    Setup("o1_mini", "mmlu_medical", ("native", "english")),
    Setup("chatgpt_2023", "mkqa", ("native", "english")),
    Setup("gpt35", "mgsm", (*TWO_ROUTES, "pivot", "pivot2"), ("verify", "vote")),
)


def fit_folds(setup, data, options, split=FIVE_FOLDS, overrides=()):
    """By policy, a pair of a fit and its test rows for every fold of every seed."""
    tested = defaultdict(list)
    for seed in range(options.seeds):
        for name in setup.policies:
            own = recipe(f"policy={name}", *overrides, *options.overrides, seed=seed)
            tested[name] += run_experiment(own, split, data, jobs=options.jobs).tested
    return tested


def result_of(tested):
    rows = pd.concat([predict(fit, test) for fit, test in tested], ignore_index=True)
    return summarise(rows, tested[0][1].batch.routes)


def best_accuracy(result):
    return result["accuracy"][result["best_fixed"]]


def gain_cell(result):
    mean, low, high = (100 * result["gain"][key] for key in ("mean", "low", "high"))
    return f"{mean:+.2f} ({low:+.1f}, {high:+.1f}) at {result['calls_per_question']:.2f}"


def baseline_cells(result):
    return {
        name: f"{100 * (result['baselines'][name] - best_accuracy(result)):+.2f} at {usage['calls']:.2f}"
        for name, usage in result["baseline_usage"].items()
    }


def cost(options):
    rows = []
    for setup, tolerance in ECONOMIES:
        data, goal = setup.load(options), f"policy.tolerance={tolerance}"
        results = [trained(data, options, seed, goal)[1] for seed in range(options.seeds)]
        rows.append(mean_row(setup.name, [figures(result) for result in results]))
    print_table("policy=economy: points over the best route, and percentages of its cost", rows)


def gains(options):
    rows = []
    for setup in RECORDINGS:
        tested = fit_folds(setup, setup.load(options), options)
        results = {name: result_of(folds) for name, folds in tested.items()}
        verify = results["verify"]
        chance = verify["baselines"]["chance_oracle"]
        rows.append(
            {
                "": setup.name,
                "best": f"{best_accuracy(verify):.1%}",
                "oracle": f"{verify['accuracy']['oracle']:.1%}"
                + (f" (chance {chance:.1%})" if chance else ""),
                **baseline_cells(verify),
                **{name: gain_cell(result) for name, result in results.items()},
                "headroom": f"{verify['headroom_recovered']:.1%}",
                "calibration error": f"{verify['calibration']['ece']:.3f}",
            }
        )
        print(*rows[-1].values(), sep=" | ", flush=True)
    print_table("Five folds: points over the best route (95% interval), at mean calls", rows)


def small(options):
    rows = []
    for setup in RECORDINGS:
        data, default = setup.load(options, limit=100), replace(setup, policies=("verify",))
        result = result_of(fit_folds(default, data, options, Auto(name="auto"))["verify"])
        rows.append({"": setup.name, "over retry": f"{100 * result['gain_over']['retry']['mean']:+.2f}"})
        print(*rows[-1].values(), sep=" | ", flush=True)
    print_table("The default router with 100 questions a language", rows)


def transfer(options):
    """A router of arithmetic on a choice task, and a small dataset with a larger one pooled."""
    arithmetic, choice = (Setup("gpt35", dataset).load(options) for dataset in ("mgsm", "xcopa"))
    fits = [recipe(*options.overrides, seed=seed).fit(arithmetic) for seed in range(options.seeds)]
    results = {"gpt35.xcopa, trained on mgsm": result_of([(fit, choice) for fit in fits])}
    main, further = (
        Setup("llama2_7b", "mgsm").load(options, 100),
        Setup("llama2_7b", "msvamp").load(options, 300),
    )
    for name, pooled in (("alone", []), ("with 300 of msvamp", [further])):
        recipes = (recipe(*options.overrides, seed=seed) for seed in range(options.seeds))
        tested = [
            pair for each in recipes for pair in run_experiment(each, FIVE_FOLDS, main, pooled=pooled).tested
        ]
        results[f"100 of llama2_7b.mgsm, {name}"] = result_of(tested)
    rows = [
        {
            "": name,
            **baseline_cells(result),
            "verify": gain_cell(result),
            "calibration error": f"{result['calibration']['ece']:.3f}",
        }
        for name, result in results.items()
    ]
    print_table("Other datasets", rows)


def paper(options):
    """The paper's router, with the fast features of its Table 7."""
    rows = []
    for setup in ARITHMETIC:
        data = setup.load(options, overrides=("features.drop=[evidence]",))
        tested = fit_folds(replace(setup, policies=("pair",)), data, options, overrides=("classifier=xgb",))
        rows.append({"": setup.name, "pair": gain_cell(result_of(tested["pair"]))})
    print_table("policy=pair classifier=xgb", rows)


TABLES = {table.__name__: table for table in (cost, gains, small, transfer, paper)}


def main():
    arguments = parser(__doc__)
    arguments.add_argument("more", type=Path, nargs="*", help="further files or folders")
    arguments.add_argument("--tables", nargs="+", choices=TABLES, default=list(TABLES))
    arguments.add_argument("--overrides", nargs="+", default=[], help="such as classifier=linear")
    arguments.add_argument("--seeds", type=int, default=3)
    arguments.add_argument("--jobs", type=int, default=2, help="processes that compute features")
    options = arguments.parse_args()
    for recordings in (options.recordings, *options.more):
        imported(recordings, options.root)
    with threadpool_limits(1):
        for name in options.tables:
            TABLES[name](options)


if __name__ == "__main__":
    main()
