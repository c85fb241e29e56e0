"""The terms that a design cannot tell apart."""

from itertools import product

import numpy as np

from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.screening.aliases import Aliases, find_aliases

CUBE = np.array(list(product((-1.0, 1.0), repeat=3)))
HALF = np.c_[CUBE, CUBE.prod(axis=1)]  # 2⁴⁻¹, with d = abc.


def aliases_of(x, levels=()):
    return find_aliases(Rows.from_arrays(x, x[:, 0] * x[:, 1]), [Column("x", levels=levels)] * x.shape[1])


def test_a_half_fraction_has_its_textbook_aliases_at_any_scale():
    aliases = aliases_of(np.tile(20 + HALF * [1, 5, 0.01, 3], (2, 1)))
    assert sorted(aliases.low_order_chains) == [((0, 1), (2, 3)), ((0, 2), (1, 3)), ((0, 3), (1, 2))]
    assert [(0,), (1, 2, 3)] in aliases.chains
    assert aliases_of(HALF).chains[0] == [(0, 1), (2, 3)]  # The largest effect.
    assert not aliases.partly_aliased


def test_centre_points_cannot_say_which_input_bends():
    assert aliases_of(np.pad(CUBE, ((0, 3), (0, 0)))).chains == [[(0, 0), (1, 1), (2, 2)]]


def test_plackett_and_burmans_pairs_are_partly_aliased():
    first = np.array([1, 1, -1, 1, 1, 1, -1, -1, -1, 1, -1.0])
    aliases = aliases_of(np.vstack([[np.roll(first, n) for n in range(11)], -np.ones(11)]))
    assert aliases.chains == []
    assert len(aliases.partly_aliased) == 55
    assert aliases.partly_aliased[0] == (0, 1)


def test_a_latin_square_of_categories_hides_each_in_the_others_pair():
    square = np.array([(a, b, (a + b) % 3) for a in range(3) for b in range(3)], float)
    assert any({(2,), (0, 1)} <= set(chain) for chain in aliases_of(square, tuple("uvw")).chains)


def test_full_factorials_and_scattered_rows_have_no_aliases():
    three_levels = np.array(list(product((0.0, 1, 2), repeat=3)))
    for x in (CUBE, three_levels):
        assert aliases_of(x) == ([], [])
    assert aliases_of(np.random.default_rng(0).random((8, 7))) == Aliases()
