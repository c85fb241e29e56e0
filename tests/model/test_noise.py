"""The noise's size and form, and the misfit that is no noise."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nanova import NeuralANOVA, design, load
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.inference.noise_scale import fit_noise_scale
from tests.made_up import SHORT

pytestmark = pytest.mark.filterwarnings(
    "ignore:The network leaves", "ignore:Outside the training range", "ignore:.*is skewed and never negative"
)

KERNEL = {"optimizer": "kernel"}


def table(n_rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((n_rows, 3)), columns=["a", "b", "c"])


def test_the_scale_finds_its_inputs_among_many():
    random = np.random.default_rng(0)
    x = np.c_[random.random((1500, 20)), random.integers(3, size=1500)]
    columns = [*(Column(f"x{k}") for k in range(20)), Column("line", levels=("p", "q", "r"))]
    truth = (1 + 3 * x[:, 4]) * np.array([1, 3, 1.5])[x[:, 20].astype(int)]
    scale = fit_noise_scale(x[:, 0], truth * random.normal(size=1500), Rows.from_arrays(x), columns)
    assert {factor.input_index for factor in scale.factors} == {4, 20}
    assert np.log(scale(x[:, 0], x) / truth).std() < 0.1


@pytest.mark.parametrize("seed", range(5))
def test_even_noise_stays_even_with_heavy_tails_or_groups_that_err_alike(seed):
    random = np.random.default_rng(seed)
    columns = [Column(f"x{k}") for k in range(10)]
    x = random.random((600, 10))
    assert not fit_noise_scale(x[:, 0], random.standard_t(3, 600), Rows.from_arrays(x), columns).factors
    group = np.arange(600) // 20
    errors = random.normal(size=30)[group] + 0.2 * random.normal(size=600)
    assert not fit_noise_scale(x[group, 0], errors, Rows.from_arrays(x[group], group=group), columns).factors


@pytest.mark.usefixtures("blank_figures")
def test_intervals_probabilities_and_the_report_follow_the_input_that_sets_the_noise(nanova):
    def measure(x):
        return 4 * x.a + x.b + 0.05 * (1 + 5 * x.c) * np.random.default_rng(len(x)).normal(size=len(x))

    x = table(1200)
    x.assign(y=measure(x)).to_csv("rows.csv", index=False)
    status, out, _ = nanova(
        "fit", "rows.csv", "optimizer=kernel", "--target", "y", "--out", "run", "--no-tracking"
    )
    assert status == 0
    assert "The noise is uneven" in out
    assert pd.read_csv("run/noise.csv").input.tolist() == ["c"]
    assert "What drives the scatter" in Path("run/report.html").read_text()

    fit, x = load("run"), table(10_000, seed=1)
    low, high = fit.predict_interval(x)
    assert measure(x).between(low, high).groupby(5 * x.c // 1).mean().between(0.85, 0.95).all()
    np.testing.assert_allclose(fit.noise_sd(x[:3].assign(c=[0.1, 0.5, 0.9])), [0.075, 0.175, 0.275], rtol=0.2)
    with pytest.warns(UserWarning, match="vary less than"):
        quiet, noisy = (
            fit.under({"a": 0.5, "b": (0.49, 0.51), "c": c}).probability(above=2.9) for c in (0.1, 0.9)
        )
    assert quiet.high < 0.002
    assert noisy.low < stats.norm.sf(0.4 / 0.275) < noisy.high


@pytest.mark.parametrize("link", ["log", "identity"])
def test_a_target_that_is_often_zero_keeps_that_form(link):
    def claims(x):
        random = np.random.default_rng(len(x))
        return (random.random(len(x)) < 0.1 + 0.6 * x.a) * random.gamma(4, 10 + 30 * x.b)

    fit = NeuralANOVA(link=link, options=SHORT).fit(table(1500), claims(table(1500)))
    fresh = claims(table(100_000, seed=1))
    assert fit.probability(above=150).value == pytest.approx(np.mean(fresh > 150), rel=0.25)
    assert fit.output_distribution().value["sd"] == pytest.approx(fresh.std(), rel=0.15)
    with pytest.warns(UserWarning, match="stops at 0|vary less than"):
        assert fit.under({"a": 0.9}).probability(below=1).value == pytest.approx(0.36, abs=0.08)


def test_a_rating_falls_below_each_grade_as_often_as_the_rows_do():
    rng = np.random.default_rng(0)
    x = rng.random((1500, 2))
    # The noise is skewed to the right among the low grades, and to the left among the high ones.
    y = np.round(2 + 4 * x[:, 0] + np.sign(0.5 - x[:, 0]) * (rng.exponential(size=1500) - 1)).clip(0, 9)
    fit = NeuralANOVA(options=KERNEL).fit(x, y)
    assert fit._model.target.outcome_map
    for limit in np.arange(1.5, 7):
        assert fit.probability(below=limit).value == pytest.approx(np.mean(y < limit), abs=0.015)


def test_a_capped_target_passes_a_limit_just_below_its_cap_as_often_as_the_rows_do():
    x = table(3000)
    y = np.minimum(np.exp(x.a + x.b + 0.4 * np.random.default_rng(1).normal(size=3000)), 7.5)
    assert 0.03 < np.mean(y == 7.5) < 0.05
    fit = NeuralANOVA(options=SHORT).fit(x, y)
    assert fit.probability(above=7.2).value == pytest.approx(np.mean(y > 7.2), rel=0.12)
    assert fit.probability(above=8).value < 0.002


ROUGH = {
    "cliff": lambda x: (x.a + x.b) * (x.a + x.b < 1.3) + x.c / 5,
    "tent": lambda x: 1 - np.sqrt((x.a - 0.6) ** 2 + (x.b - 0.4) ** 2 + (x.c - 0.45) ** 2),
}


@pytest.mark.parametrize("f", ROUGH.values(), ids=ROUGH)
def test_no_false_bound_passes_on_a_deterministic_function(f):
    runs = design(dict.fromkeys("abc", (0, 1)), 120)
    NeuralANOVA(deterministic=True, options=KERNEL).fit(runs, f(runs)).save("model")
    fit, y = load("model"), f(table(200_000))
    limits = y.max() + np.ptp(y) * np.array([-0.02, 2])
    false, true = fit.check([{"prediction": {"max": limit}} for limit in limits]).verdict
    assert false != "pass"
    assert true == "pass"
    assert fit.deterministic
    assert not fit.noise_sd(runs).any()
    assert not fit.probability(above=y.median()).noise


def test_intervals_widen_all_along_a_jump():
    def f(x):
        return x.c + 2.0 * (x.a + x.b > 1)

    runs = design(dict.fromkeys("abc", (0, 1)), 250)
    x = table(4000)
    low, high = NeuralANOVA(deterministic=True, options=KERNEL).fit(runs, f(runs)).predict_interval(x)
    distance = (x.a + x.b - 1).abs()
    assert np.median((high - low)[distance < 0.08]) > 4 * np.median((high - low)[distance > 0.4])
    assert f(x).between(low, high)[distance < 0.08].mean() > 0.7


def test_exact_repeats_show_that_there_is_no_noise_and_others_do_not():
    x = pd.concat([table(80), table(5)], ignore_index=True)
    y = np.abs(x.a - 0.5) + x.b
    with pytest.warns(UserWarning, match="taken as deterministic"):
        assert not NeuralANOVA(options=SHORT).fit(x, y).noise_sd(x).any()
    noise = 0.08 * np.random.default_rng(0).normal(size=len(x))
    pasted = np.r_[noise[:80], noise[:5]]
    for each in (noise, pasted):
        assert NeuralANOVA(options=SHORT).fit(x, y + each).noise_sd(x).min() > 0.03


@pytest.mark.filterwarnings("ignore:40 rows are few")
def test_what_few_rows_leave_unexplained_could_belong_to_any_input():
    x = design({f"x{k}": (-1, 1) for k in range(40)}, 40)
    fit = NeuralANOVA(options=KERNEL).fit(x, 2 * x.x0 + x.x1 + 2 * x.x2 * x.x3)
    assert fit.sensitivity().total_high["x2"] > (4 / 9) / (5 / 3 + 4 / 9) / 2
    assert fit.check([{"input": "x2", "total": {"max": 0.02}}]).verdict.item() != "pass"
