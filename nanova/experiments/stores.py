"""Opening an MLflow store: at once or not at all, and safely beside other processes."""

from pathlib import Path

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils.uri import get_uri_scheme

from nanova.io.files import atomically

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
            with atomically(path) as scratch:  # So does an interruption. Windows renames no open file.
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
