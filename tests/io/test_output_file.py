"""A single file is replaced only if it is the command's own output, or with --force."""

import errno
import gzip
import os
import stat
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, contents

from nanova import NeuralANOVA, load

pytestmark = pytest.mark.usefixtures("blank_figures")

PREDICT, EXPORT = ("predict", "model.nanova", "t.csv"), ("export", "model.nanova")
FIT = ("fit", "t.csv", "--target", "y", "model.fit_order=1", "optimizer=lm", "--no-tracking", "--out", "run")
ROWS = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["a", "b"]).eval("y = a + b ** 2")


@pytest.fixture(scope="module")
def fit():
    return NeuralANOVA(fit_order=1, options={"optimizer": "lm"}).fit(ROWS[["a", "b"]], ROWS.y)


@pytest.fixture(autouse=True)
def files(isolated, fit):
    fit.save("model.nanova")
    ROWS.to_csv("t.csv", index=False)


@pytest.mark.parametrize("command", [PREDICT, EXPORT])
@pytest.mark.parametrize("content", ["a,b,prediction\n1,2,3\n", "int main(void) { return 0; }\n", None])
def test_a_users_file_needs_force(command, content, nanova):
    mine = content.encode() if content else Path("model.nanova").read_bytes()
    Path("mine").write_bytes(mine)
    status, _, err = nanova(*command, "--out", "mine")
    assert status == 2
    assert "--force" in err
    assert Path("mine").read_bytes() == mine
    assert nanova(*command, "--out", "mine", "--force")[0] == 0
    assert Path("mine").read_bytes() != mine


@pytest.mark.parametrize(
    ("command", "change", "other"),
    [(PREDICT, ("--explain", "--keep", "y"), EXPORT), (EXPORT, ("--prefix", "other"), PREDICT)],
)
def test_a_commands_own_output_is_replaced_until_it_is_edited(command, change, other, nanova):
    Path("out").touch()
    seen = set()
    for flags in ((), change, ()):
        assert nanova(*command, "--out", "out", *flags)[0] == 0
        seen.add(Path("out").read_bytes())
    assert len(seen) == 2
    assert nanova(*other, "--out", "out")[0] == 2
    Path("out").write_bytes(edited := Path("out").read_bytes().replace(b"7", b"8"))
    assert nanova(*command, "--out", "out")[0] == 2
    assert Path("out").read_bytes() == edited


@pytest.mark.parametrize("command", [PREDICT, EXPORT])
def test_an_edited_copy_of_an_output_is_the_users(command, nanova):
    nanova(*command, "--out", "out")
    Path("copy").write_text(edited := Path("out").read_text() + "/* mine */\n")
    assert nanova(*command, "--out", "copy")[0] == 2
    assert Path("copy").read_text() == edited


@pytest.mark.parametrize("table", ["t.csv", "-"])
def test_the_table_that_is_read_is_safe_even_with_force(table):
    command = [sys.executable, "-m", "nanova", "predict", "model.nanova", table, "--out", "t.csv", "--force"]
    with Path("t.csv").open() as piped:
        ended = subprocess.run(command, stdin=piped, capture_output=True, text=True)
    assert "would overwrite the table" in ended.stderr
    pd.testing.assert_frame_equal(pd.read_csv("t.csv"), ROWS)


def test_python_replaces_only_a_model_by_a_model_and_a_report_by_a_report(fit):
    for write, name in ((fit.save, "model.nanova"), (fit.report, "report.html")):
        write(name)
        write(name)
        with pytest.raises(ValueError, match="force=True"):
            write("t.csv")
    pd.testing.assert_frame_equal(pd.read_csv("t.csv"), ROWS)
    fit.save("t.csv", force=True)
    assert load("t.csv").rmse_ == fit.rmse_


def test_python_leaves_the_model_of_a_run_alone(fit, nanova):
    nanova(*FIT)
    with pytest.raises(ValueError, match="part of a run"):
        fit.save("run/model.nanova")
    with pytest.raises(ValueError, match="is a folder"):
        fit.save("run")


def test_a_replaced_file_keeps_its_permissions(nanova):
    for command, path in (((*PREDICT, "--out", "p.csv"), "p.csv"), ((*FIT, "--force"), "run/runs.csv")):
        nanova(*command)
        Path(path).chmod(0o600)
        before = Path(path).stat().st_ino
        assert nanova(*command)[0] == 0
        assert Path(path).stat().st_ino != before
        assert stat.S_IMODE(Path(path).stat().st_mode) == 0o600


def test_an_experiment_replaces_an_experiment_and_a_fit_only_with_force(nanova):
    nanova(*FIT)
    before, train = contents("run"), ("train", *TINY, "decompose=false", "output_dir=run")
    status, _, err = nanova(*train)
    assert status == 2
    assert "holds a run of nanova fit" in err
    assert contents("run") == before
    like_a_fit = (
        "dataset=file",
        "dataset.path=t.csv",
        "dataset.target=y",
        "refit=true",
        "dataset.n_samples=60",
    )
    assert nanova(*train, *like_a_fit, "--force")[0] == 0
    assert nanova(*train)[0] == 0


def test_a_compressed_name_gives_a_compressed_file(nanova):
    for _ in range(2):
        assert nanova(*PREDICT, "--out", "p.csv.gz")[0] == 0
    assert gzip.decompress(Path("p.csv.gz").read_bytes()).decode() == nanova(*PREDICT)[1]
    assert "must name a CSV file" in nanova(*PREDICT, "--out", "p.zip")[2]


@pytest.mark.parametrize(
    ("command", "path"),
    [((*PREDICT, "--out", "p.csv"), "p.csv"), ((*EXPORT, "--out", "m.c"), "m.c"), (FIT, "run")],
)
def test_a_full_disk_names_the_path(command, path, nanova, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(os, "replace", full)
    status, _, err = nanova(*command)
    assert status == 1
    assert f"error: {path}: No space left" in err
