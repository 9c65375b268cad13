"""Among fixed routes, untrained rules, routers and their curves: the most accurate, and the cheap choices."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache

import pandas as pd

from polyroute.report.comparisons import Comparison, Comparisons, comparisons_of
from polyroute.report.frontier import best_measure
from polyroute.report.methods import KINDS, Method, TestedRouter
from polyroute.report.runs import TrainedRun
from polyroute.report.statistics import Lead
from polyroute.report.study import ResultSet, Study
from polyroute.report.wording import tidy

# A smaller saving is not worth another choice.
NOTABLE_SAVING = 0.05


@dataclass(frozen=True)
class Contest:
    """`stored` has the fixed routes, and `tested` the routers. `is_partial` means in only some languages."""

    stored: Comparison
    tested: list[TestedRouter]
    is_partial: bool = False
    _leads: dict[tuple[Method, Method], Lead] = field(default_factory=dict)
    _language_leads: dict[Method, dict[str, Lead]] = field(default_factory=dict)

    @cached_property
    def routers(self) -> dict[Method, TestedRouter]:
        """All that a saved router can serve, in the contest's languages: itself, its points and its rules."""
        languages, rules_seen = self.stored.best.by_language.index, set()
        found: dict[Method, TestedRouter] = {}
        for tested in self.tested:
            offered = [] if tested.run.is_overstated else [tested.router, *tested.picked_points]
            for rule in (method for method in tested.baselines.values() if method.setting):
                if (key := (rule.name, frozenset(route.place for route in rule.routes))) not in rules_seen:
                    rules_seen.add(key)
                    offered.append(rule)
            found |= {method.in_languages(languages): tested for method in offered if method.servable}
        return found

    def as_scored(self, rival: Method, method: Method) -> Method:
        """A fixed route as the run of `method` scored it, so that one reader judged both."""
        is_own = rival.kind == "fixed" and method in self.routers
        return self.routers[method].as_scored(rival) if is_own else rival

    def lead(self, method: Method, rival: Method) -> Lead:
        if (method, rival) not in self._leads:
            self._leads[method, rival] = method.lead_over(self.as_scored(rival, method))
        return self._leads[method, rival]

    @cached_property
    def gains(self) -> dict[Method, Lead]:
        """The choices, each with its lead over the best fixed route. One without an interval is no choice."""
        choices = [*(method for method in self.stored.fixed if method.servable), *self.routers]
        leads = {method: self.lead(method, self.stored.best) for method in choices}
        return {method: lead for method, lead in leads.items() if not math.isnan(lead.low)}

    @cached_property
    def measure(self) -> str | None:
        """What the choices are priced in, if anything: two models' tokens or calls differ in worth."""
        measure = best_measure(pd.DataFrame(method.usage for method in self.gains))
        return measure if measure == "cost" or len(self.stored.result_set.models) == 1 else None

    def spend(self, method: Method) -> float:
        return tidy(method.usage[self.measure]) if self.measure else 0.0

    def saves(self, method: Method, rival: Method) -> bool:
        return self.spend(method) < (1 - NOTABLE_SAVING) * self.spend(rival)

    def ranked(self, *kinds: str) -> list[Method]:
        """The choices of these kinds, most accurate first; of equals, the cheapest, then the simplest."""
        return sorted(
            (method for method in self.gains if method.kind in kinds),
            key=lambda method: (-tidy(self.gains[method].mean), self.spend(method), KINDS.index(method.kind)),
        )

    @cached_property
    def most_accurate(self) -> Method:
        return self.ranked(*KINDS)[0]

    def cheapest_near(self, rival: Method) -> Method:
        """The cheapest choice that is not clearly behind `rival`."""
        if self.measure is None:
            return rival
        by_price = sorted(self.ranked(*KINDS), key=self.spend)
        return next(method for method in by_price if method is rival or self.lead(method, rival).high >= 0)

    @cached_property
    def cheapest(self) -> Method:
        return self.cheapest_near(self.most_accurate)

    @cached_property
    def thrifty(self) -> Method | None:
        """The cheapest choice within noise of the best fixed route, if it saves more than `cheapest` does."""
        best = self.stored.best
        found = self.cheapest_near(best)
        return found if self.saves(found, best) and self.saves(found, self.cheapest) else None

    @cached_property
    def recommended(self) -> Method:
        """The most accurate choice that clearly beats the best fixed route, or is cheaper; else that."""
        best = self.stored.best
        return next(
            method
            for method in self.ranked(*KINDS)
            if method is best or self.gains[method].low > 0 or self.spend(method) < self.spend(best)
        )

    @property
    def named(self) -> list[Method]:
        """The choices that the verdict spells out, with the recommended one first."""
        if not self.gains or not self.stored.best.servable:
            return []
        return list(
            dict.fromkeys(filter(None, (self.recommended, self.most_accurate, self.cheapest, self.thrifty)))
        )

    def rival_of(self, method: Method) -> Method | None:
        """What a choice is set against: the best fixed route, and that against the next best."""
        if method is not self.stored.best:
            return self.stored.best
        return next((route for route in self.ranked("fixed") if route is not method), None)

    def language_leads(self, method: Method) -> dict[str, Lead]:
        """Its lead over `rival_of` it in each language."""
        if method not in self._language_leads:
            rival = self.rival_of(method)
            self._language_leads[method] = (
                method.leads_by_language(self.as_scored(rival, method)) if rival else {}
            )
        return self._language_leads[method]

    def run_of(self, method: Method) -> TrainedRun | None:
        """The run whose router serves it."""
        return self.routers[method].run if method in self.routers else None

    @property
    def featured(self) -> TrainedRun | None:
        """The run of the router that a reader is most likely to use."""
        return next(filter(None, map(self.run_of, (*self.named, *self.ranked("router", "untrained")))), None)


def contests(comparisons: Comparisons, result_set: ResultSet) -> Iterator[Contest]:
    """One in all the set's languages, and one in each smaller group of them that a router was tested on.

    Routers over only some of the set's models take part in the first.
    """
    entrants = [
        tested
        for each in comparisons.tested
        if each.result_set.dataset == result_set.dataset and {*each.result_set.models} <= {*result_set.models}
        for tested in each.routers
        if not (tested.stands_alone or comparisons.study.is_experiment(tested.run))
    ]
    everywhere = comparisons.languages(result_set)
    by_languages: dict[frozenset[str], list[TestedRouter]] = {everywhere: []}
    for tested in entrants:
        languages = everywhere.intersection(tested.router.by_language.index)
        if languages == everywhere or result_set.includes(tested.run):
            by_languages.setdefault(languages, []).append(tested)
    for languages, routers in by_languages.items():
        if stored := comparisons.stored(result_set, languages):
            yield Contest(stored, routers, is_partial=languages != everywhere)


@lru_cache(maxsize=1)
def contests_of(study: Study) -> dict[ResultSet, list[Contest]]:
    """The contests that a study's verdicts and sections share."""
    return {each: list(contests(comparisons_of(study), each)) for each in study.result_sets}
