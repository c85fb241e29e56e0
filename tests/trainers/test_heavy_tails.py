"""When Student's t suits the noise, and that a fit under it still predicts the mean."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import train_on
from made_up import noisy_and_fresh

from nanova.data.column import Column
from nanova.trainers.heavy_tails import huber_gain, suits_student


def suits(errors, x):
    return suits_student(errors, np.random.default_rng(1).normal(size=len(errors)), x, [Column("x")])


@pytest.mark.parametrize(
    ("degrees", "wild", "expected"), [(100, 0, False), (3, 0, True), (3, 9, True), (100, 9, True)]
)
def test_students_t_suits_heavy_tails_and_a_wild_entry(degrees, wild, expected):
    rng = np.random.default_rng(0)
    errors = np.r_[wild, 0.05 * rng.standard_t(degrees, 2000)]
    assert suits(errors, rng.random((2001, 1))) == expected


@pytest.mark.parametrize(("ratio", "expected"), [(0.5, (2, np.inf)), (1, (-1, 1)), (2, (-np.inf, -2))])
def test_the_gain_over_a_rival_is_in_standard_errors(ratio, expected):
    errors = 0.05 * np.random.default_rng(0).standard_t(3, 2000)
    low, high = expected
    assert low < huber_gain(ratio * errors[::-1], errors) < high


def test_students_t_is_refused_for_skewed_errors_and_for_a_regime():
    rng = np.random.default_rng(0)
    x = rng.random((2000, 1))
    even = 0.05 * rng.standard_t(3, 2000)
    assert not suits(rng.lognormal(size=2000) - 1, x)
    assert not suits(np.where(x[:, 0] < 0.02, -9, even), x)
    assert suits(np.where(rng.random(2000) < 0.02, -9, even), x)


def test_students_t_keeps_the_mean_of_skewed_noise():
    rows, fresh = noisy_and_fresh(lambda x: x[:, 0])
    noise = np.random.default_rng(0).exponential(size=len(rows))
    options = {
        "optimizer": "kernel",
        "optimizer.max_steps": 60,
        "model.tails": "student",
        "model.fit_order": 1,
    }
    network = train_on(replace(rows, y=rows.y + noise), options).result.network
    assert np.mean(network.predict(fresh.x) - fresh.y) == pytest.approx(noise.mean(), abs=0.04)
