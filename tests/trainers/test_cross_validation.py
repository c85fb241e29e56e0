"""Each trainer fits each fold, and is scored and weighted on rows that it has not seen."""

from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from helpers import problem_of

from nanova.data.rows import Rows
from nanova.fitting.splits import k_folds
from nanova.inference.results import TrainResult
from nanova.trainers.cross_validation import CrossValidation
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.hyperparameters import ROUGH_KERNEL, SMOOTH_KERNEL
from nanova.trainers.interface import Budget
from nanova.trainers.least_squares.trainer import LeastSquaresTrainer
from nanova.trainers.settings import LEAST_SQUARES, ProductSettings
from nanova.trainers.waves.trainer import WaveTrainer

MODEL = ProductSettings()


def cross_validation(folds, max_order=None):
    problems = [problem_of(fold.train, max_order) for fold in folds]
    budget = Budget().for_folds(len(folds))
    return CrossValidation(problems, [fold.test for fold in folds], budget, np.random.default_rng(0))


class Function:
    """A trainer that always gives this function of the inputs, and counts its fits."""

    prefers_threads = False

    def __init__(self, function):
        self.function = function
        self.n_fits = 0

    def fit(self, problem, budget, rng, warm_starts=()):
        self.n_fits += 1
        network = Mock(predict=lambda x: problem.transform.to_scaled(self.function(x)))
        return TrainResult(network, pd.DataFrame(), 0, "converged")


@pytest.fixture
def line():
    rng = np.random.default_rng(0)
    x = rng.random((100, 2))
    return Rows.from_arrays(x, x[:, 0] + rng.normal(0, 0.05, 100))


@pytest.mark.parametrize(
    "trainer",
    [
        WaveTrainer(MODEL, 100),
        GPTrainer(MODEL, SMOOTH_KERNEL, 10),
        GPTrainer(MODEL, ROUGH_KERNEL, 10),
        LeastSquaresTrainer(MODEL, LEAST_SQUARES),
    ],
    ids=["waves", "smooth", "rough", "lm"],
)
def test_a_folds_fit_has_not_seen_its_rows_and_the_final_fit_has(trainer, line):
    """The target is a line, but for one fold, where it is far higher. An input marks those rows."""
    folds = k_folds(line, 5)

    def marked(rows):
        is_marked = np.isin(rows.index, folds[0].test.index)
        return replace(rows, x=np.c_[rows.x[:, 0], is_marked + 0.01 * rows.x[:, 1]], y=rows.y + is_marked)

    cv = cross_validation([fold._make(map(marked, fold)) for fold in folds], max_order=1)
    cv.run(only=trainer)
    higher = cv.held_out[0]
    unseen, seen = (
        higher.rmse(problem.transform.to_units(fit.network.predict(higher.x)))
        for problem, fit in zip(cv.problems[:2], cv.fits["only"][:2], strict=True)
    )
    assert unseen > 3 * seen

    rows = marked(line)
    problem = problem_of(rows, max_order=1)
    final = trainer.fit(problem, Budget().for_weight(0.5), np.random.default_rng(0), cv.fits["only"])
    assert rows.rmse(problem.transform.to_units(final.network.predict(rows.x))) < 0.2


def test_the_score_is_the_rmse_in_the_targets_units_though_each_fold_has_its_own_scale(line):
    cv = cross_validation(k_folds(line, 5))
    cv.run(steep=Function(lambda x: 2 * x[:, 0]))
    assert cv.summarise(cv.stack()).scores["steep"].rmse == pytest.approx(line.rmse(2 * line.x[:, 0]))


def test_the_weights_for_a_fold_ignore_its_rows(line):
    """One trainer knows the first fold's targets by heart, and is a little worse elsewhere."""
    folds = k_folds(line, 5)
    known = dict(zip(folds[0].test.x[:, 0], folds[0].test.y, strict=True))

    def weights(by_heart, without):
        cv = cross_validation(folds)
        low = Function(lambda x: np.array([by_heart.get(value, value - 0.1) for value in x[:, 0]]))
        cv.run(high=Function(lambda x: x[:, 0] + 0.1), low=low)
        return cv.stack(without)

    assert weights(known, None)["low"] > weights({}, None)["low"] + 0.02
    assert weights(known, folds[0].test) == weights({}, folds[0].test)


@pytest.mark.parametrize(("bias", "n_fits"), [(0.05, 10), (0.5, 3)])
def test_a_trainer_is_abandoned_only_if_it_is_far_behind(bias, n_fits, line):
    cv = cross_validation(k_folds(line, 10))
    cv.run(right=Function(lambda x: x[:, 0]))
    biased = Function(lambda x: x[:, 0] + bias)
    cv.race("biased", biased)
    assert biased.n_fits == n_fits
    assert ("biased" in cv.trainers) == (n_fits == 10)
