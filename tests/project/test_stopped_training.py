"""A training that is stopped, or runs out of room, beside one that finished."""

import shutil
import sqlite3
from contextlib import closing

import pytest
from sqlalchemy import event
from sqlalchemy.engine import Engine

from polyroute.base.folders import resolve_router
from polyroute.project import train
from tests import toy
from tests.conftest import run_cli, succeed, write_rows

pytestmark = pytest.mark.slow
TRAIN = (
    "train",
    "model=toy",
    "dataset=toy",
    "classifier=linear",
    "split=paper",
    "split.train_share=0.7",
    "jobs=1",
)


def test_a_training_that_runs_out_of_room_gets_one_message_and_is_not_the_latest(root, monkeypatch):
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', toy.rows(20))}")
    succeed(root, *TRAIN)
    finished = resolve_router("latest", root)

    def no_room(*_):
        with closing(sqlite3.connect(":memory:")) as full:
            full.executescript("PRAGMA max_page_count=1; CREATE TABLE t (x)")

    # The router is written by now. From here on, MLflow's database cannot grow.
    record_results = train.record_results
    monkeypatch.setattr(
        train,
        "record_results",
        lambda *given: (event.listen(Engine, "do_execute", no_room), record_results(*given)),
    )
    try:
        code, text = run_cli(root, *TRAIN)
    finally:
        event.remove(Engine, "do_execute", no_room)
    assert code == 1 and text.count("Free some space") == 1 and "Traceback" not in text
    assert len(list(root.glob("outputs/train/*/router/router.json"))) == 2
    assert resolve_router("latest", root) == finished

    # A kill while MLflow copies the files leaves some of them.
    for hydras_files in root.glob("mlruns/train/*/artifacts/.hydra"):
        shutil.rmtree(hydras_files)
    assert resolve_router("latest", root) == finished
