"""From the store to a labelled batch."""

from collections import Counter
from dataclasses import asdict, replace

import numpy as np
import pytest

from polyroute.routing.policies.economy import check_prices
from polyroute.store import Shard
from polyroute.table import grid
from polyroute.training import loading
from tests import toy


@pytest.mark.parametrize("price_check", [None, check_prices])
def test_each_shard_is_read_once(tmp_path, monkeypatch, price_check):
    loader = toy.loader(tmp_path, [{**row, "cost": 1} for row in toy.rows(5)])
    reads, read = Counter(), Shard.read

    def counted(shard):
        reads[shard.header.strategy, shard.header.language] += 1
        return read(shard)

    monkeypatch.setattr(Shard, "read", counted)
    [stored] = loader.load_all(["toy"], check_prices=price_check)
    assert len(stored.data) == 15 and list(reads.values()) == [1] * 6


def test_a_users_dataset_named_traffic_is_not_taken_for_a_proxys_recording(tmp_path):
    rows = [row for row in toy.rows(5, "traffic") if (row["id"], row["strategy"]) != ("q0", "translate")]
    stored = toy.loader(tmp_path, rows).load("traffic")
    assert set(stored.data.ids) == {"q1", "q2", "q3", "q4"} and "translate lacks 3" in str(stored.gaps)


@pytest.mark.parametrize("jobs", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_table_that_is_built_in_parts_is_the_whole_one(tmp_path, monkeypatch, jobs):
    loader = toy.loader(tmp_path, [row for row in toy.rows(12) if row["language"] == "de"])
    whole = asdict(loader.load("toy").data)
    monkeypatch.setattr(grid, "_CELLS_AT_ONCE", 10)
    monkeypatch.setattr(loading, "worth_workers", lambda shards: True)
    np.testing.assert_equal(asdict(replace(loader, jobs=jobs).load("toy").data), whole)
