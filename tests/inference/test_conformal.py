"""Prediction intervals, as held-out errors calibrate them."""

import numpy as np
import pandas as pd

from nanova.data.rows import Rows
from nanova.inference.conformal import Calibration


def rng():
    return np.random.default_rng(0)


def test_intervals_follow_the_noise_and_lean_with_it():
    mean = np.exp(rng().uniform(0, 4, 6000))
    y, ones = mean * rng().gamma(3, 1 / 3, 6000), np.ones(3000)
    rows = Rows.from_arrays(np.zeros((3000, 1)), y[:3000])
    below, above = Calibration.fit(rows, mean[:3000], ones).half_widths(mean := mean[3000:], rows.x, ones)
    third = pd.qcut(mean, 3, labels=False)
    for missed in (y[3000:] < mean - below, y[3000:] > mean + above):
        assert pd.Series(missed).groupby(third).mean().between(0.025, 0.075).all()
