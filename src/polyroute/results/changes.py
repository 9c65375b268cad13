"""What changed between a training and its repeat."""

from collections.abc import Iterator, Mapping
from typing import Any

from polyroute.results.run import Run
from polyroute.results.scorecard import Scorecard
from polyroute.results.wording import percent


def _figures(entry: Mapping[str, Any]) -> dict[str, str]:
    """The figures of a dataset or of one of its uses, as they are shown."""
    figures = {"requests": f"{entry['n']:,}"}
    if entry["cost_share"] is not None:
        figures["cost"] = percent(entry["cost_share"])
    if entry.get("disagreement"):
        figures["disagreement"] = percent(entry["disagreement"]["rate"])
    elif "accuracy" in entry:
        figures["accuracy"] = percent(Scorecard(entry).against_best.own.score)
    if "candidates" in entry:
        figures["routes"] = "+".join(entry["candidates"])
    return figures


def _difference(name: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> str:
    then, now = _figures(before), _figures(after)
    changed = [f"{key} {then[key]} -> {value}" for key, value in now.items() if then.get(key, value) != value]
    return f"  {name}: {', '.join(changed) or 'as before'}."


def change_lines(before: Run, after: Run) -> Iterator[str]:
    """The routes, prices and uses that differ between two runs, and how their results moved."""
    yield f"\nSince the training in {before.folder}:"
    if before.fingerprint == after.fingerprint:
        yield "  The responses are the same."
    listings = {
        "New routes": [name for name in after.route_names if name not in before.route_names],
        "Routes left out": [name for name in before.route_names if name not in after.route_names],
        "New prices": [
            name for name, price in after.prices.items() if before.prices.get(name, price) != price
        ],
    }
    then, now = before.metrics[before.dataset], after.metrics[after.dataset]
    old_uses, new_uses = then.get("uses", {}), now.get("uses", {})
    listings["New uses"] = [name for name in new_uses if name not in old_uses]
    listings["Uses that are gone"] = [name for name in old_uses if name not in new_uses]
    yield from (f"  {title}: {', '.join(names)}." for title, names in listings.items() if names)
    yield _difference(after.dataset, then, now)
    yield from (_difference(name, old_uses[name], own) for name, own in new_uses.items() if name in old_uses)
