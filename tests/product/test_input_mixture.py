"""Predictions for rows with missing inputs, given the inputs that are known."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from correlated_inputs import RHO, gaussian, gaussian_fit
from helpers import assert_close, axis, random_product
from made_up import SHORT
from scipy import stats

from nanova import NeuralANOVA, load
from nanova.data.marginals import EmpiricalMarginal
from nanova.product.bases import Legendre
from nanova.product.conditional import ConditionalMeans
from nanova.product.input_mixture import WEIGHT_CUTOFF, Coordinate, GroupMixture, InputMixture


@pytest.fixture
def fitted():
    return gaussian_fit()


@pytest.mark.parametrize(("fit_order", "interacting"), [(5, (0, 1, 2, 3, 5)), (2, (0, 1, 2, 3, 5)), (1, ())])
@pytest.mark.parametrize("is_complex", [False, True])
def test_the_closed_form_equals_a_sum_over_components(fit_order, interacting, is_complex):
    """Each component is a point, so that the missing inputs can be filled in."""
    rng, groups = np.random.default_rng(0), [(0, 2, 4), (1, 5)]
    axes = [axis(Legendre(0, 1, 4), EmpiricalMarginal(rng.random(9)), rng) for _ in range(6)]
    network = random_product(
        axes, interacting, fit_order, rng, rank=4 * bool(interacting), is_complex=is_complex
    )
    points, line = rng.random((3, 6)), np.arange(2.0)

    def coordinate(k):
        curves = axes[k].evaluate(points[:, k], network.basis_coefficients[k])
        return Coordinate(k, line, line, rng.normal(size=(3, 3)), curves[:, 1:], curves[:, 0], np.zeros(3))

    def posterior(mixture, row):
        logs = [np.polyval(each.density[::-1], row[each.index]) for each in mixture.coordinates]
        weights = np.exp(mixture.log_weights + np.nansum(logs, axis=0))
        weights = np.maximum(weights - WEIGHT_CUTOFF * weights.max(), 0)
        return weights / weights.sum()

    joint = InputMixture(
        tuple(GroupMixture(rng.normal(size=3), tuple(map(coordinate, group))) for group in groups)
    )
    x = np.where(list(product([0, 1], repeat=6)), np.nan, rng.random((64, 6)))
    means, variances = ConditionalMeans(network, joint).moments(x)
    for row, mean, variance in zip(x, means, variances, strict=True):
        weights = np.outer(*(posterior(mixture, row) for mixture in joint.mixtures)).ravel()
        filled = [np.where([1, 0, 1, 0, 1, 0], one, other) for one, other in product(points, points)]
        values = network.predict(np.where(np.isnan(row) & (np.arange(6) != 3), filled, row))
        assert mean == pytest.approx(weights @ values)
        if not np.isnan(row[[1, 5]]).any():  # The variances of several groups only add up roughly.
            assert variance == pytest.approx(weights @ (values - mean) ** 2, abs=1e-12)


def test_a_missing_input_is_expected_from_the_known_one(fitted):
    x, y = gaussian(2000, seed=3)
    x[:, 1], u = np.nan, x[:, 0]
    assert np.sqrt(np.mean((fitted.predict(x) - (1 + RHO) * u - RHO * u**2) ** 2)) < 0.2
    assert np.sqrt(np.mean((fitted.predict(x, missing="drop") - u) ** 2)) < 0.03
    assert np.sqrt(np.mean((fitted.predict(x, max_order=1) - (1 + RHO) * u) ** 2)) < 0.1
    assert fitted.predict(np.nan * x[:1]).item() == pytest.approx(
        gaussian(20_000, seed=0)[1].mean(), abs=1e-3
    )

    widths = []
    for rows in (x, np.nan * x):
        low, high = fitted.predict_interval(rows)
        assert 0.85 < np.mean((low < y) & (y < high)) < 0.97
        widths.append(np.mean(high - low))
    assert widths[0] < widths[1]


def test_rows_with_missing_inputs_add_up_and_survive_a_load(fitted):
    x = np.where([[0, 0], [0, 1], [1, 0], [1, 1]], np.nan, [1.0, -2.0])
    prediction, terms, shap = fitted.predict(x), fitted.terms(x), fitted.shap(x)
    gap = prediction - fitted.predict(x, missing="drop")
    assert_close(terms.rest, gap)
    assert_close(np.where(np.isnan(x), shap, 0).sum(axis=1), gap)
    assert_close(shap.sum(axis=1), prediction - terms["mean"])

    fitted.save("model.nanova")
    loaded = load("model.nanova")
    np.testing.assert_array_equal(loaded.predict_interval(x), fitted.predict_interval(x))
    pd.testing.assert_frame_equal(
        loaded.terms(x, dependent=True), fitted.terms(x, dependent=True), check_exact=True
    )
    pd.testing.assert_frame_equal(loaded.sobol(dependent=True), fitted.sobol(dependent=True))


def test_independent_inputs_have_their_terms_dropped():
    x = np.random.default_rng(0).random((300, 2))
    fit = NeuralANOVA(fit_order=1, distributions={"x2": stats.uniform()}).fit(x, x.sum(axis=1))
    assert fit.predict([[0.2, np.nan]], missing="conditional").item() == pytest.approx(0.7, abs=1e-5)


@pytest.mark.filterwarnings("ignore:.*input cells are empty", "ignore:.*unexplained")
def test_empty_cells_in_a_correlated_input_do_not_move_its_effect():
    rng = np.random.default_rng(0)
    a, b, c, noise = rng.normal(size=(4, 800))
    x = np.c_[0.9 * b + 0.44 * a, np.where(rng.random(800) < 0.2, np.nan, b), c]
    fit = NeuralANOVA(options=SHORT).fit(x, 2 * b + c + 0.2 * noise)
    np.testing.assert_allclose(fit.sensitivity(dependent=False).total, [0, 0.8, 0.2], atol=0.05)
    np.testing.assert_allclose(fit.sensitivity().total, [0, 0.8 * 0.44**2, 0.2], atol=0.04)
    assert fit.rmse_ < 0.6  # Dropping the empty cells' terms would leave 0.9.


@pytest.mark.usefixtures("blank_figures")
def test_a_run_names_dependent_inputs_and_the_cost_of_losing_each(nanova):
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 400))
    pd.DataFrame({"a": a, "b": a + 0.4 * b, "c": c, "y": 2 * a + 0.4 * b + c}).to_csv("t.csv", index=False)
    status, out, _ = nanova(
        "fit", "t.csv", "--target", "y", "--out", "run", "model.fit_order=1", "--no-tracking"
    )
    shares, missing = (pd.read_csv(f"run/{name}.csv", index_col=0) for name in ("dependent_terms", "missing"))
    assert status == 0
    assert "depend on each other" in out
    assert "a:b (0.9" in out
    assert shares.correlative["a"] == pytest.approx(1 / 5.16, abs=0.04)
    assert missing.rmse["b"] < 0.6 * missing.rmse_dropped["b"]
    assert missing.rmse_in_units["c"] == pytest.approx(1, abs=0.2)
