"""The intervals and tests, against known values and by their coverage in simulation."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from scipy.stats import binomtest

from polyroute.stats import (
    Estimate,
    Sample,
    holm,
    language_differences,
    paired_difference,
    share_bound,
    wilcoxon,
    wilson_interval,
)


def difference_of(wins, losses, questions):
    values = [1] * wins + [-1] * losses + [0] * (questions - wins - losses)
    return paired_difference(Sample.of(values, range(questions)))


def bounds(difference):
    return difference.mean, difference.low, difference.high


def test_the_bootstrap_resamples_questions_and_weighs_languages_equally():
    gains, ids = [1, 0] * 50, list(range(100))
    once = paired_difference(Sample.of(gains, ids))
    translated = paired_difference(Sample.of(gains * 4, ids * 4, np.repeat(list("abcd"), 100)))
    assert bounds(translated) == pytest.approx(bounds(once))
    assert bounds(once) == pytest.approx((0.5, 0.4, 0.6), abs=0.015)
    uneven = Sample.of(gains + [1] * 10, ids + ids[:10], ["de"] * 100 + ["sw"] * 10)
    assert paired_difference(uneven).mean == 0.75
    assert [each.mean for each in language_differences(uneven)] == [0.5, 1]


def test_five_wins_without_a_loss_are_too_few_to_tell_and_six_are_enough():
    five, six = difference_of(5, 0, 200), difference_of(6, 0, 200)
    assert five.p_value == pytest.approx(1 / 16) and five.low < 0 and five.is_too_few
    assert six.p_value == pytest.approx(1 / 32) and six.is_clear and not six.is_too_few


@pytest.mark.parametrize("differing", range(1, 25))
def test_with_few_differences_a_gain_is_clear_only_if_the_exact_test_says_so(differing):
    for wins in range(differing + 1):
        found, exact = difference_of(wins, differing - wins, 200), binomtest(wins, differing).pvalue
        assert found.p_value == pytest.approx(exact)
        assert found.is_clear <= (exact < 0.05)


@pytest.mark.parametrize(("win", "loss"), [(0.01, 0.01), (0.03, 0.01), (0.2, 0.1)])
def test_the_interval_covers_the_true_gain(win, loss):
    random, covered = np.random.default_rng(0), 0
    for _ in range(300):
        wins, losses, _ = random.multinomial(200, [win, loss, 1 - win - loss])
        found = difference_of(wins, losses, 200)
        covered += found.low <= win - loss <= found.high
    assert covered / 300 >= 0.92


def test_a_few_questions_have_no_interval_however_many_copies_they_have():
    copies = Sample.of([1, 0, 1] * 50, [0, 1, 2] * 50)
    assert not paired_difference(copies).has_interval and np.isnan(Estimate.of(copies).error)
    assert not paired_difference(Sample.of([], [])).has_interval


def test_a_shortfall_that_was_never_seen_is_not_ruled_out():
    found = paired_difference(Sample.of(np.zeros(30), range(30)), is_shortfall=True)
    assert bounds(found) == pytest.approx((0, -0.1135, 0), abs=1e-4)


def test_shares_have_the_textbook_intervals():
    test = binomtest(7, 40)
    assert wilson_interval(7 / 40, 40) == pytest.approx(tuple(test.proportion_ci(method="wilson")))
    assert share_bound(7 / 40, 40, 0.975) == pytest.approx(test.proportion_ci(method="exact").high)


def test_holms_correction_is_that_of_statsmodels_and_skips_what_was_not_tested():
    from statsmodels.stats.multitest import multipletests

    p_values = pd.Series([0.01, 0.04, np.nan, 0.03, 0.5, 0.011])
    corrected = holm(p_values)
    assert corrected.dropna().tolist() == pytest.approx(multipletests(p_values.dropna(), method="holm")[1])
    assert np.isnan(corrected[2])


def test_copies_of_a_question_do_not_narrow_an_estimate():
    scores, ids = [1, 0] * 50, list(range(100))
    once, copied = Estimate.of(Sample.of(scores, ids)), Estimate.of(Sample.of(scores * 5, ids * 5))
    assert copied.error == pytest.approx(once.error) == pytest.approx(0.05, abs=0.001)


def test_ranks_and_not_the_mean_give_the_direction_of_the_wilcoxon_test():
    assert wilcoxon([-1, -2, -3, -4, -5, 100])[0] == "worse"
    assert wilcoxon([0, 0]) == ("equal", 1)


def test_it_loads_only_numpy():
    script = "import sys, polyroute.stats; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert {"pandas", "scipy", "statsmodels"}.isdisjoint(loaded.split())
