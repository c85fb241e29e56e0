"""Progress bars, shown only where a person watches: in a terminal or a notebook."""

import multiprocessing
import sys
import threading
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_DELAY_SECONDS = 0.5
_HIDDEN = ContextVar("hidden", default=False)


class _Bar(tqdm):
    # tqdm's monitor is a thread that wakes as Python exits, which can crash the process.
    monitor_interval = 0


_Bar.set_lock(threading.RLock())  # tqdm's own is a semaphore, which a worker that is killed would leak.


def progress_bar(total: int, *labels: str, unit: str = "step", delay: float = 0) -> tqdm:
    """Create a progress bar on standard error, which disappears when it is closed.

    Parameters
    ----------
    total
        The number of steps.
    *labels
        The parts of its caption. Empty ones are left out.
    unit
        What a step is called.
    delay
        Seconds before the bar first appears.
    """
    ipython = sys.modules.get("IPython")
    in_notebook = ipython is not None and hasattr(ipython.get_ipython(), "kernel")
    interactive = in_notebook or (sys.stderr is not None and sys.stderr.isatty())
    in_worker = multiprocessing.parent_process() is not None  # Workers would draw over one another.
    return _Bar(
        total=total,
        desc=", ".join(filter(None, labels)),
        unit=unit,
        leave=False,
        delay=delay,
        miniters=1,
        disable=in_worker or not interactive or _HIDDEN.get(),
    )


def with_progress(items: Iterable[Item], *labels: str, unit: str, total: int | None = None) -> Iterator[Item]:
    """Iterate over items with a progress bar, which appears only if they take a while.

    Parameters
    ----------
    items
        What to iterate over. An item counts as done when the next one is requested.
    *labels, unit
        See `progress_bar`.
    total
        The number of items, if they have no length.
    """
    with progress_bar(total or length_hint(items), *labels, unit=unit, delay=_DELAY_SECONDS) as progress:
        for item in items:
            yield item
            progress.update()


@contextmanager
def working_on(label: str) -> Iterator[None]:
    """Show a bar for one long step. This also serves as a decorator."""
    with progress_bar(1, label):
        yield


@contextmanager
def hide_progress() -> Iterator[None]:
    """Suppress all progress bars inside a `with` block."""
    token = _HIDDEN.set(True)
    try:
        yield
    finally:
        _HIDDEN.reset(token)
