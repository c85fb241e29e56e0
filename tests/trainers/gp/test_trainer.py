"""A Gaussian process's network and draws: against quadrature, and through the library."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, encoding_of
from made_up import rows

from nanova import NeuralANOVA, load
from nanova.anova.variances import TermVariances
from nanova.data.rows import Rows
from nanova.data.target_scale import TargetTransform
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.hyperparameters import SMOOTH_KERNEL
from nanova.trainers.interface import Budget
from nanova.trainers.problem import Problem
from nanova.trainers.settings import ProductSettings

KERNEL = {"optimizer": "kernel"}


def wavy(x):
    return np.exp(x[:, 0] * x[:, 1]) + np.sin(2 * x[:, 2]) * x[:, 0] + x[:, 1] * x[:, 2] * x[:, 3]


LEVELS = np.linspace(0, 1, 8)
GRID = np.array(list(product(LEVELS, repeat=4)))


def exact_fit(seed):
    """A fit without noise to some points of `GRID`. Its amplitudes are large and cancel."""
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.permutation(np.tile(LEVELS, 25)) for _ in range(4)])
    seen = Rows.from_arrays(x, wavy(x))
    unscaled = Problem.unscaled(encoding_of(seen), seen, seen.sample(0))
    problem = Problem.standardised(unscaled.encoding, seen, seen.sample(0), None, like=unscaled)
    return GPTrainer(ProductSettings(), SMOOTH_KERNEL, 100).fit(problem, Budget().for_weight(0.15), rng)


def shares_on_grid(values):
    f = values.reshape([8] * 4) - values.mean()
    pair = f.mean(axis=(2, 3)) - f.mean(axis=(1, 2, 3))[:, None] - f.mean(axis=(0, 2, 3))
    return np.r_[pair.var(), [f.var(axis=k).mean() for k in range(4)]] / f.var()


def shares_in_closed_form(variances):
    return np.vstack([variances.shares([(0, 1)]), variances.by_input(shared=False)]).T


def test_the_variances_of_an_almost_exact_fit_and_its_draws_equal_quadrature():
    """What is left is rounding, whose size varies tenfold with the seed."""
    gaps = []
    for result in map(exact_fit, range(5)):
        predicted = result.network.predict(GRID)
        draws = result.uncertainty.draws[0].networks
        assert np.std(predicted - wavy(GRID)) < 1e-3
        of_mean = shares_in_closed_form(TermVariances.from_mean(result.network))
        of_draws = shares_in_closed_form(TermVariances.from_draws(draws))
        expected = np.array(list(map(shares_on_grid, [predicted, *draws.predict_draws(GRID).T])))
        gaps.append(np.abs(np.vstack([of_mean, of_draws]) - expected).max() / expected.max())
    assert np.median(gaps) < 1e-5, gaps
    assert max(gaps) < 1e-4


def test_shared_units_answer_as_their_single_draws_do():
    shared = exact_fit(0).uncertainty.draws[0].networks
    x = GRID[::101]
    changes = (
        lambda networks: networks.to_units(TargetTransform(3, -2)),
        lambda networks: networks.embed((0, 1, 2, 3), 4),
        lambda networks: networks.tie_inputs((1, 2), x),
    )
    for change, subset in product(changes, [(), (1,), (0, 1)]):
        together, alone = change(shared), change(shared.draw(2))
        assert_close(together.predict_draws(x)[:, 2], alone.predict(x), 1e-7)
        assert_close(together.term(x, subset)[:, 2], alone.term(x, subset)[:, 0], 1e-7)


@pytest.mark.filterwarnings(
    "ignore:'fixed' is constant", "ignore:.*input cells are empty", "ignore:Outside the training range"
)
def test_categories_empty_cells_and_saving_work_as_with_any_product_model():
    (table, y), (new, truth) = rows(120), rows(200, seed=1)
    table.loc[::15, "v"] = np.nan
    fit = NeuralANOVA(options=KERNEL).fit(table, y)
    assert np.std(fit.predict(new) - truth) < 0.05
    assert fit.sobol().share["kind:v"] == pytest.approx(1 / 7, abs=0.04)
    assert fit.sobol(dependent=True).share["kind:v"] == pytest.approx(1 / 7, abs=0.04)
    assert_close(fit.shap(new).sum(axis=1) + fit.terms(new)["mean"], fit.predict(new))
    assert np.std(fit.predict(new.assign(v=np.nan)) - 2 * new.u) < 0.1
    fit.save("model")
    loaded = load("model")
    np.testing.assert_array_equal(loaded.predict_interval(new), fit.predict_interval(new))
    pd.testing.assert_frame_equal(loaded.sensitivity(), fit.sensitivity())


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_a_line_carries_on_beyond_the_rows_and_then_levels_off():
    x = np.random.default_rng(0).random((300, 2))
    noise = np.random.default_rng(1).normal(0, 0.05, 300)
    fit = NeuralANOVA(options=KERNEL).fit(x, 3 * x[:, 0] + np.sin(6 * x[:, 1]) + noise)
    inside, near, far, farther = fit.predict(np.c_[[0.5, 1.5, 5, 50], np.full(4, 0.5)])
    assert near - inside == pytest.approx(3, rel=0.2)
    assert far == farther
