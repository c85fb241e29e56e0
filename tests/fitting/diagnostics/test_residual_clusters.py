"""Errors that cluster, by a column or along the rows' order, are noticed."""

import numpy as np
import pandas as pd
import pytest
from helpers import codes
from made_up import table

from nanova import NeuralANOVA

pytestmark = pytest.mark.filterwarnings("ignore:.*unexplained")

QUICK = {"optimizer": "kernel", "model.basis": "polynomial", "optimizer.max_steps": 20}


def rng():
    return np.random.default_rng(0)


def quick_fit(x, y):
    return NeuralANOVA(options=QUICK).fit(x, y)


@pytest.mark.filterwarnings("ignore:Column 'date' is set aside")
def test_errors_that_follow_a_set_aside_column_are_noticed():
    x, day = table(rng().random((300, 2))), rng().integers(20, size=300)
    y = x.a + np.random.default_rng(1).normal(0, 0.1, 300)
    x["date"] = pd.to_datetime(day, unit="D")
    assert not any("cluster" in code for code in codes(quick_fit(x, y)))
    with pytest.warns(UserWarning, match="by 'date'"):
        quick_fit(x, y + 0.2 * np.sin(day))


def test_errors_that_drift_along_the_rows_are_noticed():
    x = table(rng().random((300, 2)))
    y = x.a + np.random.default_rng(1).normal(0, 0.1, 300) + np.linspace(0, 0.5, 300)
    with pytest.warns(UserWarning, match="along the rows' order.*--split-time"):
        fit = quick_fit(x, y)
    biases = fit._model.assessment.evaluation.over_time.bias_in_units
    assert biases.iloc[[0, -1]].tolist() == pytest.approx([0.22, -0.22], abs=0.12)


@pytest.mark.filterwarnings(
    "ignore:.*near-duplicates", "ignore:.*whole clusters", "ignore:.*nothing to explain"
)
@pytest.mark.parametrize("is_setting", [True, False])
def test_a_designed_input_and_its_setting_are_no_clusters(is_setting):
    level = np.arange(270) % 9
    second = np.sqrt(1 + np.arange(9)) if is_setting else rng().permutation(9)
    x = pd.DataFrame({"speed": 3.0 * level, "lever": second[level], "wear": rng().random(270)})
    y = (
        x.wear
        + np.random.default_rng(1).normal(size=9)[level]
        + np.random.default_rng(2).normal(0, 0.01, 270)
    )
    assert any("cluster" in code for code in codes(quick_fit(x, y))) != is_setting
