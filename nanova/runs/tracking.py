"""Log runs to MLflow, without ever stopping one: the first failure is a warning, and ends the tracking."""

import platform
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from mlflow import MlflowClient
from mlflow.entities import Metric, Param

from nanova.base.defaults import HELD_OUT_FILE
from nanova.io.files import write_files
from nanova.mixed.checkpoints import CurvePoint
from nanova.reporting.text.console import warn
from nanova.runs.serving import save_pyfunc
from nanova.runs.store import connect
from nanova.runs.tracking_config import Tracking, folder_id, mask_secrets, public_uri

_SECONDS_BETWEEN_UPLOADS = 2  # Of the points of a learning curve.
_MAX_REASON_LENGTH = 300
_CURVES = ["train_rmse", "validation_rmse"]
# The packages whose versions are logged.
_NUMERICAL_PACKAGES = ("jax", "jaxlib", "optax", "numpy", "scipy", "pandas", "uqtestfuns")
_PACKAGES = ("nanova", *_NUMERICAL_PACKAGES, "hydra-core", "mlflow")


class Tracker:
    """A connection to an MLflow experiment.

    Parameters
    ----------
    settings
        The store and the experiment. They are created if need be. With None, nothing is logged.
    launch
        A tag that all runs of one command share, in whichever process they are. By default it is a new one.

    Attributes
    ----------
    public_uri
        The store's address, without credentials.
    failed
        Whether a request has failed. No further ones are made.

    Examples
    --------
    >>> with Tracker(Tracking()).run("trial", {"seed": 0}) as run:
    ...     run.log({"r2": 0.9}, {"notes.txt": b"..."})
    ...     run.finish("ok")
    """

    def __init__(self, settings: Tracking | None, launch: str | None = None) -> None:
        self._uri = settings.store if settings else ""
        self._launch = launch or uuid.uuid4().hex
        self.public_uri = public_uri(self._uri)
        self.failed = not settings
        if settings:
            with self._warn_of_failure():
                self._client, self._experiment_id = connect(self._uri, settings.experiment)

    def request(self, call: Callable[[MlflowClient], Any]) -> None:
        """Call a function with the client, unless the tracking has failed."""
        if not self.failed:
            with self._warn_of_failure():
                call(self._client)

    @contextmanager
    def run(
        self,
        name: str,
        settings: Mapping[str, Any],
        tags: Mapping[str, str] | None = None,
        parent_id: str | None = None,
        started: int | None = None,
    ) -> Iterator["TrackedRun"]:
        """Open a run. The block must `finish` it. After an error or an interruption it is marked as such.

        Parameters
        ----------
        name
            The run's name.
        settings
            Nested settings, which become the run's parameters, apart from `tracking`.
        tags
            Beside those of the packages' versions.
        parent_id
            The run that this one is part of.
        started
            In milliseconds since 1970, if the work began earlier.
        """
        tags = {**(tags or {}), **{f"version.{package}": version(package) for package in _PACKAGES}}
        tags |= {"version.python": platform.python_version(), "launch": self._launch}
        if parent_id:
            tags["mlflow.parentRunId"] = parent_id
        logged = {key: value for key, value in settings.items() if key != "tracking"}
        (flat,) = pd.json_normalize(logged).to_dict("records")
        run = TrackedRun(self)

        def create(client: MlflowClient) -> None:
            run.id = client.create_run(self._experiment_id, started, tags, name).info.run_id
            client.log_batch(run.id, params=[Param(key, str(value)) for key, value in flat.items()])

        try:
            self.request(create)
            yield run
        except KeyboardInterrupt:
            self.kill_unfinished()
            raise
        except Exception:
            run.finish("error")
            raise

    def kill_unfinished(self) -> None:
        """Mark this launch's open runs as killed, including those of workers that are gone."""
        self._kill_tagged("launch", self._launch)

    def kill_earlier_runs(self, folder: Path) -> None:
        """Mark the runs that a killed process has left open, of a folder that is now locked by this one."""
        self._kill_tagged("folder_id", folder_id(folder))

    def _kill_tagged(self, tag: str, value: str) -> None:
        def kill(client: MlflowClient) -> None:
            query = f"tags.{tag} = '{value}' and attributes.status = 'RUNNING'"
            for run in client.search_runs([self._experiment_id], query):
                client.set_terminated(run.info.run_id, "KILLED")

        self.request(kill)

    @contextmanager
    def _warn_of_failure(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Stores fail in as many ways as they have drivers.
            self.failed = True
            reason = mask_secrets(str(error), self._uri).strip().partition("\n")[0][:_MAX_REASON_LENGTH]
            message = f"MLflow tracking at {self.public_uri} failed: {reason}"
            warn(f"{message}\nResults still reach the run folder.")


@dataclass
class TrackedRun:
    """An open run of a `tracker`. Its `id` is empty if MLflow could not create it."""

    tracker: Tracker
    id: str = ""
    _points: list[Metric] = field(default_factory=list)
    _uploaded_at: float = 0.0
    _first_step: int = 0
    _next_step: int = 0

    def log_point(self, point: CurvePoint) -> None:
        """Add to the learning curve, which goes out every few seconds. The next training continues it."""
        if point.step == 0:
            self._first_step = self._next_step
        step = self._first_step + point.step
        self._next_step = step + 1
        now = time.time()
        self._points += [
            Metric(f"curve/{name}", getattr(point, name), int(now * 1000), step) for name in _CURVES
        ]
        if now > self._uploaded_at + _SECONDS_BETWEEN_UPLOADS:
            self.tracker.request(lambda client: client.log_batch(self.id, self._points))
            self._points, self._uploaded_at = [], now

    def log(
        self, metrics: Mapping[str, float], files: Mapping[str, bytes], history: pd.DataFrame | None = None
    ) -> None:
        """Log results.

        Parameters
        ----------
        metrics
            Numbers by name.
        files
            Contents by path. The file that lists single rows is left out, and a model file also becomes an
            MLflow model.
        history
            The learning curve, unless its points have been logged already.
        """
        now = int(time.time() * 1000)
        batch = [Metric(name, float(value), now, 0) for name, value in metrics.items()]
        batch += self._points
        if history is not None and not self._next_step:
            points = history.melt("step", _CURVES).itertuples(index=False)
            batch += [Metric(f"curve/{name}", value, now, step) for step, name, value in points]
        shared = {path: content for path, content in files.items() if Path(path).name != HELD_OUT_FILE}

        def upload(client: MlflowClient) -> None:
            client.log_batch(self.id, batch)
            with tempfile.TemporaryDirectory() as scratch:
                write_files(Path(scratch), shared)
                if "model.nanova" in shared:
                    save_pyfunc(Path(scratch, "model.nanova"), Path(scratch, "model"))
                client.log_artifacts(self.id, scratch)

        self.tracker.request(upload)

    def finish(self, outcome: str) -> None:
        """Close the run, and tag it with its outcome. MLflow shows any outcome but "ok" as a failure."""
        status = "FINISHED" if outcome == "ok" else "FAILED"
        self.tracker.request(lambda client: client.set_tag(self.id, "outcome", outcome))
        self.tracker.request(lambda client: client.set_terminated(self.id, status))
