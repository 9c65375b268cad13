"""Choose from the question alone, and make one call."""

from dataclasses import replace

import numpy as np

from polyroute.routing.classifiers import Inputs
from polyroute.routing.policies.base import Policy, Rule, View, one_hot, per_route
from polyroute.routing.policies.calibration import Logistic
from polyroute.table.batch import Batch, Flags, Floats, LabelledBatch

# Small enough that the preference decides only between equal scores.
_TIEBREAK_WEIGHT = 1e-6


class AskBest(Rule):
    """Asks the route with the best score. `preference` gives a tie to the one that was right most often."""

    calibration: Logistic
    preference: list[float]
    reads = "question"
    asks_one = True

    def wanted(self, view: View) -> Flags:
        best = (view.logits + _TIEBREAK_WEIGHT * np.array(self.preference)).argmax(axis=1)
        return one_hot(best, len(self.preference))

    def confidence(self, view: View) -> Floats:
        return self.calibration(view.logits[:, :, None])

    def ranking(self, view: View) -> Floats:
        """Rank the wanted route above those that were asked only because it reads them."""
        return self.confidence(view) + self.wanted(view)


class Upfront(Policy):
    """Learns from the question alone which route will be right."""

    name: str = "upfront"

    def may_retry(self, calls: float) -> bool:
        return False

    def inputs(self, batch: Batch) -> Inputs:
        """Return rows that repeat each question feature per route, so that a linear model can favour one."""
        inputs = per_route(batch, with_response=False)
        kinds = dict.fromkeys(batch.kinds)
        is_own = (inputs.categories["route"][:, None] == kind for kind in kinds)
        blocks = [np.where(marks, inputs.question, np.nan) for marks in is_own]
        categories = dict(inputs.categories)
        if "subject" in categories:
            categories["subject:route"] = categories["subject"] + ":" + categories["route"]
        return replace(
            inputs,
            question_columns=inputs.question_columns * (1 + len(kinds)),
            question=np.hstack([inputs.question, *blocks]),
            categories=categories,
        )

    def rule(self, logits: Floats, data: LabelledBatch) -> Rule:
        calibration = Logistic.fit(logits.reshape(-1, 1), data.labels.ravel())
        preference = data.batch.by_kind(data.correct).mean(axis=0)
        return AskBest(calibration=calibration, preference=preference.tolist())
