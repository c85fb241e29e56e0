"""The sampler's second process: it changes no digit, is never needed, and does not outlast the fit."""

import os
import pickle
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from helpers import in_new_process, wait_for
from made_up import SHORT, rows

from nanova import NeuralANOVA
from nanova.base.workers import Helper, shared_out
from nanova.trainers.gibbs import chains


def started(module="os"):
    helper = Helper(module)
    wait_for(lambda: len(set(helper.together(os.getpid, os.getpid))) == 2, helper.process)
    return helper


def test_the_work_is_done_here_once_the_helper_is_dead():
    helper = started()
    assert helper.together(os.getpid, os.getpid) == (os.getpid(), helper.process.pid)
    assert helper.together(os.getpid, os.getpid) == (os.getpid(), helper.process.pid)
    helper.process.kill()
    helper.process.wait()
    assert helper.together(os.getpid, os.getpid) == (os.getpid(), os.getpid())


def test_a_jobs_error_is_raised_here():
    with pytest.raises(TypeError, match="getenv"):
        started().together(os.getpid, os.getenv)


def test_shared_jobs_come_back_in_order_from_both_processes(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")

    def wait_for_the_helper():
        while not Path("done").exists():
            time.sleep(0.05)
        return os.getpid()

    jobs = [partial(abs, -1), partial(os.mkdir, "done"), os.getpid]
    own, (first, second, other) = shared_out("os", wait_for_the_helper, jobs)
    assert (own, first, second, other != own) == (os.getpid(), 1, None, True)
    with pytest.raises(ProcessLookupError):
        os.kill(other, 0)


@pytest.mark.parametrize(
    ("name", "value"), [("executable", "no-python"), ("executable", None), ("frozen", 1)]
)
def test_the_work_is_done_here_if_no_python_can_be_started(name, value, monkeypatch):
    monkeypatch.setattr(sys, name, value, raising=False)
    helper = Helper("os")
    assert not hasattr(helper, "process")
    assert helper.together(os.getpid, os.getpid) == (os.getpid(), os.getpid())


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("fit_order", [None, 2])
def test_a_fit_is_the_same_with_a_helper_and_ends_it(fit_order, monkeypatch):
    (table, y), processes = rows(300), []
    table.iloc[::9, 0] = np.nan

    def in_time(module):
        processes.append((helper := started(module)).process)
        return helper

    def fitted():
        return NeuralANOVA(fit_order=fit_order, options=SHORT).fit(table, y)

    alone = fitted()
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    monkeypatch.setattr(chains, "_WORTH_A_PROCESS", 0)
    monkeypatch.setattr(chains, "Helper", in_time)
    helped = fitted()
    assert pickle.dumps(helped) == pickle.dumps(alone)
    assert [process.returncode for process in processes] == [-9]  # One for both fits, which did not fail.


def test_a_progress_bar_leaves_no_thread_to_wake_while_python_exits():
    program = (
        "import threading; from nanova.base.progress import with_progress; list(with_progress([1], unit='x'))"
    )
    assert in_new_process(f"{program}; print(threading.active_count())") == "1\n"
