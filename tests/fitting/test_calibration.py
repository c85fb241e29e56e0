"""The central promise: the default fit's `rmse_` and intervals hold on fresh rows."""

import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import root_mean_squared_error

from nanova import NeuralANOVA

pytestmark = pytest.mark.filterwarnings("ignore:.*unexplained")


def friedman(x):
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]


def ishigami(x):
    a, b, c = np.pi * (2 * x.T - 1)
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def peak(x):
    return np.exp(-((x - 0.4) ** 2 @ [4, 3, 2, 1])) / (1 + x[:, 0] * x[:, 1]) + 1 / (1 + x.sum(axis=1))


def reported_and_fresh(function, n_rows, n_inputs, noise, seed):
    """The ratio of `rmse_` to the RMSE on fresh rows, and the share of those in their 90% intervals.

    Rows without noise form a Latin hypercube, as a simulator's would.
    """
    rng = np.random.default_rng(seed)
    x = (
        rng.random((n_rows, n_inputs))
        if noise
        else stats.qmc.LatinHypercube(n_inputs, seed=rng).random(n_rows)
    )
    fit = NeuralANOVA(random_state=0).fit(x, function(x) + rng.normal(0, noise, n_rows))
    fresh = rng.uniform(x.min(axis=0), x.max(axis=0), (4000, n_inputs))
    y = function(fresh) + rng.normal(0, noise, len(fresh))
    low, high = fit.predict_interval(fresh)
    return fit.rmse_ / root_mean_squared_error(y, fit.predict(fresh)), np.mean((low <= y) & (y <= high))


def test_the_reported_error_of_a_noisy_table_is_that_of_fresh_rows():
    ratios, coverages = np.transpose([reported_and_fresh(friedman, 200, 6, 1, seed) for seed in range(4)])
    assert 0.9 < stats.gmean(ratios) < 1.15
    assert np.all((ratios > 0.8) & (ratios < 1.25))
    assert 0.86 < coverages.mean() < 0.95


@pytest.mark.filterwarnings("ignore:.*rows are few for")
def test_the_reported_error_of_small_designs_without_noise_is_on_average_that_of_fresh_rows():
    """Such a fit gains much from the rows that a fold lacks, so the folds' own error is nearly double.

    One design's estimate may be off by a factor of 2 or 3. That of Friedman's function is usually too high.
    """
    designs = [(friedman, 50, 5), (ishigami, 50, 3), (peak, 40, 4)]
    ratios, coverages = np.transpose(
        [reported_and_fresh(*design, 0, seed) for design in designs for seed in range(3)]
    )
    assert 0.75 < stats.gmean(ratios) < 1.45
    assert ratios.min() > 0.4
    assert 0.83 < coverages.mean() < 0.97


@pytest.mark.filterwarnings("ignore:.*rows are few for")
def test_a_corrected_error_is_named_as_such_and_passes_no_check(tmp_path):
    x = stats.qmc.LatinHypercube(5, seed=0).random(50)
    fit = NeuralANOVA().fit(x, friedman(x))
    measured = fit.check([{"rmse": {"max": 1}}]).value.item()
    assert measured > 1.2 * fit.rmse_
    fit.report(tmp_path / "report.html")
    assert (
        f"measured as {measured:.3g}, and is corrected for the rows" in (tmp_path / "report.html").read_text()
    )
