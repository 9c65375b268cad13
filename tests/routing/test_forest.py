import numpy as np
import pytest

from polyroute.routing.classifiers.forest import Forest


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{"max_depth": 6}, {"gamma": 5.0, "max_bin": 8}, {"gamma": 1e9}])
def test_trees_give_the_margins_that_xgboost_gives(settings):
    import xgboost

    chance = np.random.default_rng(0)
    matrix = chance.normal(size=(400, 6)).round(1)
    labels = matrix[:, 0] * matrix[:, 1] + chance.normal(size=400) > 0.5
    matrix[chance.random(matrix.shape) < 0.2] = np.nan
    settings = {"objective": "binary:logistic", "nthread": 1, **settings}
    booster = xgboost.train(settings, xgboost.DMatrix(matrix, labels), 30)
    expected = booster.inplace_predict(matrix, predict_type="margin")
    assert Forest(booster.save_raw("json").decode()).margins(matrix) == pytest.approx(expected, abs=1e-5)
