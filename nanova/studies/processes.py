"""Run one process with a log and a time-out, and leave none of its children behind."""

import json
import os
import signal
import socket
import subprocess
import tempfile
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from nanova.base.errors import RunError
from nanova.studies.outputs import RunFailed

STDOUT_FILE = "stdout.txt"
STDERR_FILE = "stderr.txt"
_PROCESS_FILE = ".process.json"  # It exists while the process runs, or if this one was killed meanwhile.
_POLL_SECONDS = 0.1
_READ_BYTES = 2**22  # From the end of what it printed.
_MAX_REASON = 200
# A process that gets one of these was told to stop, as at a shutdown. That says nothing of its inputs.
_STOP_SIGNALS = ("SIGINT", "SIGTERM", "SIGHUP")


class Stopped(RunError):
    """A run was ended from outside, and is still to be made."""


class Signalled(Stopped):
    """Its process got a signal to stop. A program may also send that to itself."""


def run_process(
    words: Sequence[str],
    folder: Path,
    cwd: Path,
    timeout: float | None,
    stop: threading.Event,
    stdin: bytes = b"",
) -> str:
    """Run a program, log it in `folder`, and return the end of what it printed.

    Raises
    ------
    RunFailed
        If it cannot start, takes over `timeout` seconds, or ends with an error.
    Stopped
        If `stop` is set meanwhile, or the process is told to stop.
    """
    with (
        tempfile.TemporaryFile() as given,
        (folder / STDOUT_FILE).open("wb") as out,
        (folder / STDERR_FILE).open("wb") as err,
    ):
        given.write(stdin)
        given.seek(0)
        try:  # In a session of its own it does not get the terminal's Ctrl-C, which would look like a crash.
            process = psutil.Popen(
                words, stdin=given, stdout=out, stderr=err, cwd=cwd, start_new_session=True
            )
        except (OSError, ValueError) as error:
            raise RunFailed(f"could not start: {error}") from error
    try:
        (folder / _PROCESS_FILE).write_text(
            json.dumps([socket.gethostname(), process.pid, process.create_time()])
        )
        status = _wait(process, timeout, stop)
    finally:
        _kill_with_children(process)
        process.wait()
        (folder / _PROCESS_FILE).unlink(missing_ok=True)
    if status:
        name = signal.Signals(-status).name if -status in signal.Signals.__members__.values() else None
        if name in _STOP_SIGNALS:
            raise Signalled(f"The run in {folder} was stopped by {name}. The same command goes on.")
        last_line = _read_end(folder / STDERR_FILE).strip().rpartition("\n")[2][:_MAX_REASON]
        how = f"was killed by {name}" if name else f"ended with the status {status}"
        raise RunFailed(f"{how}: {last_line}" if last_line else how)
    return _read_end(folder / STDOUT_FILE)


def kill_orphan(folder: Path) -> None:
    """End the process that a killed study has left running in a run's folder, on this machine."""
    with suppress(OSError, ValueError, psutil.Error):
        host, pid, created = json.loads((folder / _PROCESS_FILE).read_text())
        if host == socket.gethostname() and (process := psutil.Process(pid)).create_time() == created:
            _kill_with_children(process)


def _wait(process: psutil.Popen, timeout: float | None, stop: threading.Event) -> int:
    deadline = time.monotonic() + (timeout or float("inf"))
    while not stop.is_set():
        with suppress(psutil.TimeoutExpired, subprocess.TimeoutExpired):
            return int(process.wait(_POLL_SECONDS))
        if time.monotonic() > deadline:
            raise RunFailed(f"took over {timeout:g} s")
    raise Stopped("The study was interrupted.")


def _kill_with_children(process: psutil.Process) -> None:
    family = [process]
    with suppress(psutil.Error):
        family += process.children(recursive=True)
    for member in family:
        with suppress(psutil.Error):
            member.kill()
    with suppress(OSError, AttributeError):  # Its group also has the children that have lost their parent.
        os.killpg(process.pid, signal.SIGKILL)


def _read_end(path: Path) -> str:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - _READ_BYTES))
        return file.read().decode(errors="replace")
