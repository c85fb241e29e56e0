"""Log runs to MLflow, without ever stopping one: the first failure is a warning, and ends the tracking."""

import platform
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils.uri import get_uri_scheme

from nanova.base.defaults import HELD_OUT_FILE
from nanova.io.files import atomic_write, write_files
from nanova.reporting.text.console import warn
from nanova.runs.serving import save_pyfunc
from nanova.runs.tracking_config import Tracking, mask_secrets, public_uri

_DEFAULT_URI = "sqlite:///outputs/mlflow.db"
_CONNECT_SECONDS = 5
_MAX_REASON_LENGTH = 300
# The packages whose versions are logged.
_NUMERICAL_PACKAGES = ("jax", "jaxlib", "optax", "numpy", "scipy", "pandas", "uqtestfuns")
_PACKAGES = ("nanova", *_NUMERICAL_PACKAGES, "hydra-core", "mlflow")


class Tracker:
    """A connection to an MLflow experiment.

    Parameters
    ----------
    settings
        The store and the experiment. They are created if need be.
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

    def __init__(self, settings: Tracking, launch: str | None = None) -> None:
        self._uri = settings.uri or _DEFAULT_URI
        self._launch = launch or uuid.uuid4().hex
        self.public_uri = public_uri(self._uri)
        self.failed = False
        with self._warn_of_failure():
            self._client, self._experiment_id = _connect(self._uri, settings.experiment)

    def request(self, call: Callable[[MlflowClient], Any]) -> None:
        """Call a function with the client, unless the tracking has failed."""
        if not self.failed:
            with self._warn_of_failure():
                call(self._client)

    @contextmanager
    def run(
        self, name: str, settings: Mapping[str, Any], parent_id: str | None = None, started: int | None = None
    ) -> Iterator["TrackedRun"]:
        """Open a run. The block must `finish` it. After an error or an interruption it is marked as such.

        Parameters
        ----------
        name
            The run's name.
        settings
            Nested settings, which become the run's parameters, apart from `tracking`.
        parent_id
            The run that this one is part of.
        started
            In milliseconds since 1970, if the work began earlier.
        """
        tags = {f"version.{package}": version(package) for package in _PACKAGES}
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

        def kill(client: MlflowClient) -> None:
            query = f"tags.launch = '{self._launch}' and attributes.status = 'RUNNING'"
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
            The learning curve.
        """
        now = int(time.time() * 1000)
        batch = [Metric(name, float(value), now, 0) for name, value in metrics.items()]
        if history is not None:
            points = history.melt("step", ["train_rmse", "validation_rmse"]).itertuples(index=False)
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


def _connect(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    """Return a client and the experiment's id. A SQLite store is created if need be."""
    if get_uri_scheme(uri) != "sqlite":
        return _open_experiment(uri, experiment)
    url = sqlalchemy.make_url(uri)
    path = Path(url.database or "").resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    artifacts = (path.parent / "mlartifacts").as_uri()
    with FileLock(f"{path}.lock"):  # Processes that create one store at once corrupt it.
        if not path.exists():
            with atomic_write(path) as scratch:  # So does an interruption.
                store = SqlAlchemyStore(url.set(database=str(scratch)).render_as_string(), artifacts)
                store.engine.dispose()  # Windows renames no open file.
        return _open_experiment(url.set(database=str(path)).render_as_string(), experiment, artifacts)


def _open_experiment(uri: str, name: str, artifacts: str | None = None) -> tuple[MlflowClient, str]:
    scheme = get_uri_scheme(uri)
    if scheme in DATABASE_ENGINES:  # Fail at once if it cannot be reached. MLflow would try for 100 seconds.
        timeout = {"timeout" if scheme in ("sqlite", "mssql") else "connect_timeout": _CONNECT_SECONDS}
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=timeout).connect().close()
    client = MlflowClient(uri)
    if client.get_experiment_by_name(name) is None:
        try:
            return client, client.create_experiment(name, artifacts)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another job may have been quicker.
                raise
    return client, client.get_experiment_by_name(name).experiment_id  # type: ignore[union-attr]
