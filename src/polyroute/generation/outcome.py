"""What a job did: its counts by language, its usage, its errors and its pending batches."""

from collections import Counter, defaultdict, deque
from collections.abc import Sequence
from dataclasses import dataclass, field

from polyroute.backends.backend import RequestFailed
from polyroute.base.errors import UserError
from polyroute.generation.batch_files import BatchRecord
from polyroute.generation.hosts import Served
from polyroute.money import Usage
from polyroute.records import Question, Response


@dataclass
class Outcome:
    """What a job did. `counts` has, per language, the responses that were:

    stored: had without a new call; generated; failed; not_needed: the strategy chose not to ask;
    unavailable: the question lacks the English version or the earlier responses that the strategy reads.
    Of the generated, some were truncated; of the generated and stored, some were refused by a filter.
    """

    counts: dict[str, Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    usage: Usage = field(default_factory=Usage)
    errors: Counter[str] = field(default_factory=Counter)
    # The worst case of the request that the cap left no room for.
    unaffordable: float | None = None
    # How many responses wait for a batch, and the batches that the job waits for.
    pending: int = 0
    batches: list[BatchRecord] = field(default_factory=list)
    served: Served = field(default_factory=Served)
    # By language, the last responses that were generated, which show how well the prompt is followed.
    latest: dict[str, deque[tuple[Question, Response]]] = field(
        default_factory=lambda: defaultdict(lambda: deque(maxlen=500)), repr=False
    )

    @property
    def capped(self) -> bool:
        """Whether the job stopped at a cost cap."""
        return self.unaffordable is not None

    def total(self, name: str) -> int:
        return sum(counts[name] for counts in self.counts.values())

    def add_generated(self, question: Question, response: Response) -> None:
        self.counts[question.language]["truncated"] += bool(response.truncated)
        self.served.add(response)
        self.latest[question.language].append((question, response))

    @property
    def has_responses(self) -> bool:
        return bool(self.total("generated") or self.total("stored"))

    def check(self, asker: str, summary: Sequence[str]) -> None:
        """If requests failed, raise their commonest causes, followed by the `summary` of the rest."""
        if self.errors:
            causes = [f"  {count:,} x {error}" for error, count in self.errors.most_common(3)]
            advice = "They are not scored; run this again to retry them."
            lead = f"{self.total('failed'):,} requests of {asker} failed. {advice}"
            raise UserError("\n".join([lead, *causes, *summary]))

    def as_failure(self, cause: RequestFailed | UserError) -> RequestFailed:
        """One request's failure. A reply that the strategy cannot use stops the job if it has no response."""
        if isinstance(cause, RequestFailed):
            return cause
        if not self.has_responses:
            raise cause
        return RequestFailed("a reply without log-probabilities, or with only thinking")
