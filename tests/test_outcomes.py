"""The target's distribution, the probability of a failure, and the optimum."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nanova import NeuralANOVA, NeuralANOVAClassifier, design

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KERNEL = {"optimizer": "kernel"}
SHARES = [0.01, 0.05, 0.5, 0.95, 0.99]


@pytest.fixture(scope="module")
def noisy():
    """The predictions have the distribution N(10, 1), and the noise N(0, 1)."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 3)), columns=list("abc"))
    laws = dict.fromkeys(X, stats.norm())
    y = 10 + 0.96 * X.a + 0.28 * X.b + rng.normal(size=1000)
    return NeuralANOVA(distributions=laws, options=KERNEL, fit_order=1).fit(X, y)


@pytest.fixture(scope="module")
def peaks():
    """The higher of two peaks is the narrower, and lies at a = 0.8 and b = 0.3 for tin alone."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((400, 3)), columns=["a", "b", "idle"]).assign(
        metal=rng.choice(["brass", "tin"], 400)
    )
    bumps = np.exp(-30 * (X.a - 0.25) ** 2) + 1.5 * np.exp(-60 * (X.a - 0.8) ** 2) * (X.metal == "tin")
    return NeuralANOVA(options=KERNEL).fit(X, (bumps - (X.b - 0.3) ** 2).rename("height"))


@pytest.mark.parametrize("noise", [False, True])
def test_the_intervals_hold_a_known_distribution(noisy, noise):
    law, table = stats.norm(10, np.sqrt(1 + noise)), noisy.output_distribution(noise=noise)
    assert (list(table.index), list(table)) == (
        ["mean", "sd", "1%", "5%", "50%", "95%", "99%"],
        ["value", "low", "high"],
    )
    assert table.columns.name == ("noise included" if noise else "noise not included")
    truth, width = np.r_[law.mean(), law.std(), law.ppf(SHARES)], table.high - table.low
    assert (abs(table.value - truth) < 0.7 * width).all()
    assert (width < 0.7 * law.std()).all()
    assert (pd.Series(table.attrs["sampling_error"]) <= width / 9.99).all()
    value, low, high = found = noisy.probability(above=law.ppf(0.95), noise=noise)
    assert 0.025 < low < 0.05 < high < 0.09
    assert (found.noise, low < value < high, 0 < found.sampling_error <= (high - low) / 9.99) == (
        noise,
        True,
        True,
    )


def test_without_noise_it_is_the_distribution_of_the_predictions(peaks):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.beta(2, 3, 50_000), "b": 0.5, "idle": 0.5, "metal": "tin"})
    y, asked = peaks.predict(X), peaks.under({"a": stats.beta(2, 3), "b": 0.5, "idle": 0.5, "metal": "tin"})
    wanted = [y.mean(), y.std(), *np.quantile(y, SHARES)]
    np.testing.assert_allclose(asked.output_distribution(noise=False).value, wanted, atol=0.015)
    assert asked.probability(below=0.3, noise=False).value == pytest.approx(np.mean(y < 0.3), abs=0.006)


def test_two_limits_are_a_band_or_either_side_of_it(noisy):
    inside, outside = noisy.probability(above=9, below=11), noisy.probability(above=11, below=9)
    assert (inside.value, inside.value + outside.value) == pytest.approx((0.52, 1), abs=0.03)


def test_an_event_that_no_sample_reaches_gets_a_bound(noisy):
    with pytest.warns(UserWarning, match="only a bound"):
        never, always = noisy.probability(above=100), noisy.probability(below=100)
    assert never.value == never.low == 0 < never.high < 1e-4
    assert 1 - 1e-4 < always.low < always.value == always.high == 1


def test_the_interval_widens_beyond_the_rows(peaks):
    within, beyond = (
        peaks.under({"b": ends}).output_distribution().loc["mean"] for ends in ((0.5, 1), (2, 2.5))
    )
    assert beyond.high - beyond.low > 30 * (within.high - within.low)


def test_under_a_link_it_is_in_the_targets_units():
    rng = np.random.default_rng(0)
    x = rng.random((600, 2))
    amounts, classes = (
        np.exp(2 * x[:, 0]) * rng.gamma(4, 1 / 4, 600),
        rng.logistic(size=600) < 6 * x[:, 0] - 4,
    )
    table = NeuralANOVA(link="log", options=KERNEL).fit(x, amounts).output_distribution()
    assert table.value[["mean", "50%", "95%"]].tolist() == pytest.approx(
        [amounts.mean(), *np.quantile(amounts, [0.5, 0.95])], rel=0.08
    )
    classifier = NeuralANOVAClassifier(options=KERNEL).fit(x, classes)
    found = classifier.probability(above=0.5)
    assert (found.value, found.noise) == (pytest.approx(1 / 3, abs=0.05), False)
    assert classifier.optimum(0.5).prediction == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("limits", [{}, {"above": np.nan}, {"below": "3"}])
def test_a_probability_needs_a_number(noisy, limits):
    with pytest.raises(ValueError, match="limit"):
        noisy.probability(**limits)


def test_the_optimum_is_global_and_names_what_hardly_matters(peaks):
    best = peaks.optimum("max")
    assert list(best.index) == ["a", "b", "idle", "metal", "prediction", "low", "high"]
    assert (best.metal, best.a, best.b) == ("tin", pytest.approx(0.8, abs=0.02), pytest.approx(0.3, abs=0.05))
    assert [best.prediction, best.low, best.high] == np.r_[
        peaks.predict(best), *peaks.predict_interval(best)
    ].tolist()
    assert best.attrs["hardly_matter"] == ["idle"]
    X = pd.DataFrame(np.random.default_rng(1).uniform(0.01, 0.99, (20_000, 3)), columns=["a", "b", "idle"])
    others = peaks.predict(pd.concat([X.assign(metal="tin"), X.assign(metal="brass")]))
    assert peaks.optimum("min").prediction <= others.min() < others.max() <= best.prediction


def test_it_keeps_to_ranges_and_fixed_inputs(peaks):
    best = peaks.under({"metal": "brass", "b": (0.6, 0.9), "idle": 0.123456789}).optimum("max")
    assert (best.metal, best.a, best.b, best.negligible_inputs) == (
        "brass",
        pytest.approx(0.25, abs=0.02),
        0.6,
        0.123456789,
    )


def test_it_hits_a_number_or_says_that_none_does(peaks):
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
def test_it_warns_where_no_row_lies(kept, warning, recwarn):
    X = pd.DataFrame(np.random.default_rng(0).random((500, 3)), columns=list("abc")).query(kept)
    fit = NeuralANOVA(options=KERNEL).fit(
        X, X.a + X.b * (-1 if "a - b" in kept else 1) - 4 * (X.c - 0.5) ** 2
    )
    recwarn.clear()
    fit.optimum("max")
    assert [warning in str(one.message) for one in recwarn] == [True] * bool(warning)


def test_the_commands_answer_as_python_does(peaks, nanova, blank_figures):
    peaks.save("model.nanova")
    conditions, asked = (
        ("--range", "A=0.5,1.2", "--fix", "metal=tin"),
        peaks.under({"a": (0.5, 1.2), "metal": "tin"}),
    )
    status, out, err = nanova("optimize", "model.nanova", "--goal", "max", *conditions)
    assert (status, err) == (0, "")
    assert f"{asked.optimum('max').a:g}" in out
    assert "hardly matters" in out
    status, out, err = nanova(
        "report", "model.nanova", "--out", "out", "--above", "1", "--below", "-1e3", *conditions
    )
    assert (
        status,
        "'a' reaches 1.2" in err,
        "height is above 1 or below -1000 with a probability of" in out,
    ) == (
        0,
        True,
        True,
    )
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
    assert (status, cause in err, Path("out").exists()) == (2, True, False)


def test_a_distribution_that_was_only_observed_is_in_doubt():
    """The model is exact. But 60 rows do not show the inputs' tails, where the event lies."""
    covered = []
    for seed in range(5):
        x = np.random.default_rng(seed).normal(size=(60, 2))
        _, low, high = NeuralANOVA(options=KERNEL).fit(x, x @ [0.96, 0.28]).probability(above=2.326)
        covered.append(low < 0.01 < high < 0.1)
    assert sum(covered) >= 4


def test_noise_keeps_its_skew_and_counts_stay_whole():
    rng = np.random.default_rng(0)
    x = rng.random((500, 2))
    skewed = NeuralANOVA(options=KERNEL).fit(x, x[:, 0] + rng.exponential(size=500) - 5).under({"x1": 0.5})
    assert skewed.output_distribution().value[["1%", "50%", "95%"]].tolist() == pytest.approx(
        stats.expon(-4.5).ppf([0.01, 0.5, 0.95]), abs=0.4
    )
    counts = NeuralANOVA(link="log", options=KERNEL).fit(x, y := rng.poisson(np.exp(2 * x[:, 0] - 0.5)))
    none, some = counts.probability(below=1), counts.probability(above=0)
    assert (none.value, none.value + some.value) == pytest.approx((np.mean(y == 0), 1), abs=0.05)


def test_a_limit_at_a_bound_of_the_target_draws_a_warning():
    x = np.random.default_rng(0).random((100, 2))
    with pytest.warns(UserWarning, match="'y' stops at 0"):
        NeuralANOVA(options=KERNEL).fit(x, (x.sum(axis=1) - 1).clip(0)).probability(above=0)


def test_the_interval_holds_an_optimum_below_all_the_rows_and_a_count_stays_whole():
    X = design(laws := dict.fromkeys("abc", stats.uniform()), 30).assign(k=np.arange(30) % 20)
    fit = NeuralANOVA(distributions=laws, options=KERNEL).fit(
        X, 10 * (X.a + X.b + X.c) - 2 + (X.k - 12.3) ** 2 / 50
    )
    with pytest.warns(UserWarning, match="prediction is negative"):
        best = fit.optimum("min")
    assert (best.low < -2 < best.high, best.k) == (True, 12)
    assert fit.under({"k": 3}).under({"k": (11, 14)}).optimum("min").k == 12
