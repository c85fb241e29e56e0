"""Open an MLflow store and its experiment, whatever has happened to them since the last run."""

from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import sqlalchemy
from filelock import FileLock
from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from mlflow.store.db.db_types import DATABASE_ENGINES
from mlflow.store.tracking.sqlalchemy_store import SqlAlchemyStore
from mlflow.utils.uri import get_uri_scheme

from nanova.io.files import atomic_write

_CONNECT_SECONDS = 5
_ARTIFACTS = "mlartifacts"  # The folder beside a SQLite store.


def connect(uri: str, experiment: str) -> tuple[MlflowClient, str]:
    """Return a client and the experiment's id. A SQLite store is created if need be."""
    if get_uri_scheme(uri) != "sqlite":
        return _open_experiment(uri, experiment)
    url = sqlalchemy.make_url(uri)
    path = Path(url.database or "").resolve()
    path.parent.mkdir(parents=True, exist_ok=True)
    artifacts = (path.parent / _ARTIFACTS).as_uri()
    url = url.set(database=str(path))
    with FileLock(f"{path}.lock"):  # Processes that create one store at once corrupt it.
        if not path.exists():
            with atomic_write(path) as scratch:  # So does an interruption.
                store = SqlAlchemyStore(url.set(database=str(scratch)).render_as_string(), artifacts)
                store.engine.dispose()  # Windows renames no open file.
        client, experiment_id = _open_experiment(url.render_as_string(), experiment, artifacts)
        _follow_move(url, experiment_id, client.get_experiment(experiment_id).artifact_location)
        return client, experiment_id


def _open_experiment(uri: str, name: str, artifacts: str | None = None) -> tuple[MlflowClient, str]:
    scheme = get_uri_scheme(uri)
    if scheme in DATABASE_ENGINES:  # Fail at once if it cannot be reached. MLflow would try for 100 seconds.
        timeout = {"timeout" if scheme in ("sqlite", "mssql") else "connect_timeout": _CONNECT_SECONDS}
        sqlalchemy.create_engine(uri, poolclass=sqlalchemy.NullPool, connect_args=timeout).connect().close()
    client = MlflowClient(uri)
    found = client.get_experiment_by_name(name)
    if found and found.lifecycle_stage == "active":
        return client, found.experiment_id
    if found:  # A deleted experiment keeps its name, and only an active one can be renamed.
        client.restore_experiment(found.experiment_id)
        client.rename_experiment(found.experiment_id, f"{name} (deleted {found.experiment_id})")
        client.delete_experiment(found.experiment_id)
    try:
        return client, client.create_experiment(name, artifacts)
    except MlflowException as error:
        if error.error_code != "RESOURCE_ALREADY_EXISTS":  # Another job may have been quicker.
            raise
    return client, client.get_experiment_by_name(name).experiment_id  # type: ignore[union-attr]


def _follow_move(url: sqlalchemy.URL, experiment_id: str, recorded: str) -> None:
    """If the store was moved or copied, point this experiment to the artifacts that came with it.

    MLflow has `recorded` their absolute path, would create that again, and has no call that changes it.
    """
    store = Path(url.database or "")
    here = store.parent / _ARTIFACTS
    there = Path(url2pathname(urlparse(recorded).path))
    if not recorded.startswith("file:") or there.name != _ARTIFACTS or there == here:
        return
    was_copied = here.exists() and (there.parent / store.name).exists()
    if was_copied or not there.exists():
        with sqlalchemy.create_engine(url, poolclass=sqlalchemy.NullPool).begin() as database:
            for table, column in (("experiments", "artifact_location"), ("runs", "artifact_uri")):
                update = f"UPDATE {table} SET {column} = replace({column}, :old, :new)"
                database.execute(
                    sqlalchemy.text(f"{update} WHERE experiment_id = :id"),
                    {"old": recorded, "new": here.as_uri(), "id": experiment_id},
                )
