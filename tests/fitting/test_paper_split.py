"""The paper's division into training, validation and test rows."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.stats import kstest

from nanova.base.errors import InputError
from nanova.data.ingest.simulators import Simulator
from nanova.data.rows import Rows
from nanova.fitting.splits import Splitter


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.fixture
def ishigami():
    return Simulator(name="Ishigami", n_samples=1000, parameters={"b": 0.05}).load(rng())


def test_inputs_that_are_not_uniform_become_uniform():
    borehole = Simulator(name="Borehole", n_samples=2000).load(rng())  # A normal and a log-normal input.
    splits = Splitter().split(borehole, rng(1))
    assert min(kstest(column, "uniform").pvalue for column in splits.final.x.T) > 1e-3


def test_the_split_is_60_20_20_with_no_row_twice(ishigami):
    splits = Splitter().split(ishigami, rng())
    assert list(map(len, splits.holdout)) == [600, 200, 200]
    together = Rows.concatenate(*splits.holdout)
    np.testing.assert_allclose(
        np.sort(splits.encoding.transform.to_units(together.y)), np.sort(ishigami.rows.y)
    )
    assert (splits.final.y.min(), splits.final.y.max()) == (0, 1)


def test_nothing_is_learned_from_held_out_rows(ishigami):
    table = replace(ishigami, inputs=tuple(replace(column, distribution=None) for column in ishigami.inputs))
    held_out, rows = np.isin(np.arange(1000), rng().permutation(1000)[600:]), table.rows
    spoilt = replace(table, rows=Rows.from_arrays(rows.x + 99 * held_out[:, None], rows.y - 99 * held_out))
    before, after = Splitter().split(table, rng()), Splitter().split(spoilt, rng())
    assert before.encoding == after.encoding
    np.testing.assert_equal(vars(before.final), vars(after.final))
    assert after.holdout.test.x.min() > 1


def test_noise_reaches_training_rows_only(ishigami):
    clean, noisy = Splitter().split(ishigami, rng()), Splitter(noise=0.1).split(ishigami, rng())
    assert np.std(noisy.final.y - clean.final.y) == pytest.approx(0.1, rel=0.1)
    for part in ("validation", "test"):
        np.testing.assert_equal(vars(getattr(noisy.holdout, part)), vars(getattr(clean.holdout, part)))


def test_a_group_stays_in_one_part_and_each_row_keeps_its_weight(ishigami):
    x, y = ishigami.rows.x, ishigami.rows.y
    grouped = replace(
        ishigami, rows=Rows.from_arrays(x, y, weight=y + 20, group=rng().integers(70, size=1000))
    )
    splits = Splitter().split(grouped, rng())
    groups = [set(part.group) for part in splits.holdout]
    assert sum(map(len, groups)) == len(set.union(*groups)) == 70
    np.testing.assert_allclose(list(map(len, splits.holdout)), [600, 200, 200], atol=25)
    together = Rows.concatenate(*splits.holdout)
    weights = splits.encoding.transform.to_units(together.y) + 20
    np.testing.assert_allclose(together.weight, weights / weights.mean(), rtol=1e-6)
    with pytest.raises(InputError, match="2 groups"):
        Splitter().split(replace(ishigami, rows=Rows.from_arrays(x, y, group=np.arange(1000) % 2)), rng())
