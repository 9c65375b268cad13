"""The demo: its questions, its recordings and its script."""

import pandas as pd
import pytest

from polyroute.datasets.local import Demo

QUESTIONS = pd.read_csv(Demo(name="demo").path, dtype=str)


def test_each_part_has_the_same_mix_in_every_language():
    counts = pd.crosstab([QUESTIONS["part"], QUESTIONS["language"]], QUESTIONS["subject"])
    assert counts.to_numpy().tolist() == [[3, 5, 4]] * 50
    assert sum(map(len, Demo(name="demo").load().values())) == 600


def test_each_sums_gold_is_what_its_formula_gives():
    sums = QUESTIONS[QUESTIONS["subject"] == "sums"]
    assert [eval(formula) for formula in sums["formula"]] == pytest.approx(
        sums["answer"].astype(int).tolist()
    )
