"""Signals, names that look like numbers, the working directory, and a damaged cache."""

import signal
import subprocess
import threading

import pytest
from hypothesis import given
from hypothesis import strategies as st

from polyroute.features import Cache
from polyroute.project.arguments import keep_names
from polyroute.store import Store
from tests import toy
from tests.conftest import POLYROUTE, run_cli, succeed, tracked_runs, write_rows


def asking(server):
    return ["generate", "model=custom", "model.id=m", "provider=vllm", f"provider.base_url={server.url}"]


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        ("model.name=3.10", "model.name='3.10'"),
        ("values.model=1e3,007", "values.model='1e3','007'"),
        ("eval_datasets=[2.0,a1.0,1.0b]", "eval_datasets=['2.0',a1.0,1.0b]"),
        ("model.name='3.10'", "model.name='3.10'"),
        ("model.temperature=0.70", "model.temperature=0.70"),
    ],
)
def test_names_are_quoted_and_numbers_are_not(typed, read):
    assert keep_names(typed) == read


@pytest.mark.slow
def test_a_numeric_name_and_a_relative_path_survive_hydra(server, root, monkeypatch):
    write_rows(root / "mine.jsonl", toy.rows(1))
    monkeypatch.chdir(root)
    data = ["dataset=file", "dataset.name=1.0", "dataset.path=mine.jsonl", "hydra.job.chdir=true"]
    succeed(root, *asking(server), "model.name=3.10", *data)
    assert {(shard.header.model, shard.header.dataset) for shard in Store(root / "store").shards()} == {
        ("3.10", "1.0")
    }


@pytest.mark.slow
@pytest.mark.parametrize("sweep", [[], ["-m", "seed=1,2"]])
def test_a_mistake_in_a_job_is_one_line(root, sweep):
    code, text = run_cli(root, "train", *sweep, "routes=[native]")
    assert code == 1 and text.count("Error") == 1


@pytest.mark.slow
def test_sigterm_ends_the_run_as_killed(server, root):
    asked, release = threading.Event(), threading.Event()
    server.reply = lambda request: asked.set() or (release.wait(60) and "Answer: A")
    command = [POLYROUTE, *asking(server), "model.name=m", "dataset=sample", f"paths.root={root}"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert asked.wait(120)
        process.send_signal(signal.SIGTERM)
        errors = process.communicate(timeout=120)[1]
    release.set()
    assert process.returncode == 143 and "Traceback" not in errors
    assert [run.info.status for run in tracked_runs(root, "generate")] == ["KILLED"]


@given(st.floats(0, 1))
def test_a_cache_file_damaged_anywhere_is_rebuilt(tmp_path_factory, position):
    cache, sources = Cache(tmp_path_factory.mktemp("cache")), list(range(50))

    def compute(part):
        return [str(number * 7919).encode() for number in part]

    cache.fetch("values", sources, compute)
    [path] = cache.folder.rglob("*.parquet")
    whole = path.read_bytes()
    start = int(position * (len(whole) - 16))
    path.write_bytes(whole[:start] + bytes(16) + whole[start + 16 :])
    assert cache.fetch("values", sources, compute) == compute(sources)
    assert path.read_bytes() == whole
