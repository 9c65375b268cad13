from dataclasses import dataclass

import numpy as np
import pytest

from polyroute.table.batch import Rows


@dataclass(frozen=True)
class Costs(Rows):
    dollars: np.ndarray


def test_a_mask_selects_its_rows():
    costs = Costs(np.array([1.0, 2.0, 3.0]))
    assert costs.take(np.array([True, False, True])).dollars.tolist() == [1.0, 3.0]


@pytest.mark.parametrize("mask", [[True, False], [True, False, False, False]])
def test_a_mask_of_another_length_is_refused(mask):
    with pytest.raises(IndexError):
        Costs(np.array([1.0, 2.0, 3.0])).take(np.array(mask))
