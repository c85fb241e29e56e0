"""Fits of both networks, which the estimator's tests share."""

import numpy as np
import pytest
from made_up import SHORT, rows
from scipy import stats

from nanova import NeuralANOVA

SMALL_MIXED = {"model.hidden_layers": 1, "model.width": 12, "model.n_starts": 1, "optimizer.max_steps": 40}


@pytest.fixture(scope="session")
def training_rows():
    table, y = rows(400)
    rng = np.random.default_rng(1)
    holes = table.mask(rng.random(table.shape) < 0.15)
    return holes, y + rng.normal(0, 0.05, 400)


@pytest.fixture(scope="session")
def product(training_rows):
    """The smooth kernel alone, on rows with empty cells."""
    with pytest.warns(UserWarning, match="'fixed' has only one value|cells are empty|unexplained"):
        return NeuralANOVA(options=SHORT | {"model.tails": "normal"}).fit(*training_rows)


@pytest.fixture(scope="session")
def mixed():
    table, _ = rows(300)
    table = table[["u", "fixed", "v"]]
    estimator = NeuralANOVA(
        "mixed", distributions={"u": stats.truncnorm(-0.5, 0.5, scale=2)}, options=SMALL_MIXED
    )
    with pytest.warns(UserWarning, match="'fixed' is constant"):
        return estimator.fit(table, 100 + table.u + table.u * table.v)


@pytest.fixture(params=["product", "mixed"])
def fitted(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def new():
    table = rows(30, seed=2)[0].set_axis(range(100, 130))
    table.loc[100:104, "u"] = np.nan
    table.loc[103:108, "v"] = np.nan
    return table
