"""Files of format 1 are read through copies, and are never changed."""

import shutil
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute.chat.calls import Call
from polyroute.exchange.stores import merge_store
from polyroute.money import Usage
from polyroute.rows.layout import Layout
from polyroute.store import Store, migrate
from polyroute.store.calls import CallIndex
from tests.conftest import read_rows, write_rows

RELEASE = Path(__file__).parents[1] / "released" / "1" / "generated"
# Five routes with two responses each, and one import. Two of the routes record two calls per response.
RESPONSES, CALLS = 11, 15


@pytest.fixture
def folder(tmp_path):
    return shutil.copytree(RELEASE, tmp_path / "store", ignore=shutil.ignore_patterns(migrate.FOLDER))


def files_in(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def counts(folder):
    shards = Store(folder).shards()
    bill = Usage.of(bill for shard in shards for bill in shard.paid())
    return sum(len(shard.read().rows) for shard in shards), bill.calls


def two_step_file(folder):
    [path] = folder.glob("llama/toy/self_translate/*.jsonl")
    return path


def test_the_copies_lie_beside_the_old_files_and_are_made_once(folder):
    before = files_in(folder)
    assert counts(folder) == (RESPONSES, CALLS)
    copies = {path: path.stat().st_ino for path in folder.glob(f"*/*/*/{migrate.FOLDER}/*.jsonl")}
    assert len(copies) == 6 and before.items() <= files_in(folder).items()
    assert counts(folder) == (RESPONSES, CALLS)
    assert copies == {path: path.stat().st_ino for path in copies}


def test_a_response_keeps_its_bill_and_its_shard_its_time(folder):
    path = two_step_file(folder)
    [shard] = [each for each in Store(folder).shards() if each.header.strategy == "self_translate"]
    costs = [row["response"]["cost"] for row in read_rows(path) if "response" in row]
    assert [response.cost for _, response in shard.read().rows.values()] == costs
    assert Usage.of(shard.paid()).cost == pytest.approx(sum(costs))
    assert shard.last_used == float(path.with_suffix(".used").read_text())


def test_adding_to_an_old_shard_goes_to_a_new_file(folder):
    before = files_in(folder)
    [shard] = Store(folder).shards("toy")
    [(example, response)] = shard.read().rows.values()
    with shard.writer() as writer:
        writer.add(example.with_score(0.5), response)
    for copies in folder.glob(f"*/*/*/{migrate.FOLDER}"):
        shutil.rmtree(copies)
    assert Store(folder).shards("toy")[0].read().rows["q0"][0].reference.score == 0.5
    assert before.items() <= files_in(folder).items()


def test_a_copy_follows_its_old_file(folder):
    path = two_step_file(folder)
    counts(folder)
    write_rows(path, read_rows(path)[:3])
    assert counts(folder) == (RESPONSES - 1, CALLS - 2)
    assert len(list((path.parent / migrate.FOLDER).glob("*.jsonl"))) == 1
    path.unlink()
    assert counts(folder) == (RESPONSES - 2, CALLS - 4)


def test_a_store_that_cannot_be_written_to_opens_whole(folder):
    for path in folder.glob(
        "*/*/*"
    ):  # Permissions would not stop root, but a file in the folder's place does.
        (path / migrate.FOLDER).touch()
    before = files_in(folder)
    assert counts(folder) == (RESPONSES, CALLS) and files_in(folder) == before


def test_a_co_authors_store_is_imported_once_and_left_as_it_was(folder, tmp_path):
    before, mine = files_in(folder), Store(tmp_path / "mine")
    for _ in range(2):
        merge_store(Store(folder), mine, Layout())
        assert counts(mine.folder) == (RESPONSES, CALLS)
    assert files_in(folder) == before


def test_a_stop_midway_leaves_no_partial_copy(folder, monkeypatch):
    def interrupted(self):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(migrate._Conversion, "_leftover_steps", interrupted)
        Store(folder).shards()
    assert not list(folder.glob(f"*/*/*/{migrate.FOLDER}/*.jsonl"))
    assert counts(folder) == (RESPONSES, CALLS)


def test_several_processes_migrate_at_once(folder):
    with ProcessPoolExecutor(4, get_context("fork")) as pool:
        assert set(pool.map(counts, [folder] * 4)) == {(RESPONSES, CALLS)}


def test_the_first_step_of_a_failed_response_stays_paid_for(folder):
    path = two_step_file(folder)
    header, step, response, *_ = read_rows(path)
    write_rows(path, [header, step])
    instruction = header["prompt"]["translation"]
    key = migrate.unfinished_step_key(Call.of(f"{instruction}\n\n{response['question']['text']}"))
    calls = CallIndex(Store(folder).files_with(header["settings"]), "llama", None)
    assert calls.reply(key).read().text == step["step"]["text"]
    assert counts(folder) == (RESPONSES - 2, CALLS - 3)


def test_two_questions_with_one_prompt_keep_their_own_responses(folder):
    [path] = folder.glob("llama/toy/native/*.jsonl")
    header, first, _ = read_rows(path)
    twin = {**first, "id": "twin", "response": {**first["response"], "text": "another"}}
    write_rows(path, [header, first, twin, {**first, "reference": {"answer": "99"}}])
    rows = Store(folder).select("llama", "toy")["native", "de"].read().rows
    assert [response.text for _, response in rows.values()] == [first["response"]["text"], "another"]
    assert rows["q0"][0].reference.answer == "99" and counts(folder) == (RESPONSES, CALLS)


@given(st.integers(0, 1500))
def test_an_old_file_cut_anywhere_keeps_its_whole_responses(lost):
    source = two_step_file(RELEASE)
    kept = source.read_bytes()[: source.stat().st_size - lost]
    whole = sum(line.endswith(b"]}}") and b'"question":{' in line for line in kept.splitlines())
    with TemporaryDirectory() as folder:
        path = Path(folder) / source.relative_to(RELEASE)
        path.parent.mkdir(parents=True)
        path.write_bytes(kept)
        assert counts(Path(folder))[0] == whole
