"""Always one route, or one per language: the baselines, and where `retry` starts."""

from typing import Self

import numpy as np

from polyroute.base.components import Component
from polyroute.routes import best_route
from polyroute.routing.folds import gains, held_out_folds
from polyroute.routing.policies.base import Rule, View, one_hot
from polyroute.table.batch import Flags, Floats, LabelledBatch, Names, picked

# A language's rates start from this many questions at the overall rates.
_PRIOR_QUESTIONS = 10


def best_first(*scores: Floats) -> list[int]:
    """The routes from the highest score down. Later scores break ties, and then the routes' own order."""
    return np.lexsort([-score.round(9) for score in reversed(scores)]).tolist()


def route_order(data: LabelledBatch) -> list[int]:
    """The best route, which is the reference if there is one, and the others from the most accurate down."""
    accuracy = data.batch.by_kind(data.correct).mean(axis=0)
    best = best_route(accuracy.tolist()) if data.reference is None else data.reference
    return [best, *(route for route in best_first(accuracy) if route != best)]


class Rates(Component):
    """A rate per route, by language. A language that training never saw gets the overall ones."""

    overall: list[float]
    by_language: dict[str, list[float]]

    @classmethod
    def fit(cls, outcomes: Floats, languages: Names, trials: Floats | None = None) -> Self:
        """The rates of `outcomes` per `trials`, which are one per question by default."""
        trials = np.ones(outcomes.shape) if trials is None else trials
        overall = (outcomes.sum(axis=0) + 0.5) / (trials.sum(axis=0) + 1)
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
        overall = correct.mean(axis=0)
        by_language = {
            code: best_first(correct[languages == code].mean(axis=0), overall)[0]
            for code in (sorted(set(languages)) if per_language else ())
        }
        if data.reference is not None:
            by_language = {}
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
        """Its own route leads those that were asked only for that route to read."""
        return self.confidence(view) + self.wanted(view)

    def describe(self, routes: tuple[str, ...]) -> str:
        others = [
            f"{routes[route]} for {code}" for code, route in self.by_language.items() if route != self.default
        ]
        if others:
            return f"{', '.join(others)}, otherwise {routes[self.default]}"
        return f"always {routes[self.default]}"


def safest(data: LabelledBatch, folds: int, margin: float) -> tuple[Fixed, Floats]:
    """The best route, or each language's if that holds up on held-out questions; and its scores there."""
    fixed = Fixed.fit(data, per_language=False)
    always, by_language = data.correct[:, fixed.default], data.correct[:, fixed.default].copy()
    for held in held_out_folds(data, folds, seed=0):
        if not held.all():
            choice = Fixed.fit(data.take(~held), per_language=True).routes(data.batch.languages[held])
            by_language[held] = picked(data.correct[held], choice)
    if gains(by_language, always, data, margin):
        return Fixed.fit(data, per_language=True), by_language
    return fixed, always
