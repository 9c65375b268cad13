"""Results, in the terminal."""

from typing import TYPE_CHECKING, Any

import pandas as pd

from polyroute.analysis.wording import cost_of, gain_of
from polyroute.languages import display_order

if TYPE_CHECKING:
    from polyroute.analysis.export import Grid


def print_grid(grid: "Grid") -> None:
    lines = [grid.header, *([text for text, _ in row] for row in grid.rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    print(f"\n{grid.title}")
    for line in lines:
        cells = zip(line, widths, grid.numeric, strict=True)
        print(
            "  ".join(text.rjust(width) if numeric else text.ljust(width) for text, width, numeric in cells)
        )


def print_coverage(covered: pd.DataFrame) -> None:
    """A language counts as covered on a route if the group gave a value for most of its responses."""
    for group, rows in covered.groupby("group", sort=False):
        gaps = rows[rows["covered"] < 0.5]
        whole = [code for code in rows["language"].unique() if code not in set(gaps["language"])]
        missing = [
            f"{route} in {' '.join(part['language'].unique())}" for route, part in gaps.groupby("route")
        ]
        note = f"; missing for {', '.join(missing)}" if missing else ""
        print(f"The feature group {group} covers {' '.join(whole) or 'no language on every route'}{note}.")


def print_results(title: str, metrics: dict[str, Any], fallback: str | None) -> None:
    print(f"\n{title}")
    for dataset, result in metrics.items():
        columns = {
            code: result["languages"][code]["accuracy"]
            for code in sorted(result["languages"], key=display_order)
        }
        table = 100 * pd.DataFrame({**columns, "mean": result["accuracy"]})
        for name in ("unparsed", "truncated"):
            shares = {route: values[name] for route, values in result["routes"].items()}
            table[name] = pd.Series(
                {route: "unknown" if v is None else f"{100 * v:.1f}" for route, v in shares.items()}
            )
        print(f"\n{dataset}: accuracy (%) on {result['n']:,} test questions")
        print(table.to_string(float_format="{:.1f}".format, na_rep=""))
        print(f"Router: {gain_of(result)} It takes {cost_of(result)}.")
        if (error := result["calibration"]["ece"]) is not None:
            print(f"Calibration error: {error:.3f}.")
        if overlap := result.get("overlap"):
            print(
                f"{overlap['shared_questions']:,} questions are also in the training dataset; "
                f"{overlap['left_out']:,} were trained on, and are left out."
            )
        if 0 < result["fallback_share"] < 1:
            print(
                f"{result['fallback_share']:.0%} of these were routed by a fold that fell back to a fixed "
                "route."
            )
    if fallback:
        print(f"Validation showed no gain from routing, so the saved router falls back to: {fallback}.")
