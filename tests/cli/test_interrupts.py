"""Ctrl-C at the worst moments. Each command runs in a process of its own, since it might crash or hang."""

import subprocess
import sys
from pathlib import Path
from textwrap import dedent, indent
from unittest.mock import Mock

import pytest

from nanova.base.threads import map_threads

INTERRUPTED = (130, "Interrupted.")
COMMAND = """\
import gc, os, signal, sys, time
from nanova.cli import export, main

def press(number=signal.SIGINT):
    os.kill(os.getpid(), number)

def run(_):
{}

signal.signal(signal.SIGINT, {})
export.run = run
sys.exit(main(["export", "model.nanova", "--out", "model.c"]))
"""


def run_command(body, on_ctrl_c="signal.default_int_handler", start=("command.py",)):
    Path("command.py").write_text(COMMAND.format(indent(dedent(body), "    "), on_ctrl_c))
    result = subprocess.run([sys.executable, *start], capture_output=True, text=True, timeout=60)
    return result.returncode, result.stderr.strip()


@pytest.mark.parametrize("name", ["SIGINT", "SIGTERM"])
def test_a_signal_while_jaxlib_loads_ends_the_command_cleanly(name):
    body = f"""
        def in_native_code(frame, *_):  # C++ has no frames, so it seems that importlib makes its enums.
            if frame.f_globals.get("__name__") == "enum" and "importlib" in frame.f_back.f_code.co_filename:
                sys.setprofile(None)
                press(signal.{name})

        sys.setprofile(in_native_code)
        import jaxlib._jax
        time.sleep(30)
    """
    assert run_command(body) == INTERRUPTED


def test_pressing_twice_during_an_import_spares_the_clean_up():
    Path("slow.py").write_text("from __main__ import press\npress()\npress()\n")
    body = """
        try:
            import slow
            time.sleep(30)
        finally:
            time.sleep(0.3)
            open("cleaned", "w").close()
    """
    assert run_command(body) == INTERRUPTED
    assert Path("cleaned").exists()


def test_ctrl_c_in_a_garbage_collectors_callback_is_not_lost():
    body = """
        gc.callbacks.append(lambda *_: (gc.callbacks.clear(), press(), time.sleep(30)))
        gc.collect()
        time.sleep(30)
    """
    assert run_command(body) == INTERRUPTED


def test_a_command_that_runs_in_an_import_can_be_interrupted():
    assert run_command("press(); time.sleep(30)", start=("-c", "import command")) == INTERRUPTED


def test_a_background_job_goes_on_ignoring_ctrl_c():
    assert run_command("press(); time.sleep(0.2)", on_ctrl_c="signal.SIG_IGN") == (0, "")


def test_ctrl_c_while_a_thread_starts_lets_the_process_end(monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    body = """
        import threading
        from nanova.base.threads import map_threads

        start = threading.Thread.start
        threading.Thread.start = lambda thread: (start(thread), time.sleep(0.1), press(), time.sleep(30))
        map_threads(abs, [-1, -2])
    """
    assert run_command(body) == INTERRUPTED


def test_the_threads_work_again_after_an_interruption():
    with pytest.raises(KeyboardInterrupt):
        map_threads(Mock(side_effect=KeyboardInterrupt), [1, 2])
    assert map_threads(abs, [-1, -2]) == [1, 2]
