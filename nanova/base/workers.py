"""Worker processes, for jobs in steps so short that threads would only wait for their turn at Python.

A worker takes about a second to start. Jobs do not wait for it: this process takes them from the front of a
queue, and each worker that is ready takes them from the back. Workers save time, and change no result.
"""

import signal
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from functools import partial
from importlib import import_module
from multiprocessing import resource_tracker
from typing import TypeVar

from joblib.externals.loky import ProcessPoolExecutor

from nanova.base.progress import hide_progress, progress_bar
from nanova.base.threads import limit_cores, n_cores

Result = TypeVar("Result")

_START_DELAY = 0.3  # Seconds. Work that ends sooner is not worth a process.
_IDLE_SECONDS = 60  # After which a worker ends by itself, in case this process was killed.
_ONE_THREAD = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class _Pool:
    """Workers that start in the background."""

    def __init__(self, n_workers: int, module: str) -> None:
        self.n_workers = n_workers
        self.executor: ProcessPoolExecutor | None = None
        self.ready = threading.Event()
        self.timer = threading.Timer(_START_DELAY, self._start, [module])
        self.timer.daemon = True
        self.timer.start()

    def _start(self, module: str) -> None:
        with suppress(Exception):  # Where no process can be started, all the work is done here.
            self.executor = ProcessPoolExecutor(
                self.n_workers,
                timeout=_IDLE_SECONDS,
                initializer=import_module,
                initargs=[module],
                env=_ONE_THREAD,
            )
            if sys.platform != "win32":  # The workers inherit this thread's mask, and so leave Ctrl-C to us.
                resource_tracker.ensure_running()  # Its start would lift the mask.
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
            self.executor.submit(int).add_done_callback(lambda _: self.ready.set())

    def close(self) -> None:
        self.timer.cancel()
        self.timer.join()
        if self.executor:
            self.executor.shutdown(kill_workers=True)


_POOL: ContextVar[_Pool | None] = ContextVar("pool", default=None)


@contextmanager
def worker_processes(module: str, count: int = 1) -> Iterator[None]:
    """Let `run_jobs` use worker processes, which end with the block.

    Parameters
    ----------
    module
        What each worker imports before it takes a job.
    count
        The most workers. One core is left to this process.
    """
    count = min(count, n_cores() - 1)
    is_frozen = getattr(sys, "frozen", False)  # Its executable is the program itself, and no Python.
    pool = _Pool(count, module) if count > 0 and not is_frozen else None
    token = _POOL.set(pool)
    try:
        yield
    finally:
        _POOL.reset(token)
        if pool:
            pool.close()


def run_jobs(jobs: Sequence[Callable[[], Result]], unit: str = "job") -> list[Result]:
    """Run jobs here and in the block's `worker_processes`, and return their results in order.

    A job that fails in a worker is run again here, where its error can be seen.

    Parameters
    ----------
    jobs
        Functions without side effects, since a worker gets a pickled copy.
    unit
        What the progress bar calls a job.
    """
    queue = deque(range(len(jobs)))
    results: dict[int, Result] = {}
    pool = _POOL.get()

    def feed_worker(pool: _Pool) -> None:
        while queue and not pool.ready.wait(0.02):
            pass
        with suppress(Exception):
            while pool.executor:
                index = queue.pop()
                results[index] = pool.executor.submit(jobs[index]).result()

    n_feeders = min(pool.n_workers, len(jobs) - 1) if pool else 0
    feeders = [threading.Thread(target=feed_worker, args=[pool], daemon=True) for _ in range(n_feeders)]
    with progress_bar(len(jobs), f"{unit}s", unit=unit, delay=0.5) as progress:
        try:
            for feeder in feeders:
                feeder.start()
            for index in _drain(queue):
                results[index] = jobs[index]()
                progress.update(len(results) - progress.n)
        finally:
            queue.clear()
    for feeder in feeders:
        feeder.join()
    return [results[index] if index in results else job() for index, job in enumerate(jobs)]


def side_by_side(module: str, jobs: Sequence[Callable[[], Result]], unit: str) -> list[Result]:
    """Run long jobs, such as whole fits, which share the cores among them."""
    share = max(1, n_cores() // len(jobs))
    with worker_processes(module, len(jobs) - 1):
        return run_jobs([partial(_run_on_cores, share, job) for job in jobs], unit)


def _run_on_cores(count: int, job: Callable[[], Result]) -> Result:
    with limit_cores(count), hide_progress():
        return job()


def _drain(queue: deque[int]) -> Iterator[int]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()
