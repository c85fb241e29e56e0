"""The Gibbs trainer: when its chains stop, and what its priors keep it from fitting."""

from unittest.mock import Mock

import numpy as np
import pytest
from helpers import problem_of, train_on
from made_up import noisy_and_fresh, smooth

from nanova.anova.exact_indices import exact_indices
from nanova.trainers.gibbs.trainer import GibbsTrainer, has_converged
from nanova.trainers.interface import Budget
from nanova.trainers.settings import ProductSettings


def run_chains(rows, max_steps, max_order=None, rank=None):
    trainer = GibbsTrainer(ProductSettings(rank=rank), max_steps)
    return trainer.fit(problem_of(rows, max_order), Budget(), np.random.default_rng(0))


def test_few_rows_of_a_line_are_not_given_interactions():
    rows, fresh = noisy_and_fresh(lambda x: x[:, 0] - x[:, 1], noise=0.3)
    network = train_on(rows.sample(25), {"optimizer": "gibbs", "optimizer.max_steps": 60}).result.network
    assert exact_indices(network, None, None).by_order[0] > 0.999
    assert fresh.rmse(network.predict(fresh.x)) < 0.2


def test_pure_noise_is_not_fitted():
    rows, fresh = noisy_and_fresh(lambda x: 0 * x[:, 0], noise=1)
    network = train_on(rows, {"optimizer": "gibbs", "model.rank": 4}).result.network
    assert fresh.rmse(network.predict(fresh.x)) < 0.25


def test_the_chains_stop_once_the_noise_has_settled():
    rows, _ = noisy_and_fresh(lambda x: x[:, 0], noise=0.3)
    result = run_chains(rows, 100, max_order=1)
    assert result.stopped == "converged"
    assert result.best_step < 100
    assert has_converged([[Mock(noise=1)]] * 8)
    assert not has_converged([[Mock(noise=0.7**n)] for n in range(8)])


@pytest.mark.parametrize("max_steps", [1, 2, 7])
def test_a_chain_takes_no_more_sweeps_than_it_may(max_steps):
    rows, fresh = noisy_and_fresh(smooth, noise=0.2)
    result = run_chains(rows, max_steps, rank=2)
    assert result.best_step <= max_steps
    assert np.isfinite(result.network.predict(fresh.x)).all()
