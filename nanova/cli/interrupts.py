"""Turn Ctrl-C and SIGTERM into one KeyboardInterrupt, raised where it does no harm and is not lost.

A signal is postponed, by sending it again a moment later, in three situations:

- During an import, because jaxlib crashes if an exception is raised while it loads.
- During a call of SQLAlchemy. A write that is cut short leaves MLflow's store locked, and the open runs could
  then not be marked as killed.
- In a callback of the garbage collector, such as JAX has, because Python drops any exception there.

The first two happen deep inside other libraries, so the handler recognises them by the call stack.
"""

import _thread
import inspect
import signal
import sys
import threading
import traceback
from types import FrameType

_RETRY_SECONDS = 0.05
_postponed = threading.Lock()  # Held while a signal is postponed, so that a second Ctrl-C joins it.


def handle_interrupts() -> None:
    """Install the handlers, for the rest of this process."""
    outer_depth = _import_depth(inspect.currentframe())  # The command itself may run in someone's import.

    def interrupt(_: int, frame: FrameType | None) -> None:
        if _import_depth(frame) > outer_depth or _is_in_sqlalchemy(frame):
            _postpone()
        elif not _postponed.locked():
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # A shell's background job ignores Ctrl-C.
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = _resend_dropped_interrupt


def _import_depth(innermost: FrameType | None) -> int:
    frames = traceback.walk_stack(innermost)
    return sum(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in frames)


def _is_in_sqlalchemy(innermost: FrameType | None) -> bool:
    frames = traceback.walk_stack(innermost)
    return any(frame.f_globals.get("__name__", "").startswith("sqlalchemy.") for frame, _ in frames)


def _postpone() -> None:
    def send_again() -> None:
        _postponed.release()
        _thread.interrupt_main(signal.SIGTERM)  # On Windows, `os.kill` would end the process at once.

    if _postponed.acquire(blocking=False):
        timer = threading.Timer(_RETRY_SECONDS, send_again)
        timer.daemon = True  # A command that ends meanwhile has nothing left to interrupt.
        timer.start()


def _resend_dropped_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    if unraisable.exc_type is KeyboardInterrupt:
        _postpone()
    else:
        sys.__unraisablehook__(unraisable)
