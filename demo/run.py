"""Compare three ways to ask granite-3.3-2b, and route among them, on its recorded responses.

python demo/run.py [--root FOLDER] [--recordings FOLDER] [--no-open]
"""

import argparse
import shlex
import sys
from functools import partial
from itertools import product
from pathlib import Path

import pandas as pd

from polyroute import Project
from polyroute.project.invocation import override_value
from polyroute.results.methods import UNTRAINED_RULES
from polyroute.results.wording import points
from polyroute.stats import Sample, paired_difference

ROUTES = ["direct", "native", "translate"]
STORED = "model=granite", "dataset=demo"
# Assumed, in dollars per million tokens.
PRICES = "prices={granite:{input:0.1,output:0.4}}"
ROUTER = *STORED, PRICES, "routes=[direct,native,translate]", "policy=economy"
TOLERANCE, MAX_DISAGREEMENT, REFERENCE = 0.01, 0.1, "translate"
PER_KIND, FOLDS = "one route per kind", 5


def chosen(rows: pd.DataFrame, choice: pd.Series, column: str) -> pd.Series:
    """Each question's value under the route that was chosen for it."""
    return sum(rows[f"{route}.{column}"].astype(float) * (choice == route) for route in ROUTES)


def one_route_per_kind(rows: pd.DataFrame, best: str, allowed_loss: float) -> pd.Series:
    """Each question's route, by the cheapest plan that keeps to the router's limit on the other folds."""
    kinds = rows["kind"].unique()
    plans = (dict(zip(kinds, routes, strict=True)) for routes in product(ROUTES, repeat=len(kinds)))
    choices = pd.DataFrame(dict(enumerate(rows["kind"].map(plan) for plan in plans)))
    scores, costs = (choices.apply(partial(chosen, rows, column=name)) for name in ("correct", "cost"))
    losses = scores.rsub(rows[f"{best}.correct"], axis=0)
    fold, choice = pd.factorize(rows["group"], sort=True)[0] % FOLDS, pd.Series("", rows.index)
    for number in range(FOLDS):
        known = fold != number
        cheapest = costs[known].mean()[losses[known].mean() <= allowed_loss].idxmin()
        choice[~known] = choices[cheapest]
    return choice


def compared(rows: pd.DataFrame, best: str, allowed_loss: float) -> pd.DataFrame:
    """Every fixed route, every untrained rule and the router, against the route `best`."""
    by_kind = one_route_per_kind(rows, best, allowed_loss)
    rivals = {route: (rows[f"{route}.correct"], rows[f"{route}.cost"]) for route in ROUTES}
    rivals |= {rule: (rows[rule], rows[f"{rule}_cost"]) for rule in UNTRAINED_RULES if rule in rows}
    rivals[PER_KIND] = chosen(rows, by_kind, "correct"), chosen(rows, by_kind, "cost")
    rivals["router"] = rows["correct"], rows["cost"]
    table = {}
    for name, (score, cost) in rivals.items():
        ahead = score.astype(float) - rows[f"{best}.correct"]
        by_language = ahead.groupby(rows["language"]).mean()
        table[name] = {
            "score": f"{100 * score.mean():.1f}",
            f"against {best}": with_interval(rows, ahead),
            "worst language": f"{by_language.idxmin()} {points(by_language.min())}",
            "cost": f"{cost.mean() / rows[f'{best}.cost'].mean():.0%}",
        }
    return pd.DataFrame(table).T


def with_interval(rows: pd.DataFrame, ahead: pd.Series) -> str:
    """A difference, with its 95% interval."""
    gain = paired_difference(Sample.of(ahead[rows.index], rows["group"], rows["language"]))
    return f"{points(gain.mean)} ({points(gain.low)}, {points(gain.high)})"


def show_strategies(rows: pd.DataFrame) -> None:
    accuracy = 100 * rows[[f"{route}.correct" for route in ROUTES]].set_axis(ROUTES, axis=1)
    table = pd.concat([accuracy.groupby(rows[by]).mean() for by in ("language", "kind")]).T
    print(f"\nAccuracy on {len(rows)} questions, by language and by kind")
    print(table.assign(all=accuracy.mean()).to_string(float_format="{:.1f}".format))


def finding(rows: pd.DataFrame, best: str, with_gold: pd.DataFrame, without: pd.DataFrame) -> list[str]:
    translating = with_interval(rows, rows["translate.correct"] - rows["native.correct"])
    router, rule = with_gold.loc["router"], with_gold.loc[PER_KIND]
    unlabelled, unlabelled_rule = without.loc["router"], without.loc[PER_KIND]
    return [
        f"1. Translating first, against reasoning in the question's language: {translating} points.",
        f"2. The router costs {router['cost']} of {best}, at {router[f'against {best}']} points; "
        f"{PER_KIND} costs {rule['cost']}, at {rule[f'against {best}']}.",
        f"3. Without gold, it gives {REFERENCE}'s answer to {unlabelled['score']}% for {unlabelled['cost']} "
        f"of the cost; {PER_KIND} to {unlabelled_rule['score']}% for {unlabelled_rule['cost']}.",
    ]


def main(arguments: list[str]) -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--root", type=Path, default=Path("outputs/demo"), help="the project folder to make")
    parser.add_argument("--recordings", type=Path, default=Path(__file__).with_name("recordings"))
    parser.add_argument("--no-open", action="store_true", help="do not show the report in a browser")
    given = parser.parse_args(arguments)
    project = Project(given.root)
    project.import_responses(given.recordings)
    kinds = project.responses(*STORED).groupby("id")["subject"].first().rename("kind")
    print("Recorded responses of granite-3.3-2b to model-written questions, at assumed prices.", flush=True)

    run = project.train(*ROUTER, f"policy.tolerance={100 * TOLERANCE:g}", jobs=1)
    rows = run.predictions.join(kinds, on="id")
    best = run.metrics["demo"]["best_fixed"]
    with_gold = compared(rows, best, TOLERANCE)
    show_strategies(rows)
    print(f"\nThe cheapest rule within {100 * TOLERANCE:g} point of the best route, on held-out questions")
    print(with_gold.rename(columns={"score": "accuracy"}).to_string())
    print("\nThe route whose answer the router gave")
    print(pd.crosstab(rows["kind"], rows["choice"]).rename_axis(index=None, columns=None), flush=True)

    run = project.train(*ROUTER, f"policy.max_disagreement={MAX_DISAGREEMENT}", reference=REFERENCE, jobs=1)
    without = compared(run.predictions.join(kinds, on="id"), REFERENCE, MAX_DISAGREEMENT)
    print(
        f"\nWithout gold: the cheapest rule that differs from {REFERENCE} on at most {MAX_DISAGREEMENT:.0%}"
    )
    print(without.rename(columns={"score": "agreement"}).to_string(), flush=True)

    # METEOR and BLEURT would need downloads.
    analysis = project.analyze("quality.meteor=null", "quality.bleurt=null", open=not given.no_open, jobs=1)
    print(f"\nReport: {analysis.report}\n")
    print("\n".join(finding(rows, best, with_gold, without)))
    program, root = str(Path(sys.executable).with_name("polyroute")), override_value(project.folder)
    print("\nNext, follow docs/tutorial.md with your own data, or see what half the cost buys here:")
    print(" ", shlex.join([program, "train", *ROUTER, "policy.max_cost=0.5", f"paths.root={root}"]))


if __name__ == "__main__":
    main(sys.argv[1:])
