"""The library: `NeuralANOVA`, on data as it really is, and its model file."""

import json
import pickle
import re
import subprocess
import sys
import warnings
import zipfile
from pathlib import Path
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, experiment
from made_up import SHORT, SLOPES, rows
from scipy import stats
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted

from nanova import NeuralANOVA, NeuralANOVAClassifier, load
from nanova.anova.hooker import fit_hooker
from nanova.fitting.config import DEFAULTS, FitConfig

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

SMALL_MIXED = {"model.hidden_layers": 1, "model.width": 12, "model.n_starts": 1, "optimizer.max_steps": 40}


def training_rows():
    table, y = rows(400)
    rng = np.random.default_rng(1)
    holes = table.mask(rng.random(table.shape) < 0.15)
    return holes, y + rng.normal(0, 0.05, 400)


@pytest.fixture(scope="module")
def product():
    return NeuralANOVA(options=SHORT).fit(*training_rows())


@pytest.fixture(scope="module")
def mixed():
    table, _ = rows(300)
    table = table[["u", "fixed", "v"]]
    estimator = NeuralANOVA(
        "mixed", distributions={"u": stats.truncnorm(-0.5, 0.5, scale=2)}, options=SMALL_MIXED
    )
    return estimator.fit(table, 100 + table.u + table.u * table.v)


@pytest.fixture(params=["product", "mixed"])
def fitted(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def new():
    table = rows(30, seed=2)[0].set_axis(range(100, 130))
    table.loc[100:104, "u"], table.loc[103:108, "v"] = np.nan, np.nan
    return table


def test_categories_empty_cells_and_a_constant_get_their_indices(product):
    (table, y), indices = rows(200, seed=3), product.sensitivity()
    np.testing.assert_allclose(indices["first"], [6 / 7, 0, 0, 0, 0], atol=0.03)
    np.testing.assert_allclose(indices["total"], [6 / 7, 0, 1 / 7, 1 / 7, 0], atol=0.03)
    assert not indices.loc["fixed"].any()
    assert (
        np.std(product.predict(table) - y) < 0.03
    )  # Less than the noise, with over half the rows incomplete.
    assert product.sensitivity({"pair": ["kind", "v"]})["first"].item() == pytest.approx(1 / 7, abs=0.03)


def test_the_mixed_network_gives_a_constant_no_share(mixed):
    indices = mixed.sensitivity()
    np.testing.assert_allclose(indices["total"], [1, 0, 0.25], atol=0.02)
    assert indices.total["fixed"] < 1e-20
    assert mixed.sensitivity({"both": ["u", "v"]})["first"].item() == pytest.approx(1)


def test_explanations_add_up_with_inputs_missing(fitted, new):
    prediction, terms, shap = fitted.predict(new), fitted.terms(new), fitted.shap(new)
    assert list(terms.index) == list(shap.index) == list(new.index)
    assert (terms.columns[0], terms.columns[-1], "u:v" in terms) == ("mean", "rest", True)
    assert_close(shap.sum(axis=1), prediction - terms["mean"])
    assert_close(
        fitted.predict(new, max_order=1), fitted.terms(new, max_order=1).drop(columns="rest").sum(axis=1)
    )
    assert fitted.terms(new, max_order=None).rest.abs().max() < 1e-9
    assert not shap.u[new.u.isna()].any()


def test_terms_and_shap_values_are_those_of_the_function(product):
    """Under the training rows, the mean of u is not quite zero."""
    (table, _), centre = rows(200, seed=3), training_rows()[0].u.mean()
    terms, main, both = product.terms(table), 2 * (table.u - centre), table.kind.map(SLOPES) * table.v
    exact = (0 * terms).assign(mean=100 + 2 * centre, u=main, **{"kind:v": both})
    halves = pd.DataFrame({"u": main, "fixed": 0, "kind": both / 2, "v": both / 2, "idle": 0})
    for found, expected in ((terms, exact), (product.shap(table), halves)):
        assert np.sqrt(((found - expected) ** 2).mean()).max() < 0.06


def test_a_fit_that_raises_leaves_the_estimator_as_it_was(monkeypatch):
    (table, y), estimator = rows(60), clone(QUICK["product"])
    with pytest.raises(ValueError, match="is constant"):
        estimator.fit(table, 0 * y)
    with pytest.raises(NotFittedError):
        check_is_fitted(estimator)

    before = dict(vars(estimator.fit(table, y)))
    with pytest.raises(ValueError, match="is constant"):
        estimator.fit(np.eye(60, 2), 0 * y)
    with warnings.catch_warnings(action="error"), pytest.raises(UserWarning):
        estimator.fit(table[["u", "fixed"]], y)
    monkeypatch.setattr("nanova.fitting.build_model.evaluate", Mock(side_effect=KeyboardInterrupt))
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(table[["u", "v"]], y)
    assert vars(estimator).keys() == before.keys()
    assert all(vars(estimator)[name] is value for name, value in before.items())


def test_hookers_terms_are_worked_out_once_when_they_are_needed(monkeypatch):
    monkeypatch.setattr("nanova.fitting.build_model.fit_hooker", counted := Mock(wraps=fit_hooker))
    table, y = rows(100)
    estimator = clone(QUICK["product"]).fit(table, y)
    estimator.predict(table), estimator.sobol()
    assert not counted.called
    table.iloc[:, 0] = 0.0
    shares = estimator.sobol(dependent=True)
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(estimator)).sobol(dependent=True), shares)
    assert (counted.call_count, shares.share["u"] > 0.9) == (1, True)


def test_a_pickle_names_no_internal_class(fitted, new):
    content = pickle.dumps(fitted)
    assert set(re.findall(rb"nanova\.(?!json)[\w.]+", content)) == {b"nanova.estimator"}
    again = pickle.loads(content)
    np.testing.assert_array_equal(again.predict_interval(new), fitted.predict_interval(new))
    assert (again.warnings_, again.options) == (fitted.warnings_, fitted.options)


def test_intervals_cover_and_widen_with_what_is_missing(product):
    table, y = rows(1000, seed=4)
    y += np.random.default_rng(5).normal(0, 0.05, 1000)
    for given in (table, table.drop(columns="u")):
        low, high = product.predict_interval(given, level=0.8)
        assert 0.68 < np.mean((low < y) & (y < high)) < 0.92


def test_columns_are_matched_by_name_and_strange_values_give_no_wild_number(fitted, new):
    shuffled = new.iloc[:, ::-1].assign(extra="word").rename(columns={"u": " U"})
    np.testing.assert_array_equal(fitted.predict(shuffled), fitted.predict(new))
    with pytest.warns(UserWarning, match="no column 'v'"):
        np.testing.assert_array_equal(
            fitted.predict(new.drop(columns="v")), fitted.predict(new.assign(v=np.nan))
        )
    with pytest.warns(UserWarning, match="Outside the training range: 'u' in 30"):
        assert np.abs(fitted.predict(new.assign(u=1e300, v=-np.inf)) - 100).max() < 4


def test_a_load_is_the_same_to_the_bit(fitted, new):
    fitted.save("model.nanova")
    loaded = load("model.nanova")
    for method in ("predict", "predict_interval", "terms", "shap"):
        np.testing.assert_array_equal(getattr(loaded, method)(new), getattr(fitted, method)(new))
    pd.testing.assert_frame_equal(loaded.sobol(), fitted.sobol())
    assert (loaded.model, loaded.rmse_) == (fitted.model, fitted.rmse_)
    settings = FitConfig.with_options(loaded.model, loaded.options)
    assert settings == FitConfig.with_options(fitted.model, fitted.options)


def test_the_file_holds_no_pickle_and_no_rows(product):
    product.save("model.nanova")
    table, _ = rows(400)
    u = (table.u - table.u.min()) / np.ptp(table.u)
    with np.load("model.nanova", allow_pickle=False) as archive:
        for name in set(archive) - {"nanova.json"}:
            assert 400 not in archive[name].shape
            assert np.isin(u.round(9), archive[name].round(9)).mean() < 0.1


def test_a_truncated_foreign_or_newer_file_is_refused_by_name(product):
    product.save("model.nanova")
    content = Path("model.nanova").read_bytes()
    Path("cut").write_bytes(content[:-100])
    Path("flipped").write_bytes(content[:20_000] + b"?" * 64 + content[20_064:])
    np.savez("foreign.npz", x=np.ones(3))
    with zipfile.ZipFile("newer", "w") as archive:
        archive.writestr("nanova.json", json.dumps({"format": "nanova", "version": 4}))
    with Path("vast").open("wb") as file:
        file.write(content)
        file.truncate(3 * 10**9)  # It takes no room on the disk.
    with pytest.raises(ValueError, match=r"vast has 3\.0 GB"):
        load("vast")
    causes = {"cut": "truncated", "flipped": "damaged", "foreign.npz": "not a nanova", "newer": "version 4"}
    for name, cause in causes.items():
        with pytest.raises(ValueError, match=f"{name} is .*{cause}"):
            load(name)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (
            lambda document: document["components"][0]["network"]["weights"].pop("offset"),
            "components: network: weights: offset: it is absent",
        ),
        (
            lambda document: document["spaces"][0]["inputs"][0].update(low="1"),
            "spaces: inputs: low: str in place of float",
        ),
        (
            lambda document: document["spaces"][0]["inputs"].pop(),
            "it names [0-9]+ inputs, and its network has",
        ),
        (lambda document: document["components"][0]["network"]["weights"]["additive"].pop(), ""),
        (
            lambda document: document["components"][0]["network"].update(kind="forest"),
            "components: network: 'forest' is no known kind",
        ),
    ],
)
def test_a_document_that_breaks_the_schema_is_refused_with_the_key(damage, cause, product):
    product.save("model.nanova")
    with zipfile.ZipFile("model.nanova") as whole, zipfile.ZipFile("broken", "w") as broken:
        damage(document := json.loads(whole.read("nanova.json")))
        for name in whole.namelist():
            broken.writestr(name, json.dumps(document) if name == "nanova.json" else whole.read(name))
    with pytest.raises(ValueError, match=f"damaged .{cause}"):
        load("broken")


def test_the_delivered_model_has_seen_every_row_and_ignores_units():
    x = np.random.default_rng(0).random((200, 2))
    y = np.exp(x[:, 0]) * x[:, 1]
    plain, rescaled = NeuralANOVA().fit(x, y), NeuralANOVA().fit(x * [1e-6, 1e5] + [0, 3e6], 1e8 - 1e7 * y)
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
    level, x, effects = rng.integers(80, size=900), rng.normal(size=900), rng.normal(size=80)
    estimator = NeuralANOVA(fit_order=1, categorical=["x1"], options={"optimizer.max_steps": 40})
    estimator.fit(np.c_[level, x], effects[level] + x + rng.normal(0, 0.2, 900))
    assert np.std(estimator.predict(np.c_[range(80), np.zeros(80)]) - effects) < 0.1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"model": "mixed"}, "'kind' is categorical"),
        ({"model": "forest"}, "Unknown model"),
        ({"options": {"optimizer.maxsteps": 3}}, "Did you mean 'optimizer.max_steps'"),
        ({"options": {"optimizer": "adam"}}, "Choices: auto, gibbs, kernel, lm"),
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
    recipe = FitConfig.with_options(model, {"optimizer": optimizer}).model_dump()
    assert recipe == experiment(f"model={model}", f"optimizer={optimizer}").model_dump(include=set(recipe))


QUICK = {
    "product": NeuralANOVA(fit_order=1, options={"optimizer": "lm"}),
    "mixed": NeuralANOVA("mixed", options=SMALL_MIXED | {"model.width": 8, "optimizer.max_steps": 15}),
    "classifier": NeuralANOVAClassifier(fit_order=1, options={"optimizer": "kernel"}),
}


@pytest.mark.parametrize("model", QUICK)
def test_scikit_learns_checks_pass(model, monkeypatch):
    monkeypatch.setattr("nanova.fitting.error_tables._FEW_INPUTS", 1)  # Or 10 inputs have 1,024 integrals.
    too_wide = {"check_sample_weight_equivalence_on_dense_data": "It has 30 inputs, and mixed takes 10."}
    checks = check_estimator(
        QUICK[model], on_skip=None, expected_failed_checks=too_wide if model == "mixed" else None
    )
    assert sum(check["status"] == "passed" for check in checks) > 45


def test_it_works_in_a_pipeline_under_cross_validation():
    x = np.random.default_rng(0).random((100, 2))
    scores = cross_val_score(
        make_pipeline(StandardScaler(), QUICK["product"]), x, x[:, 0] ** 2 + x[:, 1], cv=2
    )
    assert scores.min() > 0.99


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


@pytest.mark.parametrize(
    ("declared", "tolerance"),
    [
        (stats.norm(0.5, 0.1), 1e-12),
        (stats.Normal(mu=0.5, sigma=0.1), 0.01),
        (stats.Uniform(a=0.2, b=0.4), 0.01),
    ],
)
def test_a_loaded_model_is_fitted_again_with_its_distributions(declared, tolerance):
    x = pd.DataFrame(np.random.default_rng(0).random((60, 2)), columns=["a", "b"])
    fit = NeuralANOVA(fit_order=1, distributions={"a": declared}, validation="time").fit(x, 5 * x.a + x.b)
    fit.save("model.nanova")
    again = clone(load("model.nanova"))
    assert list(again.distributions) == ["a"]
    assert again.validation == "time"
    np.testing.assert_allclose(
        again.fit(x, 5 * x.a + x.b).sensitivity().total, fit.sensitivity().total, atol=tolerance
    )
