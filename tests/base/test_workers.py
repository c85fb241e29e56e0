"""Worker processes: they change no digit, are never needed, and do not outlast a fit."""

import os
import pickle
import signal
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import psutil
import pytest
from helpers import in_new_process, meet, wait_for
from joblib.externals.loky import ProcessPoolExecutor
from made_up import rows

from nanova import NeuralANOVA
from nanova.base import workers
from nanova.base.threads import limit_cores
from nanova.base.workers import run_jobs, worker_processes


@pytest.fixture(autouse=True)
def two_cores(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")


def pids_of_both(name):
    """This process's and a worker's. Each job waits for the other, so no process can take both."""
    here, there = f"{name}-here", f"{name}-there"
    return run_jobs([lambda: meet(here, there) and os.getpid(), lambda: meet(there, here) and os.getpid()])


def test_jobs_come_back_in_order_from_both_processes_and_the_worker_ends_with_the_block():
    with worker_processes("helpers"):
        jobs = [
            partial(meet, "a", "b"),
            partial(abs, -1),
            partial(meet, "b", "a"),
            partial(abs, -2),
            os.getpid,
        ]
        *results, worker = run_jobs(jobs)
        assert pids_of_both("again") == [os.getpid(), worker]
    assert results == [True, 1, True, 2]
    assert worker != os.getpid()
    assert not psutil.pid_exists(worker)


def test_the_work_is_done_here_once_the_worker_is_dead():
    with worker_processes("helpers"):
        _, worker = pids_of_both("first")
        assert worker != os.getpid()
        os.kill(worker, signal.SIGKILL)
        assert run_jobs([partial(time.sleep, 0.3), os.getpid]) == [None, os.getpid()]


def test_an_error_in_a_workers_job_is_raised_here():
    with worker_processes("helpers"), pytest.raises(TypeError, match="getenv"):
        run_jobs([partial(meet, "a", "b"), lambda: meet("b", "a") and os.getenv()])


@pytest.mark.parametrize("executable", ["no-python", None])
def test_the_work_is_done_here_if_no_python_can_be_started(executable):
    program = f"""if True:
        import os, sys, time
        from nanova.base.workers import run_jobs, worker_processes
        sys.executable = {executable!r}
        with worker_processes("os"):
            print(run_jobs([lambda: time.sleep(1), os.getpid]) == [None, os.getpid()])
    """
    assert in_new_process(program) == "True\n"


def test_a_frozen_program_is_not_started_again_as_a_worker(monkeypatch):
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(workers, "ProcessPoolExecutor", executor := Mock(side_effect=OSError))
    with worker_processes("os"):
        assert run_jobs([partial(time.sleep, 0.6), os.getpid]) == [None, os.getpid()]
    executor.assert_not_called()


@pytest.mark.filterwarnings("ignore:'fixed' is constant", "ignore:34 input cells are empty")
@pytest.mark.parametrize("fit_order", [None, 2])
def test_a_fit_is_the_same_with_a_worker_and_ends_it(fit_order, monkeypatch):
    x, y = rows(300)
    y += np.random.default_rng(0).normal(0, 0.2, 300)
    x.iloc[::9, 3] = np.nan
    with limit_cores(1):
        alone = NeuralANOVA(fit_order=fit_order).fit(x, y)

    futures, pids = [], []
    submit = ProcessPoolExecutor.submit

    class ReadyPool(workers._Pool):
        def __init__(self, *arguments):
            super().__init__(*arguments)
            assert self.ready.wait(60)
            pids.append(submit(self.executor, os.getpid).result())

    def recorded(*arguments):
        futures.append(submit(*arguments))
        return futures[-1]

    monkeypatch.setattr(workers, "_Pool", ReadyPool)
    monkeypatch.setattr(ProcessPoolExecutor, "submit", recorded)
    helped = NeuralANOVA(fit_order=fit_order).fit(x, y)
    assert pickle.dumps(helped) == pickle.dumps(alone)
    assert len(futures) > 5
    assert not any(future.exception() for future in futures)  # This process would have made up for it.
    assert [psutil.pid_exists(pid) for pid in pids] == [False]


def is_running(process):
    with suppress(psutil.NoSuchProcess):
        return process.status() != psutil.STATUS_ZOMBIE


@pytest.mark.parametrize("busy_seconds", [0.2, 2.5], ids=["while it starts", "while it works"])
def test_ctrl_c_during_a_fit_ends_the_worker_without_a_word_from_it(busy_seconds):
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.random((1400, 16))).add_prefix("x").rename(columns={"x0": "a"})
    x.assign(y=np.sin(9 * x.prod(axis=1)) + x.a + rng.normal(0, 0.1, 1400)).to_csv("runs.csv", index=False)
    command = [
        sys.executable,
        "-m",
        "nanova",
        "fit",
        "runs.csv",
        "--target",
        "y",
        "--no-tracking",
        "optimizer.max_steps=1000",
    ]
    with Path("err").open("w") as err:
        process = subprocess.Popen(command, stderr=err, start_new_session=True)
    fit = psutil.Process(process.pid)

    def has_a_busy_worker():
        with suppress(psutil.NoSuchProcess):
            started = [child for child in fit.children() if "popen_loky" in " ".join(child.cmdline())]
            return any(child.cpu_times().user > busy_seconds for child in started)

    try:
        wait_for(has_a_busy_worker, process)
        children = fit.children(recursive=True)
        os.killpg(process.pid, signal.SIGINT)  # As a terminal sends it: to every process of the job.
        assert process.wait(60) == 130
        psutil.wait_procs(children, timeout=3)
        assert not list(filter(is_running, children))
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
        process.wait()
    assert Path("err").read_text().strip() == "Interrupted."
