"""What is pooled over the default ensemble's folds, against fresh rows, for each kind of fit."""

import numpy as np
import pandas as pd
import pytest
from made_up import table
from sklearn.metrics import log_loss, roc_auc_score, root_mean_squared_error

from nanova import NeuralANOVA, NeuralANOVAClassifier

pytestmark = pytest.mark.filterwarnings("ignore:.*unexplained")

N_ROWS = 400
N_FRESH = 5000


def truth(x):
    return 2 * x.a * (1 + x.b) + np.sin(5 * x.c)


def draw(n_rows, seed):
    """Inputs, and standard normal noise. They lie within the training range of a sample of `N_ROWS`."""
    rng = np.random.default_rng(seed)
    return table(rng.integers(40, size=(n_rows, 3)) / 39), rng.normal(size=n_rows)


def evaluation_of(fit):
    evaluation = fit._model.assessment.evaluation
    assert evaluation.n_folds == 5
    return evaluation


def test_each_fold_is_made_monotone_and_the_cost_is_that_on_fresh_rows():
    (x, noise), (fresh, fresh_noise) = draw(N_ROWS, 0), draw(N_FRESH, 1)
    fit = NeuralANOVA(monotone={"a": "increasing", "c": "decreasing"})
    with pytest.warns(UserWarning, match="contradict.*decreasing in 'c'"):
        fit.fit(x, truth(x) + 0.1 * noise)
    error = root_mean_squared_error(truth(fresh) + 0.1 * fresh_noise, fit.predict(fresh))
    assert error > 0.2
    assert fit.rmse_ == pytest.approx(error, rel=0.15)
    assert evaluation_of(fit).scores["unconstrained_rmse"] == pytest.approx(0.1, rel=0.15)


def test_the_error_of_a_weighted_fit_is_the_weighted_one_on_fresh_rows():
    (x, noise), (fresh, fresh_noise) = draw(N_ROWS, 0), draw(N_FRESH, 1)
    spread, fresh_spread = (np.where(each.b > 0.5, 0.6, 0.15) for each in (x, fresh))
    fit = NeuralANOVA().fit(x, truth(x) + spread * noise, sample_weight=spread**-2)
    y = truth(fresh) + fresh_spread * fresh_noise
    error = root_mean_squared_error(y, fit.predict(fresh), sample_weight=fresh_spread**-2)
    assert fit.rmse_ == pytest.approx(error, rel=0.15)
    assert evaluation_of(fit).n_independent == pytest.approx(
        np.sum(spread**-2) ** 2 / np.sum(spread**-4), rel=0.02
    )


def test_the_scores_of_two_classes_are_those_on_fresh_rows():
    (x, noise), (fresh, fresh_noise) = draw(N_ROWS, 0), draw(N_FRESH, 1)
    fit = NeuralANOVAClassifier().fit(x, truth(x) + 0.6 * noise > 2)
    y = truth(fresh) + 0.6 * fresh_noise > 2
    probability = fit.predict_proba(fresh)[:, 1]
    assert fit.auc_ == pytest.approx(roc_auc_score(y, probability), abs=0.03)
    assert evaluation_of(fit).scores["log_loss"] == pytest.approx(log_loss(y, probability), rel=0.2)
    assert evaluation_of(fit).scatter.rows.sum() == N_ROWS


def test_each_of_several_targets_has_its_own_folds_and_error():
    def targets(x, noise):
        return pd.DataFrame({"quiet": truth(x) + 0.1 * noise, "loud": 100 * x.b - 30 * noise[::-1]})

    (x, noise), (fresh, fresh_noise) = draw(N_ROWS, 0), draw(N_FRESH, 1)
    y = targets(x, noise)
    y.loc[::10, "loud"] = np.nan
    with pytest.warns(UserWarning, match="40 of 400 rows are left out"):
        fit = NeuralANOVA().fit(x, y)
    errors = root_mean_squared_error(
        targets(fresh, fresh_noise), fit.predict(fresh), multioutput="raw_values"
    )
    np.testing.assert_allclose(fit.rmse_, errors, rtol=0.15)
    assert [evaluation_of(fit.target(name)).n_held_out for name in y] == [400, 360]


def test_the_drift_reference_has_every_rows_error_beside_its_own_inputs():
    """The noise grows with b. If errors and rows were paired wrongly, the reference would not show that."""

    def target(x, noise):
        return truth(x) + (0.05 + 0.4 * x.b) * noise

    (x, noise), (fresh, fresh_noise) = draw(N_ROWS, 0), draw(N_FRESH, 1)
    fit = NeuralANOVA().fit(x, target(x, noise))
    reference = fit._model.assessment.drift_reference.value
    y = target(fresh, fresh_noise)
    assert reference.errors.n_rows == N_ROWS
    assert reference.errors.rmse == pytest.approx(root_mean_squared_error(y, fit.predict(fresh)), rel=0.15)
    inside = y.between(*fit.predict_interval(fresh)).mean()
    assert reference.errors.covered / N_ROWS == pytest.approx(inside, abs=0.05)  # Three standard errors.
    counts, _, squares = reference.errors.by_bin[1][:, :-1]
    assert squares[-4:].sum() / counts[-4:].sum() > 5 * squares[:4].sum() / counts[:4].sum()
    assert set(fit.check(None, fresh, y).verdict) == {"pass"}
    assert "fail" in set(fit.check(None, fresh, target(fresh, 2 * fresh_noise)).verdict)
