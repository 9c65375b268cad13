"""Whether a training run still speaks of the responses that are stored now."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import pandas as pd

from polyroute.base.errors import UserError
from polyroute.features import Cache
from polyroute.report.runs import QUESTION, TrainedRun
from polyroute.report.scoring import KEYS, as_frame, columns_by_place, score_table
from polyroute.store import Shard
from polyroute.table import Gold, stored_languages
from polyroute.tasks import SpanMetric

# A better answer reader moves a few scores. Past this share of a route's, a run's results no longer hold.
_MOVED_SHARE = 0.02
# `Store.select`: from a model, a dataset, `setups` and strategies to shards by strategy and language.
Select = Callable[[str, str, tuple[str, ...], tuple[str, ...]], dict[tuple[str, str], Shard]]


def _setups(run: TrainedRun) -> tuple[str, ...]:
    given = run.config.get("setups") or []
    return tuple(map(str, given if isinstance(given, list) else [given]))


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


def _change_in(requests: pd.DataFrame, run: TrainedRun, dataset: str) -> str:
    stored = requests.loc[requests["dataset"] == dataset, [*KEYS, "key", "correct", "tokens"]]
    if run.responses is not None:
        gone = _unmatched(run.responses[run.responses["dataset"] == dataset], stored)
        if listing := " and ".join(f"{count:,} of {route}" for route, count in gone.items()):
            return f"Its responses on {dataset} were replaced or removed: {listing}."
    is_scored_alike = not (run.reference or run.config.get("ignored_fields"))
    return _moved_scores(run, dataset, stored) if dataset in run.metrics and is_scored_alike else ""


@dataclass(frozen=True)
class RunChecker:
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
        """Why a run is outdated. Where the report's own rows differ from its, its own table decides."""
        span_metric = run.config.get("span_metric", self.span_metric)
        is_shown = {shard.path for shard in shards} <= {shard.path for shard in self.shown}
        if is_shown and span_metric == self.span_metric and not _change_in(self.requests, run, dataset):
            return ""
        return _change_in(self._scored(shards, dataset, span_metric), run, dataset)

    def _scored(self, shards: list[Shard], dataset: str, span_metric: SpanMetric) -> pd.DataFrame:
        """These shards in one table per language, as `train` reads them."""
        columns, gold = list(columns_by_place(shards, {}).values()), Gold(span_metric)
        frames = [score_table(columns, dataset, code, self.cache, gold) for code in stored_languages(columns)]
        return pd.concat(frames) if frames else as_frame([])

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
