import os
import sys
import time

from polyroute.base.parallel import run_all


def test_a_worker_that_loads_a_model_is_kept():
    def load(megabytes):
        sys.modules["held_by_test"] = b"x" * (megabytes * 2**20)
        # loky looks at a worker's size at most once a second.
        time.sleep(1.1)
        return os.getpid()

    sizes = [0, 0, 0, 0, 500, 500, 0, 0]
    assert len(set(run_all(load, [(size,) for size in sizes], 2, "loading"))) <= 2
