"""A product network's Sobol indices, against sums over all subsets, SALib and known functions."""

from itertools import combinations

import numpy as np
import pytest
import SALib.analyze.sobol
import SALib.sample.sobol
from helpers import assert_close, axis, random_product
from numpy.polynomial import Polynomial
from product_cases import GRIDS, UNIFORM, FullGrid, of_lines

from nanova.anova.exact_indices import exact_group_indices, exact_indices
from nanova.anova.variances import TermVariances
from nanova.product.bases import Legendre


@pytest.fixture(scope="module", params=GRIDS)
def grid(request):
    return FullGrid(*GRIDS[request.param])


def test_indices_equal_sums_over_all_subsets(grid):
    indices, expected = exact_indices(grid.network, None, None), grid.indices
    for kind in ("first", "total", "shapley"):
        assert_close(getattr(indices, kind), getattr(expected, kind))
    assert_close(indices.shares, [grid.shares[subset] for subset in indices.subsets])
    assert_close(TermVariances.from_mean(grid.network).shares(expected.subsets)[:, 0], expected.shares)
    assert_close(indices.by_order, expected.by_order[: grid.network.fit_order])
    assert indices.rest < 1e-12
    assert indices.superposition_dimension == expected.superposition_dimension
    assert indices.truncation_dimension == expected.truncation_dimension


def test_group_indices_equal_sums_over_all_subsets(grid):
    groups = [(0, 1), (2, 3, 4)]
    values, _ = exact_group_indices(grid.network, None, groups)
    for n, group in enumerate(map(set, groups)):
        assert_close(values["first"][n], sum(v for subset, v in grid.shares.items() if group >= set(subset)))
        assert_close(values["total"][n], sum(v for subset, v in grid.shares.items() if group & set(subset)))


@pytest.mark.parametrize(
    ("fit_order", "group"), [(4, (0, 1, 3)), (4, (2, 4)), (3, (2, 3)), (2, (1, 4)), (1, (0, 2))]
)
@pytest.mark.parametrize("is_complex", [False, True])
def test_a_tied_group_has_the_indices_of_one_input(fit_order, group, is_complex):
    grid = FullGrid(fit_order, is_complex)
    rows = grid.x[:: (len(grid.x) - 1) // 5]  # The grid's diagonal, which has each value once.
    f = np.moveaxis(grid.integrals[0, 1, 2, 3, 4].reshape([6] * 5), group, range(len(group)))
    f = f[(np.arange(6),) * len(group)].reshape(6, -1)
    values, _ = exact_group_indices(grid.network.tie_inputs(group, rows), None, [group])
    assert_close(values["first"][0], f.mean(axis=1).var() / f.var())
    assert_close(values["total"][0], f.var(axis=0).mean() / f.var())


def test_the_rest_is_the_share_of_the_terms_that_are_not_listed(grid):
    indices = exact_indices(grid.network, None, max_order=2)
    assert max(map(len, indices.subsets)) <= 2
    expected = sum(share for subset, share in grid.shares.items() if len(subset) > 2)
    assert indices.rest == pytest.approx(expected, abs=1e-12)


def test_indices_agree_with_salibs_estimates():
    rng = np.random.default_rng(0)
    axes = [axis(Legendre(0, 1, 4), UNIFORM, rng) for _ in range(4)]
    network = random_product(axes, (0, 1, 2, 3), 4, rng, 1, rank=2)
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
