"""A table is read from the cache until something that shapes it changes."""

from dataclasses import asdict, replace

import numpy as np
import pandas as pd
import pytest

from polyroute.exchange.exporter import response_rows
from polyroute.exchange.importer import import_responses
from polyroute.features import Cache, responses
from polyroute.features.responses import class_version
from polyroute.generation.agreement import agreement_key, agreements_path
from polyroute.money import Price, Prices
from polyroute.report.scoring import score_table
from polyroute.routing.policies.economy import check_prices
from polyroute.rows.layout import Layout
from polyroute.store import Shard
from polyroute.store.grades import grade_key, grades_path, save_grades
from polyroute.store.selection import Selection
from polyroute.table import Gold, cached
from tests import toy
from tests.conftest import write_rows


@pytest.fixture
def loader(tmp_path):
    rows = [{**row, "cost": 1} for row in toy.rows(4) if row["language"] == "de"]
    return replace(toy.loader(tmp_path, rows[1:]), cache=Cache(tmp_path / "cache"))


@pytest.fixture
def reads(monkeypatch):
    """The shards that have been parsed."""
    parsed, read = [], Shard.read
    monkeypatch.setattr(Shard, "read", lambda shard: parsed.append(shard) or read(shard))
    return parsed


def contents(loader, **options):
    [stored] = loader.load_all(["toy"], **options)
    return asdict(stored.data), stored.questions, stored.hosts, str(stored.gaps)


def scored(loader, browsable=2):
    return score_table(loader.columns("toy"), "toy", "de", loader.cache, Gold(), browsable=browsable)


def table_files(loader):
    return list(loader.cache.folder.glob("de/table-*/*/*/*"))


def test_a_second_run_parses_no_shard_and_gets_the_same(loader, reads):
    first, first_scores = contents(loader), scored(loader)
    reads.clear()
    np.testing.assert_equal(contents(loader, check_prices=check_prices), first)
    pd.testing.assert_frame_equal(scored(loader), first_scores)
    assert not reads and "native lacks 1" in first[-1]
    assert scored(loader, browsable=0)["cell"].isna().all() and first_scores["cell"].notna().any()


def _shard(loader):
    return loader.columns("toy")[0].shards["de"]


def _imported(loader):
    rows = [row for row in toy.rows(1, start=9) if row["language"] == "de"]
    import_responses(write_rows(loader.store.folder.parent / "more.jsonl", rows), loader.store, Layout())
    return loader


def _edited_in_place(loader):
    path = _shard(loader).path
    path.write_text(path.read_text("utf-8").replace("We add", "We mix").replace("Maybe", "Shoot"), "utf-8")
    return loader


def _graded(loader):
    shard = _shard(loader)
    save_grades(grades_path(shard.path, "de"), "me", {grade_key(*shard.read().rows["q1"]): 0.25})
    return loader


def _with_other_strategy(loader):
    return replace(loader, assumed={**loader.assumed, "translate": toy.strategy("native")})


CHANGES = {
    "imported": _imported,
    "edited": _edited_in_place,
    "graded": _graded,
    "strategy": _with_other_strategy,
    "prices": lambda loader: replace(loader, prices=Prices({"toy": Price(call=3)})),
    "reference": lambda loader: replace(loader, reference="native"),
    "skipped": lambda loader: replace(loader, skipped_ids=frozenset(["q2"])),
    "ignored fields": lambda loader: replace(loader, ignored_fields=("note",)),
    "features": lambda loader: replace(loader, features=loader.features.replace(drop=("evidence",))),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_stale_table_is_built_again(loader, change):
    before = contents(loader)
    changed = change(loader)
    after = contents(changed)
    np.testing.assert_equal(after, contents(replace(changed, cache=Cache())))
    with pytest.raises(AssertionError):
        np.testing.assert_equal(after, before)


def test_a_limit_a_judges_scores_and_new_code_each_make_a_table_stale(loader, reads, monkeypatch):
    contents(loader)
    assert len(loader.load("toy", limit=2).data) == 2
    example, response = _shard(loader).read().rows["q1"]
    reads.clear()
    save_grades(
        agreements_path(_shard(loader)), "me", {agreement_key(example.question, response, response): 1}
    )
    contents(loader)
    monkeypatch.setattr(cached, "_code_version", lambda: "newer")
    contents(loader)
    assert len(reads) == 4 and len(table_files(loader)) == 1


@pytest.mark.parametrize("damage", ["flipped", "cut", "another record"])
def test_a_damaged_table_is_built_again(loader, reads, damage):
    whole = contents(loader)
    [file] = table_files(loader)
    content = file.read_bytes()
    if damage == "another record":
        file.unlink()
        Cache(file.parents[1]).put(file.parent.name, b"\x92\x01\x02")
    else:
        file.write_bytes(
            content[:500] + (b"" if damage == "cut" else bytes([content[500] ^ 1]) + content[501:])
        )
    reads.clear()
    np.testing.assert_equal(contents(loader), whole)
    assert len(reads) == 2


def test_each_run_names_a_damaged_line_of_the_store(loader, caplog):
    with _shard(loader).path.open("a") as file:
        file.write("{torn\n")
    for read in (contents, contents, scored, scored):
        caplog.clear()
        read(loader)
        assert "is damaged" in caplog.text


def test_a_class_that_is_typed_again_in_a_notebook_counts_as_changed():
    first, second = (type("Mine", (), {"__module__": "notebook"}) for _ in range(2))
    assert class_version(first) == class_version(first) != class_version(second)


def test_export_reads_no_answer_again_that_has_been_read(loader, monkeypatch):
    selection = Selection(routes=loader.routes)
    expected = list(response_rows(loader.store, selection))
    scored(loader)
    monkeypatch.setattr(responses, "read_answer", None)
    assert list(response_rows(loader.store, selection, cache=loader.cache)) == expected
