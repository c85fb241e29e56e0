"""Time work without what a process pays only once, such as compiling, so that jobs can be compared."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager

_PAUSES: deque[tuple[float, float]] = deque(maxlen=10_000)


class Stopwatch:
    """Runs from its creation, except while any thread is in a pause."""

    def __init__(self) -> None:
        self._started = time.time()

    @property
    def seconds(self) -> float:
        """The time so far."""
        paused = 0.0
        counted_until = self._started
        for start, end in sorted(pause for pause in _PAUSES.copy() if pause[1] > self._started):
            paused += max(0, end - max(start, counted_until))
            counted_until = max(counted_until, end)
        return time.time() - self._started - paused


def record_pause(start: float, end: float) -> None:
    """Leave a span of `time.time()` out of every stopwatch."""
    _PAUSES.append((start, end))


@contextmanager
def paused() -> Iterator[None]:
    """Leave a `with` block out of every stopwatch."""
    start = time.time()
    try:
        yield
    finally:
        record_pause(start, time.time())
