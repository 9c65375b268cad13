"""Whether a training run still speaks of the responses that are stored now."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pandas as pd

from polyroute.base.errors import UserError
from polyroute.features import Cache
from polyroute.report.columns import columns_by_place
from polyroute.report.scoring import KEYS, QUESTION, as_frame, score_table
from polyroute.results.run import Run
from polyroute.store import Shard
from polyroute.table import Gold, stored_languages
from polyroute.tasks import SpanMetric

# A better answer reader moves a few scores. Past this share of a route's, a run's results no longer hold.
_MOVED_SHARE = 0.02
_SAME_SCORE = 1e-6
# `Store.select`: from a model, a dataset, `setups` and strategies to shards by strategy and language.
Select = Callable[[str, str, tuple[str, ...], tuple[str, ...]], dict[tuple[str, str], Shard]]


def _moved_scores(run: Run, dataset: str, stored: pd.DataFrame) -> str:
    """The first route whose test responses are scored differently now, in words. It is empty if none is."""
    tested = run.tested_on(dataset)
    for route in run.routes:
        own = stored[(stored["model"] == route.model) & (stored["strategy"] == route.stored_strategy)]
        now = tested[QUESTION].merge(own[[*QUESTION, "correct"]], how="left").set_axis(tested.index)
        moved = ~((now["correct"] - tested[f"{route.name}.correct"]).abs() < _SAME_SCORE)
        if moved.mean() > _MOVED_SHARE:
            return (
                f"Its {route.name} responses on {dataset} are read differently now: {moved.sum():,} of "
                f"{len(moved):,} have another score."
            )
    return ""


def _change_in(requests: pd.DataFrame, run: Run, dataset: str) -> str:
    """How these requests differ from those that the run used, in words. It is empty if they do not."""
    stored = requests.loc[requests["dataset"] == dataset, [*KEYS, "key", "correct"]]
    used = run.responses[run.responses["dataset"] == dataset]
    both = used.merge(stored[[*KEYS, "key"]], how="left", indicator=True)
    gone = both.loc[both["_merge"] == "left_only", "route"].value_counts()
    if listing := " and ".join(f"{count:,} of {route}" for route, count in gone.items()):
        return f"Its responses on {dataset} were replaced or removed: {listing}."
    is_scored_alike = not (run.reference or run.config.get("ignored_fields"))
    return _moved_scores(run, dataset, stored) if dataset in run.metrics and is_scored_alike else ""


@dataclass(frozen=True)
class RunChecker:
    """Checks runs against the store. `requests` scores the `shown` shards under `span_metric`."""

    select: Select
    shown: Sequence[Shard]
    requests: pd.DataFrame
    cache: Cache
    span_metric: SpanMetric

    def why_outdated(self, run: Run) -> str:
        """Why a run's results no longer hold, or nothing. Responses that were only added change nothing."""
        for dataset in run.responses["dataset"].unique():
            try:
                shards = self._own_shards(run, dataset)
            except UserError:
                return f"The store no longer has its setups on {dataset}."
            if change := self._change(run, dataset, shards):
                return change
        return ""

    def why_apart(self, run: Run) -> str:
        """Why a run that is not outdated cannot be set against the report's own scores, or nothing."""
        return next(filter(None, (self._difference(run, dataset) for dataset in run.metrics)), "")

    def _own_shards(self, run: Run, dataset: str) -> list[Shard]:
        """The shards that the run's own command would read now."""
        languages = set(run.responses.loc[run.responses["dataset"] == dataset, "language"].unique())
        shards: list[Shard] = []
        for model in run.models:
            strategies = tuple(route.stored_strategy for route in run.routes if route.model == model)
            chosen = self.select(model, dataset, run.setups, strategies)
            shards += [shard for (_, language), shard in chosen.items() if language in languages]
        return shards

    def _change(self, run: Run, dataset: str, shards: list[Shard]) -> str:
        """The report's own rows are tried first. If they differ from the run's, its own shards decide."""
        span_metric = run.config.get("span_metric", self.span_metric)
        is_shown = {shard.path for shard in shards} <= {shard.path for shard in self.shown}
        if is_shown and span_metric == self.span_metric and not _change_in(self.requests, run, dataset):
            return ""
        return _change_in(self._scored(shards, dataset, span_metric), run, dataset)

    def _scored(self, shards: list[Shard], dataset: str, span_metric: SpanMetric) -> pd.DataFrame:
        """These shards in one table per language, as `train` reads them."""
        columns, gold = list(columns_by_place(shards).values()), Gold(span_metric)
        frames = [score_table(columns, dataset, code, self.cache, gold) for code in stored_languages(columns)]
        return pd.concat(frames) if frames else as_frame([])

    def _difference(self, run: Run, dataset: str) -> str:
        shards = self._own_shards(run, dataset)
        shown = {shard.header.identity[:4]: shard.path for shard in self.shown}
        if any(shown.get(shard.header.identity[:4], shard.path) != shard.path for shard in shards):
            hint = f" For its verdict, add `'setups=[{','.join(run.setups)}]'`." if run.setups else ""
            return f"It learned from another setup of its responses than this report shows.{hint}"
        own_metric = run.config.get("span_metric", self.span_metric)
        if own_metric != self.span_metric:
            own, reported = (self._scored(shards, dataset, each) for each in (own_metric, self.span_metric))
            both = own.merge(reported, on=KEYS)
            if (both["correct_x"] - both["correct_y"]).any():
                return f"It was scored by another metric. For its verdict, add `span_metric={own_metric}`."
        return ""
