"""MLflow tracking that cannot take a run down: the first failure is a warning, and switches it off."""

import os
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

# MLflow reads some of these as it is imported. By default it would wait minutes for a dead server.
os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
os.environ.setdefault("MLFLOW_LOGGING_LEVEL", "ERROR")
os.environ.setdefault("MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT", "true")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "2")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_BACKOFF_FACTOR", "1")
os.environ.setdefault("MLFLOW_HTTP_REQUEST_TIMEOUT", "15")

import pandas as pd
from filelock import FileLock
from mlflow import MlflowClient, pyfunc
from mlflow.entities import Metric, Param
from mlflow.exceptions import MlflowException

from nanova.base.settings import without_password
from nanova.experiments.destination import Tracking
from nanova.io.files import atomically, write_files
from nanova.reporting.console import warn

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
            self._client, self._experiment_id = _connect(self.uri, settings.experiment)

    @property
    def public_uri(self) -> str:
        return without_password(self.uri)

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
            self.call(
                lambda client: client.log_batch(run.id, params=[Param(key, str(flat[key])) for key in flat])
            )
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
            reason = without_password(str(error).strip().partition("\n")[0])[:300]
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
        with tempfile.TemporaryDirectory() as scratch:
            write_files(Path(scratch), files)
            if "model.nanova" in files:
                self.tracker.call(lambda _: _save_pyfunc(Path(scratch)))
            self.tracker.call(lambda client: client.log_artifacts(self.id, scratch))

    def finish(self, outcome: str) -> None:
        self.tracker.call(lambda client: client.set_tag(self.id, "outcome", outcome))
        self.tracker.call(
            lambda client: client.set_terminated(self.id, "FINISHED" if outcome == "ok" else "FAILED")
        )


def _save_pyfunc(run_folder: Path) -> None:
    """Add an MLflow model to the folder. It has a loader module, so that MLflow pickles nothing."""
    pyfunc.save_model(
        run_folder / "model",
        loader_module="nanova.pyfunc",
        data_path=run_folder / "model.nanova",
        pip_requirements=[f"nanova=={version('nanova')}"],
    )


def _connect(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    if not uri.startswith("sqlite:///"):
        client = MlflowClient(uri)
        return client, _experiment_id(client, experiment, None)
    path = Path(uri.removeprefix("sqlite:///")).resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{path}.lock"):  # Processes that create one store at once corrupt it.
        if not path.exists():
            with atomically(path) as scratch:  # So does an interruption.
                MlflowClient(f"sqlite:///{scratch}").search_experiments()
        client = MlflowClient(f"sqlite:///{path}")
        return client, _experiment_id(client, experiment, (path.parent / "mlartifacts").as_uri())


def _experiment_id(client: MlflowClient, name: str, artifact_location: str | None) -> str:
    if client.get_experiment_by_name(name) is None:
        try:
            return client.create_experiment(name, artifact_location)
        except MlflowException as error:
            if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another job may have been quicker.
                raise
    return client.get_experiment_by_name(name).experiment_id  # type: ignore[union-attr]
