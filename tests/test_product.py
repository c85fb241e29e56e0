"""The product network's closed forms, against brute force over all subsets and against the generic route."""

from itertools import combinations, pairwise, product
from math import factorial

import jax.numpy as jnp
import numpy as np
import pytest
import SALib.analyze.sobol
import SALib.sample.sobol
from helpers import assert_close, axis, compiled_quickly, random_product
from numpy.polynomial import Legendre as LegendreSeries
from numpy.polynomial import Polynomial
from scipy import stats

from nanova.anova.exact_indices import exact_group_indices, exact_indices
from nanova.anova.indices import Indices
from nanova.anova.quadrature import quadrature_indices, terms_from_integrals
from nanova.anova.variances import TermVariances
from nanova.base.protocols import subsets
from nanova.data.marginals import DeclaredMarginal, EmpiricalMarginal, Range
from nanova.inference.posterior import Draws, Uncertainty
from nanova.mixed.nested import differentiate
from nanova.product.bases import Axis, Legendre, Polyline, QuadratureRule
from nanova.product.network import ProductNetwork, Weights

UNIFORM = DeclaredMarginal(Range(0, 1), Range(0, 1))


class FullGrid:
    """A network over the observed values of five inputs, and its terms from means over their full grid."""

    def __init__(self, fit_order, interacting=(0, 1, 3, 4)):
        rng = np.random.default_rng(fit_order)
        values = rng.beta(1, 3, (5, 6))
        bases = [Polyline(np.array([0.1, 0.2, 0.45, 0.9])), Legendre(0.02, 0.8, 4, warp=1.5)]
        axes = [axis(bases[k % 2], EmpiricalMarginal(values[k]), rng) for k in range(5)]
        self.network = random_product(axes, interacting, fit_order, rng, rank=30 * bool(interacting))
        self.x = np.array(list(product(*values)))
        f = self.network.predict(self.x).reshape([6] * 5)
        self.integrals = {
            subset: np.broadcast_to(f.mean(tuple({*range(5)} - {*subset}), keepdims=True), f.shape).ravel()
            for subset in subsets(5)
        }
        self.terms = terms_from_integrals(self.integrals)
        variances = [np.mean(self.terms[subset] ** 2) for subset in subsets(5)[1:]]
        self.indices = Indices.from_variances(subsets(5)[1:], np.array([variances] * 2))
        self.shares = dict(zip(self.indices.subsets, self.indices.shares, strict=True))


@pytest.fixture(
    scope="module", params=[(4,), (3,), (2,), (1, ())], ids=["all", "triples", "pairs", "additive"]
)
def table(request):
    return FullGrid(*request.param)


def test_terms_and_integrals_equal_means_over_the_grid(table):
    network, rows = table.network, slice(None, None, 97)
    x, scale = table.x[rows], np.abs(table.integrals[0, 1, 2, 3, 4]).max()
    for subset, term in table.terms.items():
        np.testing.assert_allclose(network.term(x, subset).mean(axis=1), term[rows], atol=1e-11 * scale)
        assert_close(network.integral(x, subset), table.integrals[subset][rows])
    by_order = [sum(term[rows] for subset, term in table.terms.items() if len(subset) == d) for d in range(6)]
    assert_close(network.by_order(x).T, by_order[: network.fit_order + 1])
    assert_close(network.by_order(x).sum(axis=1), network.predict(x))


def test_shap_values_follow_shapleys_definition(table):
    rows = slice(None, None, 97)

    def shapley(k):
        return sum(
            (table.integrals[tuple(sorted((*before, k)))] - table.integrals[before])[rows]
            * (factorial(len(before)) * factorial(4 - len(before)) / factorial(5))
            for before in subsets(5)
            if k not in before
        )

    assert_close(table.network.shap(table.x[rows]).T, [shapley(k) for k in range(5)])


def test_a_total_effect_is_what_integrating_its_input_out_takes_away(table):
    rows, inputs = slice(None, None, 97), tuple(range(5))
    lost = [table.integrals[inputs] - table.integrals[inputs[:k] + inputs[k + 1 :]] for k in inputs]
    assert_close(table.network.total_effects(table.x[rows]).T, np.array(lost)[:, rows])


def test_indices_equal_sums_over_all_subsets(table):
    indices, expected = exact_indices(table.network, None, None), table.indices
    for kind in ("first", "total", "shapley"):
        assert_close(getattr(indices, kind), getattr(expected, kind))
    assert_close(indices.shares, [table.shares[subset] for subset in indices.subsets])
    assert_close(TermVariances.from_mean(table.network).shares(expected.subsets)[:, 0], expected.shares)
    assert_close(indices.by_order, expected.by_order[: table.network.fit_order])
    assert indices.rest < 1e-12
    assert indices.superposition_dimension == expected.superposition_dimension
    assert indices.truncation_dimension == expected.truncation_dimension


def test_group_indices_equal_sums_over_all_subsets(table):
    groups = [(0, 1), (2, 3, 4)]
    values, _ = exact_group_indices(table.network, None, groups)
    for n, group in enumerate(map(set, groups)):
        assert_close(values["first"][n], sum(v for subset, v in table.shares.items() if group >= set(subset)))
        assert_close(values["total"][n], sum(v for subset, v in table.shares.items() if group & set(subset)))


@pytest.mark.parametrize(
    ("fit_order", "group"), [(4, (0, 1, 3)), (4, (2, 4)), (3, (2, 3)), (2, (1, 4)), (1, (0, 2))]
)
def test_a_tied_group_has_the_indices_of_one_input(fit_order, group):
    table = FullGrid(fit_order) if fit_order > 1 else FullGrid(1, ())
    rows = table.x[:: (len(table.x) - 1) // 5]  # The grid's diagonal, which has each value once.
    f = np.moveaxis(table.integrals[0, 1, 2, 3, 4].reshape([6] * 5), group, range(len(group)))
    f = f[(np.arange(6),) * len(group)].reshape(6, -1)
    values, _ = exact_group_indices(table.network.tie_inputs(group, rows), None, [group])
    assert_close(values["first"][0], f.mean(axis=1).var() / f.var())
    assert_close(values["total"][0], f.var(axis=0).mean() / f.var())


def test_the_rest_is_the_share_of_the_terms_that_are_not_listed(table):
    indices = exact_indices(table.network, None, max_order=2)
    assert max(map(len, indices.subsets)) <= 2
    expected = sum(share for subset, share in table.shares.items() if len(subset) > 2)
    assert indices.rest == pytest.approx(expected, abs=1e-12)


def test_bounds_are_the_quantiles_of_the_draws_indices():
    """Each draw is slope · z1 + z2, so its first index is slope² / (slope² + 1)."""
    line, slopes = (
        Axis.from_distribution(
            QuadratureRule(*UNIFORM.quadrature(np.zeros(1))), Legendre(0, 1, 2), np.eye(2)[:, 1:]
        ),
        np.linspace(0.9, 1.1, 99),
    )
    curves = np.outer([0, 1], slopes), np.outer([0, 1], np.ones(99))
    draws = ProductNetwork((line, line), (), 1, Weights(np.zeros(99), curves, np.zeros((0, 99, 0)), ()))
    low, high = exact_indices(draws, Uncertainty((Draws(draws),), noise=1.0), None).bounds["first"][:, 0]
    fifth, ninety_fifth = slopes[[4, 94]] ** 2 / (slopes[[4, 94]] ** 2 + 1)
    assert (low, high) == pytest.approx(
        (0.5 + 1.05 * (fifth - 0.5), 0.5 + 1.05 * (ninety_fifth - 0.5)), abs=1e-3
    )


def test_indices_agree_with_salibs_estimates():
    rng = np.random.default_rng(0)
    axes = [axis(Legendre(0, 1, 4), UNIFORM, rng) for _ in range(4)]
    network = random_product(axes, (0, 1, 2, 3), 4, rng, n_members=1, rank=2)
    problem = {"num_vars": 4, "names": list("abcd"), "bounds": [[0, 1]] * 4}
    x = SALib.sample.sobol.sample(problem, 2**15, seed=1)
    theirs = SALib.analyze.sobol.analyze(problem, network.predict(x), num_resamples=2, seed=1)
    ours, pairs = exact_indices(network, None, None), list(combinations(range(4), 2))
    assert ours.by_order[1:].sum() > 0.3
    np.testing.assert_allclose(ours.first, theirs["S1"], atol=0.01)
    np.testing.assert_allclose(ours.total, theirs["ST"], atol=0.01)
    np.testing.assert_allclose(
        TermVariances.from_mean(network).shares(pairs)[:, 0],
        [theirs["S2"][pair] for pair in pairs],
        atol=0.01,
    )


@pytest.mark.parametrize("value", [-3.0, 0.0, 3.0])
def test_bounds_leave_the_draws_doubt_on_both_sides_of_the_value(table, value):
    draws = np.linspace(-1, 1, 99)
    low, high = Uncertainty((Draws(table.network),), noise=1.0).credible_interval(np.array(value), draws)
    assert (min(value, 0) - low, high - max(value, 0)) == pytest.approx((0.95, 0.95), abs=0.04)


def test_it_is_the_mixed_derivative_of_an_antiderivative(float64):
    rng = np.random.default_rng(0)
    axes = [axis(Legendre(0, 1, 4), UNIFORM, rng) for _ in range(3)]
    network = random_product(axes, (0, 1, 2), 3, rng, n_members=1, rank=2)
    offset, additive, constant, varying = network.weights

    def integrated(mean, coefficients):
        series = LegendreSeries(coefficients * np.sqrt([1, 3, 5, 7]), domain=(0, 1))
        return (series.convert(kind=Polynomial) + mean).integ().coef[::-1]

    def unit(curves):
        return [integrated(*curves.get(k, (1, np.zeros(4)))) for k in range(3)]

    units = [unit({0: (offset[0], np.zeros(4))}), *(unit({k: (0, additive[k][:, 0])}) for k in range(3))]
    units += [
        unit({k: (constant[k, 0, r], axes[k].feature_coefficients @ varying[k][:, 0, r]) for k in range(3)})
        for r in (0, 1)
    ]

    def antiderivative(x):
        return sum(jnp.prod(jnp.array([jnp.polyval(g, x[k]) for k, g in enumerate(unit)])) for unit in units)

    x = rng.random(3)
    for subset in subsets(3):
        derivative = compiled_quickly(differentiate(antiderivative, subset))
        others = [k for k in range(3) if k not in subset]
        corner_sum = sum(
            (-1) ** corner.count(0) * derivative(jnp.array(x).at[np.array(others, int)].set(np.array(corner)))
            for corner in product((0, 1), repeat=len(others))
        )
        assert_close(network.integral(x[None], subset)[0], corner_sum)
    assert_close(exact_indices(network, None, None).total, quadrature_indices(network, rng).total, 1e-3)


@pytest.mark.parametrize("basis", [Polyline(np.array([0.2, 0.5, 2, 9])), Legendre(0.1, 12, 6, warp=3)])
def test_moments_are_those_of_the_declared_distribution(basis):
    class LogNormal:
        cdf, icdf = staticmethod(stats.lognorm(1).cdf), staticmethod(stats.lognorm(1).ppf)

    lognormal = axis(basis, DeclaredMarginal(LogNormal, Range(0, 1)), np.random.default_rng(0), n_features=1)

    def moment(power):
        ends = [0, *basis.breaks, np.inf]
        return sum(
            stats.lognorm(1).expect(
                lambda x: lognormal.features(np.array([x]))[0, 0] ** power, lb=low, ub=high
            )
            for low, high in pairwise(ends)
        )

    assert moment(1) == pytest.approx(0, abs=1e-8)
    assert lognormal.covariance[0, 0] == pytest.approx(moment(2), rel=1e-8)


def of_lines(constant, slope):
    """Σ_r Π_k (constant[k, r] + slope[k, r] · z_k), for z of variance one."""
    line = Axis.from_distribution(
        QuadratureRule(*UNIFORM.quadrature(np.zeros(1))), Legendre(0, 1, 2), np.array([[0], [1.0]])
    )
    n_inputs = len(slope)
    weights = Weights(
        np.zeros(1), (np.zeros((2, 1)),) * n_inputs, constant[:, None], tuple(slope[:, None, None])
    )
    return ProductNetwork((line,) * n_inputs, tuple(range(n_inputs)), n_inputs, weights)


def test_a_hundred_inputs_have_the_indices_of_sobols_g_function():
    parts = 1 / (3 * (1 + np.r_[0, 1, 4.5, 9, [99] * 96]) ** 2)
    indices = exact_indices(of_lines(np.ones((100, 1)), np.sqrt(parts)[:, None]), None, None)
    variance = np.prod(1 + parts) - 1
    np.testing.assert_allclose(indices.first, parts / variance)
    np.testing.assert_allclose(indices.total, parts / (1 + parts) * (1 + variance) / variance)
    # Σ_{S∋k} V_S / |S| = V_k · ∫₀¹ Π_{j≠k} (1 + t·V_j) dt
    shapley = [
        part * Polynomial.fromroots(-1 / np.delete(parts[:4], k)).integ()(1) * np.delete(parts[:4], k).prod()
        for k, part in enumerate(parts[:4])
    ]
    np.testing.assert_allclose(indices.shapley[:4], np.array(shapley) / variance, rtol=3e-3)
    assert indices.strongest_terms(2)[:3] == [(0, 1), (0, 2), (0, 3)]
    assert indices.strongest_terms(3)[0] == (0, 1, 2)


def test_a_high_order_interaction_is_found_without_any_of_its_parts():
    inside = np.isin(range(40), (3, 11, 17, 29, 38))[:, None]
    indices = exact_indices(
        of_lines(np.c_[~inside, np.ones(40)], np.c_[inside, np.full(40, 0.2)]), None, None
    )
    assert indices.subsets[np.argmax(indices.shares)] == (3, 11, 17, 29, 38)


def test_the_truncation_dimension_is_not_just_greedy():
    """Input 1 is the weakest, but 2 and 3 can go together, since they act only together."""
    inside = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0, 0, 1]], float)
    network = of_lines(1 - inside, inside * [np.sqrt(0.986), np.sqrt(0.006), 0.008**0.25])
    assert exact_indices(network, None, None).truncation_dimension == 2
    assert not any(
        TermVariances.from_mean(network).closed_index(np.isin(range(4), kept)) >= 0.99
        for kept in combinations(range(4), 1)
    )
