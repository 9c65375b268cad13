import os
import subprocess
import sys
import time
from contextlib import closing

import psutil
import pytest

from polyroute.base.errors import UserError
from polyroute.base.parallel import Pool, WorkerDied, end_workers, run_all
from tests.conftest import REPOSITORY

pytestmark = pytest.mark.slow


def test_a_worker_that_grows_loses_no_work_and_gives_no_warning(recwarn):
    def load(number, megabytes):
        sys.modules["held_by_test"] = b"x" * (megabytes * 2**20)
        time.sleep(1.1)  # loky looks at a worker's size at most once a second.
        return number

    sizes = [0, 0, 400, 400, 0, 0]
    assert run_all(load, list(enumerate(sizes)), 2, "loading") == list(range(len(sizes)))
    assert not [each for each in recwarn if "worker" in str(each.message)]


def test_a_job_that_ends_its_worker_fails_alone():
    def refuse():
        raise UserError("Not like this.")

    with closing(Pool(1, lambda: os.environ.update(SET_UP="yes"), tries=2)) as pool:
        deadly, behind = pool.submit(os._exit, 1), [pool.submit(os.getenv, "SET_UP") for _ in range(5)]
        assert [job.result() for job in behind] == ["yes"] * 5
        assert isinstance(deadly.exception(), WorkerDied)
        assert (pool.restarts, pool.is_restarting) == (2, False)
        with pytest.raises(UserError, match="Not like this"):
            pool.submit(refuse).result()


def test_a_second_worker_starts_only_when_the_first_is_busy():
    with closing(Pool(2, bool, tries=1)) as pool:
        first = pool.submit(os.getpid).result()
        assert pool.submit(os.getpid).result() == first
        slow = pool.submit(time.sleep, 60)
        assert pool.submit(os.getpid).result() != first and not slow.done()
    assert not psutil.pid_exists(first)


def test_a_worker_that_dies_while_idle_costs_no_job_its_try():
    with closing(Pool(1, bool, tries=1)) as pool:
        first = psutil.Process(pool.submit(os.getpid).result())
        first.kill()
        while first.is_running():  # Until loky has noticed, and collected it.
            time.sleep(0.05)
        time.sleep(0.5)
        assert pool.submit(os.getpid).result() != first.pid


def test_a_worker_ends_when_its_parent_is_killed():
    program = (
        "import os; from polyroute.base.parallel import Pool; pool = Pool(1, bool, 1); "
        "print(pool.submit(os.getpid).result(), flush=True); input()"
    )
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", program], **pipes) as parent:
        assert int(parent.stdout.readline()) != parent.pid
        parent.kill()
        parent.communicate(timeout=20)  # The pipes stay open for as long as the worker lives.


def test_workers_know_the_tasks_of_plugins_and_of_the_main_script():
    program = """
import tests.task_plugin
from polyroute.base.parallel import Pool, run_all
from polyroute.tasks import Task, get_task

class Own(Task):
    name = "own"
    def read(self, reply, question): ...

def names():
    return get_task("parity").name, get_task("own").name

print(*run_all(names, [(), ()], 2, ""), Pool(1, bool, 1).submit(names).result())
"""
    printed = subprocess.check_output([sys.executable, "-c", program], cwd=REPOSITORY, text=True)
    assert printed.count("('parity', 'own')") == 3


def test_work_goes_on_after_the_workers_were_ended():
    workers = set(run_all(os.getpid, [(), ()], 2, ""))
    end_workers()
    assert not any(map(psutil.pid_exists, workers))
    assert run_all(abs, [(-1,), (-2,)], 2, "") == [1, 2]
