"""Turn Ctrl-C and SIGTERM into one KeyboardInterrupt, raised where it does no harm and is not lost."""

import inspect
import os
import signal
import sys
import threading
import traceback
from types import FrameType

_RETRY_SECONDS = 0.05
_waiting = threading.Lock()  # Held while a signal is put off, so that a second Ctrl-C joins it.


def handle_interrupts() -> None:
    """An interruption waits for the end of an import, since jaxlib crashes if one lands while it is loading.

    It also waits for SQLAlchemy. A write that is cut short leaves MLflow's store locked, and the open runs
    could then not be marked as killed.
    """
    outside = _import_depth(inspect.currentframe())  # The command itself may run in someone's import.

    def interrupt(_: int, frame: FrameType | None) -> None:
        if _import_depth(frame) > outside or _is_in_sqlalchemy(frame):
            _put_off()
        elif not _waiting.locked():
            raise KeyboardInterrupt

    signal.signal(signal.SIGTERM, interrupt)
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:  # As it is in a shell's background job.
        signal.signal(signal.SIGINT, interrupt)
    sys.unraisablehook = _keep_interrupt


def _import_depth(innermost: FrameType | None) -> int:
    frames = traceback.walk_stack(innermost)
    return sum(frame.f_code.co_filename.startswith("<frozen importlib") for frame, _ in frames)


def _is_in_sqlalchemy(innermost: FrameType | None) -> bool:
    modules = (frame.f_globals.get("__name__", "") for frame, _ in traceback.walk_stack(innermost))
    return any(module.startswith("sqlalchemy.") for module in modules)


def _put_off() -> None:
    def send_again() -> None:
        _waiting.release()
        os.kill(os.getpid(), signal.SIGTERM)

    if _waiting.acquire(blocking=False):
        timer = threading.Timer(_RETRY_SECONDS, send_again)
        timer.daemon = True  # A command that ends meanwhile has nothing left to interrupt.
        timer.start()


def _keep_interrupt(unraisable: "sys.UnraisableHookArgs") -> None:
    """Python drops an exception that is raised in a garbage collector's callback, and JAX has one."""
    if unraisable.exc_type is KeyboardInterrupt:
        _put_off()
    else:
        sys.__unraisablehook__(unraisable)
