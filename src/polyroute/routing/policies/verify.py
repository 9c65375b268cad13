"""Ask every route, and take the answer most likely to be right."""

from polyroute.routing.batch import Flags, Floats, Labelled
from polyroute.routing.policies.base import Policy, Rule, View
from polyroute.routing.policies.calibration import Jury


class AskAll(Rule):
    jury: Jury

    def wanted(self, view: View) -> Flags:
        return ~view.asked

    def confidence(self, view: View) -> Floats:
        return self.jury(view.logits, view.answers, view.asked)


class Verify(Policy):
    name: str = "verify"

    def rule(self, logits: Floats, data: Labelled) -> Rule:
        return AskAll(jury=Jury.fit(logits, data))
