"""Counts, skewed targets and two classes: from the fit to its explanations and exports."""

import io
import pickle
from pathlib import Path

import mlflow
import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, compiled
from scipy.special import expit
from sklearn.metrics import log_loss, roc_auc_score
from table_files import codes

from nanova import NeuralANOVA, NeuralANOVAClassifier, decompose, load
from nanova.base.errors import InputError
from nanova.data.links import LOGIT
from nanova.data.rows import Rows
from nanova.fitting.metrics import link_scores
from nanova.runs.serving import save_pyfunc

pytestmark = pytest.mark.filterwarnings("ignore:.*unexplained", "ignore:Outside the training range")

SHORT = {"optimizer.max_steps": 40}


def inputs(n_rows, seed=0):
    """c follows b, and does nothing itself."""
    a, b, c, kind = (rng := np.random.default_rng(seed)).random((4, n_rows))
    return pd.DataFrame(
        {"a": a, "b": b, "c": b + 0.5 * c, "kind": np.where(kind < 0.1, "rare", "usual")}
    ), rng


def linear(x):
    return 4 * (x.a - 0.5) + 1.5 * np.sin(6 * x.b) + 1.5 * (x.kind == "rare")


@pytest.fixture(scope="module")
def counts():
    x, rng = inputs(1200)
    return NeuralANOVA(link="log", options=SHORT).fit(x, rng.poisson(np.exp(linear(x))))


@pytest.fixture(scope="module")
def classes():
    x, rng = inputs(1500)
    labels = pd.Series(np.where(rng.random(len(x)) < expit(linear(x)), "pass", "fail"), name="result")
    return NeuralANOVAClassifier(options=SHORT).fit(x, labels)


def test_the_scores_are_scikit_learns():
    rng = np.random.default_rng(0)
    p, weight = rng.uniform(0.1, 0.9, 200).round(1), rng.random(200)
    rows = Rows.from_arrays(p[:, None], y := 1.0 * (rng.random(200) < p), weight)
    scores = link_scores(LOGIT, rows, p, rows)
    assert scores["auc"] == pytest.approx(roc_auc_score(y, p, sample_weight=weight))
    assert scores["log_loss"] == pytest.approx(log_loss(y, p, sample_weight=weight))


@pytest.mark.parametrize("optimizer", ["lm", "waves", "kernel"])
@pytest.mark.parametrize("link", ["log", "logit"])
def test_every_trainer_finds_the_mean(link, optimizer):
    x, rng = inputs(1200)
    mean = np.exp(linear(x)) if link == "log" else expit(linear(x))
    y = rng.poisson(mean) if link == "log" else rng.random(len(x)) < mean
    predicted = NeuralANOVA(link=link, options=SHORT | {"optimizer": optimizer}).fit(x, y).predict(x)
    assert predicted.mean() == pytest.approx(y.mean(), rel=0.03)
    assert np.corrcoef(predicted, mean)[0, 1] > 0.97


def test_a_product_of_powers_is_additive_under_the_log_link():
    x = np.random.default_rng(0).uniform(1, 3, (200, 2))
    fit = NeuralANOVA(link="log").fit(x, y := 1e-9 * x[:, 0] ** 6 / x[:, 1] ** 3)
    np.testing.assert_allclose(fit.predict(x), y, rtol=1e-3)
    assert fit.sobol().share["x1:x2"] < 1e-6


def test_the_log_link_predicts_the_mean_of_skewed_noise_and_not_its_median():
    x, rng = inputs(2000)
    fit = NeuralANOVA(link="log", options=SHORT).fit(x, np.exp(linear(x) + rng.normal(size=len(x))))
    assert np.median(fit.predict(x) / np.exp(linear(x) + 1 / 2)) == pytest.approx(1, abs=0.1)


@pytest.mark.parametrize("lost", [["a"], ["b"], ["kind"], ["a", "b", "c", "kind"]])
def test_a_missing_input_leaves_the_mean_and_the_intervals_right(counts, classes, lost):
    x, rng = inputs(1200)[0], np.random.default_rng(1)
    y, lacking = rng.poisson(np.exp(linear(x))), x.drop(columns=lost).reindex(columns=x.columns)
    assert counts.predict(lacking).mean() == pytest.approx(counts.predict(x).mean(), rel=0.07)
    assert_close(classes.predict_proba(lacking).mean(axis=0), classes.predict_proba(x).mean(axis=0), 0.03)
    low, high = counts.predict_interval(lacking)
    assert low.min() >= 0
    assert 0.85 < np.mean((low <= y) & (y <= high)) < 0.99


def test_terms_and_shap_values_add_up_on_the_links_scale(counts, classes):
    complete, rng = inputs(40, seed=1)
    x = complete.mask(rng.random(complete.shape) < 0.2)
    for fit, on_link_scale in (
        (counts, lambda x: np.log(counts.predict(x))),
        (classes, classes.decision_function),
    ):
        terms = fit.terms(complete, max_order=4).drop(
            columns="rest"
        )  # The remainder would make any terms add up.
        assert_close(terms.sum(axis=1), on_link_scale(complete))
        known = {name: x[name.split(":")].notna().all(axis=1) for name in terms.columns[1:]}
        known_terms = terms.where(pd.DataFrame(known).assign(mean=True), 0)
        expected = known_terms.assign(rest=on_link_scale(x) - known_terms.sum(axis=1))
        assert_close(fit.terms(x, max_order=4).to_numpy(), expected.to_numpy())
        assert_close(fit.shap(x).sum(axis=1), on_link_scale(x) - terms["mean"])
        assert fit.sensitivity()["first"]["a"] == pytest.approx(0.5, abs=0.08)
    tables = classes.terms(x), classes.shap(x), classes.sobol(), classes.sensitivity(), classes.effect("a")
    assert {table.columns.name for table in tables} == {"log-odds scale"}


def test_a_classifier_bounds_its_probabilities(classes):
    x, _ = inputs(500, seed=1)
    low, high = classes.predict_interval(x)
    truth = expit(linear(x))
    probability = classes.predict_proba(x)[:, 1]
    assert ((low > 0) & (low < probability) & (probability < high) & (high < 1)).all()
    assert np.mean((low <= truth) & (truth <= high)) > 0.8
    assert np.mean(high - low) < 0.2
    assert list(classes.predict(x)) == list(np.where(probability > 0.5, "pass", "fail"))


def test_every_figure_names_the_scale(classes):
    row = inputs(1)[0]
    for figure in (
        classes.plot_indices(),
        classes.plot_effects(),
        classes.plot_pairs(),
        classes.plot_row(row),
    ):
        assert "log-odds" in figure.get_suptitle() + figure.axes[0].get_xlabel()
    assert "Calibration" in classes.plot_fit().get_suptitle()


@pytest.mark.parametrize("labels", [[False, True], [-1, 7], ["10", "9"]])
def test_a_saved_classifier_keeps_its_labels(labels):
    x, _ = inputs(60)
    fit = NeuralANOVAClassifier(fit_order=1, options={"optimizer": "lm"})
    fit.fit(x, np.array(labels)[1 * (x.a > 0.5)]).save("model.nanova")
    for again in (load("model.nanova"), pickle.loads(pickle.dumps(fit))):
        assert again.classes_.tolist() == labels
        np.testing.assert_array_equal(again.predict_proba(x), fit.predict_proba(x))


@pytest.mark.parametrize("name", ["counts", "classes"])
def test_c_and_mlflow_agree_with_python(name, request, nanova):
    (fit := request.getfixturevalue(name)).save("model.nanova")
    assert fit._model.component.input_mixture
    x, rng = inputs(200, seed=1)
    x = x.mask(rng.random(x.shape) < 0.3)
    wanted = fit.predict(x) if name == "counts" else fit.predict_proba(x)[:, 1]
    (predict,) = compiled(nanova, "glue_predict")
    codes = x.assign(kind=x.kind.map({"rare": 0, "usual": 1}))
    np.testing.assert_allclose(list(map(predict, np.ascontiguousarray(codes, float))), wanted, rtol=1e-9)
    save_pyfunc(Path("model.nanova"), Path("served"))
    np.testing.assert_allclose(mlflow.pyfunc.load_model("served").predict(x), wanted)


@pytest.mark.usefixtures("blank_figures")
def test_two_words_take_the_logit_from_the_command_line(nanova):
    x, rng = inputs(400)
    x.assign(result=np.where(rng.random(400) < expit(linear(x)), "pass", "fail")).to_csv(
        "runs.csv", index=False
    )
    status, out, _ = nanova(
        "fit", "runs.csv", "optimizer=kernel", "--target", "result", "--out", "run", "--no-tracking"
    )
    page = Path("run/report.html").read_text("utf-8")
    assert status == 0
    assert all(
        words in text for text in (out, page) for words in ("log loss", "AUC", "log-odds of result = pass")
    )
    assert "Calibration" in page
    for table in ("terms", "inputs", "orders", "figures/main_effects"):
        assert set(pd.read_csv(f"run/{table}.csv").scale) == {"log-odds"}
    lines = pd.read_csv(io.StringIO(nanova("predict", "run", "runs.csv", "--explain")[1]))
    assert_close(lines.prediction, load("run/model.nanova").predict_proba(x)[:, 1])
    assert_close(expit(lines.loc[:, "mean":"rest"].sum(axis=1)), lines.prediction)


def test_a_number_keeps_its_scale_with_a_notice_where_a_link_would_suit():
    x, rng = inputs(500)
    estimator = NeuralANOVA(fit_order=1, options={"optimizer": "kernel"})
    with pytest.warns(UserWarning, match="--link logit"):
        estimator.fit(x, 1 * (rng.random(500) < expit(linear(x))))
    with pytest.warns(UserWarning, match="--link log "):
        estimator.fit(x, rng.poisson(np.exp(linear(x))))
    estimator.fit(x, 10 + linear(x) + rng.normal(size=500))
    assert not codes(estimator._model) & {"two_valued_target", "skewed_target"}


def test_classes_by_chance_are_not_explained():
    x, rng = inputs(400)
    with pytest.warns(UserWarning, match="nothing to explain"):
        fit = NeuralANOVAClassifier(options=SHORT).fit(x, np.sort(rng.random(400) < 0.3))
    assert [warning.code for warning in fit._model.diagnostics] == ["nothing_explained"]


@pytest.mark.parametrize(
    ("estimator", "y", "cause"),
    [
        (NeuralANOVAClassifier(), ["a", "b", "c"] * 10, "3 classes: 'a', 'b', 'c'"),
        (NeuralANOVA(), ["a", "b", "c"] * 10, "3 classes"),
        (NeuralANOVA(link="logit"), np.linspace(0, 1, 30), "30 classes"),
        (NeuralANOVAClassifier(), ["a"] * 30, "only one class"),
        (NeuralANOVA(link="log"), np.arange(30) - 1, "Row 0.*negative"),
        (NeuralANOVA(link="lg"), np.arange(30), "Did you mean 'log'"),
        (NeuralANOVA("mixed", link="log"), np.arange(30), "needs model=product"),
        (
            NeuralANOVA(link="log", options={"model.tails": "student"}),
            np.arange(30),
            "does not go with a link",
        ),
    ],
)
def test_a_target_that_does_not_suit_its_link_is_refused(estimator, y, cause):
    with pytest.raises(InputError, match=cause):
        estimator.fit(np.random.default_rng(0).random((30, 2)), y)


@pytest.mark.filterwarnings("ignore:Unlike the training rows")
def test_decompose_explains_the_probabilities(classes):
    x, _ = inputs(300, seed=1)
    clone = decompose(classes, x, max_evaluations=300)
    assert np.std(clone.predict(x) - classes.predict_proba(x)[:, 1]) < 0.03


@pytest.mark.parametrize("spread", [1.0, 2.0])
def test_very_skewed_noise_neither_overflows_nor_loses_the_total(spread):
    x = (rng := np.random.default_rng(5)).random((400, 3))
    y = np.exp(2 * x[:, 0] + 2 * x[:, 1] + rng.normal(0, spread, 400))
    fit = NeuralANOVA(link="log", options={"optimizer": "lm"}).fit(x, y)
    assert fit.predict(x).mean() == pytest.approx(y.mean())


def test_a_single_event_is_not_explained():
    x = np.random.default_rng(0).random((130, 3))
    with pytest.warns(UserWarning, match="nothing to explain"):
        fit = NeuralANOVA(link="log", options={"optimizer": "kernel"}).fit(x, 3 * (np.arange(130) == 7))
    assert fit.rmse_ < 0.3


def test_a_stretch_of_zeros_is_named_and_keeps_the_intervals_sane():
    x, rng = inputs(200)
    y = rng.poisson(20 * (1 + x.b) * (x.a > 0.6))
    with pytest.warns(UserWarning, match="zero throughout a region"):
        fit = NeuralANOVA(link="log", options=SHORT).fit(x, y)
    assert np.quantile(fit.predict_interval(inputs(1000, seed=1)[0])[1], 0.98) < 3 * y.max()


@pytest.mark.filterwarnings("ignore:The rarer class")
def test_held_out_rows_of_one_class_give_no_auc_and_no_verdict():
    x, _ = inputs(100)
    x = x.assign(a=np.r_[x.a[:50], np.full(50, 0.9)])  # The later half is held out.
    with pytest.warns(UserWarning, match="all have the same target"):
        fit = NeuralANOVAClassifier(validation="time", options={"optimizer": "kernel"}).fit(x, x.a > 0.5)
    assert np.isnan(fit.auc_)
    assert "no AUC" in fit._repr_html_()
    assert "too few to judge" in fit._repr_html_()
    assert "nothing_explained" not in codes(fit._model)


@pytest.mark.filterwarnings("ignore:.*rows are left out", "ignore:The runs failed in a region")
def test_the_regressors_score_counts_the_second_class_as_one_and_skips_blanks():
    x, _ = inputs(80)
    y = (1.0 + (x.a > 0.5)).mask(x.b < 0.1)
    assert NeuralANOVA(link="logit", options={"optimizer": "kernel"}).fit(x, y).score(x, y) > 0.7
