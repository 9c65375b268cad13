"""The one-line rules that a router must beat, and falls back to."""

from typing import Self

import numpy as np

from polyroute.routing.policies.base import Rule, View, one_hot, play
from polyroute.routing.policies.fixed import Fixed, Rates, route_order, smoothed_rate
from polyroute.table.batch import Flags, Floats, LabelledBatch, picked
from polyroute.table.needs import Needs, with_needs

# `agreement` counts a route as cheap up to this share of the best route's cost.
_CHEAP_SHARE = 1 / 4


class Retry(Fixed):
    """Starts as `Fixed` does, and goes on in `order` until an answer is plausible.

    `accuracy` is that of each route's plausible answers, and `retried_accuracy` that of whatever is chosen
    after the first route gave none.
    """

    order: list[int]
    retried_accuracy: float
    asks_one = False

    @classmethod
    def after(cls, first: Fixed, data: LabelledBatch) -> Self:
        """Fit the rule that starts with the routes of `first`."""
        batch = data.batch
        all_routes = np.ones(len(batch.routes), bool)
        plausible = View.of_batch(batch, np.zeros(data.correct.shape), all_routes).details.plausible
        right, trials = batch.by_kind(data.correct * plausible), batch.by_kind(plausible.astype(float))
        rule = cls(
            default=first.default,
            by_language=first.by_language,
            accuracy=Rates.fit(right, batch.languages, trials),
            order=route_order(data),
            retried_accuracy=0.0,
        )
        is_retried = ~picked(plausible, first.routes(batch.languages))
        outcomes = picked(data.correct, play(rule, batch).choice)[is_retried]
        return rule.replace(retried_accuracy=smoothed_rate(outcomes.sum(), len(outcomes)))

    @classmethod
    def fit(cls, data: LabelledBatch, per_language: bool) -> Self:
        return cls.after(Fixed.fit(data, per_language), data)

    def _precedence(self, view: View) -> Floats:
        """Return a number from 0 to below 1 by [question, route]. The route to ask first has the highest."""
        width = len(self.order)
        turn = np.where(super().wanted(view), 0, 1 + np.argsort(self.order))
        return (width - turn) / (width + 1)

    def wanted(self, view: View) -> Flags:
        has_failed = view.asked & ~view.details.plausible
        return one_hot(np.where(has_failed, -1, self._precedence(view)).argmax(axis=1), len(self.order))

    def ranking(self, view: View) -> Floats:
        """Rank routes by: having a plausible answer, having any answer, then their order."""
        return self._precedence(view) + view.parsed + view.details.plausible

    def confidence(self, view: View) -> Floats:
        has_failed = view.asked & ~view.details.plausible
        first_failed = (super().wanted(view) & has_failed).any(axis=1, keepdims=True)
        return np.where(first_failed, self.retried_accuracy, super().confidence(view))


class Majority(Rule):
    """A plain vote of all routes. A tie goes to the lowest of `places`, which samples of one kind share."""

    places: list[int]
    reads = "nothing"

    def wanted(self, view: View) -> Flags:
        return ~view.asked

    def confidence(self, view: View) -> Floats:
        return self._votes(view) / view.votes.sum(axis=1, keepdims=True).clip(min=1)

    def ranking(self, view: View) -> Floats:
        return self._votes(view) - np.array(self.places) / len(self.places)

    @staticmethod
    def _votes(view: View) -> Floats:
        return (view.details.agrees & view.votes[:, None, :]).sum(axis=2)


class Agreement(Rule):
    """Asks two cheap routes, and the best one unless they give the same answer.

    `accuracy` is that of their shared answer, and of the best route's otherwise.
    """

    cheap: tuple[int, int]
    best: int
    accuracy: tuple[float, float] = (0.5, 0.5)
    reads = "nothing"

    @classmethod
    def fit(cls, data: LabelledBatch) -> Self | None:
        """Fit it with the two most accurate cheap routes, or else with the two cheapest.

        Returns None unless two routes are known to be cheaper than the best.
        """
        best, *others = route_order(data)
        price = data.spent_alone("cost").mean(axis=0)
        cheaper = [route for route in others if price[route] < price[best]]
        if len(cheaper) < 2:
            return None
        # All cheap routes tie, and so keep their order by accuracy.
        cheap_price = _CHEAP_SHARE * price[best]
        first, second, *_ = sorted(cheaper, key=lambda route: max(price[route], cheap_price))
        rule = cls(cheap=(first, second), best=best)
        choice = play(rule, data.batch).choice
        scores = picked(data.correct, choice)
        agreed, escalated = scores[choice != best], scores[choice == best]
        return rule.replace(accuracy=[smoothed_rate(each.sum(), len(each)) for each in (agreed, escalated)])

    @property
    def routes_in_use(self) -> list[int]:
        return sorted([*self.cheap, self.best])

    def _agree(self, view: View) -> Flags:
        return view.details.agrees[:, self.cheap[0], self.cheap[1]]

    def wanted(self, view: View) -> Flags:
        wanted = np.zeros_like(view.asked)
        wanted[:, self.cheap] = True
        wanted[:, self.best] = view.asked[:, self.cheap].all(axis=1) & ~self._agree(view)
        return wanted

    def confidence(self, view: View) -> Floats:
        return np.where(self._agree(view), *self.accuracy)[:, None] * view.asked

    def ranking(self, view: View) -> Floats:
        """Rank the best route first unless the cheap ones agree, and those two in their order."""
        ranking = np.zeros(view.asked.shape)
        ranking[:, self.cheap] = 2, 1
        ranking[:, self.best] = 3 * ~self._agree(view)
        return ranking


def fit_baselines(data: LabelledBatch) -> dict[str, Rule]:
    """Return the untrained rules by name. They take only the routes' order and prices from the data."""
    kinds = data.batch.kinds
    best_kinds_first = [kinds[route] for route in route_order(data)]
    rules: dict[str, Rule] = {
        "retry": Retry.fit(data, per_language=False),
        "majority": Majority(places=[best_kinds_first.index(kind) for kind in kinds]),
    }
    if agreement := Agreement.fit(data):
        rules["agreement"] = agreement
    return rules


def routes_in_use(rule: Rule, width: int, needs: Needs) -> list[int]:
    """Return the routes that a rule can ask: those of its own `routes_in_use`, or else all `width`."""
    wanted = getattr(rule, "routes_in_use", range(width))
    return np.flatnonzero(with_needs(np.isin(range(width), wanted), needs)).tolist()
