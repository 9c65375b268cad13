"""Ask every route, and take the answer most likely to be right: `verify`, and the paper's `pair`."""

import numpy as np

from polyroute.base.errors import UserError
from polyroute.routing.classifiers import Inputs, Model
from polyroute.routing.policies.base import MIN_LABELS, Policy, Rule, TrainingRows, View
from polyroute.routing.policies.calibration import AgreementModel, sigmoid
from polyroute.table.batch import Batch, Flags, Floats, LabelledBatch


class AskAll(Rule):
    """Asks every route. `agreement` says how likely each answer is to be right."""

    agreement: AgreementModel

    def wanted(self, view: View) -> Flags:
        return ~view.asked

    def confidence(self, view: View) -> Floats:
        return self.agreement.confidence(view)


class Verify(Policy):
    """Scores every route's response, and calibrates the scores by which routes agree."""

    name: str = "verify"

    def examples(self, data: LabelledBatch) -> TrainingRows:
        """Return the responses that give an answer of their own, or all if those have too few of a class.

        A response without an answer is wrong by definition. Learning that from its missing features would
        make every response to another task look wrong.
        """
        inputs, labels, ids = super().examples(data)
        all_routes = np.ones(len(data.batch.routes), bool)
        voting = View.of_batch(data.batch, np.zeros(data.correct.shape), all_routes).votes.ravel()
        right = labels[voting].sum()
        wrong = voting.sum() - right
        if min(right, wrong) < MIN_LABELS:
            return TrainingRows(inputs, labels, ids)
        return TrainingRows(inputs.take(voting), labels[voting], ids[voting])

    def rule(self, logits: Floats, data: LabelledBatch) -> Rule:
        return AskAll(agreement=AgreementModel.fit(logits, data))


class Compare(Rule):
    """Asks both routes. Its confidence is that the chosen one is right, given that exactly one is."""

    def wanted(self, view: View) -> Flags:
        return ~view.asked

    def confidence(self, view: View) -> Floats:
        return sigmoid(view.logits)


class Pair(Policy):
    """The paper's router. It sees both responses, and learns only where exactly one route is right."""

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
        columns = batch.question_columns, batch.response_columns
        return Inputs(*columns, batch.categories, batch.question, batch.responses, batch.grams)

    def examples(self, data: LabelledBatch) -> TrainingRows:
        """Return the questions on which the scores differ, labelled by whether the second is higher."""
        decisive = data.take(data.correct[:, 0] != data.correct[:, 1])
        first, second = decisive.correct.T
        return TrainingRows(self.inputs(decisive.batch), second > first, decisive.groups)

    def logits(self, model: Model, batch: Batch) -> Floats:
        return model.logits(self.inputs(batch))[:, None] * np.array([-1, 1])

    def rule(self, logits: Floats, data: LabelledBatch) -> Rule:
        return Compare()
