"""Which rows are held out together, and how many rows a group counts as."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from made_up import morris, saltelli

from nanova.data.column import Column
from nanova.data.rows import Rows
from nanova.data.screening.row_groups import effective_sample_size, find_row_groups


def rng():
    return np.random.default_rng(0)


def ties_of(x, y=None):
    return find_row_groups(
        Rows.from_arrays(x, rng().random(len(x)) if y is None else y), [Column("x")] * x.shape[1]
    )


def same_partition(these, those):
    return np.array_equal(pd.factorize(these)[0], pd.factorize(those)[0])


@pytest.mark.parametrize("jitter", [0, 1e-9, 2e-3])
@pytest.mark.parametrize("n_inputs", [2, 12])
def test_repeats_are_tied_in_any_order(jitter, n_inputs):
    run = rng().permutation(np.repeat(range(20), 9))
    ties = ties_of(1e3 * (rng().random((20, n_inputs))[run] + jitter * rng().normal(size=(180, n_inputs))))
    assert ties.kind == "repeats"
    assert same_partition(ties.group, run)


def test_loose_repeats_are_tied_among_many_inputs():
    run = np.repeat(range(60), 4)
    assert same_partition(ties_of(rng().random((60, 8))[run] + rng().normal(0, 0.02, (240, 8))).group, run)


@pytest.mark.parametrize("second_order", [True, False])
def test_saltellis_blocks_are_tied_in_any_order_and_with_runs_lost(second_order):
    x, block, position = saltelli(rng(), 16, 4), np.repeat(range(16), 10), np.tile(range(10), 16)
    kept = rng().permutation(np.flatnonzero(second_order | (position < 5) | (position == 9)))
    ties = ties_of(x[kept])
    assert ties.kind == "blocks"
    assert same_partition(ties.group, block[kept])
    assert ties_of(x[kept[5:]]).kind == "blocks"


def test_morris_paths_are_tied():
    ties = ties_of(morris(rng(), 12, 8))
    assert ties.kind == "blocks"
    assert same_partition(ties.group, np.repeat(range(12), 9))


@pytest.mark.parametrize(
    "x",
    [
        rng().random((2000, 1)),
        rng().lognormal(0, 2, (500, 2)),
        np.array([*product(range(6), repeat=3)], float),
        np.array([*product(range(2), repeat=5)], float),
        np.array([*product(range(3), repeat=2)] * 8, float),
        np.c_[np.repeat(rng().random((20, 3)), 6, axis=0), np.tile(range(6), 20)],
    ],
    ids=["dense", "skewed", "grid", "factorial", "replicated cells", "sweeps"],
)
def test_other_rows_are_not_tied(x):
    assert ties_of(x).kind == "rows"


def test_copies_of_a_factorial_are_tied():
    x = np.array([*product(range(3), repeat=2)] * 4, float)
    assert ties_of(x, np.tile(rng().random(9), 4) + np.eye(36)[0]).group.max() == 9
    assert ties_of(np.tile(x, (5, 1)), np.tile(1.0 * (x[:, 0] > 0), 5)).kind == "rows"


def test_a_group_counts_as_one_row_only_for_what_its_rows_share():
    group, (separate, levels) = np.repeat(range(20), 10), rng().normal(size=(2, 200))
    shared = levels[group]
    assert effective_sample_size(group, shared) == effective_sample_size(group, shared, shared) == 20
    assert min(effective_sample_size(group, separate), effective_sample_size(group, shared, separate)) > 140
