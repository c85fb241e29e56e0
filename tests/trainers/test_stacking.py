"""The trainers' weights, from their held-out errors."""

import numpy as np
import pytest

from nanova.trainers.stacking import stacking_weights


def test_weights_follow_the_errors():
    common, first, other = np.random.default_rng(0).normal(size=(3, 5000))
    assert stacking_weights(np.array([first, 2 * other])) == pytest.approx([0.8, 0.2], abs=0.02)
    assert stacking_weights(np.array([first, other, other])) == pytest.approx([0.5, 0.25, 0.25], abs=0.02)
    assert list(stacking_weights(np.array([1e-12 * first, other]))) == [1, 0]
    assert list(stacking_weights(np.array([common, common + first]))) == [1, 0]


def test_one_wrong_entry_does_not_make_the_trainers_look_alike():
    errors = np.random.default_rng(0).normal(size=(2, 60)) * [[0.01], [0.3]]
    errors[:, 0] = 100
    assert list(stacking_weights(errors)) == [1, 0]
