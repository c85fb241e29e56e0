"""Log a run to MLflow from a second process. MLflow takes seconds to start, and does so there during the fit.

That process reads two pickles from its standard input: the tracking settings at once, and the run at its end.
"""

import os
import pickle
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from subprocess import PIPE, STDOUT, Popen
from typing import Any, NamedTuple

import pandas as pd

from nanova.reporting.text.console import say, warn
from nanova.runs.tracking_config import Tracking

# It lives for seconds, and collecting its garbage would only keep the command waiting.
_PROGRAM = "import gc; gc.disable(); from nanova.runs.background import _serve; _serve(); gc.freeze()"


class RunOutput(NamedTuple):
    """All that `nanova fit` writes, logs and prints.

    Attributes
    ----------
    metrics
        For MLflow.
    files
        The contents of the run folder, by path.
    summary
        The findings, or why training diverged.
    status
        "ok" or "diverged".
    history
        The learning curve, if there is a single target.
    """

    metrics: Mapping[str, float]
    files: Mapping[str, bytes]
    summary: str
    status: str = "ok"
    history: pd.DataFrame | None = None


@contextmanager
def tracking_in_background(tracking: Tracking) -> Iterator[Callable[..., None]]:
    """Start the process, and yield `log(name, settings, tags, output)`, which logs a run and waits for it.

    After an error or Ctrl-C, nothing waits for the process. It ends by itself when its input is closed.
    """
    # It finds the same modules as this one. In a session of its own, it does not get the terminal's Ctrl-C.
    command = [sys.executable, "-P", "-c", _PROGRAM]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    process = Popen(
        command, bufsize=0, stdin=PIPE, stdout=PIPE, stderr=STDOUT, env=environment, start_new_session=True
    )

    def log(name: str, settings: Mapping[str, Any], tags: Mapping[str, str], output: RunOutput) -> None:
        printed, _ = process.communicate(pickle.dumps((name, settings, tags, output)))
        sys.stderr.write(printed.decode(errors="replace"))
        if process.returncode:
            warn("MLflow tracking was cut short. The results are in the run folder.")

    assert process.stdin
    with process.stdin:
        pickle.dump(tracking, process.stdin)
        yield log


def _serve() -> None:
    started = int(time.time() * 1000)
    from nanova.runs.tracking import Tracker  # Only this process imports MLflow.

    tracker = Tracker(pickle.load(sys.stdin.buffer))
    if message := sys.stdin.buffer.read():
        name, settings, tags, output = pickle.loads(message)
        with tracker.run(name, settings, tags, started=started) as run:
            run.log(output.metrics, output.files, output.history)
            run.finish(output.status)
        if not tracker.failed:
            say(f"MLflow: the model and its report are logged at {tracker.public_uri}")
