"""Independent pieces of work, over processes and with progress."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

from joblib import Parallel, delayed
from joblib.externals.loky import process_executor
from tqdm import tqdm

Result = TypeVar("Result")

# loky replaces a worker that has grown by 300 MB, as if it leaked. Ours grow by loading models, which the
# next worker would load again.
_WORKER_GROWTH_BYTES = 3 * 2**30


def _with_room_for_models(work: Callable[..., Result], *arguments: Any) -> Result:
    process_executor._MAX_MEMORY_LEAK_SIZE = _WORKER_GROWTH_BYTES
    return work(*arguments)


def run_all(
    work: Callable[..., Result], arguments: Sequence[tuple[Any, ...]], jobs: int, title: str
) -> list[Result]:
    """Results come in the order of `arguments`. One job runs in this process."""
    pool = Parallel(max(1, min(jobs, len(arguments))), backend="loky", return_as="generator", batch_size=1)
    results = pool(delayed(_with_room_for_models)(work, *each) for each in arguments)
    return list(tqdm(results, desc=title, total=len(arguments), delay=2, mininterval=1, leave=False))
