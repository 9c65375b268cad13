"""MLflow's side of a command: a damaged database, a moved folder, a run's end, and how a run is listed."""

import errno
import shutil

import mlflow
import pytest

from polyroute import Router
from polyroute.base.errors import UserError
from polyroute.base.folders import Paths
from polyroute.project.tracking import connect, listed_runs, tracked, tracking_uri
from tests import toy
from tests.conftest import run_cli, succeed, tracked_runs, write_rows

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    "damage", [lambda data: data[: len(data) // 2], lambda data: data[:8192] + bytes(9999)]
)
def test_a_damaged_database_gets_one_message_and_loses_nothing(root, damage):
    database = root / "mlflow.db"
    database.write_bytes(damaged := damage(database.read_bytes()))
    path = write_rows(root / "rows.jsonl", toy.rows(2))
    code, text = run_cli(root, "import", f"path={path}")
    assert code == 1 and text.count("mlflow.db is damaged") == 1 and database.read_bytes() == damaged
    assert list((root / "store").rglob("*.jsonl"))


@pytest.mark.parametrize(
    ("error", "raised", "status"),
    [
        (KeyboardInterrupt, KeyboardInterrupt, "KILLED"),
        (KeyError, KeyError, "FAILED"),
        (None, UserError, "FAILED"),
    ],
)
def test_a_full_disk_at_the_end_hides_no_earlier_error(root, monkeypatch, error, raised, status):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr(mlflow.MlflowClient, "log_artifacts", full)
    with pytest.raises(raised), tracked(toy.config(), Paths(root, root / "out"), "train", "run"):
        if error:
            raise error
    assert tracked_runs(root, "train")[0].info.status == status


def test_runs_are_named_by_what_differs_and_outlive_a_move(root, tmp_path, monkeypatch):
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', toy.rows(30))}")
    data = ["model=recorded", "model.name=toy", "dataset.name=toy", "split=paper", "split.train_share=0.7"]
    succeed(root, "train", "-m", *data, "classifier=linear", "jobs=1", "features.drop=[],[evidence]")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(Paths(root, root)))
    without, whole = (mlflow.MlflowClient().get_run(run.info.run_id) for run in tracked_runs(root, "train"))
    assert without.info.run_name.startswith("without evidence, verify/linear, toy on toy, seed 0")
    assert whole.info.run_name.startswith("verify/linear, toy on toy")
    assert [each.dataset.name for each in whole.inputs.dataset_inputs] == ["toy"]
    metrics = whole.data.metrics
    assert metrics[min(metrics)] == metrics["At a glance/accuracy"] == metrics["toy.accuracy.router"]
    for uri in (f"runs:/{whole.info.run_id}/router", f"models:/{whole.outputs.model_outputs[0].model_id}"):
        assert Router.load(uri).routes == ("native", "translate")

    monkeypatch.delenv("MLFLOW_TRACKING_URI")
    moved = shutil.move(root, tmp_path / "moved")
    succeed(moved, "train", *data, "classifier=linear", "jobs=1", "seed=1")
    assert not root.exists() and len(list(moved.glob("mlruns/train/*/artifacts/router"))) == 3
    paths = Paths(moved, moved)
    connect(paths, "train")[0].delete_run(without.info.run_id)
    assert len(listed_runs(paths, "train")) == 2
    assert [run.id for run in listed_runs(paths, "train", "params.seed = '0'")] == [whole.info.run_id]
