from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute import Question, Response, Router, UserError
from polyroute.exchange.importer import import_responses
from polyroute.records import Example, Reference
from polyroute.rows.layout import Layout
from polyroute.store import Header, Store
from tests import toy
from tests.conftest import write_rows

HEADER = Header("m", "d", "native", "de")
RELEASED = Path(__file__).parents[1] / "released"


def example(key, text="?"):
    return Example(key, Question(text, "de", "number"), Reference("1"))


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@given(st.dictionaries(st.text(min_size=1), st.text(), min_size=1, max_size=5), st.text(min_size=1))
def test_any_text_and_any_name_come_back(replies, name):
    with TemporaryDirectory() as folder:
        store = Store(Path(folder))
        shard = store.shard(replace(HEADER, model=name))
        with shard.writer() as writer:
            for key, text in replies.items():
                writer.add(example(key, text), Response(text, logprobs=(-0.5,)))
        [found] = store.shards(name)
        assert found.path.resolve().is_relative_to(Path(folder).resolve())
        assert found.read().rows == {
            k: (example(k, t), Response(t, logprobs=(-0.5,))) for k, t in replies.items()
        }


@given(st.integers(1, 500))
def test_a_file_cut_anywhere_keeps_its_whole_lines_and_takes_more(lost):
    with TemporaryDirectory() as folder:
        shard = Store(Path(folder)).shard(HEADER)
        with shard.writer() as writer:
            for key in "abc":
                writer.add(example(key), Response("ü" * 20))
        kept = shard.path.read_bytes()[:-lost]
        shard.path.write_bytes(kept)
        whole = "abc"[: kept.count(b"\n") - 1 + (lost == 1 or kept.endswith(b"]}}"))]
        with shard.writer() as writer:
            writer.add(example("z"), Response("new"))
        assert list(shard.read().rows) == [*whole, "z"]


def test_importing_twice_changes_nothing(tmp_path):
    file, store = write_rows(tmp_path / "rows.jsonl", toy.rows(3)), Store(tmp_path / "store")
    assert sum(count for _, count in import_responses(file, store, Layout()).added) == 27
    before = contents(store.folder)
    assert sum(count for _, count in import_responses(file, store, Layout()).added) == 0
    assert contents(store.folder) == before


def test_a_bad_row_in_the_last_file_imports_nothing(tmp_path):
    write_rows(tmp_path / "in" / "a.jsonl", toy.rows(2))
    write_rows(
        tmp_path / "in" / "b.jsonl", [*toy.rows(1, start=5), {**toy.rows(1, start=9)[0], "answer": "many"}]
    )
    with pytest.raises(UserError, match=r"b\.jsonl, line 10: 'answer' must be a number"):
        import_responses(tmp_path / "in", Store(tmp_path / "store"), Layout())
    assert Store(tmp_path / "store").shards() == []


def test_a_stored_response_is_never_overwritten(tmp_path):
    rows, store = toy.rows(1), Store(tmp_path / "store")
    import_responses(write_rows(tmp_path / "a.jsonl", rows), store, Layout())
    before = contents(store.folder)
    changed = write_rows(tmp_path / "b.jsonl", [*toy.rows(1, start=1), {**rows[0], "response": "other"}])
    with pytest.raises(UserError, match="never overwritten"):
        import_responses(changed, store, Layout())
    assert contents(store.folder) == before


def test_imported_failures_are_not_responses(tmp_path):
    first, second, third = (row for row in toy.rows(3, routes=["native"]) if row["language"] == "de")
    file = write_rows(
        tmp_path / "a.jsonl", [first, {**second, "response": None}, {**third, "finish_reason": "error"}]
    )
    import_responses(file, Store(tmp_path / "store"), Layout())
    before = contents(tmp_path)
    import_responses(file, Store(tmp_path / "store"), Layout())
    rows, failed, _ = Store(tmp_path / "store").shards()[0].read()
    assert (list(rows), failed, contents(tmp_path)) == (["q0"], {"q1", "q2"}, before)


def test_a_newer_format_is_refused(tmp_path):
    write_rows(tmp_path / "m" / "d" / "s" / "de.imported.jsonl", [{"format": 99}])
    with pytest.raises(UserError, match="newer polyroute"):
        Store(tmp_path).shards()


def test_format_1_responses_open_whole():
    shard = Store(RELEASED / "1" / "store", is_foreign=True).select("m", "d")["self_translate", "de"]
    rows, failed, _ = shard.read()
    stored, response = rows["q1"]
    assert (stored.question.options, stored.reference.answer, failed) == (("eins", "zwei"), "B", {"q2"})
    assert response == Response("Answer: B", "Hm.", "stop", 20, 8, 0.5, 0.001, (-0.25,), ("One and one?",))


def test_format_1_routers_open_and_decide_as_they_did():
    responses = {
        "native": "We add them up.\nAnswer: 9",
        "translate": "Maybe, I am not sure, 4 + 5 = 11.\nAnswer: 11",
    }
    decision = Router.load(RELEASED / "1" / "router").choose(
        toy.QUESTIONS["de"].format(4, 5), "de", "number", responses
    )
    assert (decision.strategy, decision.answer, decision.asked) == ("native", "9", ("translate", "native"))
