"""Tracking in a process of its own. MLflow takes seconds to start, and does so there while a fit runs."""

import pickle
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple

import pandas as pd

from nanova.base.workers import start_python
from nanova.reporting.text.console import say, warn

if TYPE_CHECKING:
    from nanova.runs.tracking_config import Tracking

# It lives for seconds, and collecting its garbage would only keep the command waiting.
_PROGRAM = "import gc; gc.disable(); from nanova.runs.background import _serve; _serve(); gc.freeze()"


class RunOutput(NamedTuple):
    """All that `nanova fit` writes, logs and prints."""

    name: str
    settings: Mapping[str, Any]
    metrics: Mapping[str, float]
    files: Mapping[str, bytes]
    summary: str  # The findings, or why training diverged.
    status: str = "ok"
    history: pd.DataFrame | None = None  # The learning curve of a single target.


@contextmanager
def tracking_in_background(settings: "Tracking") -> Iterator[Callable[[RunOutput], None]]:
    """Yields a function that logs one run and waits for that.

    After an error or Ctrl-C, nothing waits for the process. It ends by itself when no run is coming.
    """
    process = start_python(
        _PROGRAM, bufsize=0, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT
    )

    def log(run: RunOutput) -> None:
        sys.stderr.write(process.communicate(pickle.dumps(run))[0].decode(errors="replace"))
        if process.returncode:
            warn("MLflow tracking was cut short. The results are in the run folder.")

    assert process.stdin
    with process.stdin:
        pickle.dump(settings, process.stdin)
        yield log


def _serve() -> None:
    started = int(time.time() * 1000)
    from nanova.runs.tracking import Tracker

    tracker = Tracker(pickle.load(sys.stdin.buffer))
    if sent := sys.stdin.buffer.read():
        run: RunOutput = pickle.loads(sent)
        with tracker.run(run.name, run.settings, started=started) as tracked:
            tracked.log(run.metrics, run.files, curve=run.history)
            tracked.finish(run.status)
        if not tracker.failed:
            say(f"MLflow: the model and its report are logged at {tracker.public_uri}")
