"""The estimators keep scikit-learn's conventions."""

import warnings
from unittest.mock import Mock

import numpy as np
import pytest
from made_up import rows
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator
from sklearn.utils.validation import check_is_fitted

from nanova import NeuralANOVA, NeuralANOVAClassifier

TINY_MIXED = {"model.hidden_layers": 1, "model.width": 8, "model.n_starts": 1, "optimizer.max_steps": 15}
QUICK = {
    "product": NeuralANOVA(fit_order=1, options={"optimizer": "lm"}),
    "mixed": NeuralANOVA("mixed", options=TINY_MIXED),
    "classifier": NeuralANOVAClassifier(fit_order=1, options={"optimizer": "kernel"}),
}


@pytest.mark.filterwarnings("ignore:.*unexplained", "ignore:.*is constant")
def test_a_fit_that_raises_leaves_the_estimator_as_it_was(monkeypatch):
    table, y = rows(60)
    estimator = NeuralANOVA(fit_order=1, options={"optimizer": "lm"})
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


@pytest.mark.filterwarnings(
    "ignore:.*rows are few for",
    "ignore:.*unexplained",
    "ignore:.*nothing to explain",
    "ignore:.*worse than a constant",
    "ignore:.*is only ever",
    "ignore:These terms are aliased",
    "ignore:The weights are so uneven",
    "ignore:.*are duplicates of others",
    "ignore:Outside the training range",
    "ignore:The rarer class",
    "ignore:The errors cluster along",
)
@pytest.mark.parametrize("model", QUICK)
def test_scikit_learns_checks_pass(model, monkeypatch):
    monkeypatch.setattr("nanova.fitting.error_tables._FEW_INPUTS", 1)  # Or 10 inputs have 1,024 integrals.
    checks = check_estimator(QUICK[model], on_skip=None)
    assert sum(check["status"] == "passed" for check in checks) > 45


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_it_works_in_a_pipeline_under_cross_validation():
    x = np.random.default_rng(0).random((100, 2))
    scores = cross_val_score(
        make_pipeline(StandardScaler(), QUICK["product"]), x, x[:, 0] ** 2 + x[:, 1], cv=2
    )
    assert scores.min() > 0.99


def test_numpys_integers_ranges_and_truncated_distributions_are_taken():
    x = np.random.default_rng(0).random((60, 2))
    distributions = {"x1": (0, 1), "x2": stats.truncate(stats.Uniform(a=-1, b=2), 0, 1)}
    options = {"optimizer": "kernel", "optimizer.max_steps": np.int64(10)}
    fit = NeuralANOVA(fit_order=np.int64(1), distributions=distributions, options=options)
    fit.fit(x, np.c_[x @ [1, 2], x[:, 0]])
    assert fit.target("y1").sensitivity().total.tolist() == pytest.approx([0.2, 0.8], abs=0.01)
    assert "predict" in dir(fit)
