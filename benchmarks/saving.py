"""The README's picture, from the tables of a report on one economy router."""

import argparse
from pathlib import Path

import pandas as pd
from matplotlib import rc_context
from matplotlib.figure import Figure

from polyroute.languages import language_name
from polyroute.report.figures import STYLE

ROUTER, LOSS, RIVAL = "#0072B2", "#D55E00", "0.35"


def draw_curve(axes, curve, methods):
    fixed = methods[methods["kind"] == "fixed"].sort_values(["cost", "accuracy"], ascending=[True, False])
    cheap, best = fixed.iloc[0], fixed.loc[fixed["accuracy"].idxmax()]
    router, rule = (
        methods[is_it].iloc[0] for is_it in (methods["kind"] == "router", methods["method"] == "agreement")
    )
    axes.plot(100 * curve["cost_share"], curve["accuracy"], color=ROUTER)
    ends = pd.DataFrame([cheap, best])
    axes.plot(100 * ends["cost"] / best["cost"], ends["accuracy"], ":", color=RIVAL)
    labelled = [
        (cheap, "the cheap model", RIVAL, (8, -8), "left"),
        (best, "the expensive model", RIVAL, (22, 6), "right"),
        (rule, "untrained cascade", RIVAL, (-24, -17), "left"),
        (router, f"router: {1 - router['cost'] / best['cost']:.0%} saved", ROUTER, (-12, 8), "right"),
    ]
    for row, label, colour, offset, side in labelled:
        place = 100 * row["cost"] / best["cost"], row["accuracy"]
        axes.plot(*place, "o", color=colour)
        axes.annotate(label, place, offset, textcoords="offset points", ha=side, color=colour)
    axes.set(xlabel="cost (% of the expensive model's)", ylabel="accuracy (%)", xlim=(0, 108))
    axes.set_title("The router at each limit of cost; dotted, a random mix", fontsize=10)
    axes.margins(y=0.09)
    return router["method"]


def draw_languages(axes, gains):
    colours = [LOSS if high < 0 else ROUTER for high in gains["high"]]
    names = [language_name(code) for code in gains["language"]]
    axes.hlines(names, gains["low"], gains["high"], colours)
    axes.scatter(gains["gain"], names, color=colours, zorder=3)
    axes.axvline(0, color=RIVAL, linewidth=1)
    axes.set(xlabel="points against the expensive model")
    axes.set_title("Each language, with 95% intervals", fontsize=10)


@rc_context(STYLE)
def main():
    arguments = argparse.ArgumentParser(description=__doc__)
    arguments.add_argument("report", type=Path, help="the folder that analyze wrote")
    arguments.add_argument("picture", type=Path)
    options = arguments.parse_args()
    curve, methods, gains = (
        pd.read_csv(options.report / "tables" / f"{name}.csv")
        for name in ("cost_curves", "accuracy_against_cost", "language_gains")
    )
    figure = Figure((9, 3.1), layout="constrained")
    left, right = figure.subplots(1, 2, width_ratios=(1.6, 1))
    router = draw_curve(left, curve, methods[methods["model"] == curve["model"][0]])
    draw_languages(right, gains[gains["choice"] == router].sort_values("gain"))
    figure.savefig(options.picture, dpi=130)


if __name__ == "__main__":
    main()
