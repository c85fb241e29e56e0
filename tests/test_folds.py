"""Which rows stay together, how they are dealt into folds, and that a fold's fit sees nothing of its test."""

from dataclasses import replace
from itertools import product

import numpy as np
import pandas as pd
import pytest
from made_up import morris, saltelli, table
from nanova.fitting.cross_validate import Stages
from sklearn.model_selection import GroupKFold, KFold, PredefinedSplit, TimeSeriesSplit

from nanova import NeuralANOVA
from nanova.data.column import Column
from nanova.data.ingest import split_rules
from nanova.data.ingest.from_frame import build_dataset
from nanova.data.rows import Rows
from nanova.data.screening.row_groups import effective_sample_size, find_row_groups
from nanova.fitting.config import FitConfig
from nanova.fitting.out_of_fold import Judging
from nanova.fitting.splits import Splitter

pytestmark = [pytest.mark.usefixtures("folds"), pytest.mark.filterwarnings("ignore::UserWarning")]

QUICK = {"optimizer": "kernel", "model.basis": "polynomial", "optimizer.max_steps": 15}


def rng():
    return np.random.default_rng(0)


def ties_of(x, y=None):
    return find_row_groups(
        Rows.from_arrays(x, rng().random(len(x)) if y is None else y), [Column("x")] * x.shape[1]
    )


def same_partition(these, those):
    return np.array_equal(pd.factorize(these)[0], pd.factorize(those)[0])


def dataset(n_rows):
    x = table(rng().random((n_rows, 3)))
    return build_dataset(x, (np.exp(3 * x.a) + x.b * x.c + rng().normal(0, 0.1, n_rows)).rename("y"))


def folds_of(data):
    return Splitter(refit=True).split(data, rng(), "auto").folds


@pytest.mark.parametrize("jitter", [0, 1e-9, 2e-3])
@pytest.mark.parametrize("n_inputs", [2, 12])
def test_repeats_are_tied_in_any_order(jitter, n_inputs):
    run = rng().permutation(np.repeat(range(20), 9))
    found = ties_of(1e3 * (rng().random((20, n_inputs))[run] + jitter * rng().normal(size=(180, n_inputs))))
    assert (found.kind, same_partition(found.group, run)) == ("repeats", True)


def test_loose_repeats_are_tied_among_many_inputs():
    run = np.repeat(range(60), 4)
    assert same_partition(ties_of(rng().random((60, 8))[run] + rng().normal(0, 0.02, (240, 8))).group, run)


@pytest.mark.parametrize("second_order", [True, False])
def test_saltellis_blocks_are_tied_in_any_order_and_with_runs_lost(second_order):
    x, block, place = saltelli(rng(), 16, 4), np.repeat(range(16), 10), np.tile(range(10), 16)
    kept = rng().permutation(np.flatnonzero(second_order | (place < 5) | (place == 9)))
    found = ties_of(x[kept])
    assert (found.kind, same_partition(found.group, block[kept])) == ("blocks", True)
    assert ties_of(x[kept[5:]]).kind == "blocks"


def test_morris_paths_are_tied():
    found = ties_of(morris(rng(), 12, 8))
    assert (found.kind, same_partition(found.group, np.repeat(range(12), 9))) == ("blocks", True)


@pytest.mark.parametrize(
    "x",
    [
        rng().random((2000, 1)),
        rng().lognormal(0, 2, (500, 2)),
        np.array([*product(range(6), repeat=3)], float),
        np.array([*product(range(2), repeat=5)], float),
        np.array([*product(range(3), repeat=2)] * 8, float),
        np.c_[np.repeat(rng().random((20, 3)), 6, axis=0), np.tile(range(6), 20)],
    ],
    ids=["dense", "skewed", "grid", "factorial", "replicated cells", "sweeps"],
)
def test_other_rows_are_not_tied(x):
    assert ties_of(x).kind == "rows"


def test_copies_of_a_factorial_are_tied():
    x = np.array([*product(range(3), repeat=2)] * 4, float)
    assert ties_of(x, np.tile(rng().random(9), 4) + np.eye(36)[0]).group.max() == 9
    assert ties_of(np.tile(x, (5, 1)), np.tile(1.0 * (x[:, 0] > 0), 5)).kind == "rows"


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


@pytest.mark.parametrize("form", ["%Y-%m-%d", "%d.%m.%Y", "%m/%d/%Y %H:%M"])
def test_time_runs_forward_however_it_is_written(form):
    days = rng().integers(90, size=200)
    times = pd.Series((pd.Timestamp("2025-12-01") + pd.to_timedelta(days, "D")).strftime(form), name="day")
    folds = folds_of(split_rules.by_time(dataset(200), times))
    assert (len(folds), days[folds[0].test.index].max()) == (5, days.max())
    for train, validation, test in ((days[part.index] for part in fold) for fold in folds):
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


def test_a_test_rows_target_has_no_part_in_its_prediction():
    splits = Splitter(refit=True).split(dataset(130), rng(), "auto")
    splits, recipe = (
        replace(splits, folds=splits.folds[:2]),
        FitConfig.with_options("product", {"optimizer.max_steps": 6}),
    )

    def predictions(splits):
        return Judging(Stages.trained(recipe, splits, rng())).read_result.predicted

    def spoilt(rows):
        return replace(rows, y=rows.y + np.isin(rows.index, tested) * np.sin(rows.index))

    # Each fold's test rows are changed in that fold and in the fit to all rows.
    tested, folds = np.concatenate([fold.test.index for fold in splits.folds]), []
    for fold in splits.folds:
        folds.append(fold._replace(test=spoilt(fold.test)))
    changed = replace(splits, folds=tuple(folds), all=spoilt(splits.all))
    np.testing.assert_array_equal(predictions(changed), predictions(splits))


@pytest.mark.parametrize(
    ("validation", "n_folds", "n_judged"),
    [
        (KFold(3), 3, 57),
        (GroupKFold(2), 2, 57),
        (TimeSeriesSplit(2), 2, 40),
        (PredefinedSplit([-1] * 50 + [0] * 10), 1, 10),
        ("time", 5, 30),
    ],
)
def test_the_users_splits_are_followed_though_rows_are_left_out(validation, n_folds, n_judged):
    x = rng().random((60, 2))
    y = np.r_[[np.nan] * 3, x[3:, 0] + x[3:, 1] ** 2]
    fit = NeuralANOVA(options=QUICK, validation=validation).fit(x, y, groups=np.arange(60) // 6)
    evaluation = fit._model.assessment.evaluation
    assert (evaluation.n_folds, evaluation.n_held_out, fit.r2_ > 0.95) == (n_folds, n_judged, True)


def test_a_group_counts_as_one_row_only_for_what_its_rows_share():
    group, (own, levels) = np.repeat(range(20), 10), rng().normal(size=(2, 200))
    shared = levels[group]
    assert effective_sample_size(group, shared) == effective_sample_size(group, shared, shared) == 20
    assert min(effective_sample_size(group, own), effective_sample_size(group, shared, own)) > 140


def test_few_periods_of_many_rows_can_show_a_weak_effect():
    x = rng().random((600, 2))
    fit = NeuralANOVA(options=QUICK, validation="time").fit(
        x, x[:, 0] + np.random.default_rng(1).normal(0, 0.6, 600)
    )
    assert (fit.r2_ < 0.3, fit._model.assessment.evaluation.beats_constant) == (True, True)


@pytest.mark.parametrize(
    ("validation", "groups", "cause"),
    [
        ("times", None, "must be 'auto', 'rows'"),
        (KFold, None, "such as KFold"),
        ("auto", [0, 1] + [2] * 18, "so uneven"),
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
