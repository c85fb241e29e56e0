"""What is read from the rows before any training: effects, jumps, and the warp of an axis."""

import numpy as np
from made_up import noisy_and_fresh

from nanova.data.marginals import EmpiricalMarginal
from nanova.trainers.effect_screening import screen_effects
from nanova.trainers.features import best_warp, legendre_features


def test_the_screening_finds_a_step_and_a_pair_among_many_inputs():
    rows, _ = noisy_and_fresh(
        lambda x: 3 * (x[:, 7] > 0.3) + 8 * (x[:, 2] - 0.5) * (x[:, 11] - 0.5), 40, noise=0.1
    )
    evidence, steps = screen_effects(rows, list(map(EmpiricalMarginal, rows.x.T)))
    assert set(np.flatnonzero(evidence > 0)) == {2, 7, 11}
    assert sum(map(len, steps)) == 1
    np.testing.assert_allclose(steps[7][0], 0.3, atol=0.02)


def test_a_logarithm_is_straightened():
    x = np.linspace(0, 1, 200)
    axis = legendre_features(x, EmpiricalMarginal(x)).axis
    low, high = axis.basis.breaks
    design = axis.basis.evaluate(grid := np.linspace(low, high, 200), np.eye(axis.basis.size))

    def warp(function):
        return best_warp(axis, np.linalg.lstsq(design, function((grid - low) / (high - low)))[0][:, None])

    assert warp(lambda z: np.log1p(np.expm1(1.5) * z)) == 1.5
    assert warp(lambda z: z) == 0
