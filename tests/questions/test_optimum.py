"""The best setting of the inputs, from Python and from the commands."""

import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nanova import NeuralANOVA, design

KERNEL = {"optimizer": "kernel"}


def test_the_optimum_is_global_and_names_what_hardly_matters(peaks):
    best = peaks.optimum("max")
    assert list(best.index) == ["a", "b", "idle", "metal", "prediction", "low", "high"]
    assert best.metal == "tin"
    assert best.a == pytest.approx(0.8, abs=0.02)
    assert best.b == pytest.approx(0.3, abs=0.05)
    assert [best.prediction, best.low, best.high] == np.r_[
        peaks.predict(best), *peaks.predict_interval(best)
    ].tolist()
    assert best.attrs["hardly_matter"] == ["idle"]
    X = pd.DataFrame(np.random.default_rng(1).uniform(0.01, 0.99, (20_000, 3)), columns=["a", "b", "idle"])
    others = peaks.predict(pd.concat([X.assign(metal="tin"), X.assign(metal="brass")]))
    assert peaks.optimum("min").prediction <= others.min() < others.max() <= best.prediction


def test_the_optimum_keeps_to_ranges_and_fixed_inputs(peaks):
    best = peaks.under({"metal": "brass", "b": (0.6, 0.9), "idle": 0.123456789}).optimum("max")
    assert best.metal == "brass"
    assert best.a == pytest.approx(0.25, abs=0.02)
    assert best.b == 0.6
    assert best.idle == 0.123456789


def test_the_search_hits_a_number_or_says_that_none_does(peaks):
    assert peaks.optimum(1.3).prediction == pytest.approx(1.3, abs=1e-3)
    with pytest.warns(UserWarning, match="No setting reaches 9"):
        assert peaks.optimum(9).prediction == pytest.approx(peaks.optimum("max").prediction, abs=1e-3)
    with pytest.raises(ValueError, match="'min', 'max', or a number"):
        peaks.optimum("best")


@pytest.mark.parametrize(
    ("kept", "warning"),
    [
        ("a + b < 1.4", "none has 'a' at"),
        ("abs(a - b) < 0.2", "none has 'a' at"),
        ("abs(c - 0.5) > 0.2", "No row has 'c' near"),
        ("a > 0", None),
    ],
)
def test_an_optimum_draws_a_warning_where_no_row_lies(kept, warning):
    X = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=list("abc")).query(kept)
    fit = NeuralANOVA(options=KERNEL).fit(
        X, X.a + X.b * (-1 if "a - b" in kept else 1) - 4 * (X.c - 0.5) ** 2
    )
    if warning == "none has 'a' at":  # Dependent inputs stay near the rows, unless each has a range.
        best = fit.optimum("max")
        assert np.hypot(X.a - best.a, X.b - best.b).min() < 0.2
        with warnings.catch_warnings(action="ignore"):
            fit = fit.under({name: (X[name].min(), X[name].max()) for name in "ab"})
    with warnings.catch_warnings(record=True, action="always") as caught:
        fit.optimum("max")
    assert len(caught) == (1 if warning else 0)
    assert all(warning in str(record.message) for record in caught)


@pytest.mark.filterwarnings("ignore:.*beyond the training rows")
def test_the_commands_answer_as_python_does(peaks, nanova, blank_figures):
    peaks.save("model.nanova")
    conditions = ("--range", "A=0.5,1.2", "--fix", "metal=tin")
    asked = peaks.under({"a": (0.5, 1.2), "metal": "tin"})
    status, out, err = nanova("optimize", "model.nanova", "--goal", "max", *conditions)
    assert status == 0
    assert err == ""
    assert f"{asked.optimum('max').a:g}" in out
    assert "hardly matters" in out
    status, out, err = nanova(
        "report", "model.nanova", "--out", "out", "--above", "1", "--below", "-1e3", *conditions
    )
    assert status == 0
    assert "'a' reaches 1.2" in err
    assert "height is above 1 or below -1000 with a probability of" in out
    written = pd.read_csv("out/outcomes/probability.csv").iloc[0]
    assert [written.value, written.low, written.high] == pytest.approx(asked.probability(1, -1e3))
    assert pd.read_csv("out/inputs.csv").total.tolist() == pytest.approx(asked.sensitivity().total.tolist())
    assert pd.read_csv("out/outcomes/drivers.csv").input.tolist() == ["a", "b"]
    assert "limit 1<" in Path("out/report.html").read_text("utf-8")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--fix", "a"], "Write --fix INPUT=VALUE"),
        (["--range", "a=1"], "Write --range INPUT=LOW,HIGH"),
        (["--range", "a=0,1", "--fix", "a=1"], "given twice"),
        (["--fix", "metl=tin"], "Did you mean 'metal'"),
        (["--distribution", "a=normal(1)"], "Write normal(mean, sd)"),
        (["--target", "width"], "Unknown target"),
    ],
)
def test_a_bad_flag_is_named_and_nothing_is_written(peaks, nanova, flags, cause):
    peaks.save("model.nanova")
    status, _, err = nanova("report", "model.nanova", "--out", "out", *flags)
    assert status == 2
    assert cause in err
    assert not Path("out").exists()


@pytest.mark.filterwarnings("ignore:.*rows are few for", "ignore:The prediction is negative")
def test_the_interval_holds_an_optimum_below_all_the_rows_and_a_count_stays_whole():
    X = design(distributions := dict.fromkeys("abc", stats.uniform()), 30).assign(k=np.arange(30) % 20)
    fit = NeuralANOVA(distributions=distributions, options=KERNEL).fit(
        X, 10 * (X.a + X.b + X.c) - 2 + (X.k - 12.3) ** 2 / 50
    )
    with pytest.warns(UserWarning, match="prediction is negative"):
        best = fit.optimum("min")
    assert best.low < -2 < best.high
    assert best.k == 12
    assert fit.under({"k": 3}).under({"k": (11, 14)}).optimum("min").k == 12
