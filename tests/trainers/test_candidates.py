"""Which trainers are run, and which one a noise-free, a noisy or a spoilt table gets."""

import numpy as np
import pytest
from helpers import ByQuadrature, train_on
from made_up import noisy_and_fresh, smooth

from nanova.anova.exact_indices import exact_indices
from nanova.anova.quadrature import quadrature_indices
from nanova.data.rows import Rows


def test_a_noise_free_target_gets_least_squares():
    rows, fresh = noisy_and_fresh(smooth)
    result = train_on(rows).result
    assert result.choices["trainer"] == "lm"
    assert fresh.rmse(result.network.predict(fresh.x)) < 1e-5


def test_a_noisy_target_is_given_to_the_sampler_too_and_gets_honest_intervals():
    rows, fresh = noisy_and_fresh(smooth, noise=0.2)
    trained = train_on(rows, {"optimizer.max_steps": 100})
    result = trained.result
    assert trained.stacking.scores["gibbs"].rmse < 1.25 * 0.2
    assert "student" not in trained.weights
    assert fresh.rmse(result.network.predict(fresh.x)) < 0.1
    assert result.uncertainty.noise == pytest.approx(0.2**2, rel=0.25)
    indices = exact_indices(result.network, result.uncertainty, None)
    truth = quadrature_indices(ByQuadrature(smooth, 3, n_nodes=12), np.random.default_rng(0), 128).total
    low, high = indices.bounds["total"][:, :3]
    assert indices.total[3] < 0.01
    assert np.all((high - low > 0.01) & (high - low < 0.2))
    assert np.all(np.abs(indices.total[:3] - truth) < high - low)


@pytest.mark.parametrize("seed", range(2))
def test_the_sampler_earns_a_weight_on_a_noisy_target_with_a_jump(seed):
    rows, _ = noisy_and_fresh(lambda x: smooth(x) + (x[:, 3] > 0.4), noise=0.2, seed=seed)
    trained = train_on(rows, {"optimizer.max_steps": 100})
    assert trained.weights["gibbs"] > 0.1
    assert trained.result.choices["tails"] == "normal"


@pytest.mark.parametrize(("noise", "samplers"), [(0, []), (0.3, ["gibbs"])])
def test_the_sampler_runs_only_if_there_is_noise(noise, samplers):
    rng = np.random.default_rng(0)
    x = rng.random((40, 2))
    rows = Rows.from_arrays(x, 3 * x[:, 0] * x[:, 1] + rng.normal(0, noise, 40))
    assert set(train_on(rows, {"optimizer.max_steps": 20}).trainers) == {"smooth", "rough", "lm", *samplers}


def test_a_wild_outlier_calls_for_heavy_tails():
    rows, fresh = noisy_and_fresh(smooth, noise=0.2)
    rows.y[0] += 100
    trained = train_on(rows, {"optimizer.max_steps": 60})
    assert trained.weights == {"student": 1}
    assert trained.result.choices["tails"] == "student"
    assert fresh.rmse(trained.result.network.predict(fresh.x)) < 0.12
