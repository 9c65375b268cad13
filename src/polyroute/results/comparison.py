"""One method against another on the same questions, and the one way to put that into sentences."""

from dataclasses import dataclass
from typing import Literal

from polyroute.results.wording import counted, percent, points, tidy, usage
from polyroute.stats import Difference

# Whether every language weighs the same in a mean, or every question.
MeanOver = Literal["languages", "questions"]


@dataclass(frozen=True)
class Outcome:
    """A method's mean score, and what it spends per question. None is unknown."""

    method: str
    score: float
    calls: float | None = None
    tokens: float | None = None
    cost: float | None = None
    seconds: float | None = None


@dataclass(frozen=True)
class Comparison:
    """The method `own` against a `baseline`, on the `questions` that both answered.

    `gain` is the difference of their scores. With a `reference`, scores are agreement with that route.
    """

    own: Outcome
    baseline: Outcome
    gain: Difference
    questions: int
    over: MeanOver = "languages"
    reference: str | None = None

    @property
    def cost_share(self) -> float | None:
        """The cost as a share of the baseline's. None if either is unknown, or the baseline is free."""
        if self.own.cost is None or not self.baseline.cost:
            return None
        return self.own.cost / self.baseline.cost

    @property
    def disagreement(self) -> tuple[float, float, float] | None:
        """How often the method differs from the baseline, with 95% bounds, if that is the reference."""
        if self.baseline.method != self.reference:
            return None
        return abs(self.gain.mean), abs(self.gain.high), abs(self.gain.low)


def uncertainty(gain: Difference) -> str:
    """A gain's interval, and what follows from it: `95% interval -0.4 to +2.1, within noise`."""
    if not gain.has_interval:
        return "too few questions for an interval"
    if gain.low == gain.high:
        return "the same on every question"
    bounds = f"95% interval {points(gain.low)} to {points(gain.high)}"
    if gain.is_too_few:
        return f"{bounds}; they differ on {counted(gain.differing, 'question')}, too few to tell"
    return bounds if gain.is_clear else f"{bounds}, within noise"


def interval(gain: Difference) -> str:
    """A gain as a phrase: `+1.8 points (95% interval +0.5 to +3.0)`."""
    return f"{points(gain.mean)} points ({uncertainty(gain)})"


def describe_score(comparison: Comparison, name: str | None = None, baseline: str | None = None) -> str:
    """A sentence on which method scores higher, by how much, and how sure that is."""
    name, baseline = name or comparison.own.method, baseline or comparison.baseline.method
    if not comparison.questions:
        return f"{name} and {baseline} answered no question in common."
    if comparison.disagreement:
        rate, low, high = map(percent, comparison.disagreement)
        return f"{name} differs from {baseline} on {rate} of questions (95% interval {low} to {high})."
    gain = comparison.gain
    size = f"{tidy(100 * abs(gain.mean)):.1f}"
    if size == "0.0":
        degree, than = "as" if gain.differing == 0 else "about as", "as"
    else:
        degree, than = f"{size} points {'more' if gain.mean > 0 else 'less'}", "than"
    if comparison.reference:
        claim = f"agrees with {comparison.reference} {degree} often"
    else:
        claim = f"is {degree} accurate"
    return f"{name} {claim} {than} {baseline} ({uncertainty(gain)})."


def describe_cost(comparison: Comparison, baseline: str | None = None) -> str:
    """A sentence on what the method spends, and saves. It is empty if not even its calls are known."""
    own, share = comparison.own, comparison.cost_share
    baseline = baseline or comparison.baseline.method
    if own.calls is None:
        return ""
    spent = usage(own.calls, own.tokens, own.cost)
    if share is None:
        return f"It takes {spent}."
    change = f"{tidy(abs(1 - share)):.0%}"
    if change == "0%":
        return f"It costs the same as {baseline}, with {spent}."
    return f"It costs {change} {'less' if share < 1 else 'more'} than {baseline}, with {spent}."


def describe_change(comparison: Comparison, baseline: str) -> str:
    """A short sentence to follow what a method does: "That costs 33% less than X, and is 1.8 points ..."."""
    gain, share, own, other = comparison.gain, comparison.cost_share, comparison.own, comparison.baseline
    size = f"{tidy(100 * abs(gain.mean)):.1f}"
    score, than = f"is {size} points {'more' if gain.mean > 0 else 'less'} accurate", "than"
    doubt = "" if gain.is_clear else ", which is within noise"
    if size == "0.0":
        score, than, doubt = "is as accurate", "as", ""
    if share is not None:
        change = f"{tidy(abs(1 - share)):.0%}"
        price = "the same as" if change == "0%" else f"{change} {'less' if share < 1 else 'more'} than"
        return f"That costs {price} {baseline}, and {score}{doubt}."
    if own.calls and other.calls and f"{own.calls:.2f}" != f"{other.calls:.2f}":
        return f"That takes {tidy(own.calls):.2f} calls per question, and {score} {than} {baseline}{doubt}."
    return f"That {score} {than} {baseline}{doubt}."


def describe(comparison: Comparison, name: str | None = None, baseline: str | None = None) -> str:
    """A comparison in two sentences, on score and on cost. The arguments replace the methods' names."""
    sentences = describe_score(comparison, name, baseline), describe_cost(comparison, baseline)
    return " ".join(filter(None, sentences))
