"""`nanova run`: a whole study, its folder, and going on after a stop."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import mlflow
import pandas as pd
import pytest
import submitit  # noqa: F401  Its import closes every log handler, and inside a test also pytest's capture.
from helpers import contents, wait_for

pytestmark = pytest.mark.usefixtures("blank_figures")

RUN = ("run", "study.yaml", "--out", "out")
QUIETLY = (*RUN, "--no-tracking")
# It stops at its sixth call, for as long as the file `hold` exists.
HELD = """\
import pathlib, sys, time
home, (a, b) = pathlib.Path(__file__).parent, map(float, sys.argv[1:])
with (home / "calls.txt").open("a") as calls:
    print(a, b, file=calls)
while len((home / "calls.txt").read_text().splitlines()) > 5 and (home / "hold").exists():
    time.sleep(0.05)
print(a + b * b)
"""
# Slurm's sbatch, for a cluster that starts every task of an array at once.
SBATCH = """\
import os, re, subprocess, sys
script = open(sys.argv[-1]).read()
open("submitted.txt", "w").write(script)
log = open("slurm.txt", "w")
for task in range(int(re.search(r"--array=0-(\\d+)", script)[1]) + 1):
    ids = {"SLURM_JOB_ID": str(100 + task), "SLURM_ARRAY_JOB_ID": "7", "SLURM_ARRAY_TASK_ID": str(task)}
    subprocess.Popen(["bash", "submitted.txt"], env=os.environ | ids, stdout=log, stderr=log)
print("Submitted batch job 7")
"""
SRUN = "import os, sys; words = sys.argv[sys.argv.index(sys.executable) :]; os.execv(words[0], words)"


def calls():
    return Path("calls.txt").read_text().splitlines() if Path("calls.txt").exists() else []


def test_a_study_ends_with_its_answer_its_report_and_a_log(nanova, study, shared_store):
    study(goal={"min": "y"}, subject_to=["z <= 0.7"], outputs=["y", "z"], budget=20)
    status, out, err = nanova(*RUN, "--jobs", "2")
    runs, best = pd.read_csv("out/runs.csv"), pd.read_csv("out/fit/answer/optimum.csv").iloc[0]
    assert status == 0
    assert list(runs) == ["a", "b", "y", "z"]
    assert len(runs) == len(calls()) == 20
    assert [best.a, best.b] == pytest.approx([0.2, 0.5], abs=0.003)
    assert "20 of 20 runs" in err
    assert "y is lowest" in out
    assert "y is lowest" in Path("out/fit/report.html").read_text("utf-8")
    assert "solving" in Path("out/runs/0020/stdout.txt").read_text()
    assert nanova("optimize", "out", "--study", "study.yaml", "--out", "again")[0] == 0
    assert pd.read_csv("again/optimum.csv").a.item() == pytest.approx(0.2, abs=0.01)
    logged = mlflow.MlflowClient(shared_store)
    experiments = [each.experiment_id for each in logged.search_experiments()]
    assert logged.search_runs(experiments, "params.`study.runs` = '20'")


def test_a_larger_budget_extends_a_study_and_an_edited_table_is_kept(nanova, study):
    study()
    nanova(*QUIETLY)
    first = Path("out/runs.csv").read_text()
    Path("out/runs.csv").write_text(first + "0.5,0.5,my own\n")
    assert nanova(*QUIETLY, "--budget", "15")[0] == 0
    assert Path("out/runs.csv").read_text().startswith(first)
    assert len(set(calls())) == len(calls()) == 15
    assert "my own" in Path("out/runs.1.csv").read_text()


@pytest.mark.parametrize("how", [signal.SIGKILL, signal.SIGINT])
def test_after_a_stop_no_finished_run_is_repeated(nanova, study, how):
    study(HELD)
    Path("hold").touch()
    with subprocess.Popen([sys.executable, "-m", "nanova", *QUIETLY], stderr=subprocess.PIPE) as process:
        wait_for(lambda: len(calls()) == 6, process)
        process.send_signal(how)
        assert b"Traceback" not in process.communicate()[1]
    assert len(pd.read_csv("out/runs.csv")) == 5
    Path("hold").unlink()
    assert nanova(*QUIETLY)[0] == 0
    assert pd.read_csv("out/runs.csv").y.count() == 12
    assert calls()[6] == calls()[5]
    assert len(set(calls())) == len(calls()) - 1 == 12


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"budget": 5}, "from 10 to"),
        ({"goal": {"min": "mass"}}, "mass"),
        ({"goal": {"min": "y"}, "subject_to": ["a * b <= 1"]}, "must be linear"),
        ({"goal": {"min": "y"}, "subject_to": ["a + b >= 3"]}, "no setting"),
        ({"goal": {"min": "y"}, "random": ["c"]}, "'c'"),
        ({"simulator": {"function": "absent.f"}}, "absent"),
    ],
)
def test_a_mistake_is_found_before_any_run(nanova, study, changes, message):
    study(**changes)
    status, _, err = nanova(*QUIETLY)
    assert status == 2
    assert message in err
    assert not calls()


def test_a_run_whose_record_is_deleted_is_made_again(nanova, study):
    study()
    nanova(*QUIETLY)
    Path("out/records/0003.json").rename("out/records/0003 copy.json")
    assert nanova(*QUIETLY)[0] == 0
    assert calls()[12:] == [calls()[2]]
    Path("out/records/0003.json").write_text("{}")
    assert "0003.json is damaged" in nanova(*QUIETLY)[2]


def test_a_run_that_gets_a_signal_fails_only_the_second_time(nanova, study):
    study(
        "import os, sys\na = float(sys.argv[1])\nos.kill(os.getpid(), 15) if a > 0.9 else print(a)", budget=11
    )
    assert "stopped by SIGTERM" in nanova(*QUIETLY)[2]
    nanova(*QUIETLY)
    assert "twice in a row" in "".join(path.read_text() for path in Path("out/records").glob("*.json"))


@pytest.mark.parametrize(("limit", "answer"), [("v <= 1", "y is lowest"), ("v >= 1", "has no answer")])
def test_a_limit_on_an_output_that_never_varies(nanova, study, limit, answer):
    study("import sys; print(f'y={sys.argv[1]}\\nv=0')", outputs=None, goal={"min": "y"}, subject_to=[limit])
    status, out, _ = nanova(*QUIETLY)
    assert status == 0
    assert answer in out


def test_a_simulator_that_never_works_is_stopped_and_may_be_mended(nanova, study):
    study("raise OSError('no licence')", budget=50)
    status, _, err = nanova(*QUIETLY)
    assert status == 1
    assert "All of the first 10 runs failed" in err
    assert "no licence" in err
    study()
    assert nanova(*QUIETLY)[0] == 0


def test_other_results_are_neither_mixed_in_nor_replaced(nanova, study):
    study()
    Path("out").mkdir()
    Path("out/runs.csv").write_text("mine")
    assert "in the way" in nanova(*QUIETLY)[2]
    Path("out/runs.csv").unlink()
    nanova(*QUIETLY)
    before = contents("out")
    study(simulator={"command": [sys.executable, "solver.py", "{b}", "{a}"]})
    assert "must not be mixed" in nanova(*QUIETLY)[2]
    assert contents("out") == before


def test_a_function_beside_the_file_gets_each_level_as_it_was_written(nanova, study):
    inputs = {"a": {"range": [1, 9], "whole": True}, "coat": ["none", "NA", "007"], "wet": [True, False]}
    Path("my_model.py").write_text(
        "def f(a, coat, wet):\n"
        "    assert type(a) is int and type(wet) is bool\n"
        "    return (a - 4) ** 2 + {'none': 2, 'NA': 0, '007': 1}[coat] + wet"
    )
    study(inputs=inputs, simulator={"function": "my_model.f"}, goal={"min": "y"}, budget=18)
    assert nanova(*QUIETLY)[0] == 0
    assert pd.read_csv("out/runs.csv").y.count() == 18
    assert Path("out/fit/answer/optimum.csv").read_text().splitlines()[1].startswith("4,NA,False,")


@pytest.fixture
def slurm(monkeypatch):
    """Put commands in Slurm's place. Its queue always looks empty."""

    def install(srun):
        Path("bin").mkdir()
        for name, code in {"sbatch": SBATCH, "srun": srun, "squeue": "", "scancel": ""}.items():
            Path("bin", name).write_text(f"#!{sys.executable}\n{code}")
            Path("bin", name).chmod(0o755)
        monkeypatch.setenv("PATH", f"{Path('bin').resolve()}{os.pathsep}{os.environ['PATH']}")

    return install


@pytest.mark.slow
def test_runs_go_to_slurm_as_an_array(nanova, study, slurm, monkeypatch):
    slurm(SRUN)
    monkeypatch.setattr("nanova.studies.launchers._QUEUE_SECONDS", 60)
    study(slurm={"partition": "short"}, budget=10)
    assert nanova(*QUIETLY, "--launcher", "slurm", "--jobs", "5")[0] == 0
    assert pd.read_csv("out/runs.csv").y.count() == 10
    assert "--array=0-9%5" in Path("submitted.txt").read_text()
    assert "--partition=short" in Path("submitted.txt").read_text()


def test_a_job_that_slurm_ends_is_no_failed_run(nanova, study, slurm, monkeypatch):
    slurm("")
    monkeypatch.setattr("nanova.studies.launchers._QUEUE_SECONDS", 0)
    study()
    status, _, err = nanova(*QUIETLY, "--launcher", "slurm")
    assert status == 1
    assert "without a result" in err
    assert nanova(*QUIETLY)[0] == 0
    assert pd.read_csv("out/runs.csv").y.count() == 12
