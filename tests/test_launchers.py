"""The same jobs through each of Hydra's launchers."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import pandas as pd
import pytest
from helpers import TINY, free_port, wait_for

from nanova.experiments.tracking import MlflowClient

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


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("MLFLOW_SERVER_ENABLE_JOB_EXECUTION", "false")
    uri = f"http://127.0.0.1:{(port := free_port())}"
    options = ["--host=127.0.0.1", f"--port={port}", "--workers=1", "--backend-store-uri=sqlite:///server.db"]

    def is_up():
        with suppress(OSError), build_opener(ProxyHandler({})).open(f"{uri}/health", timeout=5):
            return True

    with subprocess.Popen(
        [sys.executable, "-m", "mlflow", "server", *options], start_new_session=True
    ) as process:
        try:
            wait_for(is_up, process)
            yield uri
        finally:
            os.killpg(process.pid, signal.SIGKILL)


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
    assert (result.returncode, result.stdout.count("not finished")) == (1, 2)
    assert "The launcher stopped" in result.stderr
