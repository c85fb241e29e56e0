"""The exported C refuses to compile where its results would be wrong."""

import subprocess
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nanova import NeuralANOVA

PREDICT, EXPORT = ("predict", "model.nanova", "t.csv"), ("export", "model.nanova")
ROWS = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["a", "b"]).eval("y = a + b ** 2")


@pytest.fixture(scope="module")
def fit():
    return NeuralANOVA(fit_order=1, options={"optimizer": "lm"}).fit(ROWS[["a", "b"]], ROWS.y)


@pytest.fixture(autouse=True)
def files(isolated, fit):
    fit.save("model.nanova")
    ROWS.to_csv("t.csv", index=False)


@pytest.mark.parametrize("flag", ["-Ofast", "-ffast-math", "-ffinite-math-only"])
def test_c_refuses_a_compiler_that_ignores_nan(flag, nanova):
    nanova(*EXPORT, "--out", "model.c")
    assert (
        "NaN marks a missing input"
        in subprocess.run(["cc", flag, "-c", "model.c"], capture_output=True, text=True).stderr
    )


def test_c_refuses_a_short_double(nanova):
    nanova(*EXPORT, "--out", "model.c")
    Path("float.h").write_text("#define DBL_MANT_DIG 24\n")
    assert (
        "a double of 64 bits"
        in subprocess.run(["cc", "-I.", "-c", "model.c"], capture_output=True, text=True).stderr
    )
