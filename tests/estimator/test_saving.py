"""An estimator that is saved or pickled comes back the same."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest
from made_up import rows
from scipy import stats
from sklearn.base import clone

from nanova import NeuralANOVA, load
from nanova.fitting.config import FitConfig


def test_a_pickle_names_no_internal_class(fitted, new):
    content = pickle.dumps(fitted)
    assert set(re.findall(rb"nanova\.(?!json)[\w.]+", content)) == {b"nanova.estimator"}
    again = pickle.loads(content)
    np.testing.assert_array_equal(again.predict_interval(new), fitted.predict_interval(new))
    assert again.warnings_ == fitted.warnings_
    assert again.options == fitted.options


def test_a_load_is_the_same_to_the_bit(fitted, new):
    fitted.save("model.nanova")
    loaded = load("model.nanova")
    for method in ("predict", "predict_interval", "terms", "shap"):
        np.testing.assert_array_equal(getattr(loaded, method)(new), getattr(fitted, method)(new))
    pd.testing.assert_frame_equal(loaded.sobol(), fitted.sobol())
    assert loaded.model == fitted.model
    assert loaded.rmse_ == fitted.rmse_
    settings = FitConfig.with_options(loaded.model, loaded.options)
    assert settings == FitConfig.with_options(fitted.model, fitted.options).settled(is_design=True)


def test_a_product_fits_file_holds_no_pickle_and_no_rows(product):
    product.save("model.nanova")
    table, _ = rows(400)
    u = (table.u - table.u.min()) / np.ptp(table.u)
    with np.load("model.nanova", allow_pickle=False) as archive:
        for name in set(archive) - {"nanova.json"}:
            assert 400 not in archive[name].shape
            assert np.isin(u.round(9), archive[name].round(9)).mean() < 0.1


@pytest.mark.filterwarnings("ignore:.*outside its declared distribution")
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
