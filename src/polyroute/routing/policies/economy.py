"""The economy policy: ask cheap routes first, and an expensive one only where it pays.

Training has four steps, each with its own module:

1. `candidates` picks the few routes that work best together.
2. `planner` fits the Q-value of asking each of them next, at many exchange rates between accuracy and cost.
3. `curve` estimates the cost and the loss at each rate, so that a goal can pick one.
4. Without gold, `promise` keeps only the plans that held-out questions show to stay close to the reference.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import Field, PositiveInt

from polyroute.base.errors import UserError
from polyroute.routes import Route
from polyroute.routing.classifiers.base import Classifier, Constant, Model
from polyroute.routing.classifiers.forecast import Forecast, Forecasting
from polyroute.routing.folds import held_out_folds, random_ranks
from polyroute.routing.policies.base import TrainingRows, short_list
from polyroute.routing.policies.calibration import AgreementModel
from polyroute.routing.policies.candidates import (
    MAX_CANDIDATES,
    cascade_utility,
    choose_candidates,
    one_call_utility,
)
from polyroute.routing.policies.curve import CurveEstimator, Goal, Plan, capped, held_out_payoff, undominated
from polyroute.routing.policies.economy_rule import (
    EconomyRule,
    OneCallRule,
    QFunction,
    StoredStates,
    play_plans,
)
from polyroute.routing.policies.fixed import Rates, route_order
from polyroute.routing.policies.planner import (
    START,
    Payoff,
    Planner,
    State,
    Stop,
    Weights,
    after,
    possible_moves,
)
from polyroute.routing.policies.promise import Limits
from polyroute.routing.policies.verify import Verify
from polyroute.stats import deviations
from polyroute.table.batch import STUDENT_COLUMNS, Batch, Flags, Floats, LabelledBatch, picked
from polyroute.table.needs import with_needs

DEFAULT_DISAGREEMENT = 0.1
DEFAULT_CONFIDENCE = 0.95
# By default, a language may lose this many points more than the tolerance. Without gold, it may disagree this
# many times as often as all questions may.
_LANGUAGE_EXTRA_POINTS = 2.0
_LANGUAGE_FACTOR = 2
# Planning keeps every row's payoff in every state and at every level, so it samples a larger training set.
_MAX_ROWS = 20_000
# Without a confidence, a language aims this many standard errors inside its tolerance.
_LANGUAGE_MARGIN = 1.0
# The fixed routes together get only this share of the risk, so that a lucky one is seldom preferred to the
# learned plans, whose smoothed curve is the steadier estimate.
_FIXED_ROUTES_RISK_SHARE = 1 / 4
# Under max_cost, the budget should cover this many calls of the cheapest candidate, to leave room to route.
_CHEAP_CALLS_IN_BUDGET = 2


class Economy(Verify):
    """Fits the rule that meets a `Goal`, with a few candidate routes and at most `max_calls` per question.

    It aims `margin` standard errors inside a tolerance, or as many as `confidence` takes. It needs no
    fallback, because the best route is a point of its curve.
    """

    name: str = "economy"
    tolerance: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    max_cost: float | None = Field(default=None, gt=0, allow_inf_nan=False)
    max_disagreement: float | None = Field(default=None, gt=0, lt=1)
    language_tolerance: float | None = Field(default=None, ge=0, le=100)
    confidence: float | None = Field(default=None, ge=0.5, lt=1)
    max_calls: PositiveInt | None = None
    folds: int = Field(default=3, ge=2)
    margin: float = Field(default=0.25, ge=0)
    fallback: bool = False
    # The candidate routes, under the name that saved routers use. `with_candidates` sets them.
    team: list[int] | None = None

    @property
    def goal(self) -> Goal:
        return Goal(tolerance=self.tolerance, max_cost=self.max_cost, max_disagreement=self.max_disagreement)

    @property
    def limits(self) -> Limits:
        by_language = self.language_points(has_promise=True)
        return Limits(
            overall=self.max_disagreement or DEFAULT_DISAGREEMENT,
            by_language=None if by_language is None else by_language / 100,
            confidence=self.confidence or DEFAULT_CONFIDENCE,
        )

    def language_points(self, has_promise: bool) -> float | None:
        """Return the limit by language that is in force, in points. Under `max_cost` it has no default."""
        points = self.language_tolerance
        if points is None and has_promise:
            points = round(100 * _LANGUAGE_FACTOR * (self.max_disagreement or DEFAULT_DISAGREEMENT), 9)
        elif points is None and self.goal.points is not None:
            points = self.goal.points + _LANGUAGE_EXTRA_POINTS
        return None if points is None or points >= 100 else points

    def promises(self, data: LabelledBatch) -> bool:
        """Whether its goal is a bound on disagreement, which is the default with a reference route."""
        return data.reference is not None and self.tolerance is None and self.max_cost is None

    def check(self, routes: tuple[str, ...]) -> None:
        self.goal.check()

    def check_labels(self, data: LabelledBatch) -> None:
        if data.reference is not None:  # A rule can be fitted even if cheap routes always agree, or never.
            return
        if self.max_disagreement is not None:
            dearest = data.batch.routes[np.nan_to_num(data.cost).mean(axis=0).argmax()]
            raise UserError(
                f"policy.max_disagreement needs a route to agree with. Add one, as in reference={dearest}."
            )
        super().check_labels(data)

    def check_data(self, data: LabelledBatch) -> None:
        routes = data.batch.routes
        if len(routes) < 2 and not data.course:
            raise UserError(
                "A router needs two routes or more, unless a student can learn the labels of a `label` task. "
                "Generate another model's responses."
            )
        check_prices(routes, data.cost)
        best = route_order(data)[0]
        if not data.spent_alone("cost")[:, best].any():
            raise _no_price(f"the best route, {routes[best]}, is free", [routes[best]])
        if not self._is_within_max_calls((best,), data.batch):
            raise UserError(
                f"The best route, {routes[best]}, reads other routes, so it takes more than policy.max_calls="
                f"{self.max_calls}. Raise that, or leave it out of routes."
            )

    def with_candidates(self, data: LabelledBatch) -> Self:
        """Return the policy with its candidate routes chosen. The classifier learns from those alone."""
        if self.team is not None:
            return self
        routes = range(len(data.batch.routes))
        eligible = [route for route in routes if self._is_within_max_calls((route,), data.batch)]
        if len(eligible) <= MAX_CANDIDATES:
            return self.replace(team=eligible)

        data, _ = _planning_sample(data)
        best, cost = route_order(data)[0], _relative(data.spent_alone("cost"), data)
        required = [best] if data.batch.student is None else [best, data.batch.student]
        if self._picks_upfront(data.batch):
            utility = one_call_utility(data, cost, self._held_out_forecast(data))
        else:
            utility = cascade_utility(data, cost, (self.max_calls or MAX_CANDIDATES) + len(required) - 1)
        candidates = choose_candidates(data, eligible, required, utility)

        price = cost.mean(axis=0)
        if self.max_cost is not None and _CHEAP_CALLS_IN_BUDGET * price[candidates].min() > self.max_cost:
            cheapest = min(eligible, key=lambda route: price[route])
            candidates = choose_candidates(data, eligible, [best, cheapest], utility)
        return self.replace(team=candidates)

    def examples(self, data: LabelledBatch) -> TrainingRows:
        return super().examples(data.only(_models(self._voters(data), data.batch)))

    def fit_model(self, classifier: Classifier, data: LabelledBatch, seed: int) -> Model:
        if data.batch.student is not None:
            return super().fit_model(classifier, data, seed)
        reads_responses = self.max_calls != 1
        return Forecasting(
            responses=super().fit_model(classifier, data, seed) if reads_responses else Constant(),
            forecast=Forecast.fit(data.only(self._candidates(data.batch))),
        )

    def logits(self, model: Model, batch: Batch) -> Floats:
        """Return a score for each question and route, followed by the columns of the forecast.

        A student gives its own score, and the forecast too.
        """
        candidates = _models(self._candidates(batch), batch)
        scores = np.zeros(batch.answers.shape)
        scores[:, candidates] = super().logits(model, batch.only(candidates))
        if batch.student is not None:
            return np.hstack([scores[:, :-1], batch.question[:, -len(STUDENT_COLUMNS) :]])
        return np.hstack([scores, model.forecast(batch)]) if isinstance(model, Forecasting) else scores

    def objective(self, logits: Floats, data: LabelledBatch) -> float:
        """Return the accuracy within `max_cost`, or else the share of the best route's cost that is saved."""
        plan = self.rule(logits, data).plan
        return plan.accuracy if self.max_cost else 1 - plan.cost

    def rule(self, logits: Floats, data: LabelledBatch) -> EconomyRule:
        """Fit the rule. One that promises a bound is not ready until it has been through `certified`."""
        if self.team is None:
            return self.with_candidates(data).rule(logits, data)
        data, rows = _planning_sample(data)
        logits = logits[rows]
        rule = self._rule_without_plans(logits, data)
        states = StoredStates(rule, data.batch, logits)
        rule = self._with_plans(rule, self._planner(rule, states, data), data)
        if self.promises(data):
            return rule
        rule.goal.pick(rule.curve)  # Raises if no plan is cheap enough.
        return _ready_to_save(rule.replace(curve=undominated(rule.curve)), states)

    def certified(
        self, rule: EconomyRule, model: Model, data: LabelledBatch, held_out: Flags, seed: int
    ) -> EconomyRule:
        """Return the rule with only the plans that keep to `limits` on rows that nothing was fitted to."""
        logits = self.logits(model, data.batch)
        rule = self.limits.certify(rule, logits, data, held_out, seed)
        return _ready_to_save(rule, StoredStates(rule, data.batch, logits))

    def _candidates(self, batch: Batch) -> list[int]:
        return self.team or list(range(len(batch.routes)))

    def _voters(self, data: LabelledBatch) -> list[int]:
        return [route for route in self._candidates(data.batch) if route != data.reference]

    def _is_within_max_calls(self, state: State, batch: Batch) -> bool:
        calls = _paid_for(state, batch).sum() - (batch.student in state)
        return self.max_calls is None or calls <= self.max_calls

    def _picks_upfront(self, batch: Batch) -> bool:
        return self.max_calls == 1 and batch.student is None

    def _held_out_forecast(self, data: LabelledBatch) -> Floats:
        """Return each route's score on each question, as forecast from the other folds."""
        expected = np.tile(data.correct.mean(axis=0), (len(data), 1))
        for held_out in held_out_folds(data, self.folds, seed=0):
            if not held_out.all():
                forecast = Forecast.fit(data.take(~held_out))
                expected[held_out] += forecast(data.batch.take(held_out))[:, :-1]  # The last is the cost.
        return expected

    def _rule_without_plans(self, logits: Floats, data: LabelledBatch) -> EconomyRule:
        """Return a rule that can weigh answers, but does not yet know what to ask."""
        voters, student = self._voters(data), data.batch.student
        kind = OneCallRule if self._picks_upfront(data.batch) else EconomyRule
        return kind(
            agreement=AgreementModel.fit(logits[:, voters], data.only(voters)),
            goal=Goal(max_disagreement=self.limits.overall) if self.promises(data) else self.goal,
            curve=[],
            steps=[],
            languages=sorted(set(data.batch.languages)),
            accuracy=Rates.fit(data.batch.by_kind(data.correct), data.batch.languages),
            team=self.team,
            best=route_order(data)[0],
            follows_best=data.reference is not None,
            student=student,
            replaces_unreadable=student is not None or data.reference is not None,
        )

    def _planner(self, rule: EconomyRule, states: StoredStates, data: LabelledBatch) -> Planner:
        def is_allowed(state: State) -> bool:
            has_asked_student = rule.student is None or rule.student in state
            return has_asked_student and self._is_within_max_calls(state, data.batch)

        moves = possible_moves(data, rule.candidates, is_allowed)
        reachable = dict.fromkeys([START, *(after(state, route) for state, route in moves)])
        cost = _relative(data.cost, data)
        stops = {}
        for state in reachable:
            features, choice = states.at(state)
            stops[state] = Stop(
                features=features.astype(np.float32),
                correct=picked(data.correct, choice).astype(np.float32),
                cost=(cost @ _paid_for(state, data.batch)).astype(np.float32),
            )
        return Planner(moves, stops, len(rule.languages)).refined()

    def _with_plans(self, rule: EconomyRule, planner: Planner, data: LabelledBatch) -> EconomyRule:
        """Return the rule with its Q-functions, and a plan for each level and each fixed route."""
        assert rule.best is not None
        weights, fitted = planner.fit()
        held_out = held_out_payoff(planner, data, self.folds)
        best = _fixed_payoff([rule.best], data)
        estimator = CurveEstimator(data, rule.best, best)

        route_count, languages = len(data.batch.routes), data.batch.languages
        has_promise = self.promises(data)
        points = self.language_points(has_promise)
        # The only language's loss is the overall loss, which is limited already.
        needs_limits = points is not None and (len(rule.languages) > 1 or self.language_tolerance is not None)
        risk_share = 1 / 2 if needs_limits else 1

        fixed_routes = _models(rule.candidates, data.batch)
        fixed_payoff = _fixed_payoff(fixed_routes, data)
        fixed_margin = self._margin(route_count / _FIXED_ROUTES_RISK_SHARE / risk_share, self.margin)
        fixed = estimator.fixed_plans(fixed_routes, fixed_payoff, fixed_margin)
        margin = self._learned_margin(route_count, risk_share)
        learned = estimator.learned_plans(fitted, held_out, margin)
        rule = rule.replace(steps=_q_functions(weights), curve=fixed + learned)
        if points is None:
            return rule
        if not needs_limits:
            return rule.replace(highest_levels=dict.fromkeys(rule.languages, len(learned) - 1))
        if has_promise:  # These levels only shape the plans that `certified` tests.
            return rule.replace(highest_levels=estimator.language_levels(fitted, held_out, points, margin=0))

        language_margin = self._margin(len(rule.languages) / risk_share, _LANGUAGE_MARGIN)
        highest_levels = estimator.language_levels(fitted, held_out, points, language_margin)
        by_question = [highest_levels[language] for language in languages]
        curve = [plan for plan in fixed if plan.first == rule.best]
        curve += estimator.learned_plans(
            capped(fitted, best, by_question), capped(held_out, best, by_question), margin
        )
        if self.language_tolerance is None:
            for plans, payoff in ((fixed, fixed_payoff), (learned, held_out)):
                worst = np.max(list(estimator.language_losses(payoff, language_margin).values()), axis=0)
                curve += self._bolder_plans(plans, worst, rule.best)
        return rule.replace(curve=curve, highest_levels=highest_levels)

    def _bolder_plans(self, plans: list[Plan], worst_language: Floats, best: int | None) -> list[Plan]:
        """Return plans for a router that is moved past its tolerance, and so past its default by language.

        A plan's loss becomes the least tolerance under which it would keep both limits.
        """
        bolder = []
        for plan, worst in zip(plans, worst_language, strict=True):
            loss = max(plan.loss, round(worst - _LANGUAGE_EXTRA_POINTS, 6))
            is_beyond = loss > (self.goal.points or 0)
            if plan.first != best and (is_beyond or plan.level is None):
                bolder.append(plan.replace(loss=loss, ignores_languages=is_beyond))
        return bolder

    def _learned_margin(self, route_count: int, risk_share: float) -> float:
        """Return the margin of the learned plans, which grows with the routes that there were to pick from.

        The candidates were picked on the same questions that estimate their loss. That flatters them by about
        the expected maximum of as many normal errors as there are disjoint sets of candidates.
        """
        disjoint_sets = max(1, route_count // MAX_CANDIDATES)
        selection_bias = deviations(1 / (1 + disjoint_sets))
        claims = math.ceil(route_count / MAX_CANDIDATES) / risk_share
        return self._margin(claims, default=self.margin + selection_bias)

    def _margin(self, claims: float, default: float) -> float:
        """Return the standard errors that each claim needs for all to hold with `confidence` (Bonferroni)."""
        return default if self.confidence is None else deviations((1 - self.confidence) / claims)


def _planning_sample(data: LabelledBatch) -> tuple[LabelledBatch, Flags]:
    """Return at most about `_MAX_ROWS` rows, in whole groups, and which rows those are."""
    if len(data) <= _MAX_ROWS:
        return data, np.ones(len(data), bool)
    stride = 1 + len(data) // _MAX_ROWS
    rows = random_ranks(data, seed=0) % stride == 0
    return data.take(rows), rows


def _models(routes: list[int], batch: Batch) -> list[int]:
    """Return the routes without the student."""
    return [route for route in routes if route != batch.student]


def _paid_for(state: State, batch: Batch) -> Flags:
    """Return flags for the routes of a state, and for the routes that those read."""
    return with_needs(np.isin(range(len(batch.routes)), state), batch.needs)


def _relative(cost: Floats, data: LabelledBatch) -> Floats:
    """Return costs as shares of the best route's mean cost."""
    best = route_order(data)[0]
    best_cost = data.batch.by_kind(data.spent_alone("cost"))[:, best].mean()
    return cost / (best_cost or 1)


def _fixed_payoff(routes: list[int], data: LabelledBatch) -> Payoff:
    """Return the payoff of always taking one route, with a column for each of these."""
    correct = data.batch.by_kind(data.correct)
    cost = data.batch.by_kind(_relative(data.spent_alone("cost"), data))
    return Payoff(correct[:, routes], cost[:, routes])


def _q_functions(weights: Weights) -> list[QFunction]:
    """Return the planner's weights in the form that a router saves."""
    functions = []
    for (state, route), matrix in weights.items():
        by_level = matrix.T.astype(float).round(7).tolist()
        functions.append(QFunction(asked=list(state), route=route, weights=dict(enumerate(by_level))))
    return functions


def _ready_to_save(rule: EconomyRule, states: StoredStates) -> EconomyRule:
    """Return the rule with each plan's shares of answers, and without the weights of unused levels."""
    batch = states.batch
    curve = []
    for plan, outcome in zip(rule.curve, play_plans(rule, rule.curve, states), strict=True):
        shares = np.bincount(outcome.choice, minlength=len(batch.routes)) / len(batch)
        curve.append(plan.replace(chosen=shares.round(4).tolist()))
    used_levels = {plan.level for plan in curve} | set((rule.highest_levels or {}).values())
    steps = [
        step.replace(weights={level: own for level, own in step.weights.items() if level in used_levels})
        for step in rule.steps
    ]
    return rule.replace(curve=curve, steps=steps)


def check_prices(routes: Sequence[str], cost: Floats) -> None:
    """Raise a `UserError` unless every response has a cost, by [question, route], and not all are free."""
    if unpriced := [route for route, own in zip(routes, cost.T, strict=True) if np.isnan(own).any()]:
        raise _no_price(f"some responses of {short_list(unpriced)} have no recorded cost", unpriced)
    if not cost.any():
        raise _no_price("every route is free", routes)


def _no_price(reason: str, routes: Sequence[str]) -> UserError:
    parsed = [Route.parse(name, "") for name in routes]
    names = list(dict.fromkeys(route.model or route.strategy for route in parsed))
    per_call = ",".join(f"{name}:0.001" for name in names)
    per_token = f"{names[0]}:{{input:2,output:8}}"
    return UserError(
        f"policy=economy needs prices, and {reason}. Give each model's or route's price in dollars per call, "
        f'as in "prices={{{per_call}}}", or per million tokens, as in "prices={{{per_token}}}".'
    )
