"""The least-squares objective against its network, and the widening of a fit."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close, problem_of, train_on
from made_up import noisy_and_fresh, smooth

from nanova.inference.likelihood import NORMAL
from nanova.trainers.least_squares.evidence import EvidenceFit, FeatureBatch
from nanova.trainers.least_squares.features import PolynomialFeatures
from nanova.trainers.least_squares.objective import ProductObjective


@pytest.mark.parametrize("fit_order", [2, 4])
def test_the_residuals_and_their_jacobian_are_those_of_the_network(fit_order):
    problem = problem_of(replace(noisy_and_fresh(smooth)[0], weight=np.linspace(0.2, 3, 300)), fit_order)
    rows = problem.rows
    features = PolynomialFeatures.from_problem(problem, "polynomial")
    rng = np.random.default_rng(0)
    variance = np.zeros((4, 33, 4))
    variance[:, :4] = 1
    variance[1:, 0, 0] = 0
    objective = ProductObjective(
        features.evaluate(rows).features,
        NORMAL.working_response(rows),
        fit_order,
        0 * variance,
        variance,
        1.0,
    )
    parameters, direction = rng.normal(size=(2, np.count_nonzero(variance)))
    network = features.to_network([objective.weights(parameters)])
    assert_close(objective.residuals(parameters), np.sqrt(rows.weight) * (network.predict(rows.x) - rows.y))
    ahead, behind = (objective.residuals(parameters + step * direction) for step in (1e-6, -1e-6))
    assert_close(objective.jacobian(parameters) @ direction, (ahead - behind) / 2e-6, 1e-7)


def test_a_revived_fit_lets_a_weak_input_into_new_units():
    sample = FeatureBatch(np.zeros((2, 4, 1)), np.zeros(1), np.ones((2, 3), bool), 2)
    fit = EvidenceFit.initial(sample, 1, 1.0)
    fit.degree_variance[1] = 1e-20
    dead, revived = (
        start.add_units(3, np.random.default_rng(0)).weights[1, 1:, 2:]
        for start in (fit, fit.revive_inputs())
    )
    assert np.abs(dead).max() < 1e-4 < 1e-1 < np.abs(revived).max()


def test_last_steps_that_wreck_a_fit_are_not_kept(monkeypatch):
    rows, _ = noisy_and_fresh(smooth)
    options = {"optimizer": "lm", "model.fit_order": 1}
    sound = train_on(rows, options).result.network
    iterate = EvidenceFit.iterate

    def ending_in_a_wreck(start, batch):
        for fit in iterate(start, batch):
            yield fit
        yield replace(fit, weights=0 * fit.weights, log_evidence=fit.log_evidence - 1)

    monkeypatch.setattr(EvidenceFit, "iterate", ending_in_a_wreck)
    assert_close(train_on(rows, options).result.network.predict(rows.x), sound.predict(rows.x))
