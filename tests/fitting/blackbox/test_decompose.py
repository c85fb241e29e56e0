"""`decompose`, on functions and on other libraries' models."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.linear_model import LinearRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

from nanova import decompose, load

UNIT_SQUARE = {"a": stats.uniform(), "b": stats.uniform()}


class Counted:
    def __init__(self, function):
        self.function = function
        self.n_rows = 0

    def __call__(self, x):
        self.n_rows += len(x)
        return self.function(x)


@pytest.mark.parametrize(
    "where",
    [
        {"X": np.array(list(product(range(-10, 11), repeat=2)))},
        {"distributions": dict.fromkeys(["x1", "x2"], stats.randint(-10, 11))},
    ],
    ids=["rows", "distributions"],
)
def test_the_lectures_example(where):
    clone = decompose(lambda x: 2 + x[:, 0] ** 2 - x[:, 1] ** 2 + x[:, 0] * x[:, 1], **where)
    np.testing.assert_allclose(clone.terms([[5, 10]]), [[2, -35 / 3, -190 / 3, 50, 0]], atol=1e-6)


def test_ishigami_from_300_evaluations():
    f = Counted(lambda x: np.sin(x[:, 0]) * (1 + 0.1 * x[:, 2] ** 4) + 7 * np.sin(x[:, 1]) ** 2)
    clone = decompose(
        f, distributions=dict.fromkeys("abc", stats.uniform(-np.pi, 2 * np.pi)), max_evaluations=300
    )
    exact = [[0.313905, 0.557589], [0.442411, 0.442411], [0, 0.243684]]
    np.testing.assert_allclose(clone.sensitivity()[["first", "total"]], exact, atol=1e-4)
    assert f.n_rows == 300
    assert clone.n_evaluations_ == 300
    assert clone.n_failed_ == 0
    assert clone.fidelity_ > 1 - 1e-6


def test_boosted_trees_have_their_partial_dependence_as_main_effects():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(400, 3)) + rng.normal(size=(400, 1))
    model = HistGradientBoostingRegressor(max_iter=30).fit(x, x[:, 0] * x[:, 1] + np.sin(x[:, 2]))
    clone = decompose(model, x, max_evaluations=1500)
    shuffled = rng.permuted(x.repeat(5, axis=0), axis=0)
    for k in range(3):
        partial = [model.predict(np.where(np.arange(3) == k, row, shuffled)).mean() for row in x[:60]]
        gap = clone.terms(x[:60])[f"x{k + 1}"] - (partial - model.predict(shuffled).mean())
        assert np.sqrt(np.mean(gap**2)) < clone.rmse_ < 0.3 * model.predict(shuffled).std()
    assert clone.terms(x, dependent=True)["mean"][0] == pytest.approx(model.predict(x).mean(), abs=0.05)


def test_a_model_gets_a_table_like_its_own():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"kind": pd.Categorical(["p"] * 30 + ["q"] * 10), "n": rng.integers(9, size=40)})
    encoder = make_column_transformer((OneHotEncoder(), ["kind"]), remainder="passthrough")
    model = make_pipeline(encoder, LinearRegression()).fit(table, table.n + 4 * (table.kind == "q"))
    decompose(model, table, max_evaluations=200).save("clone.nanova")
    first = load("clone.nanova").sensitivity()["first"]
    assert first["kind"] == pytest.approx(3 / (3 + table.n.var(ddof=0)), abs=1e-6)


def test_a_rare_level_is_evaluated_and_inputs_keep_their_order():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({1: ["1"] * 2997 + ["3+"] * 3, 0: rng.random(3000)})
    clone = decompose(lambda x: (100 * (x[:, 0] == "3+") + x[:, 1]).tolist(), table, max_evaluations=200)
    np.testing.assert_allclose(clone.predict(table), 100 * (table[1] == "3+") + table[0], atol=1e-3)
    swapped = decompose(
        lambda x: x[:, 0], distributions=dict.fromkeys(["x2", "x1"], stats.uniform()), max_evaluations=200
    )
    assert swapped.sensitivity().total["x1"] == pytest.approx(1)


def fails_with_nan(x):
    return [None if a > 0.95 else np.nan if a > 0.9 else a + b for a, b in x]


def fails_with_an_error(x):
    if (x[:, 0] > 0.9).any():
        raise ArithmeticError("no convergence")
    return x.sum(axis=1)


@pytest.mark.parametrize("function", [fails_with_nan, fails_with_an_error])
def test_failed_evaluations_are_counted_within_the_cap(function):
    with pytest.warns(UserWarning, match="f failed at .* of 200 evaluations"):
        clone = decompose(f := Counted(function), distributions=UNIT_SQUARE, max_evaluations=200)
    assert f.n_rows == 200
    assert clone.n_failed_ == pytest.approx(20, abs=5)
    np.testing.assert_allclose(clone.sensitivity()["first"], 0.5, atol=0.01)


def test_poor_fidelity_is_a_warning():
    with pytest.warns(UserWarning, match="fidelity is poor"):
        clone = decompose(
            lambda x: np.sin(1e4 * x.prod(axis=1)), distributions=UNIT_SQUARE, max_evaluations=100
        )
    assert clone.fidelity_ < 0.5


@pytest.mark.parametrize(
    ("f", "arguments", "cause"),
    [
        (np.sum, {}, "Give X or distributions"),
        (np.sum, {"X": np.ones(5)}, "X must be a table"),
        (np.sum, {"X": [[1, np.inf]]}, "'x2' of X holds an infinite value"),
        ("model", {"distributions": UNIT_SQUARE}, "must be a function"),
        (np.sum, {"distributions": UNIT_SQUARE}, "one number for each row"),
        (np.sum, {"distributions": UNIT_SQUARE, "max_evaluations": 5}, "from 20 up"),
        (lambda x: x[:, 2], {"distributions": UNIT_SQUARE}, "IndexError: index 2"),
        (lambda x: 0 * x[:, 0], {"distributions": UNIT_SQUARE}, "is constant"),
    ],
)
def test_a_faulty_argument_is_named(f, arguments, cause):
    with pytest.raises(ValueError, match=cause):
        decompose(f, **arguments)


def gappy_rows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.random((600, 3)), columns=list("abc"))
    is_blank = rng.random(600) < 0.8
    return x.assign(a=x.a.mask(is_blank)), np.where(is_blank, 3 * x.b, x.a - x.b) + x.c


def test_the_surrogate_learns_what_a_model_does_with_blanks():
    x, y = gappy_rows()
    trees = HistGradientBoostingRegressor(max_iter=60, random_state=0).fit(x, y)
    assert decompose(trees, x, max_evaluations=600).score(x, trees.predict(x)) > 0.97


@pytest.mark.parametrize("f", [lambda x: x.sum(axis=1), lambda x: np.asarray_chkfinite(x).sum(axis=1)])
def test_a_function_that_fails_on_blanks_is_given_none(f):
    with pytest.warns(UserWarning, match="f fails on them"):
        clone = decompose(f, gappy_rows()[0], max_evaluations=200)
    assert clone.n_failed_ == 0
    assert clone.n_evaluations_ == 200
    assert clone.fidelity_ > 0.999


def test_the_fidelity_on_the_rows_of_x_counts():
    """The function is rough only where the rows lie, which independent inputs seldom reach."""
    rng = np.random.default_rng(0)
    x = rng.random((600, 1)) + rng.normal(0, 0.002, (600, 3))
    with pytest.warns(UserWarning, match="on rows of X"):
        clone = decompose(
            lambda x: 9 * (x[:, 0] - x[:, 1]) + np.sin(999 * x[:, 2]) * (np.ptp(x, axis=1) < 0.02),
            x,
            max_evaluations=400,
        )
    assert clone.fidelity_ < 0.5
