"""`under`: terms and indices for other conditions, held to quadrature."""

import pickle
from functools import reduce
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close
from scipy import stats
from scipy.special import roots_sh_legendre

from nanova import NeuralANOVA, NeuralANOVAClassifier, load

FROZEN = Path(__file__).parents[1] / "frozen" / "version1"


def function(X):
    return X.a * X.b / 5 + np.sin(X.c) * X.b + X.c * X.a / 40 * (X.d == "steel")


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.uniform(10, 30, 150), "b": rng.random(150), "c": rng.uniform(2, 6, 150)})
    X["d"] = rng.choice(["brass", "steel", "tin"], 150)
    return X, function(X) + rng.normal(0, 0.02, 150)


@pytest.fixture(scope="module")
def fit(rows):
    return NeuralANOVA(options={"optimizer": "kernel", "model.basis": "polynomial"}).fit(*rows)


def by_quadrature(values, masses):
    """The mean, and the first-order and total indices, of values on a grid."""
    weights = reduce(np.multiply.outer, masses)
    inputs = range(len(masses))
    centred = values - (mean := np.sum(weights * values))

    def explained(*kept):
        lost = tuple(k for k in inputs if k not in kept)
        return np.sum((weights * centred).sum(axis=lost) ** 2 / weights.sum(axis=lost)) / np.sum(
            weights * centred**2
        )

    return mean, [explained(k) for k in inputs], [1 - explained(*np.delete(inputs, k)) for k in inputs]


def panels(breaks, density):
    """Gauss's rule between the breaks."""
    nodes, weights = roots_sh_legendre(5)
    x = (breaks[:-1, None] + np.diff(breaks)[:, None] * nodes).ravel()
    masses = np.outer(np.diff(breaks), weights).ravel() * density(x)
    return x, masses / masses.sum()


def knots(fit, k, low, high):
    model = fit._model
    inner = model.inputs[k].scale.icdf(model.component.network.axes[k].basis.breaks)
    return np.union1d(inner.clip(low, high), [low, high])


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_terms_and_indices_are_those_of_quadrature(fit):
    distribution = stats.norm(20, 1.5)
    new = fit.under({"a": distribution, "b": (0.3, 0.5), "c": 4.0, "d": {"steel": 3, "tin": 1}})
    a, of_a = panels(np.union1d(knots(fit, 0, 9, 31), range(9, 31)), distribution.pdf)
    b, of_b = panels(knots(fit, 1, 0.3, 0.5), np.ones_like)
    grid = pd.MultiIndex.from_product([a, b, [4.0], ["steel", "tin"]], names=list("abcd")).to_frame(
        index=False
    )
    values = fit.predict(grid).reshape(len(a), len(b), 1, 2)
    masses = [of_a, of_b, np.ones(1), np.array([0.75, 0.25])]
    mean, first, total = by_quadrature(values, masses)
    indices = new.sensitivity().loc[list("abcd")]
    terms = new.terms(grid[: 2 * len(b) : 2])
    np.testing.assert_allclose([indices["first"], indices.total], [first, total], rtol=0, atol=1e-8)
    assert_close(terms["mean"], mean, 1e-8)
    assert_close(terms.b, np.einsum("a,abcd,d->b", of_a, values, [0.75, 0.25]) - mean, 1e-8)

    *_, true_total = by_quadrature(function(grid).to_numpy().reshape(values.shape), masses)
    width = indices.total_high - indices.total_low
    # An interval may miss, but not by its own width.
    np.testing.assert_array_less(abs(indices.total - true_total), width + 1e-9)
    np.testing.assert_array_less(width, 0.1)


@pytest.mark.parametrize("options", [{"optimizer": "lm"}, {"optimizer": "waves"}, {}])
def test_predictions_and_their_intervals_do_not_change(rows, options):
    X, y = rows
    old = NeuralANOVA(options=options).fit(X, y)
    before = old.sensitivity()
    new = old.under({"A": (12, 14), "d": "steel"})
    assert_close(new.predict(X), old.predict(X))
    assert_close(new.predict_interval(X), old.predict_interval(X), 1e-6)
    assert new.sensitivity().total_high["d"] < 1e-6 < before.total["d"]
    pd.testing.assert_frame_equal(old.sensitivity(), before)


def test_a_conditioned_model_can_be_saved_and_put_under_further_conditions(fit):
    new = fit.under({"a": (12, 14), "b": 0.1}).under({"b": (0.3, 0.5)})
    new.save("new.nanova")
    wanted = fit.under({"a": (12, 14), "b": (0.3, 0.5)}).sensitivity()
    for copy in (load("new.nanova"), pickle.loads(pickle.dumps(new))):
        pd.testing.assert_frame_equal(copy.sensitivity(), wanted, atol=1e-9)
        assert copy.effect("a").a.between(12, 14).all()


def test_a_warning_says_how_far_a_condition_goes_beyond_the_rows(fit, rows):
    assert fit.under({"a": (10, 30), "c": stats.norm(4, 0.5)}).warnings_ == fit.warnings_
    with pytest.warns(UserWarning, match=f"'a' reaches 40, which is {40 - rows[0].a.max():.3g} beyond"):
        beyond = fit.under({"a": (20, 40)})
    assert "a warning limits" in beyond._repr_html_()
    assert (within := beyond.under({"a": (10, 30)})).warnings_ == fit.warnings_
    assert "a warning limits" not in within._repr_html_()
    with pytest.warns(UserWarning, match="Nothing varies"):
        fixed = fit.under({"a": 20, "b": 0.5, "c": 3, "d": "tin"})
    assert not fixed.sensitivity().total.any()


@pytest.mark.parametrize(
    ("conditions", "cause"),
    [
        ({"e": 1}, "Unknown input 'e'"),
        ({"a": (5, 1)}, "Swap its ends"),
        ({"a": (1, 2, 3)}, "two ends"),
        ({"a": "warm"}, "cannot be 'warm'"),
        ({"a": np.nan}, "finite"),
        ({"a": stats.norm}, "frozen"),
        ({"a": 12, "A": 13}, "two conditions"),
        ({"d": "stel"}, "Did you mean 'steel'"),
        ({"d": stats.norm(0, 1)}, "categorical"),
        ({"d": []}, "at least one value"),
        (["a"], "must be a dict"),
    ],
)
def test_a_bad_condition_is_named(fit, conditions, cause):
    with pytest.raises(ValueError, match=cause):
        fit.under(conditions)


def test_a_fit_takes_a_distribution_that_is_narrower_than_its_rows(rows):
    X, y = rows
    options = {"optimizer": "kernel"}
    with pytest.warns(UserWarning, match="'b' is outside its declared distribution"):
        narrow = NeuralANOVA(distributions={"b": stats.uniform(0.3, 0.2)}, options=options).fit(X, y)
    wide = NeuralANOVA(options=options).fit(X, y)
    assert_close(narrow.predict(X), wide.predict(X))
    pd.testing.assert_frame_equal(
        narrow.sensitivity(), wide.under({"b": (0.3, 0.5)}).sensitivity(), atol=1e-6
    )


@pytest.mark.parametrize("curve", [False, True])
def test_several_targets_and_curves_take_conditions(curve):
    a, b = (x := np.random.default_rng(0).random((80, 2))).T
    y = np.transpose([a + t * b for t in range(1, 6)])
    old = NeuralANOVA(curve=curve, options={"optimizer": "kernel"}).fit(x, y)
    new = old.under({"x1": (0.1, 0.9), "x2": (0.4, 0.6)})
    assert_close(new.predict(x), old.predict(x))
    assert new.sensitivity().total["y4", "x1"] == pytest.approx(0.5, abs=0.01)
    assert new.target("y4").probability(above=2.5).value == pytest.approx(0.5, abs=0.01)
    new.report("report.html")
    assert "is uniform from 0.4 to 0.6" in Path("report.html").read_text("utf-8")


def test_a_classifier_stays_one(rows):
    X, y = rows
    old = NeuralANOVAClassifier(options={"optimizer": "kernel"}).fit(X, np.where(y > 2, "hot", "cold"))
    assert (old.under({"b": (0.8, 1)}).predict(X) == old.predict(X)).all()


@pytest.mark.filterwarnings("ignore:Outside the training range", "ignore:Unseen category")
@pytest.mark.parametrize("name", ["product_lm", "product_gibbs"])
def test_a_model_of_version_1_can_be_asked(name):
    old = load(FROZEN / f"{name}.nanova")
    x = pd.read_csv(FROZEN / "rows.csv").dropna()
    best = old.optimum("max")
    fixed = old.under({(first := best.index[0]): best[first]})
    assert fixed.optimum("max").prediction == pytest.approx(best.prediction, rel=1e-3)
    assert old.output_distribution().value["mean"] == pytest.approx(old.terms(x)["mean"].iloc[0], rel=0.01)


@pytest.mark.filterwarnings("ignore:.*input cells are empty", "ignore:.*taken not to apply there")
def test_an_input_has_no_share_where_it_does_not_apply():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"a": rng.random(250), "b": rng.random(250), "solver": rng.choice(["adam", "sgd"], 250)})
    y = X.a + np.where(X.solver == "sgd", 4 * X.b, 3)
    fit = NeuralANOVA(options={"optimizer": "kernel"}).fit(X.assign(b=X.b.where(X.solver == "sgd")), y)
    adam = fit.under({"solver": "adam"})
    sgd = fit.under({"solver": "sgd"})
    assert [conditioned.sensitivity().total["b"] for conditioned in (adam, sgd)] == pytest.approx(
        [0, 16 / 17], abs=0.02
    )
    spreads = [conditioned.output_distribution().value["sd"] for conditioned in (adam, sgd, fit)]
    assert spreads == pytest.approx([*y.groupby(X.solver).std(), y.std()], rel=0.1)
    assert np.isnan(adam.optimum("max").b)


@pytest.mark.filterwarnings("ignore:.*rows are left out", "ignore:The runs failed in a region")
def test_conditions_in_a_region_of_failed_runs_draw_a_warning(rows):
    X, y = rows
    fit = NeuralANOVA(options={"optimizer": "kernel"}).fit(X, y.mask((X.a > 24) & (X.b > 0.6)))
    with pytest.warns(UserWarning, match=r"a run under them fails with a probability of 9\d%"):
        fit.under({"a": (26, 29), "b": (0.7, 0.9)})


def test_conditions_that_part_dependent_inputs_draw_a_warning():
    a, b = np.random.default_rng(0).random((2, 300))
    fit = NeuralANOVA(options={"optimizer": "kernel"}).fit(np.c_[a, a + b / 3], a + b)
    with pytest.warns(UserWarning, match="combinations of them that no row has"):
        fit.under({"x1": (0.1, 0.3), "x2": (0.1, 1.2)})
    assert fit.under({"x1": (0.1, 0.3)}).warnings_ == fit.warnings_
    assert fit.under({"x1": (0.4, 0.5), "x2": (0.5, 0.7)}).warnings_ == fit.warnings_
