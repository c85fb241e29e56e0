"""Terms and indices by quadrature: invariants on random networks, and exact values on known functions."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import ByQuadrature, assert_close, experiment, random_network
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import roots_sh_legendre

from nanova.anova.quadrature import (
    Quadrature,
    compute_integrals,
    integral_error,
    quadrature_indices,
    term_on_grid,
    terms_from_integrals,
)
from nanova.base.protocols import subsets
from nanova.fitting.build_model import build_model
from nanova.fitting.splits import Splitter
from nanova.fitting.training import train
from nanova.mixed.layers import Dense
from nanova.model.evaluation import ReportOptions
from nanova.reporting.tables import target_tables

networks = st.builds(
    random_network,
    n_inputs=st.just(3),
    activation=st.sampled_from(["sigmoid", "swish"]),
    seed=st.integers(0, 999),
)
NODES, WEIGHTS = roots_sh_legendre(14)
GRID = np.stack(np.meshgrid(NODES, NODES, NODES, indexing="ij"), axis=-1).reshape(-1, 3)
GRID_WEIGHTS = np.einsum("i,j,k->ijk", WEIGHTS, WEIGHTS, WEIGHTS).ravel()


def test_the_terms_of_a_polynomial_are_those_worked_out_by_hand():
    """With u = x − ½, f = x1·x2·x3 + x1² is (u1 + ½)(u2 + ½)(u3 + ½) + x1², and E[x1²] = ⅓."""
    x = np.random.default_rng(0).random((20, 3))
    polynomial = ByQuadrature(lambda x: x.prod(axis=1) + x[:, 0] ** 2, 3, 2)
    terms = terms_from_integrals(compute_integrals(polynomial, x))
    u = x - 0.5
    expected = {subset: u[:, subset].prod(axis=1) / 2 ** (3 - len(subset)) for subset in subsets(3)}
    expected[()] += 1 / 3
    expected[0,] += x[:, 0] ** 2 - 1 / 3
    for subset, term in expected.items():
        assert_close(terms[subset], term, 1e-12)


@given(networks, st.sampled_from(subsets(3)[1:]))
def test_a_term_averages_to_zero_along_each_of_its_inputs(network, subset):
    term = term_on_grid(network, subset, [NODES] * len(subset))
    for axis in range(len(subset)):
        assert np.abs(np.moveaxis(term, axis, -1) @ WEIGHTS).max() < 1e-7 * np.abs(term).max()


@given(networks)
def test_terms_are_orthogonal_and_their_variances_are_the_indices(network):
    every = np.array(list(terms_from_integrals(compute_integrals(network, GRID)).values()))[1:]
    covariance = every * GRID_WEIGHTS @ every.T
    indices = quadrature_indices(network, np.random.default_rng(0))
    assert_close(covariance, np.diag(np.diag(covariance)), 1e-7)
    gaps = np.abs(indices.shares - np.diag(covariance) / np.trace(covariance))
    assert np.all(gaps < np.minimum(5e-4, 6 * indices.integration_errors + 1e-7))
    f = network.predict(GRID).reshape(14, 14, 14)
    variance = GRID_WEIGHTS @ (f.ravel() - GRID_WEIGHTS @ f.ravel()) ** 2
    assert np.trace(covariance) == pytest.approx(variance, rel=1e-6)
    for k in range(3):  # A total index is E[Var(f | the other inputs)] / Var f.
        lines = np.moveaxis(f, k, -1)
        within = (lines - (lines @ WEIGHTS)[..., None]) ** 2 @ WEIGHTS
        assert indices.total[k] == pytest.approx(WEIGHTS @ within @ WEIGHTS / variance, abs=1e-3)


@given(networks, st.sampled_from(subsets(3)))
def test_a_missing_input_is_averaged_out(network, observed):
    x = np.random.default_rng(0).random((5, 3))
    holed = np.where(np.isin(range(3), observed), x, np.nan)
    expected = ByQuadrature(network.predict, 3, n_nodes=14).integral(x, observed)
    decomposition = Quadrature(network, np.zeros(3), max_points=128)
    assert_close(decomposition.predict(holed), expected, 1e-7)
    known = [set(subset) <= set(observed) for subset in subsets(3)]
    assert list(decomposition.terms(holed, subsets(3)).all(axis=0)) == known


class Ishigami:
    """With its integrals in closed form."""

    n_inputs, obstacle = 3, None

    def integral(self, x, subset):
        x1, x2, x3 = (np.pi * (2 * x - 1)).T
        factor = 1 + 0.1 * (x3**4 if 2 in subset else np.pi**4 / 5)
        return np.sin(x1) * (0 in subset) * factor + 7 * (np.sin(x2) ** 2 if 1 in subset else 0.5)


def test_ishigami_has_its_exact_indices():
    indices = quadrature_indices(Ishigami(), np.random.default_rng(0))
    np.testing.assert_allclose(indices.first, [0.313905, 0.442411, 0], atol=1e-6)
    np.testing.assert_allclose(indices.total, [0.557589, 0.442411, 0.243684], atol=1e-6)
    np.testing.assert_allclose(indices.shapley, [0.435747, 0.442411, 0.121842], atol=1e-6)
    assert indices.strongest_terms(2)[0] == (0, 2)
    assert indices.superposition_dimension == 2
    assert indices.truncation_dimension == 3


def test_high_orders_lie_within_their_integration_error():
    slopes = np.array([4.0, 3.0, 2.0, 1.0])
    function = ByQuadrature(lambda x: np.prod(1 + slopes * (x - 0.5), axis=1), 4, n_nodes=1)
    indices = quadrature_indices(function, np.random.default_rng(0))
    variances = np.array([np.prod(slopes[list(subset)] ** 2 / 12) for subset in indices.subsets])
    assert np.all(np.abs(indices.shares - variances / variances.sum()) < 5 * indices.integration_errors)
    assert indices.integration_errors.max() < 1e-4


def with_huge_antiderivative(network, size):
    """One more unit, which is constant: it adds nothing to f, and `size` to every corner."""
    first, last = network.layers
    wider = Dense(np.column_stack([first.weight, np.zeros(3)]), np.append(first.bias, 0))
    return replace(network, layers=(wider, last._replace(weight=np.vstack([last.weight, [2 * size]]))))


@pytest.mark.parametrize(
    ("size", "verdict"), [(1, None), (3e12, "Smaller terms are unreliable"), (1e16, "No terms or indices")]
)
def test_cancellation_is_reported(size, verdict):
    settings = experiment("dataset.n_samples=100", "optimizer.max_steps=2", "model.width=4")
    rng = np.random.default_rng(0)
    dataset = settings.dataset.load(rng)
    trained = train(Splitter().split(dataset, rng), settings, rng)
    network = random_network(3, depth=1)
    huge = with_huge_antiderivative(network, size)

    model = build_model(dataset, trained.map_networks(lambda _: huge), ReportOptions())

    assert integral_error(network, rng) < 1e-10
    warnings = [warning.message for warning in model.diagnostics if warning.code == "cancellation"]
    assert [verdict in warning for warning in warnings] == ([True] if verdict else [])
    assert ("terms" in target_tables(model)) == (size < 1e16)
