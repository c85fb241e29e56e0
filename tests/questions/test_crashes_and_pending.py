"""Rows without a result: runs that crashed, and runs that are still to be made."""

import numpy as np
import pandas as pd
import pytest

from nanova import NeuralANOVA, design, load
from nanova.data.crashes import CrashModel
from nanova.data.screening.failures import find_pending

pytestmark = pytest.mark.filterwarnings("ignore:.*(rows are left out|rows are few for)")

SQUARE = {"a": (0.0, 1.0), "b": (0.0, 1.0)}


def fitted(X, y):
    return NeuralANOVA(distributions=SQUARE, options={"optimizer": "kernel"}).fit(X, y)


def test_an_oblique_region_is_told_from_crashes_by_chance():
    rng = np.random.default_rng(0)
    x, fresh = rng.random((150, 4)), rng.random((2000, 4))
    is_inside, by_chance = x[:, 0] > 0.3 + x[:, 1], rng.random(150) < 0.05
    crashes = CrashModel.fit(x, is_inside | by_chance, [0] * 4)
    depth, risk = fresh[:, 0] - 0.3 - fresh[:, 1], crashes.risk(fresh)
    assert risk[depth > 0.1].mean() > 0.9
    assert risk[depth < -0.1].mean() < 0.03
    assert crashes.chance == pytest.approx(by_chance[~is_inside].mean(), abs=0.02)


def test_a_category_that_always_crashes_is_found():
    x = np.c_[np.random.default_rng(0).random(60), np.arange(60) % 3]
    risks = CrashModel.fit(x, x[:, 1] == 1, [0, 3]).risk(np.array([[0.5, 0], [0.5, 1], [0.5, 2]]))
    assert risks == pytest.approx([0, 1, 0], abs=0.1)


@pytest.mark.filterwarnings("ignore:.*(runs failed|lies outside its values)")
def test_a_saved_models_optimum_stays_out_of_the_crashes_and_gives_their_probability():
    X = design(SQUARE, 80)
    fitted(X, (X.a + X.b).mask(X.a + X.b > 1.4)).save("model.nanova")
    fit = load("model.nanova")
    assert fit.optimum("max").prediction == pytest.approx(1.4, abs=0.15)
    assert fit.optimum("min").attrs["crash_probability"] < 0.1
    assert fit.under({"a": (0.9, 1), "b": (0.9, 1)}).optimum("min").attrs["crash_probability"] > 0.7


@pytest.mark.parametrize(
    ("is_sorted", "last", "n_pending"), [(False, np.nan, 3), (False, np.inf, 0), (True, np.nan, 0)]
)
def test_only_empty_last_rows_of_an_unsorted_table_are_pending(is_sorted, last, n_pending):
    table = design(SQUARE, 30)
    table = table.sort_values("a") if is_sorted else table
    results = np.r_[np.nan, table.b[1:-3], [last] * 3][:, None]
    assert np.flatnonzero(find_pending(table, results)).tolist() == list(range(30 - n_pending, 30))


@pytest.mark.parametrize("goal", ["indices", "max"])
def test_pending_rows_are_no_failures_and_are_not_proposed_again(goal):
    X = design(SQUARE, 25)
    y = np.sin(3 * X.a) + X.b * np.cos(2 * X.a)
    pending = fitted(X, y).suggest(5, goal)
    table = pd.concat([X, pending], ignore_index=True)
    with pytest.warns(UserWarning, match="runs still to be made"):
        fitted(table, y.reindex(table.index)).save("model.nanova")
    fit = load("model.nanova")
    assert fit.optimum("max").attrs["crash_probability"] == 0
    distances = np.abs(fit.suggest(5, goal).to_numpy()[:, None] - pending.to_numpy()).max(axis=2)
    assert distances.min() > 0.003


@pytest.mark.filterwarnings("ignore:The shares refer to the rows")
def test_an_input_of_whole_numbers_stays_whole():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"teeth": rng.integers(20, 70, 80), "b": rng.random(80)})
    fit = NeuralANOVA(options={"optimizer": "kernel"}).fit(X, (X.teeth - 44.3) ** 2 / 100 + X.b)
    assert fit.optimum("min").teeth == 44
    assert (fit.suggest(4, "min").teeth % 1 == 0).all()
