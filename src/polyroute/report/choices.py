"""What to recommend among routes, untrained rules, routers and the points of their curves."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import pandas as pd

from polyroute.report.content import Topic
from polyroute.report.frontier import best_measure
from polyroute.report.scoreboards import (
    KINDS,
    Entry,
    Scoreboard,
    compared_languages,
    covers,
    scoreboard,
    scored_alike,
    stored_board,
)
from polyroute.report.study import Study
from polyroute.results.comparison import Comparison
from polyroute.results.frame import compare_by_language
from polyroute.results.run import Run
from polyroute.results.wording import brief, counted, tidy
from polyroute.stats import Difference

# A smaller saving is not worth another choice.
_NOTABLE_SAVING = 0.05
# Points of a curve whose training accuracy is this close to the highest are about as accurate.
_NEAR_TOP = 0.005


def _picked_costs(run: Run, dataset: str, offered: set[float | None]) -> set[float]:
    """The `max_cost` that is most accurate on training questions, and the lowest that is about as accurate.

    To pick among the other points of the curve would take a look at their test scores.
    """
    steps = [step for step in run.metrics[dataset].get("curve", ()) if step["max_cost"] in offered]
    if not steps:
        return set()
    top = max(step["training_accuracy"] for step in steps)
    near_top = [step["max_cost"] for step in steps if step["training_accuracy"] >= top - _NEAR_TOP]
    return {min(near_top), max(step["max_cost"] for step in steps)}


@dataclass(frozen=True, eq=False)
class Choices:
    """The choices on a scoreboard, ranked by accuracy and by cost.

    `is_partial` means that it has only some of the topic's languages. The routers `elsewhere` were tested on
    other questions, or scored otherwise, and so are not weighed.
    """

    board: Scoreboard
    has_one_model: bool
    is_partial: bool = False
    elsewhere: Sequence[Run] = ()
    _by_language: dict[Entry, dict[str, Comparison]] = field(default_factory=dict, init=False)

    def _is_offered(self, entry: Entry) -> bool:
        if entry.run is None or not entry.servable:
            return entry.servable
        if entry.kind == "untrained":
            return bool(entry.setting)
        return entry.kind in ("router", "point") and not entry.run.is_overstated

    def is_picked_on_test(self, entry: Entry) -> bool:
        """Whether a choice is a point of a curve that only its test scores speak for."""
        if entry.run is None or entry.max_cost is None:
            return False
        offered = {point.max_cost for point in self.board.of_kind("point") if point.run is entry.run}
        return entry.max_cost not in _picked_costs(entry.run, self.board.topic.dataset, offered)

    @cached_property
    def gains(self) -> dict[Entry, Difference]:
        """Each choice with its gain over the best fixed route. A method without an interval is no choice."""
        offered = filter(self._is_offered, self.board.entries)
        gains = {entry: self.board.compare(entry, self.board.best).gain for entry in offered}
        return {entry: gain for entry, gain in gains.items() if gain.has_interval}

    @cached_property
    def measure(self) -> str | None:
        """What the choices are priced in, if anything: two models' tokens or calls are not comparable."""
        measure = best_measure(self.board.summary.loc[[entry.name for entry in self.gains]])
        return measure if measure == "cost" or self.has_one_model else None

    def spend(self, entry: Entry) -> float:
        return tidy(self.board.summary[self.measure][entry.name]) if self.measure else 0.0

    def saves(self, entry: Entry, rival: Entry) -> bool:
        return self.spend(entry) < (1 - _NOTABLE_SAVING) * self.spend(rival)

    def ranked(self, *kinds: str) -> list[Entry]:
        """The choices of these kinds, most accurate first; of equals, the cheapest, then the simplest."""
        return sorted(
            (entry for entry in self.gains if entry.kind in kinds),
            key=lambda entry: (-tidy(self.gains[entry].mean), self.spend(entry), KINDS.index(entry.kind)),
        )

    @cached_property
    def contenders(self) -> list[Entry]:
        """The choices that may be recommended, most accurate first. Training picks among a curve's points."""
        return [entry for entry in self.ranked(*KINDS) if not self.is_picked_on_test(entry)]

    @cached_property
    def recommended(self) -> Entry:
        """The most accurate choice that clearly beats the best fixed route or is cheaper; else that route."""
        best = self.board.best
        return next(
            entry
            for entry in self.contenders
            if entry is best or self.gains[entry].low > 0 or self.spend(entry) < self.spend(best)
        )

    def _cheapest_near(self, rival: Entry) -> Entry | None:
        """The cheapest choice that is not clearly behind `rival`, if it saves on the recommended one."""
        for entry in sorted(self.ranked(*KINDS), key=self.spend):
            if not self.saves(entry, self.recommended):
                break
            if entry is rival or self.board.compare(entry, rival).gain.high >= 0:
                return entry
        return None

    @cached_property
    def cheapest(self) -> Entry | None:
        """The cheapest choice within noise of the recommended one, at any point of any curve."""
        return self._cheapest_near(self.recommended)

    @cached_property
    def thrifty(self) -> Entry | None:
        """The cheapest choice within noise of the best fixed route, if it also saves on that route."""
        found = self._cheapest_near(self.board.best)
        return found if found and self.saves(found, self.board.best) else None

    @property
    def named(self) -> list[Entry]:
        """The recommended choice, and a cheaper one if there is any within noise."""
        if self.board.best not in self.gains:
            return []
        return list(filter(None, (self.recommended, self.cheapest or self.thrifty)))

    def rival_of(self, entry: Entry) -> Entry | None:
        """What a choice is set against: the best fixed route, and for that route, the next best."""
        if entry is not self.board.best:
            return self.board.best
        return next((route for route in self.ranked("fixed") if route is not entry), None)

    def by_language(self, entry: Entry) -> dict[str, Comparison]:
        """A choice against its rival in each language. It is empty if there is only one language."""
        rival = self.rival_of(entry)
        if rival is None or len(self.board.by_language.columns) == 1:
            return {}
        if entry not in self._by_language:
            self._by_language[entry] = compare_by_language(self.board.results, entry.name, rival.name)
        return self._by_language[entry]

    @property
    def featured(self) -> Entry | None:
        """The router, point or rule that a reader is most likely to use."""
        return next((each for each in (*self.named, *self.ranked("router", "untrained")) if each.run), None)


def _full_name(study: Study, run: Run, topic: Topic) -> str:
    """A router's label, with its model and its training data where those are not the topic's."""
    model, dataset = run.source
    is_own = run in study.runs_on(topic) and model == run.model
    owner = "" if is_own else f" of {brief(model)}"
    return study.label(run) + owner + ("" if dataset == topic.dataset else f" from {dataset}")


def _among_routers(study: Study, topic: Topic, runs: list[Run], languages: frozenset[str]) -> Choices:
    """The choices on the test questions of one router, which the other routers join if they share them.

    That router is of the topic's own models and dataset if any is, and then has the most test questions.
    """
    tested: dict[Run, pd.DataFrame] = {}
    for run in runs:
        rows = study.results(run, topic.dataset).rows("router")
        tested[run] = rows[rows["language"].isin(languages)]
    sizes = {run: len(rows.drop_duplicates(["language", "question"])) for run, rows in tested.items()}
    own = study.runs_on(topic)
    first = max(runs, key=lambda run: (run in own, run.source[1] == topic.dataset, sizes[run]))
    joined = [first]
    for run in runs:
        is_other = run is not first and covers(tested[run], tested[first])
        if is_other and all(scored_alike(study, run, each, topic.dataset) for each in joined):
            joined.append(run)
    names = {run: _full_name(study, run, topic) for run in joined}
    board = scoreboard(study, topic, counted(sizes[first], "test question"), tested[first], names)
    is_partial = languages != compared_languages(study, topic)
    elsewhere = [run for run in runs if run in own and run not in joined]
    return Choices(board, len(study.topics[topic]) == 1, is_partial, elsewhere)


def _choices_on(study: Study, topic: Topic) -> Iterator[Choices]:
    """Those in all of a topic's languages, and those in each smaller set that a router was tested in.

    Routers over only some of the topic's models take part in the first.
    """
    models, everywhere = study.topics[topic], compared_languages(study, topic)
    by_languages: dict[frozenset[str], list[Run]] = {everywhere: []}
    for run in study.routers:
        is_relevant = topic.dataset in run.metrics and set(run.models) <= set(models)
        if is_relevant and study.is_comparable(run) and not study.is_experiment(run):
            languages = everywhere.intersection(run.metrics[topic.dataset]["languages"])
            if languages and (languages == everywhere or run in study.runs_on(topic)):
                by_languages.setdefault(languages, []).append(run)
    for languages, runs in by_languages.items():
        if runs:
            yield _among_routers(study, topic, runs, languages)
        elif board := stored_board(study, topic):
            yield Choices(board, len(models) == 1)


@lru_cache(maxsize=1)
def choices_of(study: Study) -> dict[Topic, list[Choices]]:
    """By topic, the choices that the verdicts and the sections share. A topic without scores has none."""
    return {topic: list(_choices_on(study, topic)) for topic in study.topics}
