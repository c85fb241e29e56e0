"""The commands read tables alike: with units, with the flags of a dialect, and from standard input."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from table_files import B, Y, csv_text

from nanova import load

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = ("--target", "y", "model.fit_order=1", "optimizer=lm", "--no-tracking", "--out", "run")


def test_units_reach_the_figures_and_are_held_to_in_predictions(nanova):
    Path("runs.csv").write_text(csv_text(["0%", "5%", "10%", "20%"]).replace("\n", "\n,kg,MPa\n", 1))
    assert nanova("fit", "runs.csv", *QUICK)[0] == 0
    assert set(pd.read_csv("run/figures/main_effects.csv").label) == {"a [%]", "b [kg]"}
    assert "What drives y [MPa]" in Path("run/report.html").read_text()

    def predict(content):
        Path("new.csv").write_text(content)
        return nanova("predict", "run", "new.csv")

    assert predict("a,b\n15%,3 kg\n")[:2] == predict("a,b\n15,3\n")[:2]
    assert "unseen" not in predict("a,b\n15%,3\n")[1]
    assert "multiply them by 100" in predict("a,b\n0.15,3\n")[2]
    assert "'3 lb' is not a number in kg" in predict("a,b\n15,3 lb\n")[2]
    assert "'b' is in lb, and the fitted one in kg" in predict("a,b\n%,lb\n15,3\n")[2]


def test_every_command_takes_the_flags_and_standard_input(nanova, monkeypatch):
    rows = (f"{['950', '1.200', '2.500', '不明'][n % 4]};{n % 7};{n}\n" for n in range(24))
    Path("runs.csv").write_bytes(content := f"温度;b;y\n{''.join(rows)}".encode("shift_jis"))
    flags = ("--decimal", ",", "--encoding", "shift_jis", "--missing-value", "不明")

    def piped(*command):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return nanova(*command)

    assert piped("fit", "-", *QUICK, *flags, "--test", "runs.csv")[0] == 0
    status, out, _ = piped("predict", "run", "-", *flags)
    expected = load("run/model.nanova").predict({"温度": [950, 1200, 2500, None], "b": range(4)})
    assert status == 0
    assert list(pd.read_csv(io.StringIO(out)).prediction[:4]) == pytest.approx(expected)
    status, out, err = nanova("predict", "run", "runs.csv", *flags[2:])
    assert status == 2
    assert out == ""
    assert "--decimal" in err
    experiment = ("dataset=file", "dataset.path=runs.csv", "dataset.target=y", "model=product", *QUICK[2:4])
    assert "温度" in nanova("train", *experiment, *flags)[1]


def test_predict_copies_columns_as_they_are_and_warns_once_of_absent_ones(nanova):
    pd.DataFrame({"a": B, "b": B[::-1] ** 2, "c": np.sin(B * 9), "y": Y}).to_csv("runs.csv", index=False)
    assert nanova("fit", "runs.csv", *QUICK)[0] == 0
    Path("new.csv").write_text("id,flags,a\n007,=1+1,2.50\n12345678901234567890,,-1e-3\n")
    status, out, err = nanova("predict", "run", "new.csv", "--keep", "ID,a", "--keep", "flags")
    copied = pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False).iloc[:, :3].to_dict("list")
    assert copied == {
        "id": ["007", "12345678901234567890"],
        "a": ["2.50", "-1e-3"],
        "input_flags": ["'=1+1", ""],
    }
    assert status == 0
    assert err.count("There is no column") == 1
    assert "'b' or 'c'" in err
    assert "Unknown column 'di'" in nanova("predict", "run", "new.csv", "--keep", "di")[2]
