"""The same jobs through each of Hydra's launchers."""

import os
import signal
import subprocess
import sys
import threading
from base64 import b64encode
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pandas as pd
import psutil
import pytest
from helpers import TINY, contents, mlflow_serving, wait_for

from nanova.runs.tracking import MlflowClient

pytestmark = pytest.mark.slow

SWEEP = ("train", "-m", *TINY, "decompose=false", "seed=0,1")


def in_own_process(*arguments):
    """So that the launcher's workers start in this test's folder, and end with it."""
    result = subprocess.run([sys.executable, "-m", "nanova", *arguments], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "tracking" not in result.stderr


def assert_same_as_serial(nanova, folder):
    nanova(*SWEEP, "output_dir=serial")
    for job in "01":
        assert Path(folder, job, "rmse.csv").read_bytes() == Path("serial", job, "rmse.csv").read_bytes()


def assert_logged(uri, folder):
    client = MlflowClient(uri)
    runs = client.search_runs(
        [client.get_experiment_by_name("nanova").experiment_id], order_by=["params.seed"]
    )
    assert [run.info.status for run in runs] == ["FINISHED", "FINISHED"]
    logged = [run.data.metrics["test_rmse"] for run in runs]
    assert logged == pytest.approx(list(pd.read_csv(f"{folder}/sweep.csv").test_rmse))
    assert all("rmse.csv" in {item.path for item in client.list_artifacts(run.info.run_id)} for run in runs)


def test_joblib_shares_a_brand_new_store_and_agrees_with_serial(nanova):
    uri = f"sqlite:///{Path.cwd()}/new/mlflow.db"
    in_own_process(
        *SWEEP, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "output_dir=jobs", f"tracking.uri='{uri}'"
    )
    assert_logged(uri, "jobs")
    assert_same_as_serial(nanova, "jobs")


def test_submitit_agrees_with_serial(nanova):
    in_own_process(*SWEEP, "hydra/launcher=submitit_local", "output_dir=jobs")
    assert list(Path("jobs/.submitit").glob("*/*_result.pkl"))
    assert_same_as_serial(nanova, "jobs")


def workers_of(process):
    """The processes that run submitit's local jobs."""
    children = psutil.Process(process.pid).children(recursive=True)
    with suppress(psutil.Error):
        return [child for child in children if "submitit.core._submit" in child.cmdline()]
    return []


@contextmanager
def sweep_with_submitit(*overrides):
    command = [sys.executable, "-m", "nanova", *SWEEP, "hydra/launcher=submitit_local", "output_dir=jobs"]
    with subprocess.Popen(
        [*command, *overrides], stdout=subprocess.DEVNULL, start_new_session=True
    ) as process:
        try:
            wait_for(lambda: len(workers_of(process)) == 2, process)
            yield process, sorted(workers_of(process), key=lambda worker: worker.pid)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_a_job_that_dies_leaves_the_others_to_finish(shared_store):
    with sweep_with_submitit(f"tracking.uri='{shared_store}'") as (process, workers):
        workers[0].kill()
        assert process.wait(240) == 1
    statuses = sorted(pd.read_csv("jobs/sweep.csv").status)
    assert statuses[0].startswith("failed: its process died")
    assert statuses[1] == "ok"


def test_an_interruption_cancels_the_jobs(shared_store):
    endless = ["optimizer=adam", "optimizer.max_steps=99999999", "optimizer.patience=99999999"]
    with sweep_with_submitit(*endless, f"tracking.uri='{shared_store}'") as (process, workers):
        process.terminate()
        assert process.wait(240) == 130
        assert not psutil.wait_procs(workers, 60)[1]


@pytest.mark.parametrize("by_override", [True, False])
def test_a_password_reaches_the_server_and_no_file(by_override, monkeypatch):
    class Refusing(BaseHTTPRequestHandler):
        def do_GET(self):
            received.append(self.path + str(self.headers.get("Authorization")))
            self.send_error(403)

    received = []
    with ThreadingHTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        uri = f"http://me:hunter2@127.0.0.1:{server.server_port}"
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setenv("MLFLOW_TRACKING_URI", "" if by_override else uri)
        options = ["hydra/launcher=submitit_local", "output_dir=jobs"]
        if by_override:
            options.append(f"tracking.uri='{uri}'")
        subprocess.run([sys.executable, "-m", "nanova", *SWEEP, *options], check=True)
        server.shutdown()
    assert [b64encode(b"me:hunter2").decode() in request for request in received] == [True, True]
    assert [name for name, content in contents(".").items() if b"hunter2" in content] == []
    assert list(Path("jobs/.submitit").rglob("*_submitted.pkl"))


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    with mlflow_serving("server", "--backend-store-uri=sqlite:///server.db") as uri:
        yield uri


def test_parallel_jobs_log_to_a_real_server(server, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", server)
    in_own_process(*SWEEP, "hydra/launcher=joblib", "hydra.launcher.n_jobs=2", "output_dir=jobs")
    assert_logged(server, "jobs")
    assert not Path("outputs").exists()


def test_a_launcher_that_fails_is_named_and_its_jobs_are_not_passed_off(shared_store, monkeypatch):
    monkeypatch.setenv("PATH", "")  # No Slurm.
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_store)
    command = [sys.executable, "-m", "nanova", *SWEEP, "hydra/launcher=submitit_slurm"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 1
    assert result.stdout.count("not finished") == 2
    assert "The launcher stopped" in result.stderr
