"""Real processes, killed, interrupted and run side by side."""

import signal
import subprocess
import threading
from collections import Counter

import pytest

from polyroute.store import Store
from polyroute.store.lines import CALL_OPENING
from tests.conftest import POLYROUTE, succeed, tracked_runs

pytestmark = pytest.mark.slow
TOTAL = 30


def arguments(server):
    model = ["model=custom", "model.name=m", "model.id=m", "provider=vllm", f"provider.base_url={server.url}"]
    return ["generate", *model, "provider.concurrency=2", "dataset=sample", "dataset.limit=10"]


def start(server, root):
    command = [POLYROUTE, *arguments(server), f"paths.root={root}"]
    # Under a background job, Ctrl-C is ignored and a child inherits that. It does not inherit a handler.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    finally:
        signal.signal(signal.SIGINT, before)


def stored(root):
    return sum(len(shard.read().rows) for shard in Store(root / "store").shards())


@pytest.mark.parametrize(("stop", "code"), [(signal.SIGKILL, -9), (signal.SIGINT, 130)])
def test_a_stopped_run_goes_on_from_where_it_was(server, root, stop, code):
    stuck, release = threading.Event(), threading.Event()

    def reply(request):
        if len(server.requests) > 12:
            stuck.set()
            release.wait(60)
        return "Answer: A"

    server.reply = reply
    process = start(server, root)
    assert stuck.wait(120)
    process.send_signal(stop)
    output, _ = process.communicate(timeout=60)
    release.set()
    assert process.returncode == code and "Traceback" not in output
    # A kill may fall between a call's line and its response's, and that call is not bought again either.
    kept = sum(path.read_bytes().count(CALL_OPENING) for path in root.glob("store/**/*.jsonl"))
    assert 10 <= stored(root) <= kept <= 12
    server.requests.clear()
    succeed(root, *arguments(server))
    assert (len(server.requests), stored(root)) == (TOTAL - kept, TOTAL)


def test_processes_on_one_shard_and_a_new_database_all_succeed_and_pay_once(server, tmp_path):
    processes = [start(server, tmp_path) for _ in range(3)]
    outputs = [process.communicate(timeout=300)[0] for process in processes]
    assert [process.returncode for process in processes] == [0, 0, 0], outputs
    assert set(Counter(request.prompt for request in server.requests).values()) == {1}
    assert (stored(tmp_path), len(tracked_runs(tmp_path, "generate"))) == (TOTAL, 3)
