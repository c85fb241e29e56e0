"""What a run logs to MLflow, also when the store fails or the run is interrupted."""

import signal
import socket
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import TINY, wait_for

from nanova.runs.tracking import MlflowClient, Tracker  # With telemetry off.
from nanova.runs.tracking_config import Tracking

pytestmark = pytest.mark.usefixtures("blank_figures")

INTERRUPTED_IN_A_STATEMENT = """
import signal, time
from sqlalchemy import Engine, event
from nanova.cli.interrupts import handle_interrupts
from nanova.runs.tracking_config import Tracking
from nanova.runs.tracking import Tracker

@event.listens_for(Engine, "after_cursor_execute")
def interrupt(connection, cursor, statement, *_):
    if statement.startswith("INSERT INTO params"):
        signal.raise_signal(signal.SIGTERM)
        print("finished")

tracker = Tracker(Tracking())
handle_interrupts()
with tracker.run("name", {"seed": 0}):
    time.sleep(60)
"""


def runs_in(uri, experiment="nanova"):
    client = MlflowClient(uri)
    runs = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    return client, {run.info.run_name: run for run in runs}


def test_seeds_are_children_of_a_run_with_their_mean(nanova, shared_store):
    nanova("train", *TINY, "n_seeds=2", "output_dir=run", "tracking.experiment=family")
    client, runs = runs_in(shared_store, "family")
    parent = runs.pop(title := f"mixed on Ishigami: {' '.join(TINY)}")
    errors = pd.read_csv("run/rmse.csv").query("split == 'test' and max_order == 'all'").rmse

    assert parent.data.metrics["test_rmse"] == pytest.approx(errors.mean())
    assert parent.data.metrics["test_rmse_se"] == pytest.approx(errors.sem())
    assert sorted(runs) == [f"{title}, seed 0", f"{title}, seed 1"]
    for seed, error in enumerate(errors):
        child = runs[f"{title}, seed {seed}"]
        assert {"share/X1 x X3", "index_error_total", "total/1_X1"} <= child.data.metrics.keys()
        assert all(key in parent.data.metrics for key in child.data.metrics if not key.startswith("curve/"))
        assert child.data.tags["activation"] == "sigmoid"
        assert child.info.status == "FINISHED"
        assert child.data.tags["mlflow.parentRunId"] == parent.info.run_id
        assert child.data.params["seed"] == str(seed)
        assert child.data.params["model.width"] == "6"
        assert child.data.metrics["test_rmse"] == pytest.approx(error)
        assert "version.jax" in child.data.tags
        assert len(client.get_metric_history(child.info.run_id, "curve/validation_rmse")) == 5
        artifacts = Path(client.download_artifacts(child.info.run_id, ""))
        for name in ("terms.csv", "figures/pairs.png"):
            assert (artifacts / name).read_bytes() == Path(f"run/seeds/{seed}", name).read_bytes()


def test_results_survive_a_dead_server_and_do_not_hold_its_password(nanova, monkeypatch):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    with socket.socket() as dead:
        dead.bind(("127.0.0.1", 0))  # Ours, and not listening.
        uri = f"http://me:hunter2@127.0.0.1:{dead.getsockname()[1]}"
        status, _, err = nanova("train", *TINY, "output_dir=run", f"tracking.uri='{uri}'")
    assert status == 0
    assert err.count("MLflow tracking at") == 1
    assert {"X1", "X2", "X3", "X1:X2:X3"} < set(pd.read_csv("run/terms.csv").term)
    assert "hunter2" not in err + Path("run/config.yaml").read_text()


def test_results_survive_a_store_that_fails_midway(nanova, monkeypatch):
    monkeypatch.setattr(MlflowClient, "log_artifacts", lambda *_: 1 / 0)
    status, _, err = nanova("train", *TINY, "n_seeds=2", "decompose=false", "output_dir=run")
    assert status == 0
    assert err.count("MLflow tracking at") == 1
    assert list(pd.read_csv("run/runs.csv").seed) == [0, 1]


def test_the_default_store_is_closed_before_it_is_renamed_and_may_lie_anywhere(monkeypatch):
    (folder := Path("50%25 sure?").absolute()).mkdir()
    monkeypatch.chdir(folder)
    replace = Path.replace

    def as_on_windows(path, target):
        assert str(path) not in [file.path for file in psutil.Process().open_files()]
        return replace(path, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with (tracker := Tracker(Tracking())).run("name", {"seed": 0}) as run:
        run.log({}, {"a.txt": b"a"})
    assert not tracker.failed
    assert count_runs(folder / "outputs/mlflow.db") == 1
    assert list(folder.parent.iterdir()) == [folder]
    assert len(list(folder.rglob("a.txt"))) == 1


def test_a_store_that_cannot_be_opened_is_not_waited_for(monkeypatch, capsys):
    Path("outputs/mlflow.db").mkdir(parents=True)
    monkeypatch.setattr("time.sleep", pytest.fail)
    assert Tracker(Tracking()).failed
    assert "unable to open" in capsys.readouterr().err


def test_telemetry_is_off():
    program = "import nanova.runs.tracking, mlflow.telemetry as t; assert t.get_telemetry_client() is None"
    environment = {
        "MLFLOW_DISABLE_TELEMETRY": "false"
    }  # And none of the variables by which MLflow spots a test.
    assert subprocess.run([sys.executable, "-c", program], env=environment).returncode == 0


def count_runs(store):
    if not store.exists():
        return 0
    with closing(sqlite3.connect(store)) as connection:
        return connection.execute("select count(*) from runs").fetchone()[0]


def test_ctrl_c_marks_the_runs_as_killed_in_the_default_store():
    endless = [
        "optimizer=adam",
        "optimizer.max_steps=99999999",
        "optimizer.patience=99999999",
        "model.width=6",
    ]
    command = [sys.executable, "-m", "nanova", "train", *endless, "n_seeds=2", "output_dir=run"]
    # A shell's background job would pass on SIG_IGN.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: count_runs(Path("outputs/mlflow.db")) == 2, process)
            process.send_signal(signal.SIGINT)
            _, err = process.communicate(timeout=120)
        finally:
            process.kill()
    assert process.returncode == 130
    assert err.strip() == "Interrupted."
    _, runs = runs_in(f"sqlite:///{Path.cwd()}/outputs/mlflow.db")
    assert [run.info.status for run in runs.values()] == ["KILLED", "KILLED"]
    assert not list(Path("run").iterdir())


def test_an_interruption_waits_for_the_stores_statement():
    done = subprocess.run([sys.executable, "-c", INTERRUPTED_IN_A_STATEMENT], capture_output=True, text=True)
    _, runs = runs_in(f"sqlite:///{Path.cwd()}/outputs/mlflow.db")
    assert done.stdout == "finished\n"
    assert [run.info.status for run in runs.values()] == ["KILLED"]
