"""Progress bars, shown only where a person watches: in a terminal or a notebook."""

import multiprocessing
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from operator import length_hint
from typing import TypeVar

from tqdm import tqdm

Item = TypeVar("Item")

_DELAY_SECONDS = 0.5
_QUIET = ContextVar("quiet", default=False)


class _Bar(tqdm):
    # tqdm's monitor is a thread that wakes as Python exits, which can crash the process.
    monitor_interval = 0


def progress_bar(total: int, *labels: str, unit: str = "step", delay: float = 0) -> tqdm:
    """A bar on standard error that disappears at its end. Empty labels are left out."""
    watched = _in_notebook() or (sys.stderr is not None and sys.stderr.isatty())
    in_worker = multiprocessing.parent_process() is not None  # Workers would draw over one another.
    return _Bar(
        total=total,
        desc=", ".join(filter(None, labels)),
        unit=unit,
        leave=False,
        delay=delay,
        miniters=1,
        disable=in_worker or not watched or _QUIET.get(),
    )


def with_progress(items: Iterable[Item], *labels: str, unit: str, total: int | None = None) -> Iterator[Item]:
    """The items, with a bar that counts those that are done. It appears only if they take a while."""
    with progress_bar(total or length_hint(items), *labels, unit=unit, delay=_DELAY_SECONDS) as progress:
        for item in items:
            yield item
            progress.update()


@contextmanager
def hide_progress() -> Iterator[None]:
    """No bar is shown meanwhile."""
    token = _QUIET.set(True)
    try:
        yield
    finally:
        _QUIET.reset(token)


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")
