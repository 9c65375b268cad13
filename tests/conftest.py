import contextlib
import gzip
import io
import json
import logging
import os
import shutil
import sys
import uuid
from pathlib import Path
from typing import NamedTuple

import pytest
from hypothesis import settings

from polyroute.budget import sqlite_url
from polyroute.commands import cli as command_line
from polyroute.commands import process
from tests import postgres
from tests.server import Server

os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.pop("MLFLOW_TRACKING_URI", None)
settings.register_profile("quick", derandomize=True, max_examples=60, deadline=None, database=None)
settings.load_profile("quick")

REPOSITORY = Path(__file__).parents[1]
POLYROUTE = str(Path(sys.executable).with_name("polyroute"))
ENCODER = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def pytest_sessionfinish(session):
    """CI installs every optional part, so a skip there means that something went untested."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("POLYROUTE_NO_SKIPS") and reporter and reporter.stats.get("skipped"):
        session.exitstatus = pytest.ExitCode.TESTS_FAILED


def read_rows(path):
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", encoding="utf-8") as file:
        return [json.loads(line) for line in file]


def write_rows(path, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def hub_model(name):
    """Files are asked for by name, as loading a model does: a mirror of the hub may not list them."""
    from huggingface_hub import hf_hub_download

    try:
        for file in ("config.json", "model.safetensors"):
            hf_hub_download(name, file)
    except Exception as error:
        pytest.skip(f"{name} cannot be downloaded: {type(error).__name__}")
    return name


def hub_encoder(name):
    """With all its files on disk, for features.download=false."""
    from sentence_transformers import SentenceTransformer

    SentenceTransformer(hub_model(name), device="cpu")
    return name


@pytest.fixture(scope="module", autouse=True)
def forget_plugin_tasks():
    """A task stays registered once it is defined, and a router trained by a later file would then need it."""
    from polyroute.tasks import known_tasks

    before = set(known_tasks())
    yield
    for name in set(known_tasks()) - before:
        del known_tasks()[name]


@pytest.fixture(scope="session")
def shared():
    folder = REPOSITORY.parent / "shared"
    if not (folder / "recordings").is_dir():
        pytest.skip("needs the recordings and benchmark rows in ../shared")
    return folder


@pytest.fixture(scope="session")
def models_dir():
    """A folder of spaCy pipelines, as `features.models_dir` takes it."""
    if not (folder := os.environ.get("POLYROUTE_TEST_MODELS")):
        pytest.skip("needs spaCy's English, German and Chinese pipelines in the folder POLYROUTE_TEST_MODELS")
    return Path(folder)


@pytest.fixture(scope="session")
def new_root(tmp_path_factory):
    """Makes project folders. Each gets a copy of an empty MLflow database, which takes seconds to set up."""
    import mlflow

    empty = tmp_path_factory.mktemp("mlflow") / "mlflow.db"
    mlflow.MlflowClient(f"sqlite:///{empty}")

    def make():
        folder = tmp_path_factory.mktemp("root")
        shutil.copy(empty, folder)
        return folder

    return make


@pytest.fixture
def root(new_root):
    return new_root()


@pytest.fixture
def server():
    with Server() as running:
        yield running


@pytest.fixture(scope="session")
def postgres_server():
    pytest.importorskip("psycopg")
    if not postgres.programs():
        pytest.skip("needs PostgreSQL's programs: apt-get install postgresql")
    with postgres.running() as url:
        yield url


@pytest.fixture
def postgres_url(postgres_server):
    """The URL of an empty schema."""
    import psycopg

    schema = f"test_{uuid.uuid4().hex}"
    with psycopg.connect(f"{postgres_server}/postgres") as connection:
        connection.execute(f"CREATE SCHEMA {schema}")
    return f"{postgres_server}/postgres?options=-csearch_path%3D{schema}"


@pytest.fixture(params=["sqlite", pytest.param("postgresql", marks=pytest.mark.slow)])
def state(request, tmp_path):
    """The URL of an empty database of each kind."""
    if request.param == "sqlite":
        return sqlite_url(tmp_path / "odd ?#% name" / "state.db")
    return request.getfixturevalue("postgres_url")


class Finished(NamedTuple):
    code: int
    text: str


def run_cli(root, *arguments):
    """The command, in this process. Its output, with its log, is collected."""
    output, code, before = io.StringIO(), 0, sys.argv
    sys.argv = ["polyroute", *map(str, arguments), f"paths.root={root}"]
    handlers = logging.getLogger().handlers[:]
    process._shown.clear()
    try:
        with contextlib.redirect_stdout(output), contextlib.redirect_stderr(output):
            command_line.main()
    except SystemExit as stop:
        code = stop.code
    finally:
        sys.argv, logging.getLogger().handlers[:] = before, handlers
    return Finished(code, output.getvalue())


def succeed(root, *arguments):
    code, text = run_cli(root, *arguments)
    assert not code, text
    return text


def latest(root, command, name):
    return sorted((root / "outputs" / command).glob(f"**/{name}"))[-1]


def tracked_runs(root, command):
    import mlflow

    client = mlflow.MlflowClient(f"sqlite:///{root}/mlflow.db")
    return client.search_runs([client.get_experiment_by_name(f"polyroute {command}").experiment_id])
