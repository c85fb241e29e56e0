"""The target's distribution, and the probability that it passes a limit."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nanova import NeuralANOVA, NeuralANOVAClassifier

KERNEL = {"optimizer": "kernel"}
SHARES = [0.01, 0.05, 0.5, 0.95, 0.99]


@pytest.fixture(scope="module")
def noisy():
    """The predictions have the distribution N(10, 1), and the noise N(0, 1)."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.normal(size=(1000, 3)), columns=list("abc"))
    distributions = dict.fromkeys(X, stats.norm())
    y = 10 + 0.96 * X.a + 0.28 * X.b + rng.normal(size=1000)
    with pytest.warns(UserWarning, match="variance unexplained"):
        return NeuralANOVA(distributions=distributions, options=KERNEL, fit_order=1).fit(X, y)


@pytest.mark.parametrize("noise", [False, True])
def test_the_intervals_hold_a_known_distribution(noisy, noise):
    known = stats.norm(10, np.sqrt(1 + noise))
    table = noisy.output_distribution(noise=noise)
    assert list(table.index) == ["mean", "sd", "1%", "5%", "50%", "95%", "99%"]
    assert list(table) == ["value", "low", "high"]
    assert table.columns.name == ("noise included" if noise else "noise not included")
    truth = np.r_[known.mean(), known.std(), known.ppf(SHARES)]
    width = table.high - table.low
    assert (abs(table.value - truth) < 0.7 * width).all()
    assert (width < 0.7 * known.std()).all()
    assert (pd.Series(table.attrs["sampling_error"]) <= width / 9.99).all()
    value, low, high = probability = noisy.probability(above=known.ppf(0.95), noise=noise)
    assert 0.025 < low < 0.05 < high < 0.09
    assert probability.noise == noise
    assert abs(value - 0.05) < 0.015
    assert 0 < probability.sampling_error <= (high - low) / 9.99


def test_without_noise_it_is_the_distribution_of_the_predictions(peaks):
    rng = np.random.default_rng(1)
    X = pd.DataFrame({"a": rng.beta(2, 3, 50_000), "b": 0.5, "idle": 0.5, "metal": "tin"})
    y = peaks.predict(X)
    asked = peaks.under({"a": stats.beta(2, 3), "b": 0.5, "idle": 0.5, "metal": "tin"})
    wanted = [y.mean(), y.std(), *np.quantile(y, SHARES)]
    np.testing.assert_allclose(asked.output_distribution(noise=False).value, wanted, atol=0.015)
    assert asked.probability(below=0.3, noise=False).value == pytest.approx(np.mean(y < 0.3), abs=0.006)


def test_two_limits_are_a_band_or_either_side_of_it(noisy):
    inside = noisy.probability(above=9, below=11)
    outside = noisy.probability(above=11, below=9)
    assert inside.value == pytest.approx(0.52, abs=0.03)
    assert inside.value + outside.value == pytest.approx(1, abs=0.03)


def test_an_event_that_no_sample_reaches_gets_a_bound(noisy):
    with pytest.warns(UserWarning, match="only a bound"):
        never = noisy.probability(above=100)
    with pytest.warns(UserWarning, match="only a bound"):
        always = noisy.probability(below=100)
    assert never.value == never.low == 0 < never.high < 1e-4
    assert 1 - 1e-4 < always.low < always.value == always.high == 1


@pytest.mark.filterwarnings("ignore:.*beyond the training rows")
def test_the_interval_widens_beyond_the_rows(peaks):
    within, beyond = (
        peaks.under({"b": ends}).output_distribution().loc["mean"] for ends in ((0.5, 1), (2, 2.5))
    )
    assert beyond.high - beyond.low > 30 * (within.high - within.low)


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_under_a_link_the_distribution_is_in_the_targets_units():
    rng = np.random.default_rng(0)
    x = rng.random((600, 2))
    amounts = np.exp(2 * x[:, 0]) * rng.gamma(4, 1 / 4, 600)
    classes = rng.logistic(size=600) < 6 * x[:, 0] - 4
    table = NeuralANOVA(link="log", options=KERNEL).fit(x, amounts).output_distribution()
    assert table.value[["mean", "50%", "95%"]].tolist() == pytest.approx(
        [amounts.mean(), *np.quantile(amounts, [0.5, 0.95])], rel=0.08
    )
    classifier = NeuralANOVAClassifier(options=KERNEL).fit(x, classes)
    probability = classifier.probability(above=0.5)
    assert probability.value == pytest.approx(1 / 3, abs=0.05)
    assert not probability.noise
    assert classifier.optimum(0.5).prediction == pytest.approx(0.5, abs=1e-3)


@pytest.mark.parametrize("limits", [{}, {"above": np.nan}, {"below": "3"}])
def test_a_probability_needs_a_number(noisy, limits):
    with pytest.raises(ValueError, match="limit"):
        noisy.probability(**limits)


@pytest.mark.filterwarnings("ignore:.*only a bound")
def test_a_distribution_that_was_only_observed_adds_its_sampling_error():
    """The model is exact. But 60 rows do not show the inputs' tails, where the event lies."""
    covered = []
    for seed in range(5):
        x = np.random.default_rng(seed).normal(size=(60, 2))
        _, low, high = NeuralANOVA(options=KERNEL).fit(x, x @ [0.96, 0.28]).probability(above=2.326)
        covered.append(low < 0.01 < high < 0.1)
    assert sum(covered) >= 4


@pytest.mark.filterwarnings("ignore:.*unexplained", "ignore:.*vary less than the model's typical error")
def test_noise_keeps_its_skew_and_counts_stay_whole():
    rng = np.random.default_rng(0)
    x = rng.random((2000, 2))
    skewed = NeuralANOVA(options=KERNEL).fit(x, x[:, 0] + rng.exponential(size=2000) - 5).under({"x1": 0.5})
    assert skewed.output_distribution().value[["1%", "50%", "95%"]].tolist() == pytest.approx(
        stats.expon(-4.5).ppf([0.01, 0.5, 0.95]), abs=0.4
    )
    counts = NeuralANOVA(link="log", options=KERNEL).fit(x, y := rng.poisson(np.exp(2 * x[:, 0] - 0.5)))
    none = counts.probability(below=1)
    some = counts.probability(above=0)
    assert none.value == pytest.approx(np.mean(y == 0), abs=0.05)
    assert none.value + some.value == pytest.approx(1, abs=0.05)


def test_a_limit_at_a_bound_of_the_target_draws_a_warning():
    x = np.random.default_rng(0).random((100, 2))
    with pytest.warns(UserWarning, match="'y' stops at 0"):
        NeuralANOVA(options=KERNEL).fit(x, (x.sum(axis=1) - 1).clip(0)).probability(above=0)
