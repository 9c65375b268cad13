"""A model that tells audits whether two free-text replies agree, as in `grade reference=`."""

from polyroute.backends.backend import Session
from polyroute.backends.endpoint import Endpoint
from polyroute.backends.meter import Meter
from polyroute.base.components import Component
from polyroute.chat.calls import Call
from polyroute.generation.grading import AGREEING, AgreementJudge, Submission, read_verdict
from polyroute.routing.saved import RouterFile
from polyroute.tasks import get_task


def has_free_text(saved: RouterFile) -> bool:
    """Whether some of a router's replies can be compared only by a judge or by the user's function."""
    return not all(get_task(task).has_firm_agreement for task in saved.trained_on["tasks"])


class Judge(Component):
    endpoint: Endpoint
    grader: AgreementJudge

    async def agrees(self, submission: Submission, session: Session, meter: Meter) -> bool | None:
        """Whether the replies agree in both orders. None if the judge gave no score."""
        for prompt in self.grader.prompts(submission):
            reply = (await session.send(Call.of(prompt), meter)).read()
            score = read_verdict(reply.text, self.grader.top_score, bool(reply.truncated))
            if score is None or score <= AGREEING:
                return None if score is None else False
        return True
