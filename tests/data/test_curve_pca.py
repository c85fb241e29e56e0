"""The principal components of curves, and their smoothing."""

import numpy as np
import pandas as pd
from helpers import assert_close

from nanova.data.curves import CurvePCA, whittaker_smooth

T = np.linspace(0, 1, 30)


def inputs(n_rows=150, seed=0):
    return pd.DataFrame(np.random.default_rng(seed).random((n_rows, 3)), columns=list("abc"))


def curves(x):
    """The first sample never varies. Each factor less its mean has the variance 1 / 12."""
    a, b, c = x.to_numpy().T[..., None] - 1 / 2
    return pd.DataFrame(3 + a * T + b * np.sin(np.pi * T) + 4 * a * c * T**2).add_prefix("t")


def test_blanks_are_filled_from_the_components_and_only_noise_is_smoothed():
    rng = np.random.default_rng(0)
    whole = curves(inputs()).to_numpy()
    pca = CurvePCA.fit(holes := np.where(rng.random(whole.shape) < 0.1, np.nan, whole), np.ones(150))
    assert_close(pca.means + pca.scores(holes, 3).values @ pca.loadings(3), whole, 2e-3)
    wave = np.sin(np.linspace(0, 6, 200))[None]
    errors = np.full((1, 200), 0.1)
    assert np.std(whittaker_smooth(rng.normal(wave, errors), errors) - wave) < 0.03
    assert_close(whittaker_smooth(np.sign(wave), 1e-9 * errors), np.sign(wave))
