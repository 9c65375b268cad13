"""Ask one route at a time, and stop when another would add too little: the cascade and the vote."""

import numpy as np
from pydantic import Field

from polyroute.base.errors import UserError
from polyroute.routing.policies.base import Rule, View, one_hot, play
from polyroute.routing.policies.calibration import AgreementModel
from polyroute.routing.policies.fixed import Fixed, Rates, best_fixed_rule
from polyroute.routing.policies.verify import AskAll, Verify
from polyroute.stats import standard_error
from polyroute.table.batch import Flags, Floats, LabelledBatch, picked
from polyroute.table.needs import with_needs

_BISECTIONS = 12


class AskInTurn(AskAll):
    """Asks `first`, and then the route with the highest expected gain per call, while that tops `threshold`.

    A route's expected gain is the doubt in the best answer so far, times the route's rate of `rescue`.
    """

    first: Fixed
    # How often each route is right where the first is wrong.
    rescue: Rates
    # The mean calls that each route adds.
    calls: list[float]
    most_routes: int
    threshold: float
    tasks: list[str]

    def prior(self, view: View) -> Floats:
        return self.first.confidence(view)

    def wanted(self, view: View) -> Flags:
        first = self.first.wanted(view)
        waits_for_first = (first & ~view.asked).any(axis=1, keepdims=True)
        if waits_for_first.all():
            return first
        expected_gain = self._doubt(view)[:, None] * self.rescue.of(view.languages)
        gain_per_call = np.where(view.asked, -np.inf, expected_gain / np.array(self.calls))
        has_room = view.asked.sum(axis=1) < self.most_routes
        goes_on = has_room & (gain_per_call.max(axis=1) > self.threshold)
        next_route = one_hot(gain_per_call.argmax(axis=1), len(self.calls))
        return np.where(waits_for_first, first, next_route & goes_on[:, None])

    def _doubt(self, view: View) -> Floats:
        """Return the probability that the best answer so far is wrong.

        The threshold keeps to the budget only on the training tasks. On any other task, the doubt is
        therefore 1 if there is no answer yet, and 0 otherwise.
        """
        has_no_answer = ~view.parsed.any(axis=1)
        return np.where(view.has_new_task(self.tasks), has_no_answer, 1 - self.confidence(view).max(axis=1))


class Cascade(Verify):
    """Asks the most promising route, and one more when in doubt.

    `budget` limits the mean number of calls. Training aims slightly under it, so that new questions stay
    within it.
    """

    name: str = "cascade"
    budget: float = Field(default=1.3, ge=1)

    def most_routes(self, available: int) -> int:
        return 2

    def may_retry(self, calls: float) -> bool:
        return calls <= self.budget

    def rule(self, logits: Floats, data: LabelledBatch) -> Rule:
        batch = data.batch
        first = best_fixed_rule(data, self.folds, self.margin)
        missed = ~picked(data.right, first.routes(batch.languages))
        rule = AskInTurn(
            agreement=AgreementModel.fit(logits, data),
            first=first,
            rescue=Rates.fit(batch.by_kind(data.correct)[missed], batch.languages[missed]),
            calls=self._further_calls(data).tolist(),
            most_routes=self.most_routes(len(batch.routes)),
            threshold=0.0,
            tasks=sorted(set(batch.tasks)),
        )
        return rule.replace(threshold=self._lowest_threshold(rule, logits, data))

    def check_data(self, data: LabelledBatch) -> None:
        first = best_fixed_rule(data, self.folds, self.margin)
        least = picked(data.spent_alone("calls"), first.routes(data.batch.languages)).mean()
        if least > self.budget:
            raise UserError(
                f"The best route alone takes {least:.1f} calls. Raise policy.budget to at least that."
            )

    @staticmethod
    def _further_calls(data: LabelledBatch) -> Floats:
        """Return the mean calls that each route adds, with those of the routes that it reads.

        One route has been asked by then, and it is taken to be the largest of those prerequisites.
        """
        own = data.batch.by_kind(data.calls).mean(axis=0)
        itself = np.eye(len(own), dtype=bool)
        is_prerequisite = with_needs(itself, data.batch.needs) & ~itself
        prerequisites = is_prerequisite @ own
        already_paid = (is_prerequisite * own).max(axis=1)
        return own + prerequisites - already_paid

    def _lowest_threshold(self, rule: AskInTurn, logits: Floats, data: LabelledBatch) -> float:
        """Return the lowest threshold at which the mean calls plus a standard error are within the budget."""

        def is_within_budget(threshold: float) -> bool:
            calls = data.spent("calls", play(rule.replace(threshold=threshold), data.batch, logits).asked)
            return bool(calls.mean() + standard_error(calls, data.groups) <= self.budget)

        if is_within_budget(0.0):
            return 0.0
        too_low, high_enough = 0.0, 1.0
        for _ in range(_BISECTIONS):
            middle = (too_low + high_enough) / 2
            if is_within_budget(middle):
                high_enough = middle
            else:
                too_low = middle
        return high_enough


class Vote(Cascade):
    """Routes join one by one until their agreement, weighted by confidence, leaves little doubt."""

    name: str = "vote"
    budget: float = Field(default=2.0, ge=1)

    def check(self, routes: tuple[str, ...]) -> None:
        if len(routes) < 3:
            raise UserError(
                "policy=vote needs three routes or more, such as routes=[native,translate,sel_trans]. "
                "For two, use policy=cascade."
            )

    def most_routes(self, available: int) -> int:
        return available
