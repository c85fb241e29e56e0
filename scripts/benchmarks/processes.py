"""The processes in which cases are measured."""

import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from joblib.externals.loky import ProcessPoolExecutor
from tqdm import tqdm

_THREAD_LIMITS = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "OPENTURNS_NUM_THREADS",
    "LOKY_MAX_CPU_COUNT",
)
_IDLE_SECONDS = 30  # After which a worker ends, even if the runner was killed.


@contextmanager
def worker_pool(n_workers: int, *, one_thread: bool) -> Iterator[ProcessPoolExecutor]:
    """Start new processes that ignore warnings. They are killed on leaving, with any that they started."""
    env = dict.fromkeys(_THREAD_LIMITS, "1") if one_thread else None
    pool = ProcessPoolExecutor(n_workers, timeout=_IDLE_SECONDS, initializer=_set_up_worker, env=env)
    try:
        yield pool
    finally:
        pool.shutdown(kill_workers=True)


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    """Call a function in a process of its own, so that the peak memory there is the call's."""
    with worker_pool(1, one_thread=False) as pool:
        return pool.submit(function, *arguments).result()


def _set_up_worker() -> None:
    warnings.simplefilter("ignore")
    tqdm.set_lock(threading.RLock())  # Its own lock is a semaphore, which a killed worker would leak.
