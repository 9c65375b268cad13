"""Sweeps on each launcher."""

import os
import secrets
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import httpx2
import pandas as pd
import pytest

from tests import toy
from tests.conftest import POLYROUTE, latest, succeed, tracked_runs, write_rows

pytestmark = pytest.mark.slow
SWEEP = [
    "train",
    "-m",
    "model=recorded",
    "model.name=toy",
    "dataset.name=toy",
    "split.train_share=0.5",
    "classifier=xgb,mlp",
]


def predictions(root):
    sweep = latest(root, "train", "multirun.yaml").parent
    return pd.concat(pd.read_parquet(sweep / job / "predictions.parquet") for job in "01")


@pytest.fixture(scope="module")
def serial(new_root):
    root = new_root()
    succeed(root, "import", f"path={write_rows(root / 'rows.jsonl', toy.rows(30))}")
    succeed(root, *SWEEP)
    return root, predictions(root)


def sweep_on(launcher, root, **environment):
    command = [POLYROUTE, *SWEEP, f"launcher={launcher}", f"paths.root={root}"]
    done = subprocess.run(
        command, cwd=root, env=os.environ | environment, capture_output=True, text=True, timeout=400
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return predictions(root)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


@contextmanager
def mlflow_server(root):
    port = free_port()
    url = f"http://127.0.0.1:{port}"
    command = [sys.executable, "-m", "mlflow", "server", "--port", str(port), "--workers", "1"]
    environment = os.environ | {"MLFLOW_SERVER_ENABLE_JOB_EXECUTION": "false"}
    process = subprocess.Popen(command, cwd=root, env=environment, start_new_session=True)
    try:
        for _ in range(240):
            with suppress(httpx2.TransportError):
                httpx2.get(f"{url}/health")
                break
            time.sleep(0.5)
        yield url
    finally:
        os.killpg(process.pid, signal.SIGKILL)
        process.wait()


@pytest.mark.parametrize("launcher", ["joblib", "slurm_local"])
def test_a_launcher_gives_the_serial_predictions(serial, launcher):
    if launcher == "slurm_local":
        pytest.importorskip("submitit", reason="needs the extra slurm")
    pd.testing.assert_frame_equal(sweep_on(launcher, serial[0]), serial[1])


@contextmanager
def ray_cluster(home, **variables):
    """The environment in which to join a cluster that `ray start --head` runs on loopback."""
    # Without this file, Ray asks the clouds' metadata addresses where it runs, even with its statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    local = {"HOME": str(home), "RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
    local |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex()}
    port = free_port()
    options = ["--head", "--block", f"--port={port}", "--num-cpus=2", "--include-dashboard=false"]
    with TemporaryDirectory() as scratch:  # A short path, since it holds sockets.
        command = [
            Path(POLYROUTE).with_name("ray"),
            "start",
            *options,
            f"--temp-dir={scratch}",
            "--object-store-memory=80000000",
        ]
        environment = os.environ | local | variables | {"PYTHONUNBUFFERED": "1"}
        with subprocess.Popen(
            command, env=environment, stdout=subprocess.PIPE, text=True, start_new_session=True
        ) as head:
            try:
                assert any("Ray runtime started" in line for line in head.stdout)
                yield {**local, **variables, "RAY_ADDRESS": f"127.0.0.1:{port}"}
            finally:
                head.terminate()
                head.communicate(timeout=120)


def test_a_running_ray_cluster_with_a_tracking_server_gives_the_serial_predictions(serial, root, tmp_path):
    pytest.importorskip("ray", reason="needs the extra ray")
    with mlflow_server(root) as url, ray_cluster(tmp_path, MLFLOW_TRACKING_URI=url) as environment:
        found = sweep_on("ray", serial[0], **environment)
    pd.testing.assert_frame_equal(found, serial[1])
    assert [run.info.status for run in tracked_runs(root, "train")] == ["FINISHED"] * 2
    assert len(list(root.glob("mlartifacts/**/artifacts/router/router.json"))) == 2
