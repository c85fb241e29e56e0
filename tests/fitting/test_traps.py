"""Made-up tables that invite a confident wrong answer."""

import re
from itertools import product

import numpy as np
import pandas as pd
import pytest
from helpers import codes
from made_up import animals, morris, saltelli, table
from sklearn.metrics import r2_score, root_mean_squared_error

from nanova import NeuralANOVA

QUICK = {"optimizer": "kernel", "model.basis": "polynomial", "optimizer.max_steps": 20}
ADDITIVE_KERNELS = {"optimizer": "kernel", "optimizer.max_steps": 40, "model.fit_order": 1}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture
def fit():
    return NeuralANOVA(options=QUICK)


def is_covered(fit, x, y):
    return y.between(*fit.predict_interval(x))


def sobol_g(x):
    weights = np.array([0, 1, 4.5, 9, 99, 99])
    return ((np.abs(4 * x - 2) + weights) / (1 + weights)).prod(axis=1)


@pytest.mark.filterwarnings("ignore:.*rows are few for", "ignore:These terms are aliased")
def test_a_factorial_with_curvature_that_it_cannot_assign_still_shows_its_pairs(fit, rng):
    x = table(np.array([*product((-1, 1), repeat=3)] * 2 + [(0, 0, 0)] * 4, float))
    y = 4 * x.a + 8 * x.b - 5 * x.c + 3 * x.a * x.b - 3 * x.b * x.c + 5 * x.a**2 + rng.normal(0, 0.3, len(x))
    fit.fit(x, y)
    assert 0.08 < fit.sobol().share[["a:b", "b:c"]].sum() < 0.16
    assert "nothing_explained" not in codes(fit)


@pytest.mark.filterwarnings(
    "ignore:.*rows are few for", "ignore:.*are duplicates of others", "ignore:Between the training levels"
)
def test_a_central_composite_design_of_twenty_runs_gives_its_quadratic(fit, rng):
    def quadratic(x):
        return 2 * x.a - x.b + x.a * x.c - 1.5 * x.b**2 + x.c**2

    star = 1.68 * np.eye(3)
    x = table(np.vstack([[*product((-1, 1), repeat=3)], star, -star, np.zeros((6, 3))]))
    fresh = table(rng.uniform(-1, 1, (500, 3)))
    assert r2_score(quadratic(fresh), fit.fit(x, quadratic(x)).predict(fresh)) > 0.98


@pytest.mark.filterwarnings("ignore:The network found nothing to explain")
def test_copies_of_pure_noise_are_named_and_not_explained(fit, rng):
    rows = table(rng.random((30, 4))).sample(frac=4, replace=True, random_state=rng)
    with pytest.warns(UserWarning, match="duplicates of others"):
        fit.fit(rows[["a", "b", "c"]], rows.d)
    assert fit.r2_ < 0.25


@pytest.mark.filterwarnings("ignore:The network found nothing to explain")
def test_near_copies_of_pure_noise_are_not_explained(fit, rng):
    run = np.repeat(range(30), 6)
    x = table(rng.random((30, 4))[run] + rng.normal(0, 0.001, (len(run), 4)))
    assert fit.fit(x, rng.normal(size=30)[run] + rng.normal(0, 0.02, len(run))).r2_ < 0.25


@pytest.mark.filterwarnings("ignore:Outside the training range", "ignore:.*unexplained")
def test_repeated_measurements_are_named_and_with_groups_are_not_memorised(fit, rng):
    x, y, animal = animals(rng, 40)
    fresh, truth, _ = animals(rng, 400)
    with pytest.warns(UserWarning, match="clusters.*--split-by"):
        fit.fit(x, y)
    error = root_mean_squared_error(truth, fit.fit(x, y, groups=animal).predict(fresh))
    assert 1 / 1.4 < fit.rmse_ / error < 1.4
    assert error < 8.2


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_a_saltelli_design_does_not_narrow_the_intervals(fit, rng):
    x = table(saltelli(rng, 16, 6))
    fresh = table(rng.random((1000, 6)))
    assert is_covered(fit.fit(x, sobol_g(x)), fresh, sobol_g(fresh)).mean() > 0.8


@pytest.mark.filterwarnings("ignore:Between the training levels")
def test_a_morris_design_is_named_and_does_not_narrow_the_intervals(fit, rng):
    x = table(morris(rng, 32, 6))
    fresh = table(rng.random((1000, 6)))
    with pytest.warns(UserWarning, match="few levels"):
        fit.fit(x, sobol_g(x))
    assert is_covered(fit, fresh, sobol_g(fresh)).mean() > 0.8


@pytest.mark.filterwarnings("ignore:'y' is skewed", "ignore:.*unexplained")
def test_the_largest_target_of_a_long_tail_is_tested(fit, rng):
    x = table(rng.normal(size=(400, 4)))
    y = np.exp(x.sum(axis=1))
    assert fit.fit(x, y)._model.assessment.evaluation.scatter.observed.max() > 0.95 * y.max()


@pytest.mark.filterwarnings(
    "ignore:'y' is skewed", "ignore:Outside the training range", "ignore:.*unexplained"
)
def test_a_jump_in_few_rows_is_not_taken_for_outliers(rng):
    def output(x):
        return 10 + x.c + 30 * ((x.a > 0.8) & (x.b < 0.2))

    x = table(rng.random((260, 4)))
    fresh = table(rng.random((2000, 4)))
    fit = NeuralANOVA(options={"optimizer": "kernel"}).fit(x, output(x))
    assert r2_score(output(fresh), fit.predict(fresh)) > 0.4
    assert fit.r2_ > 0.2
    assert "outlier" not in codes(fit)


@pytest.mark.filterwarnings("ignore:.*input cells are empty")
def test_an_input_that_is_blank_where_it_does_not_apply_leaves_the_condition_its_share(fit, rng):
    x = table(rng.random((240, 3))).assign(solver=rng.choice(["plain", "heavy"], 240))
    y = x.a + 4 * x.b * (x.solver == "heavy") + rng.normal(0, 0.05, len(x))
    with pytest.warns(UserWarning, match="taken not to apply"):
        fit.fit(x.assign(b=x.b.mask(x.solver == "plain")), y)
    assert fit.r2_ > 0.98
    assert fit.sensitivity().total["solver"] > 0.35


@pytest.mark.filterwarnings("ignore:.*input cells are empty", "ignore:Outside the training range")
def test_a_blank_below_a_detection_limit_is_read_as_low(fit, rng):
    x = table(rng.random((1240, 4)))
    y = 4 * x.a + x.b + rng.normal(0, 0.05, len(x))
    x = x.assign(a=x.a.mask(x.a < 0.3))
    with pytest.warns(UserWarning, match="informative"):
        fit.fit(x[:240], y[:240])
    assert fit.r2_ > 0.93
    assert is_covered(fit, x[240:], y[240:])[x.a.isna()].mean() > 0.75


@pytest.mark.filterwarnings("ignore:.*rows are left out")
def test_a_region_where_runs_failed_is_named_and_limits_the_verdict(fit, rng):
    x = table(rng.random((300, 4)))
    with pytest.warns(UserWarning, match=r"'a' is above 0\..*cover only"):
        fit.fit(x, (2 * x.a + x.b).mask(x.a > 0.6))
    assert "good enough" not in fit._repr_html_()


def test_a_number_that_stands_for_a_missing_input_or_target_is_asked_about(fit, rng):
    x = table(rng.random((200, 4)))
    y = 5 + 2 * x.a + x.b
    with pytest.raises(ValueError, match="exactly -999 "):
        fit.fit(x.assign(c=x.c.mask(rng.random(200) < 0.08, -999)), y)
    with pytest.raises(ValueError, match="exactly -1 "):
        fit.fit(x, y.mask(x.d > 0.8, -1))


@pytest.mark.filterwarnings("ignore:'y' is skewed", "ignore:The network found nothing to explain")
@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_the_mean_of_overdispersed_counts_is_not_underestimated(rng):
    x = table(rng.random((1000, 3)))
    y = rng.poisson(np.exp(1 + x.a) * rng.gamma(0.7, 1 / 0.7, len(x)))
    assert NeuralANOVA(options=ADDITIVE_KERNELS).fit(x, y).predict(x).mean() == pytest.approx(
        y.mean(), rel=0.04
    )


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_zeros_and_ones_without_a_link_give_their_probability(rng):
    x = table(rng.random((1000, 3)))
    chance = np.where(x.a > 0.7, 0.4, 0.02)
    with pytest.warns(UserWarning, match="only ever 0 or 1"):
        fit = NeuralANOVA(options=ADDITIVE_KERNELS).fit(x, 1.0 * (rng.random(len(x)) < chance))
    assert fit.predict(x)[x.a > 0.75].mean() == pytest.approx(0.4, abs=0.1)


@pytest.mark.filterwarnings("ignore:Outside the training range", "ignore:.*unexplained")
def test_intervals_follow_noise_that_grows_with_the_target(fit):
    by_third = []
    for rng in map(np.random.default_rng, range(6)):
        x = table(rng.random((3400, 3)))
        y = np.exp(1 + 4 * x.a + 2 * x.b + rng.normal(0, 0.3, len(x)))
        fresh = x[400:]
        with pytest.warns(UserWarning, match="try --link log"):
            fit.fit(x[:400], y[:400])
        predicted = fit.predict(fresh)
        by_third.append(is_covered(fit, fresh, y[400:]).groupby(pd.qcut(predicted, 3, labels=False)).mean())
        assert is_covered(fit, fresh, pd.Series(predicted)).all()
    assert fit.set_params(link="log").fit(x[:400], y[:400]).predict_interval(fresh)[0].min() > 0
    coverage = np.mean(by_third, axis=0)
    assert np.all((coverage > 0.8) & (coverage < 0.97)), coverage


def test_intervals_hold_far_beyond_the_training_range(fit, rng):
    x = table(rng.random((150, 2)))
    far = x.assign(a=1.5)
    fit.fit(x, x.a**2 + x.b)
    with pytest.warns(UserWarning, match="training range"):
        assert is_covered(fit, far, far.a**2 + far.b).all()


def test_an_input_that_is_the_target_in_other_units_is_named(fit, rng):
    x = table(rng.random((100, 2)))
    y = x.a + x.b**2 + rng.normal(0, 0.1, len(x))
    with pytest.warns(UserWarning, match="'c'.*copy of the target"):
        fit.fit(x.assign(c=(1.8 * y + 32).round(2)), y)


def test_inputs_that_sum_to_one_are_named(fit, rng):
    x = table(rng.dirichlet([5, 5, 5], 60).round(2))
    with pytest.warns(UserWarning, match=re.escape("'a' + 'b' + 'c' = 1.")):
        fit.fit(x, 5 * x.a + 2 * x.b**2)


def test_the_same_categories_under_other_names_are_named(fit, rng):
    kind = rng.integers(5, size=100)
    x = table(rng.random((100, 1)))
    x = x.assign(code=np.array(list("pqrst"))[kind], name=np.array(list("xzvwy"))[kind])
    with pytest.warns(UserWarning, match="'code' and 'name' are near-duplicates"):
        fit.fit(x, x.a + kind)
