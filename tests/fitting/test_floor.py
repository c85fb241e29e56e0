"""An interval always holds its prediction, and a floor holds for both."""

import io

import numpy as np
import pandas as pd
import pytest
from helpers import compiled

from nanova import NeuralANOVA, load

pytestmark = pytest.mark.filterwarnings("ignore:Outside the training range", "ignore:'y' is skewed")

QUICK = {"optimizer": "kernel"}


def piled(n_rows, seed, least=0.0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((n_rows, 3)), columns=list("abc"))
    return x, least + (8 * x.a * x.b - 2 + rng.normal(0, 0.3, n_rows)).clip(0).rename("y")


@pytest.fixture(scope="module", params=[0.0, 2.5])
def least(request):
    return request.param


@pytest.fixture(scope="module")
def fit(least):
    return NeuralANOVA(options=QUICK).fit(*piled(300, 0, least))


def test_positive_targets_alone_make_no_floor():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": rng.uniform(1, 3, 200), "b": rng.random(200)})
    fit = NeuralANOVA(options=QUICK).fit(x, 10 * x.a - 8 + x.b + rng.normal(0, 0.1, 200))
    beyond = pd.DataFrame({"a": [0.0, 0.5, 0.75], "b": 0.5})
    assert (10 * beyond.a - 7.5).between(*fit.predict_interval(beyond)).all()
    assert fit.predict(beyond)[0] == pytest.approx(-7.5, abs=1)


@pytest.mark.parametrize("least", [0, 5])
def test_a_design_that_repeats_every_value_makes_no_floor(least):
    x = pd.DataFrame(np.array(np.meshgrid(*[[1.0, 2, 3, 4]] * 3)).reshape(3, -1).T, columns=list("abc"))
    assert NeuralANOVA(options=QUICK).fit(x, 5 * x.a - least).predict(x[:1].assign(a=0.9))[0] < 5 - least


def test_a_pile_of_rows_is_a_floor_for_predictions_and_intervals(fit, least):
    x, y = piled(2000, 1, least)
    fit.save("model.nanova")
    predicted = load("model.nanova").predict(x)
    low, high = fit.predict_interval(x)
    assert np.mean(predicted == least) > 0.1
    assert ((least <= low) & (low <= predicted) & (predicted <= high)).all()
    assert y.between(low, high).mean() > 0.87
    assert fit.check([{"prediction": {"min": least}}]).verdict[0] == "pass"
    assert set(fit.check(None, x, y).verdict) == {"pass"}


def test_shap_values_add_up_to_a_prediction_at_the_floor(fit):
    x = piled(200, 1)[0]
    np.testing.assert_allclose(fit.shap(x).sum(axis=1) + fit.terms(x)["mean"], fit.predict(x), atol=1e-9)


def test_c_has_the_floor(fit, nanova):
    fit.save("model.nanova")
    x, _ = piled(200, 1)
    (predict,) = compiled(nanova, "glue_predict")
    np.testing.assert_allclose(list(map(predict, np.ascontiguousarray(x))), fit.predict(x), atol=1e-9)


@pytest.mark.parametrize("kind", ["one", "log", "curve"])
@pytest.mark.parametrize("order", [(), ("--max-order", "0"), ("--max-order", "1")])
@pytest.mark.filterwarnings("ignore:.*unexplained", "ignore:'y' is zero throughout a region")
def test_the_interval_holds_a_prediction_of_any_order(kind, order, nanova):
    x, y = piled(100, 0)
    targets = pd.DataFrame(np.outer(y, [1, 2, 3])).add_prefix("s") if kind == "curve" else y
    link = "log" if kind == "log" else "identity"
    NeuralANOVA(options=QUICK, link=link, curve=kind == "curve").fit(x, targets).save("model.nanova")
    wider = 3 * piled(300, 1)[0] - 1
    wider.mask(wider > 1.8).to_csv("new.csv", index=False)
    lines = pd.read_csv(io.StringIO(nanova("predict", "model.nanova", "new.csv", *order)[1]))
    assert lines.prediction.between(lines.prediction_low, lines.prediction_high).all()


@pytest.mark.filterwarnings("ignore:.*rows are few for", "ignore:The network found nothing to explain")
def test_a_log_link_fits_a_target_that_is_zero_in_all_rows_but_one():
    x = piled(40, 0)[0]
    fit = NeuralANOVA(link="log", options=QUICK).fit(x, np.r_[2.0, np.zeros(39)])
    assert 0 < fit.predict(x).mean() < 0.5
