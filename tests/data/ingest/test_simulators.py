"""Datasets that are sampled from test functions."""

import numpy as np
import pytest

from nanova.data.ingest.simulators import Simulator


def rng(seed=0):
    return np.random.default_rng(seed)


@pytest.fixture
def ishigami():
    return Simulator(name="Ishigami", n_samples=1000, parameters={"b": 0.05}).load(rng())


def test_a_simulator_is_seeded_and_takes_its_parameters(ishigami):
    x1, x2, x3 = ishigami.rows.x.T
    np.testing.assert_allclose(ishigami.rows.y, np.sin(x1) * (1 + 0.05 * x3**4) + 7 * np.sin(x2) ** 2)
    source = Simulator(name="Ishigami", n_samples=1000)
    np.testing.assert_array_equal(source.load(rng()).rows.x, ishigami.rows.x)
    assert not np.array_equal(source.load(rng(1)).rows.x, ishigami.rows.x)
