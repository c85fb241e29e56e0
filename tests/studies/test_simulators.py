"""One run of a program or a function: what it is given, what is read from it, and how it fails."""

import sys
import threading
from pathlib import Path

import numpy as np
import psutil
import pytest

from nanova.base.errors import InputError
from nanova.studies.outputs import RunFailed, from_printed, from_returned
from nanova.studies.records import Job, Run, StudyFolder
from nanova.studies.simulators import FunctionInChild, FunctionInProcess, Program


def run_once(simulator, retries=0, **inputs):
    folder = StudyFolder(Path("study").resolve())
    folder.open(list(inputs), simulator.identity)
    folder.write(Run(1, inputs))
    return Job(folder, 1, simulator, retries)(threading.Event())


def program(code, *arguments, template=None, timeout=None):
    Path("solver.py").write_text(code)
    return Program.parse([sys.executable, "-S", "solver.py", *arguments], template, timeout, Path(), ["a"])


@pytest.mark.parametrize(
    ("text", "outputs"),
    [
        ('step 1\n{"y": 1}\n{\n "y": 2, "note": "ok"\n}\ndone', {"y": 2}),
        ("y = 1\r\nmax stress=1.5D+03\r\nstatus=ok\r\ny=3\r\n", {"y": 3, "max stress": 1500}),
        ("{not json\nconverged\n4.5\n", {"": 4.5}),
    ],
)
def test_outputs_are_read_from_among_other_lines(text, outputs):
    assert from_printed(text) == outputs


def test_what_holds_no_number_is_a_failure():
    assert from_returned({"y": np.array([2.0]), "mesh": "fine"}) == {"y": 2}
    for last in ("converged", '{"y": 1}\n{"y": "diverged"}', '{"y": 1}\n{"y": 2, "z": nan}'):
        with pytest.raises(RunFailed, match="did not end with a JSON object"):
            from_printed(last)
    with pytest.raises(RunFailed, match="no number"):
        from_returned([1, 2])


def test_a_value_is_one_argument_and_meets_no_shell():
    value = "x y; touch gone $(touch gone) {a} 'z"
    run = run_once(program("import sys; print(repr(sys.argv[1:]), '\\ny=1')", "--a={a}"), a=value)
    assert run.outputs == {"y": 1}
    assert repr([f"--a={value}"]) in Path("study/runs/0001/stdout.txt").read_text()
    assert not list(Path().rglob("gone"))


def test_a_template_is_filled_in_the_runs_folder_and_keeps_its_other_bytes():
    Path("deck.inp.template").write_bytes(b"{mesh}\r\n\xb0C y={a}\r\n")
    solver = program(
        "print(open('deck.inp', 'rb').read().split()[-1].decode())", template="deck.inp.template"
    )
    assert run_once(solver, a=0.25).outputs == {"y": 0.25}
    assert Path("study/runs/0001/deck.inp").read_bytes() == b"{mesh}\r\n\xb0C y=0.25\r\n"


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("python solver.py {a} > out.txt", "no shell runs it"),
        ("{a} solver.py", "starts with the program"),
        ("python solver.py {aa}", "input in the command"),
        ("./absent {a}", "was not found"),
        ("python 'solver.py", "Cannot split"),
    ],
)
def test_a_command_that_cannot_work_is_refused(command, message):
    with pytest.raises(InputError, match=message):
        Program.parse(command, None, None, Path(), ["a"])


def test_a_time_out_ends_the_programs_children_too():
    code = "import subprocess as s, sys; c = s.Popen([sys.executable, '-c', 'import time; time.sleep(99)'])\n"
    run = run_once(program(code + "print(c.pid, flush=True); c.wait()", timeout=2), a=1)
    assert run.failure == "took over 2 s"
    child = int(Path("study/runs/0001/stdout.txt").read_text())
    assert not psutil.pid_exists(child) or psutil.Process(child).status() == psutil.STATUS_ZOMBIE


@pytest.mark.parametrize(("retries", "failure"), [(0, "ended with the status 1: no licence"), (3, None)])
def test_a_failed_run_is_retried_in_a_new_folder(retries, failure):
    code = "import os, sys; sys.exit('no licence') if len(os.listdir('..')) < 2 else print('y=1')"
    assert run_once(program(code), retries, a=1).failure == failure
    assert (
        sorted(path.name for path in Path("study/runs").iterdir()) == ["0001", "0001.1"][: 1 + bool(retries)]
    )


@pytest.mark.parametrize("wrap", [FunctionInProcess, lambda function: FunctionInChild(function, None)])
@pytest.mark.parametrize(("a", "outputs", "failure"), [(2, {"y": 0.5}, ""), (0, {}, "ZeroDivisionError")])
def test_a_function_gives_the_same_here_and_in_a_child(wrap, a, outputs, failure):
    run = run_once(wrap(lambda a: {"y": 1 / a, "z": float("nan")}), a=a)
    assert run.outputs == outputs
    assert failure in (run.failure or "")
