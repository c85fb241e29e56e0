"""A fit that the tests of several questions share."""

import numpy as np
import pandas as pd
import pytest

from nanova import NeuralANOVA

KERNEL = {"optimizer": "kernel"}


@pytest.fixture(scope="session")
def peaks():
    """The higher of two peaks is the narrower, and lies at a = 0.8 and b = 0.3 for tin alone."""
    rng = np.random.default_rng(0)
    X = pd.DataFrame(rng.random((400, 3)), columns=["a", "b", "idle"]).assign(
        metal=rng.choice(["brass", "tin"], 400)
    )
    bumps = np.exp(-30 * (X.a - 0.25) ** 2) + 1.5 * np.exp(-60 * (X.a - 0.8) ** 2) * (X.metal == "tin")
    return NeuralANOVA(options=KERNEL).fit(X, (bumps - (X.b - 0.3) ** 2).rename("height"))
