"""The paper's router."""

import numpy as np

from polyroute.base.errors import UserError
from polyroute.routing.batch import Batch, Flags, Floats, LabelledBatch
from polyroute.routing.classifiers import Inputs, Model
from polyroute.routing.policies.base import Policy, Rule, TrainingRows, View
from polyroute.routing.policies.calibration import sigmoid


class Compare(Rule):
    """Asks both routes. Its confidence is that the chosen one is right, given that exactly one is."""

    def wanted(self, view: View) -> Flags:
        return ~view.asked

    def confidence(self, view: View) -> Floats:
        return sigmoid(view.logits)


class Pair(Policy):
    """Sees both responses and their differences, and learns only where exactly one route is right."""

    name: str = "pair"
    fallback: bool = False

    labels = "questions on which exactly one route is right"
    classes = ("only the first route is ever right alone", "only the second route is ever right alone")
    validates = False
    comparative = True

    def check(self, routes: tuple[str, ...]) -> None:
        if len(routes) != 2:
            raise UserError(f"policy=pair compares exactly two routes, not {len(routes)}. Use policy=verify.")

    def inputs(self, batch: Batch) -> Inputs:
        return Inputs(
            batch.question_columns, batch.response_columns, batch.categories, batch.question, batch.responses
        )

    def examples(self, data: LabelledBatch) -> TrainingRows:
        decisive = data.take(data.right.sum(axis=1) == 1)
        return TrainingRows(self.inputs(decisive.batch), decisive.right[:, 1], decisive.groups)

    def logits(self, model: Model, batch: Batch) -> Floats:
        return model.logits(self.inputs(batch))[:, None] * np.array([-1, 1])

    def rule(self, logits: Floats, data: LabelledBatch) -> Rule:
        return Compare()
