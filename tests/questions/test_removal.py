"""`without`: terms are taken out exactly, and the model says that its errors are no longer measured."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, compiled

from nanova import NeuralANOVA, NeuralANOVAClassifier, load

pytestmark = pytest.mark.filterwarnings("ignore:Taken out after the fit")

KERNEL = {"optimizer": "kernel"}


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    x = pd.DataFrame(rng.uniform(-1, 1, (250, 3)), columns=["a", "b", "c (mm)"])
    x["c (mm)"] += x.a
    return x, x.a + 2 * x.a * x.b + x["c (mm)"] * (1 + x.b / 2) + rng.normal(0, 0.05, len(x))


@pytest.fixture(scope="module")
def fit(rows):
    return NeuralANOVA(options=KERNEL).fit(*rows)


@pytest.mark.filterwarnings("ignore:Only the main effect")
def test_the_predictions_lose_exactly_the_removed_terms(fit, rows):
    x = rows[0]
    new = fit.without(["b:a", "c", ["a", "b"]])
    terms = fit.terms(x)
    assert_close(new.predict(x), fit.predict(x) - terms["a:b"] - terms["c (mm)"])
    shares = new.sobol().reindex(["a:b", "c (mm)"], fill_value=0)
    assert shares[["share", "high"]].max(axis=None) < 1e-9
    assert fit.sobol().share["a:b"] > 0.1


def test_a_missing_input_no_longer_brings_its_main_effect_back(fit, rows):
    """What `a` says of `c` must not enter through a term that is gone."""
    x = rows[0].assign(**{"c (mm)": np.nan})
    new = fit.without(["c", "a:c", "b:c", "a:b:c"])
    assert_close(new.predict(x), new.predict(rows[0]))
    assert np.abs(fit.predict(x) - fit.predict(x, missing="drop")).max() > 0.3


@pytest.mark.filterwarnings("ignore:Only the main effect")
def test_the_errors_are_marked_and_the_intervals_allow_for_the_loss(fit, rows):
    with pytest.warns(UserWarning, match="no longer measured"):
        new = fit.without(["a:b"])
    assert np.isnan([new.rmse_, new.r2_]).all()
    assert fit.r2_ > 0.99
    low, high = new.predict_interval(rows[0])
    assert np.mean((low <= rows[1]) & (rows[1] <= high)) > 0.8
    assert "RMSE" not in new._repr_html_()
    with pytest.raises(ValueError, match="no longer measured"):
        new.plot_fit()
    assert new.check([{"rmse": {"max": 10}}]).verdict.tolist() == ["undecided"]
    fresh = new.check([{"rmse": {"max": 10}}], rows[0][:20], rows[1][:20]).set_index("check").verdict
    assert fresh["rmse at most 10"] == "pass"
    assert fresh["error"] == "fail"
    assert sum("no longer measured" in text for text in new.without(["c"]).warnings_) == 1


@pytest.mark.filterwarnings("ignore:Only the main effect")
@pytest.mark.usefixtures("blank_figures")
def test_the_reduced_model_saves_reports_and_exports_like_any_other(fit, rows, nanova):
    (new := fit.without(["a:b", "c"])).save("model.nanova")
    x = rows[0][:30].mask(np.random.default_rng(0).random((30, 3)) < 0.2)
    np.testing.assert_array_equal(load("model.nanova").predict_interval(x), new.predict_interval(x))
    assert np.isnan(load("model.nanova").rmse_)
    (predict,) = compiled(nanova, "glue_predict")
    assert_close(list(map(predict, np.ascontiguousarray(x))), new.predict(x))
    assert '"a:b" was taken out' in Path("model.c").read_text()
    assert nanova("report", "model.nanova", "--out", "out")[0] == 0
    page = Path("out/report.html").read_text("utf-8")
    assert "no longer measured" in page
    assert "nan%" not in page
    assert "typical error is" not in page


@pytest.mark.filterwarnings("ignore:.*is constant")
def test_a_fit_with_a_constant_input_keeps_its_intervals(rows):
    x = rows[0].assign(same=1.0)[["same", *rows[0]]]
    NeuralANOVA(options=KERNEL).fit(x, rows[1]).without(["a:b"]).save("less.nanova")
    assert np.isfinite(load("less.nanova").predict_interval(x)).all(axis=None)


def test_an_input_that_still_interacts_is_named(fit):
    with pytest.warns(UserWarning, match=r"Only the main effect of 'c \(mm\)'"):
        fit.without(["c"])


@pytest.mark.filterwarnings("ignore:Only the main effect", "ignore:The model is no longer guaranteed")
def test_a_monotone_input_loses_its_guarantee_with_a_term_of_its_own(rows):
    fit = NeuralANOVA(options=KERNEL, monotone={"c (mm)": 1}).fit(*rows)
    trend = [{"input": "c", "trend": "increasing"}]
    assert "Guaranteed" in fit.without(["a:b"]).check(trend).detail[0]
    assert fit.without(["c"]).check(trend).verdict[0] != "pass"


@pytest.mark.filterwarnings("ignore:Outside the training range")
@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("curve", [False, True])
@pytest.mark.filterwarnings("ignore:Unlike the training rows")
def test_every_target_loses_the_removed_terms(rows, curve):
    x, y = rows
    fit = NeuralANOVA(options=KERNEL, curve=curve).fit(
        x, pd.DataFrame({f"t{n}": y + n * x.a * x.b for n in range(3)})
    )
    (new := fit.without(["a:b"])).save("model.nanova")
    assert_close(
        load("model.nanova").predict(x), fit.predict(x) - fit.terms(x)["a:b"].unstack(0).to_numpy(), 1e-3
    )
    assert new.rmse_.isna().all()
    far = x[:3] * 5
    assert_close(np.array(new.predict_interval(far))[..., 1], new.target("t1").predict_interval(far), 0.1)
    new.report("page.html")
    assert "no longer measured" in Path("page.html").read_text("utf-8")


def test_a_classifier_loses_the_removed_terms_from_its_log_odds(rows):
    x, y = rows
    fit = NeuralANOVAClassifier(options=KERNEL).fit(x, y + np.random.default_rng(0).normal(size=len(y)) > 0)
    fit.without(["a:b"]).save("model.nanova")
    assert_close(load("model.nanova").decision_function(x), fit.decision_function(x) - fit.terms(x)["a:b"])
    assert np.isnan(load("model.nanova").auc_)


@pytest.mark.parametrize(
    ("term", "message"), [("a:d", "Unknown input 'd'"), ("a:a", "different"), ("", "Choices")]
)
def test_a_wrong_term_gets_a_message(fit, term, message):
    with pytest.raises(ValueError, match=message):
        fit.without([term])
