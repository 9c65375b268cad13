"""Cheap routes first, and a dear one only where it is expected to be worth its price."""

import math
from collections.abc import Callable, Sequence
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt

from polyroute.base.errors import UserError
from polyroute.routes import Route
from polyroute.routing.classifiers.base import Classifier, Constant, Model
from polyroute.routing.classifiers.forecast import Forecast, Forecasting
from polyroute.routing.classifiers.trees import Blend
from polyroute.routing.folds import held_out_folds, random_ranks
from polyroute.routing.policies.base import Rule, TrainingRows, short_list
from polyroute.routing.policies.calibration import AgreementModel
from polyroute.routing.policies.candidates import TEAM_SIZE, cascade_worth, choose_team, one_call_worth
from polyroute.routing.policies.curve import (
    Estimator,
    Goal,
    Plan,
    capped,
    deviations,
    held_out_payoff,
    useful,
)
from polyroute.routing.policies.economy_rule import EconomyRule, OneCallRule, Standing, StepWorth
from polyroute.routing.policies.fixed import Rates, route_order
from polyroute.routing.policies.planner import START, Payoff, Planner, State, Stop, after, possible_moves
from polyroute.routing.policies.promise import Limits, hold_back
from polyroute.routing.policies.verify import Verify
from polyroute.table.batch import Batch, Flags, Floats, LabelledBatch, picked
from polyroute.table.needs import with_needs

DEFAULT_DISAGREEMENT, DEFAULT_CONFIDENCE = 0.1, 0.95
# Planning keeps every row's payoff in every state and at every level, so it samples a larger training set.
_MAX_ROWS = 20_000
# Without a confidence, a language aims this many standard errors inside its tolerance.
_LANGUAGE_MARGIN = 1.0


class Economy(Verify):
    """The rule that meets a `Goal`, with a team of the routes and at most `max_calls` of them per question.

    It aims `margin` standard errors inside a tolerance, or as many as `confidence` takes. It needs no
    fallback, as the best route is a point of its curve. `for_data` sets `team`.
    """

    name: str = "economy"
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    max_disagreement: float | None = Field(default=None, gt=0, lt=1)
    language_tolerance: float | None = Field(default=None, ge=0, lt=100)
    confidence: float | None = Field(default=None, ge=0.5, lt=1)
    max_calls: PositiveInt | None = None
    folds: int = Field(default=3, ge=2)
    margin: float = Field(default=0.25, ge=0)
    fallback: bool = False
    team: list[int] | None = None

    @property
    def goal(self) -> Goal:
        return Goal(tolerance=self.tolerance, max_cost=self.max_cost, max_disagreement=self.max_disagreement)

    @property
    def limits(self) -> Limits:
        by_language = None if self.language_tolerance is None else self.language_tolerance / 100
        overall = self.max_disagreement or DEFAULT_DISAGREEMENT
        return Limits(overall, by_language, self.confidence or DEFAULT_CONFIDENCE)

    def promises(self, data: LabelledBatch) -> bool:
        """Whether its goal is a bound on disagreement, which is the default with a reference route."""
        return data.reference is not None and self.tolerance is None and self.max_cost is None

    def check(self, routes: tuple[str, ...]) -> None:
        self.goal.check()

    def check_labels(self, data: LabelledBatch) -> None:
        if data.reference is not None:  # Cheap routes that always agree, or never, have an answer too.
            return
        if self.max_disagreement is not None:
            dearest = data.batch.routes[np.nan_to_num(data.cost).mean(axis=0).argmax()]
            raise UserError(
                f"policy.max_disagreement needs a route to agree with. Add one, as in reference={dearest}."
            )
        super().check_labels(data)

    def check_data(self, data: LabelledBatch) -> None:
        check_prices(data.batch.routes, data.cost)
        best = route_order(data)[0]
        name, alone = data.batch.routes[best], data.spent_alone("cost")[:, best]
        if not alone.any():
            raise _no_price(f"the best route, {name}, is free", [name])
        if not self._may_ask(data, (best,)):
            raise UserError(
                f"The best route, {name}, reads other routes, so it takes more than policy.max_calls="
                f"{self.max_calls}. Raise that, or leave it out of routes."
            )

    def held_back(self, data: LabelledBatch, seed: int) -> Flags:
        return hold_back(data, seed) if self.promises(data) else super().held_back(data, seed)

    def for_data(self, data: LabelledBatch) -> Self:
        if self.team is not None:
            return self
        candidates = [route for route in range(len(data.batch.routes)) if self._may_ask(data, (route,))]
        if len(candidates) <= TEAM_SIZE:
            return self.replace(team=candidates)
        data = _sampled(data)[0]
        given, cost = [route_order(data)[0]], _relative(data.spent_alone("cost"), data)
        if self.max_calls == 1:
            worth = one_call_worth(data, cost, self._expected_scores(data))
        else:
            worth = cascade_worth(data, cost, self.max_calls or TEAM_SIZE)
        team, price = choose_team(data, candidates, given, worth), cost.mean(axis=0)
        if self.max_cost is not None and 2 * price[team].min() > self.max_cost:
            team = choose_team(data, candidates, [*given, min(candidates, key=price.__getitem__)], worth)
        return self.replace(team=team)

    def suited(self, classifier: Classifier) -> Classifier:
        """The default blend takes a fifth of the trees at five times the rate, which decides as well here."""
        default = Blend()
        if classifier != default:
            return classifier
        return default.replace(trees=default.trees.replace(n_estimators=40, learning_rate=0.25))

    def examples(self, data: LabelledBatch) -> TrainingRows:
        return super().examples(data.only(self._voters(data)))

    def fit_model(self, classifier: Classifier, data: LabelledBatch, seed: int) -> Model:
        reads_responses = self.max_calls != 1
        return Forecasting(
            responses=super().fit_model(classifier, data, seed) if reads_responses else Constant(),
            forecast=Forecast.fit(data.only(self._members(data.batch))),
        )

    def logits(self, model: Model, batch: Batch) -> Floats:
        """A score for each question and route, and then the forecast's columns."""
        members, scores = self._members(batch), np.zeros(batch.answers.shape)
        scores[:, members] = super().logits(model, batch.only(members))
        return np.hstack([scores, model.forecast(batch)]) if isinstance(model, Forecasting) else scores

    def objective(self, logits: Floats, data: LabelledBatch) -> float:
        """The accuracy within `max_cost`, or else the share of the best route's cost that is saved."""
        rule = self.rule(logits, data)
        return rule.plan.accuracy if self.max_cost else 1 - rule.plan.cost

    def rule(self, logits: Floats, data: LabelledBatch) -> EconomyRule:
        if self.team is None:
            return self.for_data(data).rule(logits, data)
        data, rows = _sampled(data)
        logits, voters = logits[rows], self._voters(data)
        rule = (OneCallRule if self.max_calls == 1 else EconomyRule)(
            agreement=AgreementModel.fit(logits[:, voters], data.only(voters)),
            goal=Goal(max_disagreement=self.limits.overall) if self.promises(data) else self.goal,
            curve=[],
            steps=[],
            languages=sorted(set(data.batch.languages)),
            accuracy=Rates.fit(data.batch.by_kind(data.correct), data.batch.languages),
            team=self.team,
            best=route_order(data)[0],
            follows_best=data.reference is not None,
        )
        standing = rule.standings(data.batch, logits)
        rule = self._planned(rule, self._planner(rule, standing, data), data)
        if self.promises(data):  # Its curve is settled on the questions that were held back.
            return rule
        rule.goal.pick(rule.curve)  # Raises if no rule is that cheap.
        return _finished(rule.replace(curve=useful(rule.curve)), data.batch, standing)

    def certify(self, rule: Rule, model: Model, data: LabelledBatch, held: Flags, seed: int) -> Rule:
        if not (self.promises(data) and isinstance(rule, EconomyRule)):
            return rule
        logits = self.logits(model, data.batch)
        rule = self.limits.certify(rule, logits[held], data, held, seed)
        return _finished(rule, data.batch, rule.standings(data.batch, logits))

    def _members(self, batch: Batch) -> list[int]:
        return self.team or list(range(len(batch.routes)))

    def _voters(self, data: LabelledBatch) -> list[int]:
        return [route for route in self._members(data.batch) if route != data.reference]

    def _may_ask(self, data: LabelledBatch, state: State) -> bool:
        return self.max_calls is None or _asked(state, data.batch).sum() <= self.max_calls

    def _expected_scores(self, data: LabelledBatch) -> Floats:
        """Each route's score on each question, as forecast from the other folds."""
        expected = np.tile(data.correct.mean(axis=0), (len(data), 1))
        for held in held_out_folds(data, self.folds, seed=0):
            if not held.all():
                expected[held] += Forecast.fit(data.take(~held))(data.batch.take(held))[:, :-1]
        return expected

    def _planner(
        self, rule: EconomyRule, standing: Callable[[State], Standing], data: LabelledBatch
    ) -> Planner:
        moves = possible_moves(data, rule.candidates, lambda state: self._may_ask(data, state))
        cost, stops = _relative(data.cost, data), {}
        for state in dict.fromkeys([START, *(after(*move) for move in moves)]):
            known, choice = standing(state)
            values = known, picked(data.correct, choice), cost @ _asked(state, data.batch)
            stops[state] = Stop(*(each.astype(np.float32) for each in values))
        return Planner(moves, stops, len(rule.languages)).refined()

    def _planned(self, rule: EconomyRule, planner: Planner, data: LabelledBatch) -> EconomyRule:
        """The rule with its steps, its languages' levels, and a plan for each level and fixed route."""
        assert rule.best is not None
        weights = planner.fit()
        fitted, held_out = planner.follow(weights), held_out_payoff(planner, data, self.folds)
        alone = Payoff(*map(data.batch.by_kind, (data.correct, _relative(data.spent_alone("cost"), data))))
        best, fixed, highest = Payoff(*(values[:, [rule.best]] for values in alone)), rule.candidates, None
        estimator = Estimator(data, best, self._team_margin(len(data.batch.routes)))
        if self.language_tolerance is not None and not self.promises(data):
            margin = self._margin(len(rule.languages), _LANGUAGE_MARGIN)
            highest = estimator.language_levels(fitted, held_out, self.language_tolerance, margin)
            by_question = [highest[language] for language in data.batch.languages]
            fitted, held_out = (capped(each, best, by_question) for each in (fitted, held_out))
            fixed = [rule.best]  # No language can be held back from another fixed route.
        own = Payoff(*(values[:, fixed] for values in alone))
        curve = [
            *estimator.fixed(fixed, own, rule.best, self._margin(4 * len(data.batch.routes), self.margin)),
            *estimator.learned(fitted, held_out),
        ]
        steps = [
            StepWorth(
                asked=list(state), route=route, weights=dict(enumerate(own.T.astype(float).round(7).tolist()))
            )
            for (state, route), own in weights.items()
        ]
        return rule.replace(steps=steps, curve=curve, highest_levels=highest)

    def _team_margin(self, routes: int) -> float:
        """The margin of a team that was picked from so many routes, on the questions that estimate its loss.

        That flatters it by about the expected luck of the luckiest of the whole teams that the routes make.
        """
        luck = deviations(1 / (1 + max(1, routes // TEAM_SIZE)))
        return self._margin(math.ceil(routes / TEAM_SIZE), self.margin + luck)

    def _margin(self, claims: int, default: float) -> float:
        """The standard errors that each of so many claims needs, for all to hold with the confidence.

        With a tolerance by language, the languages and the overall loss have half of the risk each.
        """
        if self.confidence is None:
            return default
        return deviations((1 - self.confidence) / claims / (1 if self.language_tolerance is None else 2))


def _sampled(data: LabelledBatch) -> tuple[LabelledBatch, Flags]:
    if len(data) <= _MAX_ROWS:
        return data, np.ones(len(data), bool)
    rows = random_ranks(data, seed=0) % (1 + len(data) // _MAX_ROWS) == 0
    return data.take(rows), rows


def _asked(state: State, batch: Batch) -> Flags:
    return with_needs(np.isin(range(len(batch.routes)), state), batch.needs)


def _relative(cost: Floats, data: LabelledBatch) -> Floats:
    """Costs as shares of the best route's mean."""
    return cost / (data.batch.by_kind(data.spent_alone("cost"))[:, route_order(data)[0]].mean() or 1)


def _finished(rule: EconomyRule, batch: Batch, standing: Callable[[State], Standing]) -> EconomyRule:
    """The rule with each plan's shares of answers, and only the weights of the levels that it can be at."""
    curve: list[Plan] = []
    for plan, (choice, _) in zip(rule.curve, rule.replay(rule.curve, batch, standing), strict=True):
        shares = np.bincount(choice, minlength=len(batch.routes)) / len(batch)
        curve.append(plan.replace(chosen=shares.round(4).tolist()))
    levels = {plan.level for plan in curve}.union((rule.highest_levels or {}).values())
    steps = [
        step.replace(weights={level: own for level, own in step.weights.items() if level in levels})
        for step in rule.steps
    ]
    return rule.replace(curve=curve, steps=steps)


def check_prices(routes: Sequence[str], cost: Floats) -> None:
    """Raise a `UserError` unless every response has a cost, by [question, route], and some are not free."""
    if unpriced := [route for route, own in zip(routes, cost.T, strict=True) if np.isnan(own).any()]:
        raise _no_price(f"some responses of {short_list(unpriced)} have no recorded cost", unpriced)
    if not cost.any():
        raise _no_price("every route is free", list(routes))


def _no_price(reason: str, routes: list[str]) -> UserError:
    names = dict.fromkeys(
        route.model or route.strategy for route in (Route.parse(name, "") for name in routes)
    )
    per_call = ",".join(f"{name}:0.001" for name in names)
    per_token = f"{next(iter(names))}:{{input:2,output:8}}"
    return UserError(
        f"policy=economy needs prices, and {reason}. Give each model's or route's price in dollars per call, "
        f'as in "prices={{{per_call}}}", or per million tokens, as in "prices={{{per_token}}}".'
    )
