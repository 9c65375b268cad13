"""A finite-sample test that a rate is below a limit, where questions come in groups of copies.

The test bets on each group in turn that its rate is below the limit. If it is not, the bets are at best fair,
and by Ville's inequality a stake of `risk` grows to 1 with a probability of at most `risk`. That holds for
any stakes that are chosen before a group is seen, and for any scores from 0 to 1. The stakes here are those
that would be ideal for normal outcomes, which makes the test about as sharp as an exact binomial one.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from polyroute.table.batch import Floats, Integers, Names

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

    A group counts for at most `cap` questions. The copies beyond that are the share `excess` of all
    questions, and are assumed to fail.
    """

    cap: int
    excess: float

    @classmethod
    def of(cls, groups: Names) -> Self:
        sizes = np.sort(np.unique(groups, return_counts=True)[1])
        cap = sizes[-_LARGEST_GROUPS:][0]
        return cls(int(cap), float((sizes - cap).clip(min=0).sum() / sizes.sum()))


@dataclass(frozen=True)
class GroupSample:
    """Independent groups in random order: each one's weight up to 1, and its rate by [group, column]."""

    weights: Floats
    rates: Floats
    excess: float

    @classmethod
    def of(cls, failures: Floats, groups: Names, repeats: Repeats, seed: int) -> Self:
        """`failures` is by [question, column], from 0 to 1."""
        _, group, sizes = np.unique(groups, return_inverse=True, return_counts=True)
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
