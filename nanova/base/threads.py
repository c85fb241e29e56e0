"""Work on every core, with the same rounding on any number of them.

The work is cut into pieces that do not depend on the machine, and each piece runs on one thread. BLAS is
held to one thread meanwhile: a difference in the last digit would grow, over training, into another network.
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

Item = TypeVar("Item")
Result = TypeVar("Result")

_POOLED = ContextVar("pooled", default=False)
_SHARE = ContextVar("share", default=0)

# Once glibc has freed a block this large, it keeps smaller ones for reuse. Mapping each anew slows a sweep.
np.empty(30 * 2**20, np.uint8)


def n_cores() -> int:
    """This job's share of them."""
    return _SHARE.get() or _all_cores()


@contextmanager
def limit_cores(count: int) -> Iterator[None]:
    token = _SHARE.set(count)
    try:
        yield
    finally:
        _SHARE.reset(token)


def _all_cores() -> int:
    """The machine's, or OMP_NUM_THREADS, which is how joblib tells each worker its share."""
    outermost = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()  # It may list nested levels.
    return (outermost.isdecimal() and int(outermost)) or joblib.cpu_count()


@cache
def _pool(process: int) -> ThreadPoolExecutor:
    """A forked process has none of its parent's threads, so each process has a pool of its own."""
    return ThreadPoolExecutor(_all_cores())


def map_threads(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    """`function` sees the caller's context, such as NumPy's `errstate`.

    If it calls this in turn, that work stays on its thread: the pool may have no other to spare.
    """
    if _POOLED.get() or n_cores() == 1:
        return list(map(function, items))
    context, pool = copy_context(), _pool(os.getpid())
    context.run(_POOLED.set, True)
    try:
        return list(pool.map(lambda item: context.copy().run(function, item), items))
    except KeyboardInterrupt:
        # The pool loses track of a thread that it was starting, and Python's exit would wait for it forever.
        _pool.cache_clear()
        pool.shutdown(wait=False)
        raise


def run_concurrently(one: Callable[[], Item], other: Callable[[], Result]) -> tuple[Item, Result]:
    """The results of two jobs, each on a thread."""
    return cast(tuple[Item, Result], tuple(map_threads(operator.call, [one, other])))
