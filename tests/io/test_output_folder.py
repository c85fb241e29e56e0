"""A command replaces only the files that it wrote, all together or not at all."""

import os
import shutil
import subprocess
import sys
from contextlib import suppress
from itertools import count
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, contents

from nanova.base.errors import InputError, RunError
from nanova.fitting.training import train
from nanova.io.output_folder import OutputFolder

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = ("--target", "y", "model.fit_order=1", "optimizer=lm", "--no-tracking")
OLD = {"config.yaml": b"a: 1\n", "figures/old.csv": b"old", "same.csv": b"same", "runs.csv": b"1"}
NEW = {"config.yaml": b"a: 2\n", "seeds/1/new.csv": b"new", "same.csv": b"same", "runs.csv": b"2"}


@pytest.fixture
def table():
    a, b = np.random.default_rng(0).random((2, 60))
    pd.DataFrame({"a": a, "b": b, "y": a + b**2}).to_csv("t.csv", index=False)
    return "t.csv"


def put(folder, files):
    for name, content in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_bytes(content)


def written(path, files):
    with (output := OutputFolder(Path(path), "run", "config.yaml")).locked():
        output.replace(files)
    return contents(path)


@pytest.mark.parametrize("spelling", ["~/study/runs.csv", "link.csv", "hard.csv", "study/../study/runs.csv"])
def test_the_table_is_safe_however_it_is_named(spelling, table, nanova, monkeypatch):
    monkeypatch.setenv("HOME", str(Path.cwd()))
    put("study", mine := {"runs.csv": Path(table).read_bytes()})
    Path("link.csv").symlink_to("study/runs.csv")
    Path("hard.csv").hardlink_to("study/runs.csv")
    status, _, err = nanova("fit", spelling, *QUICK, "--out", "~/study", "--force")
    assert status == 2
    assert "overwrite the table" in err
    assert contents("study") == mine


def test_a_runs_own_file_is_safe_while_it_is_the_table(table, nanova):
    nanova("fit", table, *QUICK, "--out", "run")
    before = contents("run")
    status, _, err = nanova(
        "fit", "run/figures/predictions.csv", "--target", "observed", "--out", "run", "--force"
    )
    assert status == 2
    assert "overwrite the table" in err
    assert contents("run") == before


@pytest.mark.parametrize(
    "name", ["config.yaml", "runs.csv", "model.nanova", "figures", "figures/indices.png"]
)
def test_a_users_file_in_the_way_is_refused_before_the_fit(name, table, nanova, monkeypatch):
    monkeypatch.setattr("nanova.fitting.fit.train", None)
    put("study", mine := {name: b"model:\n  name: mine\n"})
    for command in (
        ("fit", table, *QUICK, "--out", "study", "--force"),
        ("train", *TINY, "output_dir=study"),
    ):
        status, _, err = nanova(*command)
        assert status == 2
        assert f"{name} is in the way" in err
        assert contents("study") == mine


def test_force_replaces_the_earlier_run_and_nothing_else(table, nanova):
    put("run", mine := {"dependence.csv": b"mine", "seeds/7/runs.csv": b"mine", "figures/photo.png": b"mine"})
    assert nanova("train", *TINY, "n_seeds=2", "output_dir=run")[0] == 0
    put("run", edited := {"seeds/1/terms.csv": b"term,order,share,low,my note"})
    assert nanova("fit", table, *QUICK, "--out", "run", "--force")[0] == 0
    assert nanova("fit", table, *QUICK, "--out", "alone")[0] == 0
    assert contents("run").keys() == contents("alone").keys() | mine.keys() | edited.keys()
    assert (mine | edited).items() <= contents("run").items()
    assert not Path("run/seeds/0").exists()


def test_a_copy_of_a_runs_settings_is_the_users():
    put("study", mine := {"config.yaml": written("run", OLD)["config.yaml"]})
    with pytest.raises(InputError, match=r"config\.yaml is in the way"):
        OutputFolder(Path("study"), "run", "config.yaml").check(NEW)
    assert contents("study") == mine


@pytest.mark.parametrize("earlier", [False, True])
def test_an_interrupted_run_of_two_seeds_leaves_the_earlier_run_or_else_its_first_seed(
    earlier, nanova, monkeypatch
):
    command = ("train", *TINY, "decompose=false", "output_dir=run")
    if earlier:
        nanova(*command, "seed=7")

    calls = count()

    def interrupt_the_second(*arguments, **options):
        if next(calls) == 1:
            raise KeyboardInterrupt
        return train(*arguments, **options)

    monkeypatch.setattr("nanova.fitting.fit.train", interrupt_the_second)
    assert nanova(*command, "n_seeds=2")[0] == 130
    assert list(pd.read_csv("run/runs.csv").seed) == [7 if earlier else 0]


def test_a_file_that_appears_during_the_run_is_kept_and_so_are_the_results():
    before = written("run", OLD)
    put("run", mine := {"seeds/1/new.csv": b"mine"})
    with pytest.raises(RunError, match=r"new\.csv is in the way.*results are in"):
        written("run", NEW)
    (aside,) = Path("run").glob("nanova-*")
    assert contents(aside) == written("fresh", NEW)
    shutil.rmtree(aside)
    assert contents("run") == before | mine


@pytest.mark.parametrize("fault", [KeyboardInterrupt, PermissionError])
def test_a_fault_at_any_step_leaves_one_run_whole(fault, monkeypatch):
    old, new, outcomes = written("old", OLD), written("new", NEW), []
    for step in count():
        shutil.copytree("old", folder := f"run{step}")
        with monkeypatch.context() as patch:
            calls = fail_at(patch, step, fault)
            with suppress(fault, InputError):
                written(folder, NEW)
        outcomes.append(
            [old, new].index({name: data for name, data in contents(folder).items() if name[0] != "."})
        )
        if next(calls) <= step:
            break
    assert outcomes[0] == 0
    assert outcomes[-1] == 1
    assert len(outcomes) > 8


def fail_at(patch, step, fault):
    """Make one of the calls that move or delete a file fail. Returns their counter."""
    calls = count()

    def failing(function):
        def call(*arguments, **options):
            if next(calls) == step:
                raise fault
            return function(*arguments, **options)

        return call

    for name in ("replace", "unlink"):
        patch.setattr(os, name, failing(getattr(os, name)))
    return calls


@pytest.mark.parametrize("step", [0, 1, 3, 4, 6])
def test_after_a_kill_the_next_command_finds_the_earlier_run(step):
    before = written("run", OLD)
    program = f"""if True:
        import itertools, os, pathlib
        from nanova.io.output_folder import OutputFolder
        calls, move = itertools.count(), os.replace
        os.replace = lambda *paths: os._exit(9) if next(calls) == {step} else move(*paths)
        with (output := OutputFolder(pathlib.Path("run"), "run", "config.yaml")).locked():
            output.replace({NEW})
    """
    assert subprocess.run([sys.executable, "-c", program]).returncode == 9
    # So a half-replaced run never passes for a whole one.
    assert Path("run/runs.csv").exists() == (step <= 1)
    with OutputFolder(Path("run"), "run", "config.yaml").locked():
        pass
    assert contents("run") == before


def test_a_second_run_in_one_folder_is_refused(table, nanova):
    with OutputFolder(Path("run"), "run").locked():
        for command in (
            ("fit", table, *QUICK, "--out", "run", "--force"),
            ("train", *TINY, "output_dir=run"),
        ):
            status, _, err = nanova(*command)
            assert status == 2
            assert "Another nanova run is writing" in err
    assert contents("run") == {}


@pytest.mark.parametrize(
    ("command", "name"),
    [
        (("train", "-m", *TINY, "seed=0,1"), "sweep.csv"),
        (("train", "-m", *TINY, "seed=0,1"), "1/config.yaml"),
        pytest.param(
            ("reproduce", "--ablations", "n_seeds=1", "dataset.n_samples=20"),
            "figure4.png",
            marks=pytest.mark.slow,
        ),
    ],
)
def test_sweeps_and_reproductions_leave_the_users_files_too(command, name, nanova):
    put("out", mine := {name: b"mine"})
    status, _, err = nanova(*command, "output_dir=out")
    assert status == 2
    assert f"{name} is in the way" in err
    assert contents("out") == mine
