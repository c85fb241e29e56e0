"""Wave units: their product form against the net itself and against quadrature, and what a fit can do."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, compiled, problem_of
from scipy import stats
from scipy.special import expit, roots_sh_legendre

from nanova import NeuralANOVA, decompose, load
from nanova.data.rows import Rows
from nanova.trainers.waves import descent
from nanova.trainers.waves.features import WaveFeatures
from nanova.trainers.waves.net import WaveNet
from nanova.trainers.waves.to_product import to_networks

pytestmark = pytest.mark.filterwarnings("ignore:.*unexplained")

WAVES = {"optimizer": "waves"}
UNIFORM = dict.fromkeys("abc", stats.uniform())


def oblique(x):
    return np.sin(4 * (x.a + x.b - x.c)) + x.a


def draw(n_rows, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((n_rows, 3)), columns=list("abc"))


@pytest.fixture(scope="module")
def fit():
    x = draw(2000)
    y = oblique(x) + np.random.default_rng(1).normal(0, 0.1, len(x))
    return NeuralANOVA(options=WAVES, distributions=UNIFORM).fit(x, y)


def test_the_product_network_is_the_net():
    rng = np.random.default_rng(0)
    x = rng.random((500, 3)) @ np.triu(np.ones((3, 3)))  # Correlated, so that the lines are whitened.
    x = np.c_[rng.integers(2, size=500), x]
    problem = problem_of(Rows.from_arrays(x, x[:, 1]))
    features = WaveFeatures.from_problem(problem)
    design = features.design(x)
    n_features, n_hats = design.features.shape[1], design.hats.shape[1]
    sizes = [(), n_features, 5, 5, (n_features, 5)]
    net = WaveNet(*(rng.normal(size=size) for size in sizes), rng.random((n_hats, 5)) / 4)
    weights = np.r_[net.offset, net.additive, net.amplitude][:, None]
    network = to_networks(net, weights, features, problem, design, tolerance=1e-6).mean()
    assert network.is_complex
    assert_close(network.predict(x), net.predict(design), 2e-3)  # The factors are linear between the knots.


def test_the_fast_cosine_and_its_derivative_are_the_true_ones():
    import jax

    angles = np.linspace(-30, 30, 1001, dtype=np.float32)
    values, slopes = jax.jvp(descent._cos, (angles,), (np.ones_like(angles),))
    np.testing.assert_allclose([values, slopes], [np.cos(angles), -np.sin(angles)], atol=2e-5)


def test_an_oblique_wave_is_fitted_well_below_the_noise(fit):
    fresh = draw(1000, seed=2).clip(0.01, 0.99)
    assert np.std(fit.predict(fresh) - oblique(fresh)) < 0.035
    assert fit.rmse_ == pytest.approx(0.1, rel=0.2)


def test_the_indices_are_those_of_the_predictions_and_their_intervals_hold_the_true_ones(fit):
    nodes, masses = roots_sh_legendre(48)
    grid = pd.DataFrame(np.reshape(np.meshgrid(*[nodes] * 3, indexing="ij"), (3, -1)).T, columns=list("abc"))

    def first_and_total(values):
        f = np.reshape(np.asarray(values), (48, 48, 48))
        f = f - f @ masses @ masses @ masses
        along = [np.moveaxis(f, k, 0) for k in range(3)]
        variance = f**2 @ masses @ masses @ masses
        first = [(g @ masses @ masses) ** 2 @ masses for g in along]
        others = [np.tensordot(masses, g, 1) ** 2 @ masses @ masses for g in along]
        return np.array([first, variance - others]).T / variance

    table = fit.sensitivity().loc[list("abc")]
    predicted = fit.predict(grid)
    np.testing.assert_allclose(table[["first", "total"]], first_and_total(predicted), atol=2e-4)
    low, high = (table[[f"first_{end}", f"total_{end}"]].to_numpy() for end in ("low", "high"))
    truth = first_and_total(oblique(grid))
    assert np.mean((low <= truth) & (truth <= high)) >= 5 / 6
    assert np.all(high - low < 0.1)


def test_terms_and_shap_values_add_up_to_the_prediction(fit):
    rows = draw(50, seed=3).clip(0.01, 0.99)
    for parts in (fit.terms(rows), fit.shap(rows)):
        assert np.ptp(parts.sum(axis=1) - fit.predict(rows)) < 1e-9


def test_a_saved_model_predicts_the_same(fit):
    fit.save("model.nanova")
    rows = draw(50, seed=3).clip(0.01, 0.99).mask(np.eye(50, 3) > 0)
    np.testing.assert_array_equal(load("model.nanova").predict_interval(rows), fit.predict_interval(rows))


def test_one_row_is_predicted_as_it_is_among_many(fit):
    rows = draw(5000, seed=3).clip(0.01, 0.99).mask(np.eye(5000, 3) > 0)
    assert_close([fit.predict(rows[n : n + 1])[0] for n in range(5)], fit.predict(rows)[:5], 1e-12)


@pytest.mark.parametrize("fit_order", [None, 2])
def test_c_agrees_with_python_for_two_classes_with_missing_inputs(fit_order, nanova):
    rng = np.random.default_rng(0)
    x = draw(1600).assign(d=lambda x: x.a + 0.5 * rng.random(len(x)))
    chance = expit(3 * np.sin(4 * (x.a + x.b)) + x.c)
    fit = NeuralANOVA(link="logit", fit_order=fit_order, options=WAVES).fit(x, rng.random(len(x)) < chance)
    assert np.std(fit.predict(x) - chance) < 0.07
    fit.save("model.nanova")
    (predict,) = compiled(nanova, "glue_predict")
    holes = x[:200].mask(rng.random((200, 4)) < 0.3)
    assert_close([predict(row) for row in np.ascontiguousarray(holes)], fit.predict(holes))


def test_rows_with_empty_cells_are_learned_from():
    x = draw(2000)
    holes = x.mask(np.random.default_rng(1).random(x.shape) < 0.2)
    with pytest.warns(UserWarning, match="cells are empty"):
        fit = NeuralANOVA(options=WAVES).fit(holes, oblique(x))
    fresh = draw(500, seed=2).clip(0.01, 0.99)
    assert np.std(fit.predict(fresh) - oblique(fresh)) < 0.1


def test_a_clone_follows_a_category_of_many_levels_that_interacts():
    rng = np.random.default_rng(0)
    names = [f"shop {n}" for n in range(200)]
    level, slope = (pd.Series(rng.normal(size=200), names) for _ in range(2))
    x = draw(4000).assign(shop=rng.choice(names, 4000))
    model = SimpleNamespace(predict=lambda x: x.shop.map(level) + 4 * x.shop.map(slope) * (x.a - 0.5) + x.b)
    clone = decompose(model, x)
    assert clone.fidelity_ > 0.95
