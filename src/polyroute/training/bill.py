"""The results of a log's uses, put together as those of its whole bill."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import pandas as pd

from polyroute.results.methods import UNTRAINED_RULES, USAGE
from polyroute.results.metrics import summarise
from polyroute.routing.saved import RouterFile
from polyroute.training.experiment import Evaluation, evaluate
from polyroute.training.loading import Loader, StoredDataset
from polyroute.training.saving import NO_FEATURES, reference_router
from polyroute.training.uses import Log, Use

_COST_SHARES = ("cost_share", "cost_share_with_audits")


@dataclass(frozen=True)
class TestedUse:
    """A use with its router and that router's results.

    The proxy gives `routed_share` of its bill to that router. `advice` says what would let it save, or more.
    """

    use: Use
    saved: RouterFile
    stored: StoredDataset
    evaluation: Evaluation
    routed_share: float
    advice: Sequence[str] = ()

    @classmethod
    def with_reference(cls, use: Use, loader: Loader, dataset: str, advice: Sequence[str]) -> Self:
        """A use that stays with the reference. `loader` reads its requests."""
        alone = replace(loader, routes=(str(loader.reference_name),), features=NO_FEATURES, student=None)
        stored = alone.load(dataset)
        saved = reference_router(stored, loader.prices, use.name)
        return cls(use, saved, stored, evaluate(saved, stored.data), 0.0, advice)

    def _of_whole(self, cost_share: float | None) -> float | None:
        return None if cost_share is None else 1 - self.routed_share * (1 - cost_share)

    def entry(self, log: Log) -> dict[str, Any]:
        """Its part of `uses` in metrics.json. What the proxy would not route counts at the full cost."""
        tested = self.evaluation.metrics[self.stored.data.dataset]
        shares = {name: tested.get(name, tested["cost_share"]) for name in _COST_SHARES}
        return {
            "n": len(self.use.requests),
            "tested": tested["n"],
            "task": self.use.task,
            "bill_share": log.bill_share(self.use),
            "routed_share": self.routed_share,
            **{name: self._of_whole(share) for name, share in shares.items()},
            "disagreement": tested.get("disagreement"),
            "seconds": tested["seconds"],
            "candidates": list(self.saved.routes_in_use),
            "languages": {
                code: {"n": own["n"], "disagreement": own.get("disagreement")}
                for code, own in tested["languages"].items()
            },
            "advice": " ".join(self.advice) or None,
        }


def _pooled_predictions(parts: Sequence[TestedUse]) -> pd.DataFrame:
    """The uses' predictions. A route's columns are empty in the uses of which it is no candidate."""
    routed = [part.evaluation.predictions for part in parts if part.saved.is_routing]
    rules = [rule for rule in UNTRAINED_RULES if routed and all(rule in rows for rows in routed)]
    suffixes = {"": "correct", **{f"_{name}": name for name in ("choice", "asked", *USAGE)}}
    frames = []
    for part in parts:
        rows = part.evaluation.predictions.assign(use=part.use.name)
        for rule in UNTRAINED_RULES:
            columns = {f"{rule}{suffix}": own for suffix, own in suffixes.items()}
            if rule not in rules:
                rows = rows.drop(columns=list(columns), errors="ignore")
            elif not part.saved.is_routing:  # Under any rule, it would stay with the reference.
                rows = rows.assign(**{name: rows[own] for name, own in columns.items()})
        frames.append(rows.astype({name: float for name in rows if str(name).endswith(".unparsed")}))
    return pd.concat(frames, ignore_index=True)


def _pooled(parts: Sequence[TestedUse], dataset: str) -> Evaluation:
    predictions = _pooled_predictions(parts)
    routes = list(dict.fromkeys(route for part in parts for route in part.stored.data.batch.routes))
    entry = summarise(predictions, routes, reference=parts[0].saved.best)
    promises = [part.saved.promise for part in parts if part.saved.promise]
    for key, loosest in {"bound": max, "confidence": min, "max_disagreement": max}.items():
        entry["disagreement"][key] = loosest((getattr(each, key) for each in promises), default=None)
    overlaps = [own for part in parts if (own := part.evaluation.metrics[dataset].get("overlap"))]
    if overlaps:
        entry["overlap"] = {key: sum(own[key] for own in overlaps) for key in overlaps[0]}
    return Evaluation({dataset: entry}, predictions, None)


def with_uses(evaluation: Evaluation, log: Log | None) -> Evaluation:
    """The results, with the use of each of a log's requests in the predictions."""
    if log is None:
        return evaluation
    rows = evaluation.predictions
    return evaluation._replace(
        predictions=rows.assign(use=rows["id"].map(log.names_by_id()).fillna(rows["use"]))
    )


def whole_bill(log: Log, parts: Sequence[TestedUse]) -> Evaluation:
    """The results of some of a log's uses. Its other uses stay with the reference, at their full cost."""
    dataset, uses = parts[0].stored.data.dataset, {part.use.name: part.entry(log) for part in parts}
    whole = _pooled(parts, dataset) if len(parts) > 1 else with_uses(parts[0].evaluation, log)
    entry = whole.metrics[dataset]
    entry["uses"] = uses
    if all(own["bill_share"] is not None and own["cost_share"] is not None for own in uses.values()):
        for name in _COST_SHARES:
            entry[name] = 1 - sum(own["bill_share"] * (1 - own[name]) for own in uses.values())
        entry["saving"] = 1 - entry["cost_share"]
        if (full_cost := entry["routes"][entry["best_fixed"]]["cost"]) and len(parts) > 1:
            entry["cost_per_question"] = entry["cost_share"] * full_cost
    return whole
