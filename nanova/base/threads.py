"""Multithreading that gives bit-identical results on any number of cores.

Callers cut their work into pieces that do not depend on the machine, and each piece runs on one thread. They
also limit BLAS to one thread, because training would amplify a difference in the last digit into a different
network.
"""

import operator
import os
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import ContextVar, copy_context
from functools import cache
from typing import TypeVar, cast

import joblib
import numpy as np
from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")

_CHUNKS_PER_JOB = 2
_IN_POOL = ContextVar("in_pool", default=False)
_CORE_LIMIT = ContextVar("core_limit", default=0)  # 0 is no limit.


def _raise_mmap_threshold() -> None:
    """Make glibc reuse the memory of large temporary arrays, by allocating and freeing one of 30 MB.

    glibc maps each block above a threshold afresh, and the page faults slow down a fit. Freeing a
    mapped block of up to 32 MB raises the threshold to that block's size (see M_MMAP_THRESHOLD in mallopt).
    """
    np.empty(30 * 2**20, np.uint8)


_raise_mmap_threshold()


def n_cores() -> int:
    """Return the number of cores that the current job may use."""
    return _CORE_LIMIT.get() or _available_cores()


@contextmanager
def limit_cores(count: int) -> Iterator[None]:
    """Make `n_cores` return `count` inside a `with` block."""
    token = _CORE_LIMIT.set(count)
    try:
        yield
    finally:
        _CORE_LIMIT.reset(token)


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """Apply a function to each item on a pool of threads.

    A nested call runs serially on its caller's thread, since the pool may have no other thread free. So does
    a single item, which may then use the pool itself.

    Parameters
    ----------
    function
        It runs in a copy of the caller's context, and so sees settings such as NumPy's `errstate`.
    items
        One argument for each call.

    Returns
    -------
    list
        The results, in the order of the items.
    """
    items = list(items)
    if _IN_POOL.get() or n_cores() == 1 or len(items) == 1:
        return list(map(function, items))
    pool = _pool(os.getpid())
    context = copy_context()
    context.run(_IN_POOL.set, True)
    try:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
    except KeyboardInterrupt:
        # The pool loses track of a thread that it was starting, and Python's exit would wait for it forever.
        _pool.cache_clear()
        pool.shutdown(wait=False)
        raise


def map_chunks(function: Callable[[np.ndarray], np.ndarray], rows: np.ndarray, step: int) -> np.ndarray:
    """Apply a function to each `step` rows, and join the results. If they are many, threads share them."""

    def run(part: np.ndarray) -> np.ndarray:
        return np.concatenate([function(part[start : start + step]) for start in range(0, len(part), step)])

    if len(rows) <= step:
        return function(rows)
    job_rows = _CHUNKS_PER_JOB * step
    if len(rows) < 2 * job_rows or _IN_POOL.get():
        return run(rows)
    with threadpool_limits(1):
        return np.concatenate(map_threads(run, np.split(rows, range(job_rows, len(rows), job_rows))))


def run_concurrently(first: Callable[[], Item], second: Callable[[], Result]) -> tuple[Item, Result]:
    """Call two functions, each on its own thread, and return both results."""
    return cast(tuple[Item, Result], tuple(map_threads(operator.call, [first, second])))


def _available_cores() -> int:
    """Return OMP_NUM_THREADS, by which joblib tells a worker its share, or else the machine's count."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # It may list nested levels.
    requested = int(outermost) if outermost.isdecimal() else 0
    return requested or joblib.cpu_count()


@cache
def _pool(process_id: int) -> ThreadPoolExecutor:
    """Return this process's pool. A forked process has none of its parent's threads, and needs a new one."""
    return ThreadPoolExecutor(_available_cores())
