"""Reproducible samples of rows."""

import numpy as np
from scipy.stats import kstest

from nanova.data.rows import Rows


def rng(seed=0):
    return np.random.default_rng(seed)


def test_a_sample_of_sorted_rows_is_random_and_does_not_depend_on_their_order():
    rows = Rows.from_arrays(np.linspace(0, 1, 5000)[:, None], np.arange(5000.0))
    sample, shuffled = rows.sample(300), rows.take(rng().permutation(5000))
    assert kstest(sample.x[:, 0], "uniform").pvalue > 0.01
    np.testing.assert_equal(vars(shuffled.sample(300)), vars(sample))
    np.testing.assert_array_equal(shuffled.y[shuffled.positions_of(sample)], sample.y)
    assert set(rows.sample_complement(300).y) == set(range(5000)) - set(sample.y)
    assert {0, 4999} < set(shuffled.prioritised(shuffled.y % 4999 == 0).sample(10).y)
