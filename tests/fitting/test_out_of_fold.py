"""What the default ensemble's out-of-fold predictions have seen, and which trainers they measure."""

from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from made_up import table

from nanova.base.threads import limit_cores
from nanova.data.encoding import Scaling
from nanova.data.ingest.from_frame import build_dataset
from nanova.fitting.config import FitConfig
from nanova.fitting.splits import Splitter
from nanova.fitting.training import train
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.least_squares.trainer import LeastSquaresTrainer

DEFAULT = FitConfig.with_options("product", {})


@pytest.fixture(scope="module")
def splits():
    """Rows with a jump and noise, so that several trainers earn a weight."""
    rng = np.random.default_rng(0)
    x = rng.random((300, 3))
    y = np.sin(4 * x[:, 0]) * x[:, 1] + 0.4 * (x[:, 2] > 0.5) + rng.normal(0, 0.15, 300)
    return Splitter(refit=True).split(build_dataset(table(x), pd.Series(y, name="y")), rng, Scaling("auto"))


def train_and_record(splits):
    """The fit, and each call of a trainer: the trainer, the indices of its rows, and its network."""
    calls = []

    def recording(fit):
        def recorded(trainer, problem, *arguments):
            result = fit(trainer, problem, *arguments)
            calls.append((trainer, frozenset(problem.rows.index), result.network))
            return result

        return recorded

    with pytest.MonkeyPatch.context() as patch, limit_cores(1):
        for kind in (GPTrainer, LeastSquaresTrainer):
            patch.setattr(kind, "fit", recording(kind.fit))
        return train(splits, DEFAULT, np.random.default_rng(0)), calls


@pytest.fixture(scope="module")
def original(splits):
    return train_and_record(splits)


def with_other_targets(rows, changed):
    """Those of the `changed` rows get further noise, of about the size that they have."""
    return replace(rows, y=rows.y + 0.1 * np.isin(rows.index, changed.index) * np.sin(rows.index**2))


def weights_of(fold_fit):
    return {
        name: float(weight) for weight, name in map(str.split, fold_fit.result.choices["weights"].split("+"))
    }


@pytest.mark.parametrize("k", [0, 3])
def test_a_fold_is_not_weighted_by_its_own_errors(k, splits, original):
    """The targets change only where they are tested, so that every fit stays as it was.

    The prediction need not be the same to the last digit: the errors of all the folds decide how much detail
    an average may drop, which is about 1% of them.
    """
    trained, _ = original
    test = splits.folds[k].test
    folds = list(splits.folds)
    folds[k] = folds[k]._replace(test=with_other_targets(test, test))
    changed = replace(splits, folds=tuple(folds), all=with_other_targets(splits.all, test))
    again, _ = train_and_record(changed)
    before, after = trained.out_of_fold.fits[k], again.out_of_fold.fits[k]
    assert again.weights != pytest.approx(trained.weights, abs=0.005)
    assert weights_of(after) == weights_of(before)
    assert np.std(after.predict(test.x) - before.predict(test.x)) < 0.02 * trained.out_of_fold.rmse


@pytest.mark.parametrize("k", [0, 3])
def test_a_folds_fits_have_not_seen_its_test_rows(k, splits, original):
    """The targets change everywhere. The other folds train on them, and their errors give this one's weights.

    So its prediction may move a little, but not toward the new targets.
    """
    trained, calls = original
    fold = splits.folds[k]
    again, calls_again = train_and_record(splits.map_rows(partial(with_other_targets, changed=fold.test)))

    def predictions(calls):
        seen = set(fold.train.index)
        return [network.predict(fold.test.x) for _, rows, network in calls if rows == seen]

    assert len(predictions(calls)) >= 3
    np.testing.assert_equal(predictions(calls_again), predictions(calls))

    change = with_other_targets(fold.test, fold.test).y - fold.test.y

    def followed_share(before, after):
        return (after.predict(fold.test.x) - before.predict(fold.test.x)) @ change / (change @ change)

    assert abs(followed_share(trained.out_of_fold.fits[k], again.out_of_fold.fits[k])) < 0.01
    assert followed_share(trained.result.network, again.result.network) > 0.03  # So a leak would show.


def test_the_folds_measure_the_trainers_of_the_final_model(splits, original):
    trained, calls = original
    final = [trainer for trainer, rows, _ in calls if len(rows) == len(splits.all)]
    assert len(final) >= 2
    for fold in splits.folds:
        assert set(final) <= {trainer for trainer, rows, _ in calls if rows == set(fold.train.index)}
    mean_weights = pd.DataFrame(map(weights_of, trained.out_of_fold.fits)).fillna(0).mean()
    assert mean_weights[list(trained.weights)].to_dict() == pytest.approx(trained.weights, abs=0.1)
