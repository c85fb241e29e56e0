"""A second process, for work in steps so short that threads would only wait for their turn at Python.

It saves time and changes no result: while it starts, or if it fails, its work is done here.
"""

import gc
import os
import subprocess
import sys
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import Any, TypeVar

from threadpoolctl import threadpool_limits

from nanova.base.progress import hide_progress, with_progress
from nanova.base.threads import limit_cores, n_cores

Own = TypeVar("Own")
Result = TypeVar("Result")

_PATIENCE = 0.3  # Seconds. Jobs that end sooner are not worth a process.


class Helper:
    def __init__(self, module: str) -> None:
        """The process imports the module of its jobs at once, and ends when this object is dropped."""
        (self._line, theirs), self._started, nowhere = Pipe(), False, subprocess.DEVNULL
        program = f"import gc; gc.disable(); from {__name__} import _serve; _serve({module!r})"
        self.end: Callable[[], object] = self._line.close
        with theirs, suppress(OSError):
            if sys.executable and not getattr(sys, "frozen", False):  # A bundled app would start itself.
                self.process = start_python(program, stdin=theirs.fileno(), stdout=nowhere, stderr=nowhere)
                self.end = partial(_end, self.process)  # Two threads may call it, and both must wait.
                weakref.finalize(self, self.end)

    def together(self, here: Callable[[], Result], there: Callable[[], Result]) -> tuple[Result, Result]:
        """The results of two jobs. The second is pickled, so it may work on a copy of its arguments."""
        sent, first = self._send(there), here()
        with suppress(EOFError, OSError):
            if sent:
                return first, self._line.recv()
        return first, there()

    def work_off(self, jobs: deque[tuple[int, Callable[[], Result]]], results: dict[int, Result]) -> None:
        """Do jobs from the end of the queue, until it is empty or the process fails."""
        with suppress(EOFError, OSError, IndexError):
            self._line.recv()
            while True:
                number, job = jobs.pop()
                self._line.send(job)
                results[number] = self._line.recv()

    def _send(self, job: Callable[[], object]) -> bool:
        with suppress(EOFError, OSError):
            self._started = self._started or (self._line.poll() and self._line.recv())
            if self._started:
                self._line.send(job)
                return True
        return False


def shared_out(
    module: str,
    own: Callable[[], Own],
    jobs: Sequence[Callable[[], Result]],
    unit: str = "fold",
    most_helpers: int = 1,
) -> tuple[Own, list[Result]]:
    """The results of a job that stays here, and of others, which helpers work off meanwhile."""
    waiting, results, finished = deque(enumerate(jobs)), dict[int, Result](), threading.Event()
    helpers = list[Helper]()

    def hand_over() -> None:
        if not finished.wait(_PATIENCE):
            helpers.append(helper := Helper(module))
            if not finished.is_set():
                helper.work_off(waiting, results)
            helper.end()

    n_helpers = min(most_helpers, len(jobs), n_cores() - 1)
    threads = [threading.Thread(target=hand_over, daemon=True) for _ in range(n_helpers)]
    for thread in threads:
        thread.start()
    try:
        first = own()
        for number, job in with_progress(_taken(waiting), f"{unit}s", unit=unit, total=len(jobs)):
            results[number] = job()
        for thread in threads if len(results) < len(jobs) else ():
            thread.join()
    finally:
        finished.set()
        for helper in helpers:
            helper.end()
    return first, [results[number] if number in results else job() for number, job in enumerate(jobs)]


def side_by_side(module: str, jobs: Sequence[Callable[[], Result]], unit: str) -> list[Result]:
    """The results of long jobs, which share the cores among them."""
    confined = [partial(_on_cores, max(1, n_cores() // len(jobs)), job) for job in jobs]
    return shared_out(module, lambda: None, confined, unit, len(jobs) - 1)[1]


def _on_cores(count: int, job: Callable[[], Result]) -> Result:
    with limit_cores(count), hide_progress():
        return job()


def _taken(queue: deque[Result]) -> Iterator[Result]:
    with suppress(IndexError):
        while True:
            yield queue.popleft()


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def _serve(module: str) -> None:
    """An error ends the process. The job is then done again by its sender, where the error can be seen."""
    import_module(module)
    gc.freeze()  # Collecting garbage among the modules would only slow the start, and every job.
    gc.enable()
    with Connection(sys.stdin.fileno()) as line, threadpool_limits(1):
        line.send(True)
        while True:
            line.send(line.recv()())


# Start another Python beside this one.


def start_python(program: str, **streams: Any) -> "subprocess.Popen[bytes]":
    """It finds the same modules as this process, and does not get the terminal's Ctrl-C."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-c", program]
    return subprocess.Popen(command, env=environment, start_new_session=True, **streams)
