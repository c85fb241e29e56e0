"""A second process, for work in steps so short that threads would only wait for their turn at Python.

It saves time and changes no result: while it starts, or if it fails, its work is done here.
"""

import subprocess
import sys
import weakref
from collections.abc import Callable
from contextlib import suppress
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from typing import TypeVar

from threadpoolctl import threadpool_limits

from nanova.base.processes import start_python

Result = TypeVar("Result")


class Helper:
    def __init__(self, module: str) -> None:
        """The process imports the module of its jobs at once, and ends when this object is dropped."""
        (self._line, theirs), self._started, nowhere = Pipe(), False, subprocess.DEVNULL
        program = f"from {__name__} import _serve; _serve({module!r})"
        with theirs, suppress(OSError):
            if sys.executable and not getattr(sys, "frozen", False):  # A bundled app would start itself.
                self.process = start_python(program, stdin=theirs.fileno(), stdout=nowhere, stderr=nowhere)
                weakref.finalize(self, _end, self.process)

    def together(self, here: Callable[[], Result], there: Callable[[], Result]) -> tuple[Result, Result]:
        """The results of two jobs. The second is pickled, so it may work on a copy of its arguments."""
        sent, first = self._send(there), here()
        with suppress(EOFError, OSError):
            if sent:
                return first, self._line.recv()
        return first, there()

    def _send(self, job: Callable[[], object]) -> bool:
        with suppress(EOFError, OSError):
            self._started = self._started or (self._line.poll() and self._line.recv())
            if self._started:
                self._line.send(job)
                return True
        return False


def _end(process: "subprocess.Popen[bytes]") -> None:
    process.kill()
    process.wait()


def _serve(module: str) -> None:
    """An error ends the process. The job is then done again by its sender, where the error can be seen."""
    import_module(module)
    with Connection(sys.stdin.fileno()) as line, threadpool_limits(1):
        line.send(True)
        while True:
            line.send(line.recv()())
