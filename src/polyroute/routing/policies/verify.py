"""Ask every route, and take the answer most likely to be right."""

from polyroute.routing.batch import UNPARSED, Flags, Floats, Labelled
from polyroute.routing.policies.base import MIN_LABELS, Examples, Policy, Rule, View
from polyroute.routing.policies.calibration import Jury


class AskAll(Rule):
    jury: Jury

    def wanted(self, view: View) -> Flags:
        return ~view.asked

    def confidence(self, view: View) -> Floats:
        return self.jury(view.logits, view.answers, view.asked)


class Verify(Policy):
    name: str = "verify"

    def examples(self, data: Labelled) -> Examples:
        """A response without an answer is wrong by rule. Learning that from its missing features would make
        every response to another task look wrong, so it is left out where the others have both classes.
        """
        inputs, labels, ids = everything = super().examples(data)
        parsed = data.batch.answers.ravel() != UNPARSED
        if min((labels & parsed).sum(), (~labels & parsed).sum()) < MIN_LABELS:
            return everything
        return Examples(inputs.take(parsed), labels[parsed], ids[parsed])

    def rule(self, logits: Floats, data: Labelled) -> Rule:
        return AskAll(jury=Jury.fit(logits, data))
