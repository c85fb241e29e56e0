"""How rows are divided into folds: at random, by group, by time, or as the user says."""

import numpy as np
import pandas as pd
import pytest
from made_up import table
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

from nanova import NeuralANOVA
from nanova.data.encoding import Scaling
from nanova.data.ingest import split_rules
from nanova.data.ingest.from_frame import build_dataset
from nanova.data.rows import Rows
from nanova.fitting.splits import Splitter, k_folds

QUICK = {"optimizer": "kernel", "model.basis": "polynomial", "optimizer.max_steps": 15}


def rng():
    return np.random.default_rng(0)


def dataset(n_rows):
    x = table(rng().random((n_rows, 3)))
    return build_dataset(x, (np.exp(3 * x.a) + x.b * x.c + rng().normal(0, 0.1, n_rows)).rename("y"))


def folds_of(data):
    return Splitter(refit=True).split(data, rng(), Scaling("auto")).folds


@pytest.mark.parametrize(("n_rows", "n_folds"), [(10, 10), (100, 10), (600, 5)])
def test_every_row_is_tested_once(n_rows, n_folds):
    folds = folds_of(dataset(n_rows))
    assert len(folds) == n_folds
    assert sorted(np.concatenate([fold.test.index for fold in folds])) == list(range(n_rows))
    assert all(sorted(Rows.concatenate(*fold).index) == list(range(n_rows)) for fold in folds)


def test_a_large_table_has_one_hold_out_with_its_share_of_the_extremes():
    (fold,) = folds_of(dataset(3000))
    top = np.sort(Rows.concatenate(*fold).y)[-20:]
    assert [np.isin(top, part.y).sum() for part in fold] == [12, 4, 4]
    assert top[-1] in fold.train.y


def test_uneven_groups_stay_whole_and_fill_the_folds_evenly():
    groups = rng().geometric(0.06, 400)
    folds = folds_of(split_rules.by_group(dataset(400), pd.Series(groups)))
    for fold in folds:
        assert sum(len(set(groups[part.index])) for part in fold) == len(set(groups))
    assert np.ptp([len(fold.test) for fold in folds]) < 15


def test_folds_keep_groups_whole_and_test_every_row_once():
    rows = Rows.from_arrays(rng().random((90, 2)), rng().random(90), group=np.arange(90) // 3)
    tests = [fold.test for fold in k_folds(rows, 5)]
    assert sorted(Rows.concatenate(*tests).index) == list(range(90))
    assert [len(set(test.group)) for test in tests] == [6] * 5


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M"])
def test_time_runs_forward_however_it_is_written(form):
    days = rng().integers(90, size=200)
    times = pd.Series((pd.Timestamp("2025-12-01") + pd.to_timedelta(days, "D")).strftime(form), name="day")
    by_time = split_rules.by_time(dataset(200), times)
    folds = folds_of(by_time)
    assert len(folds) == 5
    assert days[folds[0].test.index].max() == days.max()
    for fold in folds:
        assert days[fold.train.index].max() < days[fold.held_out.index].min()
    (fold,) = Splitter(refit=True, once=True).split(by_time, rng(), Scaling("auto")).folds
    train, validation, test = (days[part.index] for part in fold)
    assert train.max() < validation.min() <= validation.max() < test.min()


@pytest.mark.parametrize(
    ("times", "cause"),
    [
        (["01/02/2026", "02/01/2026"], "--time-format '%d/%m/%Y' or --time-format '%m/%d/%Y'"),
        (["2026-01-02", "soon"], "'soon'"),
        ([1, None], "Row 1"),
    ],
)
def test_times_that_cannot_be_ordered_are_refused(times, cause):
    with pytest.raises(ValueError, match=cause):
        split_rules.by_time(dataset(20), pd.Series(times * 10, name="day"))


@pytest.mark.parametrize(
    ("validation", "n_folds", "n_held_out"),
    [
        (KFold(3), 3, 57),
        (GroupKFold(2), 2, 57),
        (TimeSeriesSplit(2), 2, 40),
        (PredefinedSplit([-1] * 50 + [0] * 10), 1, 10),
        ("time", 5, 30),
    ],
)
@pytest.mark.filterwarnings("ignore:3 of 60 rows are left out", "ignore:The groups parameter is ignored")
def test_the_users_splits_are_followed_though_rows_are_left_out(validation, n_folds, n_held_out):
    x = rng().random((60, 2))
    y = np.r_[[np.nan] * 3, x[3:, 0] + x[3:, 1] ** 2]
    fit = NeuralANOVA(options=QUICK, validation=validation).fit(x, y, groups=np.arange(60) // 6)
    evaluation = fit._model.assessment.evaluation
    assert evaluation.n_folds == n_folds
    assert evaluation.n_held_out == n_held_out
    assert fit.r2_ > 0.95


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_few_periods_of_many_rows_can_show_a_weak_effect():
    x = rng().random((600, 2))
    fit = NeuralANOVA(options=QUICK, validation="time").fit(
        x, x[:, 0] + np.random.default_rng(1).normal(0, 0.6, 600)
    )
    assert fit.r2_ < 0.3
    assert fit._model.assessment.evaluation.beats_constant


@pytest.mark.parametrize(
    ("validation", "groups", "cause"),
    [
        ("times", None, "must be 'auto', 'rows'"),
        (KFold, None, "such as KFold"),
        ("time", [0, 1] + [2] * 18, "so uneven"),
        ("auto", "batch", "one label for each of the 20 rows"),
        ("auto", [0, 1] * 10, "only 2 groups"),
        ("auto", [0, 1, 2, None] * 5, "Row 3: the group is empty"),
        (PredefinedSplit([-1] * 20), None, "gives no split"),
        (PredefinedSplit([0] * 20), None, "0 usable rows to fit"),
    ],
)
def test_a_validation_that_cannot_work_is_refused(validation, groups, cause):
    with pytest.raises(ValueError, match=cause):
        NeuralANOVA(validation=validation).fit(x := rng().random((20, 2)), x.sum(axis=1), groups=groups)
