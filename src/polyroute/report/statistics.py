"""Paired differences with their intervals, the paper's significance test, and a regression of its claim."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np
import pandas as pd

from polyroute.languages import LEVELS

MIN_REGRESSION_ROWS = 30
# With fewer questions than this, their spread says nothing, and there is no interval.
MIN_QUESTIONS = 10
# Where two methods differ on fewer questions than this, only an exact test holds.
FEW_DIFFERING = 25
_Z_95 = 1.959964


@dataclass(frozen=True)
class Estimate:
    """A mean with its standard error. Both bounds of its 95% interval are NaN if it has none."""

    mean: float
    error: float

    @classmethod
    def of(cls, rows: pd.DataFrame) -> Self:
        """The mean over languages of `value`, where the rows of one `group` count as one draw."""
        values, language, group = _codes(rows)
        sizes = np.bincount(language)
        if not len(values):
            return cls(math.nan, math.nan)
        means = np.bincount(language, values) / sizes
        residuals = np.bincount(group, (values - means[language]) / sizes[language]) / len(sizes)
        error = (
            math.sqrt(len(residuals) * residuals.var(ddof=1))
            if group.max() + 1 >= MIN_QUESTIONS
            else math.nan
        )
        return cls(float(means.mean()), error)

    def __sub__(self, other: "Estimate") -> "Estimate":
        """The difference from an estimate on other questions."""
        return Estimate(self.mean - other.mean, math.hypot(self.error, other.error))

    @property
    def low(self) -> float:
        return self.mean - _Z_95 * self.error

    @property
    def high(self) -> float:
        return self.mean + _Z_95 * self.error

    @property
    def p_value(self) -> float:
        """Two-sided, against a mean of zero."""
        if self.error == 0:
            return float(self.mean == 0)
        return math.erfc(abs(self.mean) / self.error / math.sqrt(2))


def _codes(rows: pd.DataFrame) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return rows["value"].to_numpy(float), rows["language"].factorize()[0], rows["group"].factorize()[0]


@dataclass(frozen=True)
class Lead:
    """One method's score less another's, with a 95% interval. They differ on `differing` questions."""

    mean: float
    low: float
    high: float
    p_value: float
    differing: int

    @classmethod
    def of(cls, rows: pd.DataFrame, bounds: tuple[float, float] | None = None) -> Self:
        """From differences, as `Estimate.of` takes them. `bounds` stand in for the normal interval."""
        estimate, (values, language, group) = Estimate.of(rows), _codes(rows)
        sizes = np.bincount(language)
        parts = np.bincount(group, values / sizes[language] / max(1, len(sizes)))
        parts = parts[np.abs(parts) > 1e-12]
        if math.isnan(estimate.error):
            return cls(estimate.mean, math.nan, math.nan, math.nan, len(parts))
        low, high = bounds or (estimate.low, estimate.high)
        lead = cls(estimate.mean, low, high, estimate.p_value, len(parts))
        return lead._exactly(parts) if 0 < len(parts) < FEW_DIFFERING else lead

    def _exactly(self, parts: np.ndarray) -> Self:
        """With the sign test's p, and an interval wide enough to hold zero whenever that test does."""
        from scipy.special import bdtr, betaincinv

        wins, losses, stake = int((parts > 0).sum()), int((parts < 0).sum()), np.abs(parts).sum()
        least = betaincinv(wins, losses + 1, 0.025) if wins else 0.0
        most = betaincinv(wins + 1, losses, 0.975) if losses else 1.0
        return replace(
            self,
            low=float(min(self.low, stake * (2 * least - 1))),
            high=float(max(self.high, stake * (2 * most - 1))),
            p_value=min(1.0, 2 * float(bdtr(min(wins, losses), wins + losses, 0.5))),
        )

    @property
    def is_clear(self) -> bool:
        return self.low > 0 or self.high < 0

    @property
    def is_too_few(self) -> bool:
        """Whether the two differ, but on too few questions to tell which is ahead."""
        return 0 < self.differing < FEW_DIFFERING and not self.is_clear


def in_points(estimate: Estimate | Lead, name: str = "gain") -> dict[str, float]:
    """An estimate as a table's cells."""
    shares = {name: estimate.mean, "low": estimate.low, "high": estimate.high}
    return {column: 100 * share for column, share in shares.items()} | {"p_value": estimate.p_value}


def share_bound(share: float, count: int, confidence: float) -> float:
    """Clopper and Pearson's upper bound for a share of so many independent questions."""
    from scipy.special import betaincinv

    return 1.0 if share >= 1 else float(betaincinv(share * count + 1, count - share * count, confidence))


def holm(p_values: pd.Series) -> pd.Series:
    """Holm's correction for making all these tests. What was not tested stays NaN, and does not count."""
    ordered = p_values.dropna().sort_values()
    return (ordered * np.arange(len(ordered), 0, -1)).cummax().clip(upper=1).reindex(p_values.index)


def with_holm(records: Sequence[dict[str, object]], family: Sequence[str]) -> pd.DataFrame:
    """The records with `p_holm` after their `p_value`, corrected among those of the same `family`."""
    rows = pd.DataFrame(records)
    if len(rows):
        corrected = rows.groupby(list(family), sort=False)["p_value"].transform(holm)
        rows.insert(list(rows).index("p_value") + 1, "p_holm", corrected)
    return rows


def published() -> pd.DataFrame:
    """The paper's accuracies in percent: model, dataset, method, language, accuracy."""
    wide = pd.read_csv(Path(__file__).with_name("published.csv"), comment="#")
    return wide.melt(["model", "dataset", "method"], var_name="language", value_name="accuracy").dropna()


def wilcoxon(accuracy: pd.DataFrame, method: str, baselines: Sequence[str]) -> list[dict[str, object]]:
    """Two-sided, on unrounded differences over language-dataset pairs. `accuracy` holds one model's rows."""
    from scipy import stats

    wide = accuracy.pivot_table(index=["dataset", "language"], columns="method", values="accuracy")
    results = []
    for baseline in baselines:
        difference = (wide[method] - wide[baseline]).dropna()
        changed = difference[difference != 0]
        # The test weighs ranks, so they give the direction; the mean may point the other way.
        balance = (changed.abs().rank() * changed / changed.abs()).sum()
        results.append(
            {
                "baseline": baseline,
                "pairs": len(difference),
                "better": int((difference > 0).sum()),
                "worse": int((difference < 0).sum()),
                "mean_difference": difference.mean(),
                "direction": "better" if balance > 0 else "worse" if balance < 0 else "equal",
                "p_value": stats.wilcoxon(difference).pvalue if len(changed) else 1.0,
            }
        )
    return results


def gain_regression(rows: pd.DataFrame) -> pd.DataFrame | None:
    """Least squares of `gain` on `level` and standardised `quality`, with errors clustered by `id`."""
    from statsmodels.regression.linear_model import OLS

    if len(rows) < MIN_REGRESSION_ROWS or min(rows[name].nunique() for name in ("quality", "gain", "id")) < 2:
        return None
    first, *others = [level for level in LEVELS if (rows["level"] == level).any()]
    terms = pd.DataFrame({f"{first}-resource at mean quality": 1.0}, rows.index)
    for level in others:
        terms[f"{level}-resource, against {first}"] = (rows["level"] == level).astype(float)
    quality = rows["quality"]
    terms["quality, per standard deviation"] = (quality - quality.mean()) / quality.std()
    clusters = {"groups": rows["id"].factorize()[0]}
    with warnings.catch_warnings(action="ignore"):
        fitted = OLS(100 * rows["gain"], terms).fit(cov_type="cluster", cov_kwds=clusters)
        low, high = fitted.conf_int().T.to_numpy()
        columns = {"points": fitted.params, "low": low, "high": high, "p_value": fitted.pvalues}
    return pd.DataFrame(columns).assign(n=len(rows)).rename_axis("term").reset_index()
