"""Methods side by side on the same questions, and the one best fixed route that all are measured against."""

from collections import Counter, defaultdict
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache, reduce

import pandas as pd

from polyroute.report.methods import KINDS, Method, TestedRouter, best_of, stored_method
from polyroute.report.statistics import MIN_QUESTIONS
from polyroute.report.study import ResultSet, Study
from polyroute.report.wording import counted, route_list

# A route joins a comparison if it answered this share of its questions, since a few requests may fail.
_COVERED_SHARE = 0.9
# Languages with too few questions for an interval are left out, if together they hold under this share.
_STRAY_SHARE = 0.1


def _covers(method: Method, questions: pd.Index) -> bool:
    return bool(questions.isin(method.rows.index).mean() >= _COVERED_SHARE)


@dataclass(frozen=True)
class Comparison:
    """Fixed routes and routers on one `test_set`. The routes `left_out` answered too little of it."""

    result_set: ResultSet
    test_set: str
    fixed: list[Method]
    best: Method
    routers: list[TestedRouter] = field(default_factory=list)
    left_out: list[Method] = field(default_factory=list)

    @property
    def place(self) -> dict[str, str]:
        return {"model": self.result_set.model, "dataset": self.result_set.dataset, "test_set": self.test_set}

    @cached_property
    def methods(self) -> list[Method]:
        """In the order of the tables. Routers over the same routes share their baselines."""
        shared: dict[tuple[str, frozenset[tuple[str, str]]], Method] = {}
        for tested in self.routers:
            for name, method in tested.baselines.items():
                shared.setdefault((name, frozenset(route.place for route in method.routes)), method)
        versions, baselines = Counter(name for name, _ in shared), {}
        for method in shared.values():
            routes = [route.name for route in method.routes]
            # Scripts know the oracle and the best per language by names that always list the routes.
            lists_routes = versions[method.name] > 1 or method.kind in ("oracle", "per_language")
            name = method.name
            if lists_routes and routes != ["native", "translate"]:
                name += f" ({route_list(routes)})"
            while name in baselines:
                name += "*"
            baselines[name] = replace(method, name=name)
        found = [*self.fixed, *baselines.values(), *(tested.router for tested in self.routers)]
        return sorted(found, key=lambda method: KINDS.index(method.kind))

    def best_for(self, tested: TestedRouter) -> Method:
        """`best`, unless the router itself draws on a better route that cannot be served."""
        unservable = [method for method in tested.fixed if not method.servable]
        return max([self.best, *unservable], key=lambda method: method.accuracy)


@dataclass(frozen=True)
class Comparisons:
    """Every comparison of a study. Verdicts, tables and figures all take their best fixed route from here."""

    study: Study
    _stored: dict[tuple[ResultSet, frozenset[str]], Comparison | None] = field(default_factory=dict)

    @cached_property
    def _routes(self) -> dict[ResultSet, list[Method]]:
        return {
            each: [stored_method(self.study, route, each.dataset) for route in self.study.routes(each)]
            for each in self.study.result_sets
        }

    def languages(self, result_set: ResultSet) -> frozenset[str]:
        """Those in which every model has scores, and two routes at least if any language has two.

        A few stray questions would weigh as much as any other language, so theirs is left out.
        """
        models: dict[str, list[str]] = defaultdict(list)
        sizes: dict[str, int] = {}
        for method in self._routes[result_set]:
            for language, size in method.sizes.items():
                models[language].append(method.routes[0].model)
                sizes[language] = max(size, sizes.get(language, 0))
        shared = [code for code, own in models.items() if len(own) > 1 and {*own} == {*result_set.models}]
        languages = frozenset(shared or models)
        stray = {code for code in languages if sizes[code] < MIN_QUESTIONS}
        is_minor = sum(map(sizes.__getitem__, stray)) < _STRAY_SHARE * sum(map(sizes.__getitem__, languages))
        return languages - stray if is_minor else languages

    def stored(self, result_set: ResultSet, languages: Collection[str] | None = None) -> Comparison | None:
        """The fixed routes on their stored responses, in some languages or all. None if none has a score."""
        everywhere = self.languages(result_set)
        key = result_set, everywhere if languages is None else everywhere.intersection(languages)
        if key not in self._stored:
            self._stored[key] = self._compare_stored(*key)
        return self._stored[key]

    def _compare_stored(self, result_set: ResultSet, languages: frozenset[str]) -> Comparison | None:
        """On the questions that the two fullest routes share, so that a small trial narrows nothing."""
        methods = [method.in_languages(languages) for method in self._routes[result_set]]
        if not (methods := [method for method in methods if len(method.rows)]):
            return None
        first, *others = [m.rows.index for m in sorted(methods, key=lambda method: -len(method.rows))]
        shared = next((both for other in others if len(both := first.intersection(other))), first)
        joining = [method for method in methods if _covers(method, shared)]
        common = reduce(pd.Index.intersection, (method.rows.index for method in joining), shared)
        fixed = [method.within(common) for method in joining]
        left_out = [method for method in methods if method not in joining]
        test_set = f"all stored, {counted(len(common), 'question')}"
        return Comparison(result_set, test_set, fixed, best_of(fixed), left_out=left_out)

    @cached_property
    def tested(self) -> list[Comparison]:
        """One for each set of test questions that routers share."""
        study = self.study
        alike: dict[tuple[ResultSet, str, int, str], list[TestedRouter]] = {}
        for group in sorted(study.groups, key=lambda group: study.label(group.newest)):
            run = group.newest
            for dataset in run.metrics:
                tested = TestedRouter(study, group, dataset)
                trained_on = run.source[1]
                domain = "in domain" if dataset == trained_on else f"out of domain, trained on {trained_on}"
                domain += ", outdated" if run.outdated else ""
                # With several seeds, a question weighs as often as it was tested.
                weights = tested.tested.index.value_counts(normalize=True).round(12)
                questions = int(pd.util.hash_pandas_object(weights).sum())
                basis = run.about["fingerprint"] + run.about.get("scoring", "") if tested.stands_alone else ""
                alike.setdefault((study.result_set(run, dataset), domain, questions, basis), []).append(
                    tested
                )
        found: list[Comparison] = []
        for (result_set, domain, *_), routers in alike.items():
            name = f"{domain}, {counted(routers[0].tested.index.nunique(), 'question')}"
            twins = sum(each.result_set == result_set and each.test_set.startswith(name) for each in found)
            found.append(self._compare(result_set, f"{name}, set {twins + 1}" if twins else name, routers))
        return sorted(found, key=lambda comparison: tuple(comparison.place.values()))

    def _compare(self, result_set: ResultSet, test_set: str, routers: list[TestedRouter]) -> Comparison:
        """The routers' own routes, and every other stored one that answered their test questions."""
        questions = routers[0].tested.index
        fixed = {method.place: method for tested in routers for method in tested.fixed}
        stored = None if routers[0].stands_alone else self.stored(result_set, questions.unique("language"))
        if stored is None:
            own_routes = list(fixed.values())
            return Comparison(result_set, test_set, own_routes, best_of(own_routes), routers)
        in_order = {}
        for method in self._routes[result_set]:
            if own := fixed.pop(method.place, None):
                in_order[method.place] = replace(own, name=method.name)
            elif _covers(method, questions):
                rows = method.rows.reindex(questions).dropna(subset="correct")
                in_order[method.place] = replace(method, rows=rows)
        methods = [*in_order.values(), *fixed.values()]
        best = in_order.get(stored.best.place) or best_of(methods)
        return Comparison(result_set, test_set, methods, best, routers)


@lru_cache(maxsize=1)
def comparisons_of(study: Study) -> Comparisons:
    """The one instance that a study's sections share, so that each comparison is made once."""
    return Comparisons(study)
