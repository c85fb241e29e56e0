"""Which trainers are run, and which one a noise-free, a noisy or a spoilt table gets."""

import numpy as np
import pytest
from helpers import ByQuadrature, in_new_process, train_on
from made_up import noisy_and_fresh, smooth

from nanova.anova.exact_indices import exact_indices
from nanova.anova.quadrature import quadrature_indices
from nanova.data.rows import Rows


def test_a_noise_free_target_gets_least_squares():
    rows, fresh = noisy_and_fresh(smooth)
    result = train_on(rows).result
    assert result.choices["trainer"] == "lm"
    assert fresh.rmse(result.network.predict(fresh.x)) < 1e-5


def test_a_noisy_target_gets_honest_intervals():
    rows, fresh = noisy_and_fresh(smooth, noise=0.2)
    trained = train_on(rows, {"optimizer.max_steps": 100})
    result = trained.result
    assert trained.stacking.scores["smooth"].rmse < 1.25 * 0.2
    assert "tails" not in result.choices
    assert fresh.rmse(result.network.predict(fresh.x)) < 0.1
    assert result.uncertainty.noise == pytest.approx(0.2**2, rel=0.25)
    indices = exact_indices(result.network, result.uncertainty, None)
    truth = quadrature_indices(ByQuadrature(smooth, 3, n_nodes=12), np.random.default_rng(0), 128).total
    low, high = indices.bounds["total"][:, :3]
    assert indices.total[3] < 0.01
    assert np.all((high - low > 0.01) & (high - low < 0.2))
    assert np.all(np.abs(indices.total[:3] - truth) < high - low)


@pytest.mark.parametrize("seed", range(2))
def test_the_rough_kernel_follows_a_jump_in_a_noisy_target(seed):
    rows, fresh = noisy_and_fresh(lambda x: smooth(x) + (x[:, 3] > 0.4), noise=0.2, seed=seed)
    trained = train_on(rows, {"optimizer.max_steps": 100})
    assert trained.weights["rough"] > 0.3
    assert fresh.rmse(trained.result.network.predict(fresh.x)) < 0.13


@pytest.mark.parametrize(
    ("n_rows", "noise", "has_waves"), [(600, 0.3, True), (600, 0, False), (300, 0.3, False)]
)
def test_wave_units_are_tried_on_many_noisy_rows(n_rows, noise, has_waves):
    rng = np.random.default_rng(0)
    x = rng.random((n_rows, 2))
    rows = Rows.from_arrays(x, 3 * x[:, 0] * x[:, 1] + rng.normal(0, noise, n_rows))
    assert any(name.endswith("waves") for name in train_on(rows).trainers) == has_waves


def test_a_small_fit_imports_no_jax():
    program = """if True:
        import sys, numpy, nanova
        x = numpy.random.default_rng(0).random((400, 3))
        nanova.NeuralANOVA().fit(x[:, :2], x[:, 0] * x[:, 1] + 0.1 * x[:, 2]).sensitivity()
        print("jax" in sys.modules)
    """
    assert in_new_process(program).strip() == "False"


def test_heavy_tailed_noise_is_discounted():
    rows, fresh = noisy_and_fresh(smooth)
    rows.y[:] += 0.1 * np.random.default_rng(0).standard_t(1.5, len(rows))
    robust, plain = (train_on(rows, {"model.tails": tails}).result.network for tails in ("auto", "normal"))
    assert fresh.rmse(robust.predict(fresh.x)) < 0.8 * fresh.rmse(plain.predict(fresh.x))


def test_a_wild_outlier_calls_for_heavy_tails():
    rows, fresh = noisy_and_fresh(smooth, noise=0.2)
    rows.y[0] += 100
    trained = train_on(rows, {"optimizer.max_steps": 60})
    assert all(name.startswith("robust") for name in trained.weights)
    assert trained.result.choices["tails"] == "student"
    assert fresh.rmse(trained.result.network.predict(fresh.x)) < 0.12
