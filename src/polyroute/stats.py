"""Every interval and significance test of the project. docs/method.md explains the choices.

The unit of sampling is a group: a question together with its copies and its translations. Routing and
serving use this module too, so it imports only NumPy until a function needs more.
"""

import math
import warnings
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from statistics import NormalDist
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

if TYPE_CHECKING:
    import pandas as pd

Floats = NDArray[np.floating]
Integers = NDArray[np.integer]

# The probability that a 95% interval leaves out on each side.
_TAIL = 0.025
RESAMPLES = 2000
# With fewer distinct questions than this, their spread says nothing, and a difference has no interval.
MIN_QUESTIONS = 10
# Where two methods differ on fewer questions than this, the bootstrap is too narrow to trust.
FEW_DIFFERING = 25
# Resamples are weighed in this many blocks, to bound memory.
_BLOCKS = 20
# A smaller difference is an error of rounding.
_NEGLIGIBLE = 1e-12


def deviations(risk: float) -> float:
    """The number of standard errors that a normal estimate exceeds with probability `risk`."""
    return NormalDist().inv_cdf(1 - risk)


_Z_95 = deviations(_TAIL)


# Shares of independent questions


def wilson_interval(share: float, count: int) -> tuple[float, float]:
    """Wilson's 95% interval for a share of `count` independent questions."""
    weight = _Z_95**2 / count
    middle = (share + weight / 2) / (1 + weight)
    reach = math.sqrt(weight * share * (1 - share) + weight**2 / 4) / (1 + weight)
    return max(0.0, middle - reach), min(1.0, middle + reach)


def share_bound(share: float, count: int, confidence: float) -> float:
    """Clopper and Pearson's exact upper bound for a share of `count` independent questions."""
    from scipy.special import betaincinv

    if share >= 1:
        return 1.0
    return float(betaincinv(share * count + 1, count - share * count, confidence))


def questions_for_power(rate: float, limit: float, risk: float, power: float) -> int:
    """About how many independent questions show, with probability `power`, that a rate is below a limit."""
    at_limit = deviations(risk) * math.sqrt(limit * (1 - limit))
    at_rate = deviations(1 - power) * math.sqrt(rate * (1 - rate))
    return math.ceil(((at_limit + at_rate) / (limit - rate)) ** 2)


def rate_with_margin(rate: Floats, error: Floats, count: int, margin: float) -> Floats:
    """A rate among `count` questions, plus `margin` standard errors.

    As in Wilson's interval, a rate that was rarely or never seen still gets a margin.
    """
    unseen = margin / (2 * count)
    return rate + margin * (unseen + np.hypot(error, unseen))


# Means and paired differences


def _codes(labels: ArrayLike) -> Integers:
    return np.unique(np.asarray(labels), return_inverse=True)[1]


@dataclass(frozen=True)
class Sample:
    """A value for each row, with the row's group and language as codes from 0.

    Its mean is the mean of the languages' means. Without languages, every row weighs the same.
    """

    values: Floats
    group: Integers
    language: Integers

    @classmethod
    def of(cls, values: ArrayLike, groups: ArrayLike, languages: ArrayLike | None = None) -> Self:
        group = _codes(groups)
        language = np.zeros_like(group) if languages is None else _codes(languages)
        return cls(np.asarray(values, float), group, language)

    @property
    def group_count(self) -> int:
        return int(self.group.max(initial=-1)) + 1

    @property
    def weights(self) -> Floats:
        """Each row's weight in the mean."""
        sizes = np.bincount(self.language)
        return 1 / (sizes[self.language] * len(sizes))

    @property
    def language_means(self) -> Floats:
        return np.bincount(self.language, self.values) / np.bincount(self.language)

    @property
    def mean(self) -> float:
        return float(self.language_means.mean()) if len(self.values) else math.nan


def standard_error(values: Floats, groups: ArrayLike, languages: ArrayLike | None = None) -> Floats:
    """The clustered standard error of the mean, for each column of `values`. Fitting uses it as a margin.

    With `languages`, it is that of the mean over languages.
    """
    sample = Sample.of(values, groups, languages)
    weights = sample.weights
    by_group = np.zeros((sample.group_count, *values.shape[1:]))
    np.add.at(by_group, sample.group, ((values - weights @ values).T * weights).T)
    return np.linalg.norm(by_group, axis=0)


@dataclass(frozen=True)
class Estimate:
    """A mean with its standard error, and the normal 95% interval. The error is NaN for too few questions.

    Two methods on the same questions are compared by `Difference`, which is paired and so is sharper.
    """

    mean: float
    error: float

    @classmethod
    def of(cls, sample: Sample) -> Self:
        if sample.group_count < MIN_QUESTIONS:
            return cls(sample.mean, math.nan)
        residuals = sample.values - sample.language_means[sample.language]
        by_group = np.bincount(sample.group, residuals * sample.weights)
        return cls(sample.mean, math.sqrt(len(by_group) * by_group.var(ddof=1)))

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference from an estimate that was made on other questions."""
        return Estimate(self.mean - other.mean, math.hypot(self.error, other.error))

    @property
    def low(self) -> float:
        return self.mean - _Z_95 * self.error

    @property
    def high(self) -> float:
        return self.mean + _Z_95 * self.error

    @property
    def p_value(self) -> float:
        """The two-sided p-value against a mean of zero."""
        if self.error == 0:
            return float(self.mean == 0)
        return math.erfc(abs(self.mean) / self.error / math.sqrt(2))


@lru_cache(maxsize=4)
def _draws(group_count: int) -> NDArray[np.uint8]:
    """How often each group is drawn, by [resample, group]. It is seeded, so an interval never moves."""
    random = np.random.default_rng(0)
    resamples = (random.integers(group_count, size=group_count) for _ in range(RESAMPLES))
    return np.array([np.bincount(drawn, minlength=group_count).astype(np.uint8) for drawn in resamples])


def _resampled_means(sample: Sample) -> Floats:
    """The clustered bootstrap: means by [resample, language], NaN where none of a language was drawn."""
    shape = sample.group_count, int(sample.language.max()) + 1
    cell = sample.group * shape[1] + sample.language
    sums = np.bincount(cell, sample.values, math.prod(shape)).reshape(shape)
    counts = np.bincount(cell, minlength=math.prod(shape)).reshape(shape)
    both = np.hstack([sums, counts]).astype(np.float32)
    blocks = [draws.astype(np.float32) @ both for draws in np.array_split(_draws(shape[0]), _BLOCKS)]
    totals, drawn = np.hsplit(np.vstack(blocks).astype(float), 2)
    return totals / np.where(drawn > 0, drawn, np.nan)


def _sign_test(differences: Floats) -> tuple[float, float, float]:
    """The exact sign test of these groups' differences: 95% bounds for their sum, and the p-value."""
    from scipy.special import bdtr

    count, wins = len(differences), int((differences > 0).sum())
    most_wins = share_bound(wins / count, count, 1 - _TAIL)
    most_losses = share_bound(1 - wins / count, count, 1 - _TAIL)
    at_stake = float(np.abs(differences).sum())
    p_value = min(1.0, 2 * float(bdtr(min(wins, count - wins), count, 0.5)))
    return at_stake * (1 - 2 * most_losses), at_stake * (2 * most_wins - 1), p_value


@dataclass(frozen=True)
class Difference:
    """A mean paired difference with its 95% interval, whose bounds are NaN for too few questions.

    `differing` counts the distinct questions on which the two methods differ.
    """

    mean: float
    low: float
    high: float
    p_value: float
    differing: int

    @property
    def has_interval(self) -> bool:
        return not math.isnan(self.low)

    @property
    def is_clear(self) -> bool:
        """Whether the interval leaves out zero."""
        return self.low > 0 or self.high < 0

    @property
    def is_too_few(self) -> bool:
        """Whether the two differ, but on too few questions to tell which is ahead."""
        return 0 < self.differing < FEW_DIFFERING and not self.is_clear


def _difference(sample: Sample, resampled: Floats, is_shortfall: bool) -> Difference:
    estimate = Estimate.of(sample)
    by_group = np.bincount(sample.group, sample.values * sample.weights).astype(float)
    differing = by_group[np.abs(by_group) > _NEGLIGIBLE]
    low, high = map(float, np.nanpercentile(resampled, [100 * _TAIL, 100 * (1 - _TAIL)]))
    p_value = estimate.p_value
    if is_shortfall:
        # The bootstrap has no width where nothing differs, so Wilson's interval bounds the shortfall too.
        low = min(low, -wilson_interval(abs(estimate.mean), sample.group_count)[1])
    elif sample.group_count < MIN_QUESTIONS:
        low = high = math.nan
    elif 0 < len(differing) < FEW_DIFFERING:
        exact_low, exact_high, p_value = _sign_test(differing)
        low, high = min(low, exact_low), max(high, exact_high)
    return Difference(estimate.mean, low, high, p_value, len(differing))


def paired_difference(sample: Sample, is_shortfall: bool = False) -> Difference:
    """The mean of one method's scores minus another's, with the clustered bootstrap's interval.

    Where few questions differ, the interval is widened to hold zero whenever the exact sign test does. A
    sample `is_shortfall` if no value can be positive, because scores are agreement with the other method.
    """
    if not len(sample.values):
        return Difference(math.nan, math.nan, math.nan, math.nan, 0)
    return _difference(sample, np.nanmean(_resampled_means(sample), axis=1), is_shortfall)


def language_differences(sample: Sample, is_shortfall: bool = False) -> list[Difference]:
    """`paired_difference` for each language in sorted order, from one set of resamples."""
    if not len(sample.values):
        return []
    differences = []
    for language, resampled in enumerate(_resampled_means(sample).T):
        rows = sample.language == language
        own = Sample.of(sample.values[rows], sample.group[rows])
        differences.append(_difference(own, resampled, is_shortfall))
    return differences


def reviewed_difference(
    leads: Sequence[int], groups: Sequence[str], questions: int
) -> tuple[float, float, float]:
    """A difference in accuracy from verdicts on some disagreements: its estimate and its 95% bounds.

    `groups` has the group of each disagreement among the `questions`. `leads` has 1, 0 or -1 for each one
    that was judged. The interval covers the draw of questions, and takes each unjudged one as a coin toss.
    """
    if not groups:
        reach = min(1.0, 3 / questions)  # The rule of three, for an event that was never seen.
        return 0.0, -reach, reach
    count = len(groups)
    share, lead = count / questions, float(np.mean(leads))
    # One lead for each side keeps a few equal verdicts from looking certain.
    lead_variance = float(np.var([*leads, 1, -1], ddof=1))
    of_questions = share**2 * lead_variance / count + lead**2 * share * (1 - share) / questions
    mean_group_size = sum(size**2 for size in Counter(groups).values()) / count
    of_unjudged = share**2 * (1 / len(leads) - 1 / count)
    reach = _Z_95 * math.sqrt(of_questions * mean_group_size + of_unjudged)
    difference = share * lead
    return difference, max(-1.0, difference - reach), min(1.0, difference + reach)


# The paper's tests


def holm(p_values: "pd.Series") -> "pd.Series":
    """The p-values with Holm's correction for making all these tests. A NaN stays, and does not count."""
    ordered = p_values.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)


def wilcoxon(differences: ArrayLike) -> tuple[str, float]:
    """The two-sided signed-rank test: `better`, `worse` or `equal`, and the p-value.

    The test weighs ranks, so they give the direction. The mean may point the other way.
    """
    from scipy import stats

    values = np.asarray(differences, float)
    changed = values[values != 0]
    if not len(changed):
        return "equal", 1.0
    balance = (stats.rankdata(np.abs(changed)) * np.sign(changed)).sum()
    direction = "better" if balance > 0 else "worse" if balance < 0 else "equal"
    return direction, float(stats.wilcoxon(values).pvalue)


def clustered_regression(values: "pd.Series", terms: "pd.DataFrame", groups: ArrayLike) -> "pd.DataFrame":
    """Least squares with errors clustered by group: each term's `mean`, `low`, `high` and `p_value`."""
    import pandas as pd
    from statsmodels.regression.linear_model import OLS

    with warnings.catch_warnings(action="ignore"):  # A term without variance warns, and gets NaN.
        fitted = OLS(values, terms).fit(cov_type="cluster", cov_kwds={"groups": _codes(groups)})
        low, high = fitted.conf_int(2 * _TAIL).T.to_numpy()
        return pd.DataFrame({"mean": fitted.params, "low": low, "high": high, "p_value": fitted.pvalues})


# The test behind a promise

# No bet can lose more than this share of the wealth.
_MOST_AT_STAKE = 0.95
# A group weighs at most what the third largest does: a bet must survive the largest that can come.
_LARGEST_GROUPS = 3
# The variance of a bet starts from this many groups at the limit.
_PRIOR_GROUPS = 20
_BOUND_STEPS = 100


@dataclass(frozen=True)
class Repeats:
    """How questions repeat, which is taken to be the same for new ones.

    Repeats of a question are capped at `cap`, the third-highest repeat count. Those over the cap are the
    share `excess` of all questions, and count as failures.
    """

    cap: int
    excess: float

    @classmethod
    def of(cls, groups: ArrayLike) -> Self:
        sizes = np.sort(np.unique(np.asarray(groups), return_counts=True)[1])
        cap = sizes[-_LARGEST_GROUPS:][0]
        return cls(int(cap), float((sizes - cap).clip(min=0).sum() / sizes.sum()))


@dataclass(frozen=True)
class GroupSample:
    """A finite-sample test that a rate of failure is below a limit, on independent groups in random order.

    `weights` has each group's weight, up to 1, and `rates` its rate by [group, column].

    The test bets on each group in turn that its rate is below the limit. If it is not, the bets are at best
    fair, and by Ville's inequality a stake of `risk` grows to 1 with a probability of at most `risk`. That
    holds for any stakes that are chosen before a group is seen, and for any scores from 0 to 1. The stakes
    here would be ideal for normal outcomes, which makes the test about as sharp as an exact binomial one.
    """

    weights: Floats
    rates: Floats
    excess: float

    @classmethod
    def of(cls, failures: Floats, groups: ArrayLike, repeats: Repeats, seed: int) -> Self:
        """`failures` is by [question, column], from 0 to 1."""
        _, group, sizes = np.unique(np.asarray(groups), return_inverse=True, return_counts=True)
        totals = np.zeros((len(sizes), failures.shape[1]))
        np.add.at(totals, group, failures)
        order = np.random.default_rng(seed).permutation(len(sizes))
        weights = sizes.clip(max=repeats.cap) / repeats.cap
        return cls(weights[order], (totals / sizes[:, None])[order], repeats.excess)

    def is_below(self, limit: float | Floats, risk: float) -> np.ndarray:
        """For each column, whether its rate is shown to be within the limit. A wrong yes has that `risk`."""
        from scipy.special import ndtri

        limit = np.maximum((limit - self.excess) / (1 - self.excess), 0)
        payoffs = self.weights[:, None] * (limit - self.rates)
        count, most = len(payoffs), _MOST_AT_STAKE / (1 - limit)
        prior = _PRIOR_GROUPS * limit * (1 - limit) * np.mean(self.weights**2) + 1e-12
        squares_before = np.cumsum(payoffs**2, axis=0) - payoffs**2
        seen = np.arange(count)[:, None]
        spread_ahead = np.sqrt((prior + squares_before) / (_PRIOR_GROUPS + seen) * (count - seen))
        wealth = np.full(payoffs.shape[1], risk)
        for payoff, spread in zip(payoffs, spread_ahead, strict=True):
            # A wealth of 1 is staked no more. Aiming past it keeps the last stakes from dwindling.
            density = np.exp(-(ndtri(np.minimum(0.98 * wealth, 1)) ** 2) / 2) / np.sqrt(2 * np.pi)
            stake = np.minimum(density / (0.98 * wealth * spread + 1e-300), most)
            wealth = wealth * (1 + (wealth < 1) * stake * payoff)
        return wealth >= 1

    def leading_below(self, limit: float | Floats, risk: float) -> int:
        """How many columns pass before the first that fails. All of those hold together, at that one risk."""
        return int(np.cumprod(self.is_below(limit, risk)).sum())

    def tightened(self, column: int, limit: float, risk: float) -> float:
        """The lowest limit that a column passes, going down from one that it has passed."""
        limits = np.linspace(limit, 0, _BOUND_STEPS + 1)
        alone = GroupSample(self.weights, self.rates[:, [column]], self.excess)
        return float(limits[alone.leading_below(limits[1:], risk)])


def groups_needed(limit: float, risk: float, sizes: Integers, repeats: Repeats) -> int | None:
    """The fewest groups of such sizes that pass if nothing fails. None if their repeats rule that out."""
    room = (limit - repeats.excess) / (1 - repeats.excess)
    if room <= 0:
        return None
    weight = sizes.clip(max=repeats.cap).mean() / repeats.cap
    count = int(np.log(1 / risk) / np.log1p(weight * room / (1 - room)))
    while not GroupSample(np.full(count + 1, weight), np.zeros((count + 1, 1)), repeats.excess).is_below(
        limit, risk
    )[0]:
        count += 1 + count // 20
    return count + 1
