"""Getting responses out, and into another store, with nothing lost."""

import csv
import shutil
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pandas as pd
import pytest
from hypothesis import example as with_example
from hypothesis import given, settings
from hypothesis import strategies as st

from polyroute import Endpoint, Project, Question, Response, UserError, load_responses
from polyroute.datasets.local import FileDataset
from polyroute.exchange.export_files import write_rows as write_export
from polyroute.exchange.exporter import response_rows
from polyroute.exchange.importer import import_responses
from polyroute.generation.runner import Job
from polyroute.generation.strategies import strategy_of
from polyroute.money import Usage
from polyroute.records import Example, Reference
from polyroute.rows.layout import Layout
from polyroute.store import Header, Store
from polyroute.store.catalog import naming_damage_once
from polyroute.store.grades import JUDGES_FOLDER, grade_key, grades_path, save_grades
from polyroute.store.selection import Selection
from tests import toy
from tests.conftest import read_rows, succeed, write_rows
from tests.server import Server

RELEASE = Path(__file__).parents[1] / "released" / "1"
FORMATS = ["jsonl", "parquet", "csv", "tsv.gz", "xlsx"]
SUMS = [
    Example(str(n), Question(f"Frage {n}?", "de", "number", dataset="d"), Reference("7")) for n in range(4)
]


def held(store):
    return {shard.header.identity: (shard.header, shard.read()) for shard in store.shards()}


def files(store):
    paths = (path for path in store.folder.rglob("*") if path.parent.name != ".migrated")
    return {path: path.read_bytes() for path in paths if path.suffix in (".jsonl", ".used")}


def spend(store):
    return Usage.of(bill for shard in store.shards() for bill in shard.paid())


def export(store, path):
    write_export(path, response_rows(store, Selection()))
    return path


def added(path, store, **values):
    return sum(count for _, count in import_responses(path, store, Layout(values=values)).added)


def run_job(server, store, asked, strategy="self_translate", dataset="d", samples=1, **settings):
    """Returns the number of requests that the server got."""
    prices = {"input_price": 1, "output_price": 2}
    endpoint = Endpoint(id="m", name="m", provider={"base_url": server.url}, **prices, **settings)
    before = len(server.requests)
    Job(store, endpoint, toy.strategy(strategy), dataset, {"de": asked}, samples).run()
    return len(server.requests) - before


@pytest.fixture
def generate(server):
    return partial(run_job, server)


@pytest.fixture
def full_store(full_folder, tmp_path):
    return Store(shutil.copytree(full_folder, tmp_path, dirs_exist_ok=True) / "full")


@pytest.fixture(scope="module")
def full_folder(tmp_path_factory):
    """Format 1, two setups of a route, samples, steps, and imports with every field and a failure."""
    folder = tmp_path_factory.mktemp("full")
    store = Store(shutil.copytree(RELEASE / "generated", folder / "full"))
    with Server() as server:
        run_job(server, store, SUMS, samples=2, temperature=0.7)
        run_job(server, store, SUMS, temperature=0.2)
    place = {"model": "Org/M 1", "dataset": "quiz", "strategy": "direct", "language": "zh-Hant"}
    choice = {"question": "=1+1", "options": ["(1) 一", "", "-3"], "answer": ["A", "C"], "response": "@A"}
    usage = {"prompt_tokens": 9, "completion_tokens": 1, "cost": 1.25e-7, "latency": 1.125, "calls": 2}
    rows = [
        {
            "id": "007",
            **choice,
            **usage,
            "option_logprobs": [-0.1, -9, -2.5],
            "logprobs": [-0.125],
            "host": "h",
        },
        {
            "id": "b",
            "question": "?",
            "task": "open",
            "response": "😀" * 20_000,
            "score": 0.25,
            "reasoning": "r",
        },
        {"id": "c", "question": "?", "task": "math", "answer": "['a']", "response": " x\n", "subset": "cs"},
        {"id": "d", "question": "?", "answer": "1.125", "response": "", "finish_reason": "length"},
        {"id": "e", "question": "?", "answer": "-5", "response": None},
    ]
    added(write_rows(folder / "rows.jsonl", [{**place, **row} for row in rows]), store)
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("suffix", FORMATS)
def test_export_then_import_loses_nothing(full_store, tmp_path, suffix, generate):
    file, copy, before = (
        export(full_store, tmp_path / f"out.{suffix}"),
        Store(tmp_path / "copy"),
        files(full_store),
    )
    added(file, copy)
    assert held(copy) == held(full_store)
    assert [shard.setup for shard in copy.select("m", "d").values()] == [
        shard.setup for shard in full_store.select("m", "d").values()
    ]
    assert added(file, full_store) == added(file, copy) == 0 and files(full_store) == before
    assert generate(copy, SUMS, samples=2, temperature=0.7) == 0


TEXT = st.text(st.characters(exclude_categories=["Cs"], include_characters="=+-@'\"\r\n\t,;_x0"), max_size=12)


@pytest.mark.parametrize("suffix", ["csv", "xlsx"])
@settings(max_examples=25)
@given(st.lists(TEXT, min_size=2, max_size=2))
@with_example(["'", "'=x"])
@with_example([" a\r\n", "_x000D_"])
@with_example(["\x00\x1b", " "])
@with_example(["<r>a</r>", "\ufffe"])
def test_any_text_survives_a_spreadsheet(suffix, texts):
    question = Question(f"{texts[0]}?", "de", "choice", ("a", texts[0], "b"), dataset="d")
    with TemporaryDirectory() as folder:
        store, copy = Store(Path(folder, "a")), Store(Path(folder, "b"))
        with store.shard(Header("m", "d", "s", "de")).writer() as writer:
            response = Response(texts[0], texts[1] or None, steps=tuple(texts))
            writer.add(Example(f"{texts[1]}1", question, Reference("A")), response)
        added(export(store, Path(folder, f"out.{suffix}")), copy)
        assert held(copy) == held(store)


def test_a_spreadsheet_gets_no_formula(full_store, tmp_path):
    from openpyxl import load_workbook

    with export(full_store, tmp_path / "out.csv").open(encoding="utf-8-sig", newline="") as file:
        [row] = (row for row in csv.DictReader(file) if row["id"] == "007")
    assert (row["question"], row["response"]) == ("'=1+1", "'@A")
    sheet = load_workbook(export(full_store, tmp_path / "out.xlsx")).active
    assert {cell.data_type for row in sheet for cell in row if cell.value == "=1+1"} == {"s"}


def test_the_frame_has_answers_scores_and_usage(full_store):
    frame = load_responses(full_store.folder, model="Org/M 1", languages="zh").set_index("id")
    assert frame.loc["007", ["answer", "other_answers", "prompt_tokens"]].tolist() == ["A", ["C"], 9]
    assert frame.loc[["b", "d"], ["score", "scored_by"]].to_numpy().tolist() == [
        [0.25, "recorded"],
        [0, "polyroute"],
    ]
    assert pd.isna(frame.loc["e", "score"]) and frame.loc["e", "error"]
    versions = load_responses(full_store.folder, routes="m/self_translate")
    assert set(zip(versions["version"], versions["answer_read"], versions["calls"], strict=True)) == {
        ("temperature-0.7", "7", 2),
        ("temperature-0.2", "7", 2),
    }
    with pytest.raises(UserError, match="The datasets to choose from: d, quiz, toy"):
        load_responses(full_store.folder, dataset="nope")


def test_a_score_that_is_added_to_an_export_is_stored(tmp_path, generate):
    store = Store(tmp_path / "store")
    generate(store, [replace(SUMS[0], reference=Reference(""))])
    [row], paid = read_rows(export(store, tmp_path / "out.jsonl")), spend(store)
    assert added(write_rows(tmp_path / "graded.jsonl", [{**row, "score": 0.5}]), store) == 1
    assert added(tmp_path / "out.jsonl", store) == 0
    assert (load_responses(tmp_path)["score"].tolist(), spend(store)) == ([0.5], paid)


def test_export_replaces_only_an_earlier_export_that_nobody_edited(full_store, tmp_path):
    project, path = Project(tmp_path / "project"), tmp_path / "out.csv"
    shutil.copytree(full_store.folder, project.folder / "store")
    for _ in range(2):
        project.export(path=path)
    for content in (path.read_bytes().replace(b"native", b"edited"), b"question\nmine"):
        path.write_bytes(content)
        with pytest.raises(UserError, match="no earlier export"):
            project.export(path=path)
        assert path.read_bytes() == content


def test_another_store_is_imported_whole_and_once(full_store, tmp_path):
    mine = Store(tmp_path / "mine")
    added(full_store.folder, mine)
    assert (held(mine), spend(mine)) == (held(full_store), spend(full_store))
    before = files(mine), files(full_store)
    assert added(full_store.folder, mine) == added(mine.folder, full_store) == 0
    assert (files(mine), files(full_store)) == before


def test_a_coauthors_calls_count_as_paid_and_my_responses_stay(tmp_path, generate, server):
    mine, theirs = Store(tmp_path / "mine"), Store(tmp_path / "theirs" / "store")
    generate(mine, SUMS[:1])
    server.reply = lambda request: f"{request.prompt[-40:]}\nAnswer: 8"
    generate(theirs, SUMS[:2])
    assert import_responses(theirs.folder.parent, mine, Layout()).differing == 1
    generate(theirs, SUMS)
    assert added(theirs.folder, mine) == 2
    assert load_responses(mine.folder).sort_values("id")["answer_read"].tolist() == ["7", "8", "8", "8"]
    assert spend(mine).calls == 2 + 2 * len(SUMS)
    assert generate(mine, SUMS) == generate(mine, SUMS, dataset="renamed") == 0


def test_a_coauthors_grades_and_judge_come_along(tmp_path, generate):
    mine, theirs = Store(tmp_path / "mine"), Store(tmp_path / "theirs")
    generate(theirs, SUMS[:1])
    generate(Store(theirs.folder / JUDGES_FOLDER), SUMS)
    [shard] = theirs.shards()
    save_grades(grades_path(shard.path, "de"), "judge", {grade_key(*shard.read().rows["0"]): 0.5})
    added(theirs.folder, mine)
    assert load_responses(mine.folder)["score"].tolist() == [0.5]
    assert generate(Store(mine.folder / JUDGES_FOLDER), SUMS) == 0


def test_a_store_of_format_1_counts_as_paid_under_a_new_name_too(tmp_path, server):
    store = Store(tmp_path / "store")
    added(RELEASE / "generated", store)
    cfg = toy.config("model=llama", "provider=vllm", f"provider.base_url={server.url}", command="generate")
    strategy = strategy_of(
        shard for shard in store.shards("llama") if shard.header.strategy == "self_translate"
    )
    for name in ("toy", "renamed"):
        asked = FileDataset(name=name, path=RELEASE / "questions.jsonl").load()
        Job(store, toy.build(cfg, "model"), strategy, name, asked).run()
    assert not server.requests and store.shards("llama", "renamed")[0].read().rows


def test_importing_again_fills_in_what_an_earlier_import_lacked(tmp_path):
    store = Store(shutil.copytree(RELEASE / "generated", tmp_path / "store"))
    rows = [{**row, "score": 0.5, "calls": 3, "host": "h"} for row in read_rows(RELEASE / "imported.jsonl")]
    load_responses(tmp_path)  # The first reading writes the migrated copies.
    before = files(store)
    assert added(RELEASE / "imported.jsonl", store) == 0 and files(store) == before
    file = write_rows(tmp_path / "rows.jsonl", rows)
    assert [added(file, store), added(file, store)] == [1, 0]
    with pytest.raises(UserError, match="never overwritten"):
        added(write_rows(tmp_path / "other.jsonl", [{**row, "host": "other"} for row in rows]), store)
    assert load_responses(tmp_path, "toy")[["score", "calls"]].to_numpy().tolist() == [[0.5, 3]]


def test_missing_figures_are_unknown_and_bad_ones_refused(tmp_path):
    row = {**toy.rows(1)[0], "options": ["a", "b"], "task": "choice", "answer": "A"}
    added(
        write_rows(tmp_path / "a.jsonl", [{**row, "cost": "NA", "score": "nan"}]), Store(tmp_path / "store")
    )
    assert load_responses(tmp_path)[["cost", "scored_by"]].isna().to_numpy().tolist() == [[True, False]]
    for cells, message in [
        ({"score": 80}, "from 0 to 1, not 80"),
        ({"option_logprobs": [-1]}, "1 numbers for 2 options"),
        ({"option_logprobs": [0.3, 0.7]}, "logarithms"),
    ]:
        with pytest.raises(UserError, match=message):
            added(write_rows(tmp_path / "a.jsonl", [{**row, **cells}]), Store(tmp_path / "other"))


def test_recorded_rows_with_probabilities_and_several_golds(shared, tmp_path):
    for name in ("granite_2b.global_mmlu_lite", "chatgpt_2023.mkqa"):
        every = read_rows(shared / "more" / f"{name}.jsonl.gz")
        rows = every[::120] + [row for row in every if "translation" in row][:1]
        added(write_rows(tmp_path / "rows.jsonl", rows), Store(tmp_path / "store"))
    frame = load_responses(tmp_path)
    granite, mkqa = (frame[frame["task"] == task] for task in ("choice", "short"))
    assert set(granite["option_logprobs"].map(len)) == {4} and mkqa["other_answers"].map(len).max() > 1
    assert (granite["steps"].map(len) == granite["calls"] - 1).all() and granite["calls"].max() == 2


@pytest.mark.slow
def test_relative_paths_hold_when_hydra_changes_directory(root, monkeypatch):
    monkeypatch.chdir(root)
    write_rows(root / "rows.jsonl", toy.rows(2))
    succeed(root, "import", "path=rows.jsonl", "hydra.job.chdir=true")
    text = succeed(
        root, "export", "path=out/all.csv", "hydra.job.chdir=true", "dataset.languages=de", "routes=native"
    )
    assert "Wrote 2 rows" in text and len(pd.read_csv(root / "out" / "all.csv")) == 2
    dataset = ["dataset=file", "dataset.name=toy", "dataset.path=rows.jsonl"]
    assert "6 calls" in succeed(root, "generate", *dataset, "dry_run=true", "hydra.job.chdir=true")


@pytest.mark.parametrize("dataset", ["d", "renamed"])
def test_an_export_counts_as_paid_under_other_ids(tmp_path, generate, dataset):
    store, copy = Store(tmp_path / "store"), Store(tmp_path / "copy")
    generate(store, SUMS)
    added(export(store, tmp_path / "out.csv"), copy)
    paid = spend(copy)
    renumbered = [replace(example, id=str(int(example.id) + 1)) for example in SUMS]
    new = Example("9", Question("Neu?", "de", "number"), Reference("7"))
    assert generate(copy, renumbered, dataset=dataset) == 0 and spend(copy) == paid
    rows = copy.shards("m", dataset)[0].read().rows
    assert [rows[example.id][0] for example in renumbered] == renumbered
    assert generate(copy, [*renumbered, new], dataset=dataset) == 2


@pytest.mark.parametrize("damage", [b"", b'{"format":2,"mod\n', b"\0\xff\n", b'{"format":2,"model":3}\n'])
def test_a_damaged_header_is_named_and_mended_and_blocks_nothing(tmp_path, generate, caplog, damage):
    store = Store(tmp_path / "store")
    generate(store, SUMS, strategy="native")
    [shard] = store.shards()
    shard.path.write_bytes(damage + shard.path.read_bytes().partition(b"\n")[2])
    assert generate(store, SUMS, strategy="translate") == len(SUMS)
    assert {row["strategy"] for row in read_rows(export(store, tmp_path / "a.jsonl"))} == {"translate"}
    assert caplog.text.count(f"{shard.path} has a damaged header") == 1
    with naming_damage_once():
        assert Store(store.folder).shards() == Store(store.folder).shards()
    assert caplog.text.count(f"{shard.path} has a damaged header") == 2
    assert store.damaged_files() == [shard.path]
    assert generate(store, SUMS, strategy="native") == 0
    assert not store.damaged_files() and len(load_responses(tmp_path)) == 2 * len(SUMS)
    assert spend(store).calls == 2 * len(SUMS)
