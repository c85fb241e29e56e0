"""Designed experiments: the terms that they show, and those that they cannot tell apart."""

from itertools import product

import numpy as np
import pandas as pd
import pytest

import nanova
from nanova import NeuralANOVA
from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.screening.aliases import Aliases, find_aliases

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

CUBE = np.array(list(product((-1.0, 1.0), repeat=3)))
HALF = np.c_[CUBE, CUBE.prod(axis=1)]  # 2⁴⁻¹, with d = abc.


def aliases_of(x, levels=()):
    return find_aliases(Rows.from_arrays(x, x[:, 0] * x[:, 1]), [Column("x", levels=levels)] * x.shape[1])


def test_a_half_fraction_has_its_textbook_aliases_at_any_scale():
    found = aliases_of(np.tile(20 + HALF * [1, 5, 0.01, 3], (2, 1)))
    assert sorted(found.low_order_chains) == [((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2))]
    assert [(0,), (1, 2, 3)] in found.chains
    assert aliases_of(HALF).chains[0] == [(0, 1), (2, 3)]  # The largest effect.
    assert not found.partly_aliased


def test_centre_points_cannot_say_which_input_bends():
    assert aliases_of(np.pad(CUBE, ((0, 3), (0, 0)))).chains == [[(0, 0), (1, 1), (2, 2)]]


def test_plackett_and_burmans_pairs_are_partly_aliased():
    first = np.array([1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1.0])
    found = aliases_of(np.vstack([[np.roll(first, n) for n in range(11)], -np.ones(11)]))
    assert (found.chains, len(found.partly_aliased), found.partly_aliased[0]) == ([], 55, (0, 1))


def test_a_latin_square_of_categories_hides_each_in_the_others_pair():
    square = np.array([(a, b, (a + b) % 3) for a in range(3) for b in range(3)], float)
    assert any({(2,), (0, 1)} <= set(chain) for chain in aliases_of(square, tuple("uvw")).chains)


def test_full_factorials_and_scattered_rows_have_no_aliases():
    three_levels = np.array(list(product((0.0, 1, 2), repeat=3)))
    for x in (CUBE, three_levels):
        assert aliases_of(x) == ([], [])
    assert aliases_of(np.random.default_rng(0).random((8, 7))) == Aliases()


def test_the_interactions_of_a_two_level_factorial_are_found():
    a, b, c = (x := np.tile(CUBE, (2, 1))).T
    y = 3 * a + 2 * b + 2 * a * b - 1.5 * b * c + np.random.default_rng(0).normal(0, 0.2, 16)
    fit = NeuralANOVA().fit(pd.DataFrame(x, columns=list("abc")), y)
    found, expected = fit.sobol().loc[["a", "b", "a:b", "b:c"]], np.array([9, 4, 4, 2.25]) / 19.25
    np.testing.assert_allclose(found.share, expected, atol=0.02)
    assert not any("aliased" in warning for warning in fit.warnings_)


def test_a_central_composite_without_noise_gives_its_quadratic():
    def quadratic(x):
        return x[:, 0] - x[:, 1] ** 2 + x[:, 0] * x[:, 2] + 0.5 * x[:, 2] ** 2

    x = np.vstack([CUBE, 1.68 * np.eye(3), -1.68 * np.eye(3), np.zeros((6, 3))])
    fresh = np.random.default_rng(0).uniform(-1, 1, (200, 3))
    assert NeuralANOVA().fit(x, quadratic(x)).score(fresh, quadratic(fresh)) > 0.99


def test_an_aliased_pair_is_named_and_no_interval_rules_it_out():
    a, b, *_ = (x := np.tile(HALF, (2, 1))).T
    y = 2 * a + b + 2 * a * b + np.random.default_rng(0).normal(0, 0.05, 16)
    NeuralANOVA().fit(pd.DataFrame(x, columns=list("abcd")), y).save("model")
    fit = nanova.load("model")
    terms, inputs, groups = fit.sobol(), fit.sensitivity(), fit.sensitivity({"cd": ["c", "d"]})
    assert any("aliased" in warning and "a:b = c:d" in warning for warning in fit.warnings_)
    assert terms.share["a:b"] == pytest.approx(4 / 9, abs=0.05)
    assert terms.low["a:b"] == pytest.approx(0, abs=0.01)
    assert min(terms.high["c:d"], inputs.total_high["c"], groups.first_high["cd"]) > 0.43
    assert max(terms.high["a:c"], inputs.first_high["c"]) < 0.02
    assert terms.low["a"] > 0.35
