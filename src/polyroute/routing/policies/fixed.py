"""Always one route, or one per language: the baselines, and where `retry` starts."""

from typing import Any, Self

import numpy as np

from polyroute.base.components import Component
from polyroute.routes import best_route
from polyroute.routing.folds import gains, held_out_folds
from polyroute.routing.policies.base import Rule, View, one_hot
from polyroute.table.batch import Flags, Floats, LabelledBatch, Names, picked

# A language's rates are shrunk toward the overall rates, which count as this many of its questions.
_PRIOR_QUESTIONS = 10


def best_first(*scores: Floats) -> list[int]:
    """Return the routes from the highest score down. Later scores break ties, and then the routes' order."""
    return np.lexsort([-score.round(9) for score in reversed(scores)]).tolist()


def route_order(data: LabelledBatch) -> list[int]:
    """Return the best route, which is the reference if there is one, and then the others by accuracy."""
    accuracy = data.batch.by_kind(data.correct).mean(axis=0)
    is_model = [route != data.batch.student for route in range(len(accuracy))]
    best = best_route(accuracy.tolist(), is_model) if data.reference is None else data.reference
    return [best, *(route for route in best_first(accuracy) if route != best)]


def smoothed_rate(successes: Any, trials: Any) -> Any:
    """Return a rate with half a success and half a failure added, so that it is never 0, 1 or undefined."""
    return (successes + 0.5) / (trials + 1)


class Rates(Component):
    """A rate per route, by language. A language that training never saw gets the overall ones."""

    overall: list[float]
    by_language: dict[str, list[float]]

    @classmethod
    def fit(cls, outcomes: Floats, languages: Names, trials: Floats | None = None) -> Self:
        """Fit the rates of `outcomes` per `trials`, which are one per question by default."""
        trials = np.ones(outcomes.shape) if trials is None else trials
        overall = smoothed_rate(outcomes.sum(axis=0), trials.sum(axis=0))
        by_language = {}
        for code in sorted(set(languages)):
            own = languages == code
            successes = outcomes[own].sum(axis=0) + _PRIOR_QUESTIONS * overall
            by_language[code] = (successes / (trials[own].sum(axis=0) + _PRIOR_QUESTIONS)).tolist()
        return cls(overall=overall.tolist(), by_language=by_language)

    def only(self, routes: list[int]) -> Self:
        by_language = {code: [own[route] for route in routes] for code, own in self.by_language.items()}
        return self.replace(overall=[self.overall[route] for route in routes], by_language=by_language)

    def of(self, languages: Names) -> Floats:
        return np.array([self.by_language.get(language, self.overall) for language in languages])


class Fixed(Rule):
    """Asks the route of the question's language, or else `default`, and no other."""

    default: int
    by_language: dict[str, int] = {}
    accuracy: Rates
    reads = "nothing"
    asks_one = True

    @classmethod
    def fit(cls, data: LabelledBatch, per_language: bool) -> Self:
        languages, correct = data.batch.languages, data.batch.by_kind(data.correct)
        by_language = {}
        if per_language and data.reference is None:
            overall = correct.mean(axis=0)
            for code in sorted(set(languages)):
                by_language[code] = best_first(correct[languages == code].mean(axis=0), overall)[0]
        return cls(
            default=route_order(data)[0], by_language=by_language, accuracy=Rates.fit(correct, languages)
        )

    def routes(self, languages: Names) -> np.ndarray:
        return np.array([self.by_language.get(language, self.default) for language in languages], int)

    def wanted(self, view: View) -> Flags:
        return one_hot(self.routes(view.languages), view.asked.shape[1])

    def confidence(self, view: View) -> Floats:
        return self.accuracy.of(view.languages)

    def ranking(self, view: View) -> Floats:
        """Rank its own route above those that were asked only because that route reads them."""
        return self.confidence(view) + self.wanted(view)

    def describe(self, routes: tuple[str, ...]) -> str:
        others = [
            f"{routes[route]} for {code}" for code, route in self.by_language.items() if route != self.default
        ]
        if others:
            return f"{', '.join(others)}, otherwise {routes[self.default]}"
        return f"always {routes[self.default]}"


def best_fixed_rule(data: LabelledBatch, folds: int, margin: float) -> Fixed:
    """Return the best route, or each language's best if that gains `margin` standard errors when held out."""
    overall = Fixed.fit(data, per_language=False)
    overall_scores = data.correct[:, overall.default]
    per_language_scores = overall_scores.copy()
    for held_out in held_out_folds(data, folds, seed=0):
        if not held_out.all():
            rule = Fixed.fit(data.take(~held_out), per_language=True)
            choice = rule.routes(data.batch.languages[held_out])
            per_language_scores[held_out] = picked(data.correct[held_out], choice)
    if gains(per_language_scores, overall_scores, data, margin):
        return Fixed.fit(data, per_language=True)
    return overall
