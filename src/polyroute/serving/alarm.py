"""Tests of a promised rate that may be read after every observation, for ever."""

# The shares of its capital that each bettor stakes. Small ones suit a slight excess, and large a gross one.
_STAKES = (0.01, 0.03, 0.1, 0.25, 0.6)
# After so many observations, the capital that has not been handed out begins to fall as their root.
_HORIZON = 100
# The stakes on a rate being kept. The largest needs the fewest observations if none differs.
_TRIAL_STAKES = (0.3, 0.6, 0.9)
_LEAST_RATE = 1e-6


class Alarm:
    """Rings once observations, each from 0 to 1, clearly run above `rate`, and then stays on.

    Bettors wager on each observation at odds that are fair at `rate`. While the true rate is no higher, their
    wealth cannot be expected to grow, so by Ville's inequality the chance that it ever grows from 1 to
    1 / `risk` is at most `risk`. The capital is handed out a little at each observation, so that a model that
    turns bad after a good year is caught nearly as soon as one that was bad from the start.
    """

    def __init__(self, rate: float, risk: float) -> None:
        self.rings = False
        self._rate, self._risk = max(rate, _LEAST_RATE), risk
        self._count, self._unused = 0, 1.0
        self._capital = [0.0] * len(_STAKES)

    def observe(self, value: float) -> None:
        if self.rings:
            return
        self._count += 1
        unused = (1 + self._count / _HORIZON) ** -0.5
        grant, self._unused = (self._unused - unused) / len(_STAKES), unused
        self._capital = [
            (capital + grant) * (1 - stake + stake * value / self._rate)
            for capital, stake in zip(self._capital, _STAKES, strict=True)
        ]
        self.rings = sum(self._capital) + unused >= 1 / self._risk


class Trial:
    """Is passed once observations, each from 0 to 1, clearly run below `rate`. It mirrors `Alarm`.

    If the true rate is `rate` or more, the chance that it is ever passed is at most `risk`.
    """

    def __init__(self, rate: float, risk: float) -> None:
        self.is_passed, self.count = False, 0
        self._rate, self._risk = min(rate, 1 - _LEAST_RATE), risk
        self._capital = [1 / len(_TRIAL_STAKES)] * len(_TRIAL_STAKES)

    def observe(self, value: float) -> None:
        if self.is_passed:
            return
        self.count += 1
        self._capital = [
            capital * (1 - stake + stake * (1 - value) / (1 - self._rate))
            for capital, stake in zip(self._capital, _TRIAL_STAKES, strict=True)
        ]
        self.is_passed = sum(self._capital) >= 1 / self._risk
