"""Averaging over missing inputs under a link."""

import numpy as np
import pytest
from helpers import assert_close

from nanova.data.links import LOGIT, LogLink, MissingOutcomes


@pytest.mark.parametrize(("link", "tolerance"), [(LogLink(), 1e-12), (LOGIT, 0.01)])
def test_averaging_over_two_inputs_agrees_with_all_their_combinations(link, tolerance):
    f = np.linspace(-4, 4, 9)
    first, second = np.random.default_rng(0).normal(size=(2, 30))
    even = np.full(30, 1 / 30)
    scatters = [MissingOutcomes(np.arange(9), even, np.tile(changes, (9, 1))) for changes in (first, second)]
    wanted = link.inverse(f[:, None, None] + first[:, None] + second).mean(axis=(1, 2))
    assert_close(link.inverse(link.average_over_missing(f, scatters)), wanted, tolerance)
