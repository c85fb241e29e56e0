"""Opening an MLflow store: at once or not at all, and safely beside other processes."""

import platform
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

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

_PATIENCE = 5  # Seconds, for a database server.


def connect(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    """A client, and the experiment's id."""
    if (scheme := get_uri_scheme(uri)) != "sqlite":
        if scheme in DATABASE_ENGINES:
            _probe(uri, {"timeout" if scheme == "mssql" else "connect_timeout": _PATIENCE})
        client = MlflowClient(uri)
        return client, _experiment_id(client, experiment, None)
    url = sqlalchemy.make_url(uri)
    (path := Path(url.database or "").resolve()).parent.mkdir(parents=True, exist_ok=True)
    artifacts = (path.parent / "mlartifacts").as_uri()
    with FileLock(f"{path}.lock"):  # Processes that create one store at once corrupt it.
        if not path.exists():
            with atomic_write(path) as scratch:  # So does an interruption. Windows renames no open file.
                SqlAlchemyStore(_at(url, scratch), artifacts).engine.dispose()
        _probe(uri := _at(url, path), {})
        client = MlflowClient(uri)
        return client, _experiment_id(client, experiment, artifacts)


def _at(url: sqlalchemy.URL, path: Path) -> str:
    return url.set(database=str(path)).render_as_string()


def _probe(uri: str, options: dict[str, int]) -> None:
    """MLflow would try for 100 seconds."""
    sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=options).connect().close()


def _experiment_id(client: MlflowClient, name: str, artifact_location: str | None) -> str:
    if client.get_experiment_by_name(name) is None:
        try:
            return client.create_experiment(name, artifact_location)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another job may have been quicker.
                raise
    return client.get_experiment_by_name(name).experiment_id  # type: ignore[union-attr]


# MLflow tracking that cannot take a run down: the first failure is a warning, and switches it off.

Answer = TypeVar("Answer")

DEFAULT_URI = "sqlite:///outputs/mlflow.db"
_PACKAGES = (
    "nanova",
    "jax",
    "jaxlib",
    "optax",
    "numpy",
    "scipy",
    "pandas",
    "uqtestfuns",
    "hydra-core",
    "mlflow",
)


class Tracker:
    def __init__(self, settings: Tracking, launch: str | None = None) -> None:
        """`launch` tags every run of one command, in whichever process it is."""
        self.uri = settings.uri or DEFAULT_URI
        self.launch = launch or uuid.uuid4().hex
        self.failed = False
        with self._guard():
            self._client, self._experiment_id = connect(self.uri, settings.experiment)

    @property
    def public_uri(self) -> str:
        return public_uri(self.uri)

    def call(self, request: Callable[[MlflowClient], Answer]) -> Answer | None:
        if not self.failed:
            with self._guard():
                return request(self._client)
        return None

    @contextmanager
    def run(
        self,
        name: str,
        settings: Mapping[str, Any],
        parent: "TrackedRun | None" = None,
        started: int | None = None,
    ) -> Iterator["TrackedRun"]:
        """`started` is in milliseconds since 1970, if the run began before now."""
        tags = {f"version.{package}": version(package) for package in _PACKAGES}
        tags |= {"version.python": platform.python_version(), "launch": self.launch}
        tags |= {"mlflow.parentRunId": parent.id} if parent else {}
        flat = pd.json_normalize({key: settings[key] for key in settings if key != "tracking"}).to_dict(
            "records"
        )[0]
        run = TrackedRun(self, "")
        try:
            run.id = (
                self.call(
                    lambda client: client.create_run(self._experiment_id, started, tags, name).info.run_id
                )
                or ""
            )
            params = [Param(key, str(flat[key])) for key in flat]
            self.call(lambda client: client.log_batch(run.id, params=params))
            yield run
        except KeyboardInterrupt:
            self.kill_unfinished()
            raise
        except Exception:
            run.finish("error")
            raise

    def kill_unfinished(self) -> None:
        """Mark this launch's open runs as killed. A search also finds those of workers that are gone."""

        def kill(client: MlflowClient) -> None:
            query = f"tags.launch = '{self.launch}' and attributes.status = 'RUNNING'"
            for run in client.search_runs([self._experiment_id], query):
                client.set_terminated(run.info.run_id, "KILLED")

        self.call(kill)

    @contextmanager
    def _guard(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:  # Stores fail in as many ways as they have drivers.
            self.failed = True
            reason = mask_secrets(str(error), self.uri).strip().partition("\n")[0][:300]
            warn(
                f"MLflow tracking at {self.public_uri} failed: {reason}\nResults still reach the run folder."
            )


@dataclass
class TrackedRun:
    tracker: Tracker
    id: str

    def log(
        self, metrics: Mapping[str, float], files: Mapping[str, bytes], curve: pd.DataFrame | None = None
    ) -> None:
        now = int(time.time() * 1000)
        batch = [Metric(key, float(value), now, 0) for key, value in metrics.items()]
        if curve is not None:
            points = curve.melt("step", ["train_rmse", "validation_rmse"]).itertuples(index=False)
            batch += [Metric(f"curve/{key}", value, now, step) for step, key, value in points]
        self.tracker.call(lambda client: client.log_batch(self.id, batch))
        self.tracker.call(lambda client: self._upload(client, files))

    def finish(self, outcome: str) -> None:
        self.tracker.call(lambda client: client.set_tag(self.id, "outcome", outcome))
        self.tracker.call(
            lambda client: client.set_terminated(self.id, "FINISHED" if outcome == "ok" else "FAILED")
        )

    def _upload(self, client: MlflowClient, files: Mapping[str, bytes]) -> None:
        """All the files but the one that lists single rows. A model file also becomes an MLflow model."""
        with tempfile.TemporaryDirectory() as scratch:
            write_files(
                Path(scratch), {name: files[name] for name in files if Path(name).name != HELD_OUT_FILE}
            )
            if "model.nanova" in files:
                save_pyfunc(Path(scratch, "model.nanova"), Path(scratch, "model"))
            client.log_artifacts(self.id, scratch)
