"""Whether a training run still speaks of the responses that are stored now."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from polyroute.analysis.runs import QUESTION, TrainedRun
from polyroute.analysis.scoring import KEYS, score_shards
from polyroute.base.errors import UserError
from polyroute.features import Cache
from polyroute.routes import Route
from polyroute.store import Shard
from polyroute.store.lines import response_key
from polyroute.tasks import SpanMetric
from polyroute.training.joining import join_routes

# A better answer reader moves a few scores. Past this share of a route's, a run's results no longer hold.
_MOVED_SHARE = 0.02
# `Store.select`: from a model, a dataset, `setups` and strategies to shards by strategy and language.
Select = Callable[[str, str, tuple[str, ...], tuple[str, ...]], dict[tuple[str, str], Shard]]


def _setups(run: TrainedRun) -> tuple[str, ...]:
    given = run.config.get("setups") or []
    return tuple(map(str, given if isinstance(given, list) else [given]))


def _joined_keys(routes: Sequence[Route], dataset: str, shards: Sequence[Shard]) -> pd.DataFrame:
    """Each response's key as `train` would record it now, which is with the newest gold of any route."""
    stored = {(each.header.model, each.header.strategy, each.header.language): each for each in shards}
    records = [
        (route.model, dataset, route.stored_strategy, language, row[0].id, response_key(*row))
        for language in {shard.header.language for shard in shards}
        for own in [[stored.get((*route.place, language)) for route in routes]]
        for rows in join_routes(routes, own, {}, (), None).rows
        for route, row in zip(routes, rows, strict=True)
    ]
    return pd.DataFrame(records, columns=[*KEYS, "key"], dtype=str)


def _unmatched(used: pd.DataFrame, stored: pd.DataFrame) -> pd.Series:
    """How many of the used responses are not among the stored ones, by route."""
    both = used.merge(stored[[*KEYS, "key"]], how="left", indicator=True)
    return both.loc[both["_merge"] == "left_only", "route"].value_counts()


def _moved_scores(run: TrainedRun, dataset: str, stored: pd.DataFrame) -> str:
    """What the scores and token counts of its test questions show, which is all that older runs recorded."""
    tested = run.tested_on(dataset)
    for route in run.routes:
        own = stored[(stored["model"] == route.model) & (stored["strategy"] == route.stored_strategy)]
        now = tested[QUESTION].merge(own[[*QUESTION, "correct", "tokens"]], how="left").set_axis(tested.index)
        moved = ~((now["correct"] - tested[f"{route.name}.correct"]).abs() < 1e-6)
        is_other_text = run.responses is None and (now["tokens"] - tested[f"{route.name}.tokens"]).any()
        if is_other_text:
            return f"Its {route.name} responses on {dataset} were replaced."
        if moved.mean() > _MOVED_SHARE:
            cause = "were replaced, or are read" if run.responses is None else "are read"
            return (
                f"Its {route.name} responses on {dataset} {cause} differently now: {moved.sum():,} of "
                f"{len(moved):,} have another score."
            )
    return ""


@dataclass(frozen=True)
class Auditor:
    """Checks runs against the store. `requests` scores the `shown` shards under `span_metric` and `limit`."""

    select: Select
    shown: Sequence[Shard]
    requests: pd.DataFrame
    cache: Cache
    span_metric: SpanMetric
    limit: int | None

    def checked(self, run: TrainedRun) -> TrainedRun:
        """The run, marked if it is outdated or apart. Responses that were only added change nothing."""
        apart = ""
        datasets = run.metrics if run.responses is None else run.responses["dataset"].unique()
        for dataset in datasets:
            try:
                shards = self._own_shards(run, dataset)
            except UserError:
                return replace(run, outdated=f"The store no longer has its setups on {dataset}.")
            if outdated := self._change(run, dataset, shards):
                return replace(run, outdated=outdated)
            apart = apart or (self._difference(run, dataset, shards) if dataset in run.metrics else "")
        return replace(run, apart=apart)

    def _own_shards(self, run: TrainedRun, dataset: str) -> list[Shard]:
        """Those that the run's own command would read now."""
        used = run.predictions if run.responses is None else run.responses
        languages = set(used.loc[used["dataset"] == dataset, "language"].unique())
        shards: list[Shard] = []
        for model in run.models:
            strategies = tuple(route.stored_strategy for route in run.routes if route.model == model)
            chosen = self.select(model, dataset, _setups(run), strategies)
            shards += [shard for (_, language), shard in chosen.items() if language in languages]
        return shards

    def _change(self, run: TrainedRun, dataset: str, shards: list[Shard]) -> str:
        stored = self._scored(shards, dataset, run.config.get("span_metric", self.span_metric))
        if run.responses is not None:
            used = run.responses[run.responses["dataset"] == dataset]
            if len(gone := _unmatched(used, stored)):
                joined = _unmatched(used, _joined_keys(run.routes, dataset, shards))
                listing = " and ".join(f"{count:,} of {route}" for route, count in gone.items())
                return (
                    f"Its responses on {dataset} were replaced or removed: {listing}." if len(joined) else ""
                )
        return _moved_scores(run, dataset, stored) if dataset in run.metrics else ""

    def _scored(self, shards: list[Shard], dataset: str, span_metric: SpanMetric) -> pd.DataFrame:
        """Rows for at least these shards: the report's own if they will do."""
        is_shown = {shard.path for shard in shards} <= {shard.path for shard in self.shown}
        if shards and is_shown and self.limit is None and span_metric == self.span_metric:
            models = {shard.header.model for shard in shards}
            return self.requests[(self.requests["dataset"] == dataset) & self.requests["model"].isin(models)]
        return score_shards(shards, self.cache, span_metric, None, 1)

    def _difference(self, run: TrainedRun, dataset: str, shards: list[Shard]) -> str:
        """Why a current run cannot be set against the report's own scores, if it cannot."""
        shown = {shard.header.identity[:4]: shard.path for shard in self.shown}
        if any(shown.get(shard.header.identity[:4], shard.path) != shard.path for shard in shards):
            hint = f" For its verdict, add `'setups=[{','.join(_setups(run))}]'`." if _setups(run) else ""
            return f"It learned from another stored version of its responses than this report shows.{hint}"
        own_metric = run.config.get("span_metric", self.span_metric)
        if own_metric != self.span_metric:
            own, reported = (self._scored(shards, dataset, each) for each in (own_metric, self.span_metric))
            both = own.merge(reported, on=KEYS)
            if (both["correct_x"] - both["correct_y"]).any():
                return f"It was scored by another metric. For its verdict, add `span_metric={own_metric}`."
        return ""
