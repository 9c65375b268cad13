"""The paper's significance test, and a regression that tests its claim about translation quality."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from polyroute.languages import LEVELS

MIN_REGRESSION_ROWS = 30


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
