"""`NeuralANOVA`, on data as it really is."""

import pickle
import subprocess
import sys
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, experiment
from made_up import SLOPES, rows
from scipy import stats

from nanova import NeuralANOVA
from nanova.anova.hooker import fit_hooker
from nanova.fitting.config import DEFAULTS, FitConfig


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_categories_empty_cells_and_a_constant_get_their_indices(product):
    table, y = rows(200, seed=3)
    indices = product.sensitivity()
    np.testing.assert_allclose(indices["first"], [6 / 7, 0, 0, 0, 0], atol=0.03)
    np.testing.assert_allclose(indices["total"], [6 / 7, 0, 1 / 7, 1 / 7, 0], atol=0.03)
    assert not indices.loc["fixed"].any()
    # Less than the noise, with over half the rows incomplete.
    assert np.std(product.predict(table) - y) < 0.03
    assert product.sensitivity({"pair": ["kind", "v"]})["first"].item() == pytest.approx(1 / 7, abs=0.03)


def test_the_mixed_network_gives_a_constant_no_share(mixed):
    indices = mixed.sensitivity()
    np.testing.assert_allclose(indices["total"], [1, 0, 0.25], atol=0.02)
    assert indices.total["fixed"] < 1e-20
    assert mixed.sensitivity({"both": ["u", "v"]})["first"].item() == pytest.approx(1)


def test_explanations_add_up_with_inputs_missing(fitted, new):
    prediction = fitted.predict(new)
    terms = fitted.terms(new)
    shap = fitted.shap(new)
    assert list(terms.index) == list(shap.index) == list(new.index)
    assert terms.columns[0] == "mean"
    assert terms.columns[-1] == "rest"
    assert "u:v" in terms
    assert_close(shap.sum(axis=1), prediction - terms["mean"])
    assert_close(
        fitted.predict(new, max_order=1), fitted.terms(new, max_order=1).drop(columns="rest").sum(axis=1)
    )
    assert fitted.terms(new, max_order=None).rest.abs().max() < 1e-9
    assert not shap.u[new.u.isna()].any()


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_terms_and_shap_values_are_those_of_the_function(product, training_rows):
    """Under the training rows, the mean of u is not quite zero."""
    table, _ = rows(200, seed=3)
    centre = training_rows[0].u.mean()
    terms = product.terms(table)
    main = 2 * (table.u - centre)
    both = table.kind.map(SLOPES) * table.v
    exact = (0 * terms).assign(mean=100 + 2 * centre, u=main, **{"kind:v": both})
    halves = pd.DataFrame({"u": main, "fixed": 0, "kind": both / 2, "v": both / 2, "idle": 0})
    for actual, expected in ((terms, exact), (product.shap(table), halves)):
        assert np.sqrt(((actual - expected) ** 2).mean()).max() < 0.06


@pytest.mark.filterwarnings("ignore:.*is constant", "ignore:.*unexplained")
def test_hookers_terms_are_worked_out_once_when_they_are_needed(monkeypatch):
    monkeypatch.setattr("nanova.fitting.build_model.fit_hooker", counted := Mock(wraps=fit_hooker))
    table, y = rows(100)
    estimator = NeuralANOVA(fit_order=1, options={"optimizer": "lm"}).fit(table, y)
    estimator.predict(table)
    estimator.sobol()
    assert not counted.called
    table.iloc[:, 0] = 0.0
    shares = estimator.sobol(dependent=True)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(estimator)).sobol(dependent=True), shares)
    assert counted.call_count == 1
    assert shares.share["u"] > 0.9


@pytest.mark.filterwarnings("ignore:Outside the training range", "ignore:There is no column")
def test_intervals_cover_and_widen_with_what_is_missing(product):
    table, y = rows(1000, seed=4)
    y += np.random.default_rng(5).normal(0, 0.05, 1000)
    for known in (table, table.drop(columns="u")):
        low, high = product.predict_interval(known, level=0.8)
        assert 0.68 < np.mean((low < y) & (y < high)) < 0.92


def test_columns_are_matched_by_name_and_strange_values_give_no_wild_number(fitted, new):
    shuffled = new.iloc[:, ::-1].assign(extra="word").rename(columns={"u": " U"})
    np.testing.assert_array_equal(fitted.predict(shuffled), fitted.predict(new))
    with pytest.warns(UserWarning, match="no column 'v'"):
        np.testing.assert_array_equal(
            fitted.predict(new.drop(columns="v")), fitted.predict(new.assign(v=np.nan))
        )
    with pytest.warns(UserWarning, match="Outside the training range: 'u' in 30"):
        assert (
            np.abs(fitted.predict(new.assign(u=1e300, v=-np.inf)) - 100).max() < 8
        )  # A line goes on for one range.


def test_the_final_model_has_seen_every_row_and_ignores_units():
    x = np.random.default_rng(0).random((200, 2))
    y = np.exp(x[:, 0]) * x[:, 1]
    plain = NeuralANOVA().fit(x, y)
    rescaled = NeuralANOVA().fit(x * [1e-6, 1e5] + [0, 3e6], 1e8 - 1e7 * y)
    assert_close(plain.predict(x), y, 1e-5)
    # Under the training values, the mean is that over all pairs of them.
    assert plain.terms(x)["mean"][0] == pytest.approx(np.exp(x[:, 0]).mean() * x[:, 1].mean(), rel=1e-5)
    np.testing.assert_allclose(rescaled.sobol().share, plain.sobol().share, atol=1e-4)


def test_indices_refer_to_the_declared_distributions():
    rng = np.random.default_rng(0)
    x = np.c_[rng.random(200), rng.integers(3, size=200)]
    declared = {"x1": stats.beta(2, 2), "x2": stats.binom(2, 0.1)}
    first = NeuralANOVA(distributions=declared).fit(x, x.sum(axis=1)).sensitivity()["first"]
    np.testing.assert_allclose(first, np.array([0.05, 0.18]) / 0.23, atol=1e-4)


def test_a_category_with_many_levels_has_one_index():
    rng = np.random.default_rng(0)
    level = rng.integers(80, size=900)
    x = rng.normal(size=900)
    effects = rng.normal(size=80)
    estimator = NeuralANOVA(fit_order=1, categorical=["x1"], options={"optimizer.max_steps": 40})
    estimator.fit(np.c_[level, x], effects[level] + x + rng.normal(0, 0.2, 900))
    assert np.std(estimator.predict(np.c_[range(80), np.zeros(80)]) - effects) < 0.1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": "mixed"}, "'kind' is categorical"),
        ({"model": "forest"}, "Unknown model"),
        ({"options": {"optimizer.maxsteps": 3}}, "Did you mean 'optimizer.max_steps'"),
        ({"options": {"optimizer": "adam"}}, "Choices: auto, kernel, lm, waves"),
        ({"fit_order": 0}, "model.fit_order=0 is not valid"),
        ({"distributions": {"u": "normal"}}, "frozen"),
        ({"categorical": ["knd"]}, "Did you mean 'kind'"),
    ],
)
def test_a_faulty_argument_is_named(arguments, cause):
    with pytest.raises(ValueError, match=cause):
        NeuralANOVA(**arguments).fit(*rows(20))


@pytest.mark.parametrize(
    ("model", "optimizer"),
    [(model, settings.name) for model, defaults in DEFAULTS.items() for settings in defaults.optimizers],
)
def test_the_defaults_are_those_of_the_command_line(model, optimizer):
    config = FitConfig.with_options(model, {"optimizer": optimizer}).settled(is_design=True).model_dump()
    assert config == experiment(f"model={model}", f"optimizer={optimizer}").model_dump(include=set(config))


def test_the_library_leaves_jax_alone_and_loads_neither_hydra_nor_mlflow(product):
    product.save("model.nanova")
    program = """if True:
        import sys, numpy, pandas, nanova
        nanova.load("model.nanova").shap(pandas.DataFrame({"u": [0.5]}))
        x = numpy.random.default_rng(0).random((30, 2))
        nanova.NeuralANOVA(options={"optimizer.max_steps": 8}).fit(x, numpy.sin(99 * x[:, 1])).sobol()
        assert "jax" not in sys.modules
        import jax
        before = dict(jax.config.values)
        nanova.NeuralANOVA("mixed", options={"model.width": 2, "optimizer.max_steps": 1}).fit(x, x[:, 0])
        print(before == jax.config.values, {"hydra", "mlflow"} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "True set()\n"
