"""`polyroute status`, and finding the latest router."""

import shutil
import subprocess
import sys

import pytest

from polyroute import Router, UserError
from polyroute.base.folders import resolve_router
from polyroute.exchange.importer import import_responses
from polyroute.rows.layout import Layout
from polyroute.store import Header, Store
from polyroute.store.summary import Summary
from tests import toy
from tests.conftest import succeed, write_rows


def add(root, rows):
    import_responses(write_rows(root / "rows.jsonl", rows), Store(root / "store"), Layout())


def test_counts_failures_and_spend_by_route_and_language(tmp_path):
    first, second, *others = ({**row, "cost": 0.5} for row in toy.rows(2, routes=["native"]))
    add(tmp_path, [{**first, "response": None}, {**second, "finish_reason": "content_filter"}, *others])
    add(tmp_path, toy.rows(1, routes=["translate"]))
    assert succeed(tmp_path, "status").splitlines()[:7] == [
        "toy on toy",
        "  native: 5 responses, 1 failed, 1 refused, $2.5000",
        "    de 1 (1 failed, $0.5000), es 2 (1 refused, $1.0000), sw 2 ($1.0000)",
        "  translate: 3 responses, unknown cost",
        "    de 1, es 1, sw 1",
        "In all: 8 responses, 1 failed, 1 refused, $2.5000 + 3 calls of unknown cost.",
        "No job is writing.",
    ]
    assert "In all: 2 responses" in succeed(tmp_path, "status", "routes=native", "dataset.languages=Swahili")
    assert not (tmp_path / "outputs").exists()


def test_only_changed_files_are_read_again(tmp_path, monkeypatch):
    add(tmp_path, toy.rows(2))
    succeed(tmp_path, "status")
    read, count = [], Summary.of
    monkeypatch.setattr(Summary, "of", lambda shard: read.append(shard.header) or count(shard))
    add(tmp_path, toy.rows(1, start=2)[:1])
    assert "In all: 19 responses" in succeed(tmp_path, "status")
    assert read == [Header("toy", "toy", "native", "de")]


def test_a_job_shows_while_it_holds_its_files(tmp_path):
    add(tmp_path, toy.rows(1))
    store = Store(tmp_path / "store")
    with store.shards()[0].writer(), store.shard(Header("new", "toy", "native", "de")).writer():
        text = succeed(tmp_path, "status")
    assert "unknown cost, running" in text and "Running now: new toy native; toy toy native." in text
    assert "unning" not in succeed(tmp_path, "status")


@pytest.mark.slow
def test_an_empty_project_loads_no_heavy_library(tmp_path):
    script = "import sys; from polyroute.commands.cli import main; main(); print(*sys.modules)"
    done = subprocess.run(
        [sys.executable, "-c", script, "status"], cwd=tmp_path, capture_output=True, text=True, check=True
    )
    assert "No responses are stored" in done.stdout and not list(tmp_path.iterdir())
    assert {"mlflow", "pandas", "numpy", "pyarrow"}.isdisjoint(done.stdout.split())
    with pytest.raises(UserError, match="no trained router"):
        resolve_router("latest", tmp_path)


@pytest.mark.slow
def test_routers_show_after_a_move_and_without_their_output_folder(root, tmp_path, monkeypatch):
    add(root, toy.rows(30))
    train = ["train", "model=recorded", "model.name=toy", "dataset.name=toy", "classifier=linear", "jobs=1"]
    for policy in ("verify", "upfront"):
        succeed(root, *train, f"policy={policy}", "split=paper", "split.train_share=0.7")
    moved = shutil.move(root, tmp_path / "moved")
    for _ in ("from outputs", "from MLflow's copies"):
        text, latest = succeed(moved, "status"), resolve_router("latest", moved)
        assert text.count("% against") == 2 and "policy=upfront split=paper  (router=latest)" in text
        assert text.endswith(f"{latest}\n") and latest.startswith(str(moved))
        assert Router.load(latest).saved.policy.name == "upfront"
        shutil.rmtree(moved / "outputs", ignore_errors=True)
    monkeypatch.setattr("polyroute.project.status._MOST_ROUTERS", 1)
    assert "policy=verify" not in succeed(moved, "status")
    assert "policy=verify" in succeed(moved, "status", "verbose=true")
