"""The Gibbs sampler against its own prior, and its parts against dense algebra.

Geweke (2004): draw weights from the prior, and then alternate between drawing targets and sweeping. If every
conditional is right, the weights still follow the prior. The chains here are short and independent.
"""

import numpy as np
import pytest
from helpers import assert_close
from scipy import stats

from nanova.data.marginals import CategoricalMarginal, EmpiricalMarginal
from nanova.data.rows import Rows
from nanova.inference.likelihood import NORMAL, STUDENT
from nanova.trainers.features import polyline_features
from nanova.trainers.gibbs import additive, products
from nanova.trainers.gibbs.bins import CORRELATION_LENGTHS, KnotTable, RowBins
from nanova.trainers.gibbs.products import Factors
from nanova.trainers.gibbs.sampler import GibbsSampler
from nanova.trainers.gibbs.warm_start import transfer_draws

N_CHAINS, N_SWEEPS, N_ROWS, RANK = 600, 3, 12, 2
CHANCE = 1e-4  # That one statistic of a right sampler is refused.


def feature_set(values, steps=()):
    return polyline_features(values, EmpiricalMarginal(values), "cosine", max(64, len(values) // 3), steps)


def binned(n_inputs):
    x = np.random.default_rng(0).integers(4, size=(n_inputs, N_ROWS)) / 3
    return [RowBins.from_knots(KnotTable.from_values(values, feature_set(values)), 0.25) for values in x]


class AdditivePart:
    def __init__(self):
        self.inputs, self.precision = binned(2), np.linspace(2, 40, N_ROWS)

    def prior(self, rng):
        urns, drawn = additive._URN_PRIORS.copy(), []
        for knots in (bins.knots for bins in self.inputs):
            line, curve, decay, rough = sizes = np.array([rng.choice(8, p=urn / urn.sum()) for urn in urns])
            urns[range(4), sizes] += 1
            smooth = additive._SMOOTH_VARIANCES[curve] * knots.degree[1:] ** -additive._DECAYS[decay]
            weights = rng.normal(scale=np.sqrt(np.r_[additive._LINE_VARIANCES[line], smooth]))
            length, detail = rng.integers(len(CORRELATION_LENGTHS)), [0]
            for correlation in np.roll(knots.correlation[length], 1):
                renewal = additive._DETAIL_VARIANCES[rough] * (1 - correlation**2)
                detail.append(correlation * detail[-1] + np.sqrt(renewal) * rng.normal())
            drawn.append(additive.ShapeFunction(weights, np.array(detail[1:]), sizes, length))
        return drawn

    def predict(self, curves):
        return sum(map(additive.ShapeFunction.predict, curves, self.inputs))

    def sweep(self, curves, y, precision, rng):
        return additive.sample_shape_functions(
            self.inputs, curves, y - self.predict(curves), precision, rng, 0.7
        )[0]

    def statistics(self, curves):
        return np.ravel(
            [
                [*sizes, length, *weights[:2], detail[2], detail[1] - detail[3]]
                for weights, detail, sizes, length in curves
            ]
        )


class Products:
    """Three inputs, whose additive curves and offset are drawn in the same blocks."""

    def __init__(self, fit_order):
        self.products = products.ProductSampler(binned(3), RANK, fit_order)
        self.features = [bins.features[bins.bin_of_row] for bins in self.products.inputs]
        self.precision = np.linspace(20, 400, N_ROWS)

    def prior(self, rng):
        sizes, factors, curves = np.array([3, 3, 0, 0]), [], []
        for k, (freedom, of_constant, of_feature) in enumerate(self.products.priors):
            centre = rng.normal(k > 0, np.sqrt(of_constant / (freedom - 1)))
            scales = of_constant, rng.chisquare(1) * of_feature, np.ones(RANK)
            variances = [freedom * scale / rng.chisquare(freedom, np.shape(scale)) for scale in scales]
            constant = rng.normal(centre, np.sqrt(variances[0]), RANK)
            varying = rng.normal(scale=np.sqrt(np.outer(*variances[1:])))
            factors.append(Factors(constant, varying, k == 0, centre, *variances))
            variance = additive.prior_variance(sizes, self.products.inputs[k].knots.degree)
            curves.append(additive.ShapeFunction(rng.normal(scale=np.sqrt(variance)), None, sizes))
        return factors, curves, rng.normal(scale=10)

    def smooth(self, curves):
        return sum(map(np.matmul, self.features, (curve.weights for curve in curves)))

    def predict(self, state):
        factors, curves, offset = state
        varying = np.array(list(map(np.matmul, self.features, (of_input.varying for of_input in factors))))
        whole = (np.array([[of_input.constant] for of_input in factors]) + varying).prod(axis=0)
        left_out = varying.prod(axis=0) * (self.products.fit_order < 3)
        return offset + self.smooth(curves) + (whole - left_out).sum(axis=1)

    def sweep(self, state, y, precision, rng):
        factors, curves, _ = state
        *state, _, residual = self.products.sample(factors, curves, y - self.smooth(curves), precision, rng)
        assert np.allclose(residual, y - self.predict(state))
        return state

    def statistics(self, state):
        factors, curves, offset = state
        firsts = [np.ravel(part)[0] for of_input in factors for part in (*of_input[:2], *of_input[3:])]
        return [offset, *(curve.weights[0] for curve in curves), *firsts]


def least_p_value(part, claimed=1.0):
    """Of the chains' ends against fresh draws. The sampler is told `claimed` times the true precision."""
    rng, ends, fresh, moved = np.random.default_rng(0), [], [], []

    def observe(state):
        return part.predict(state) + rng.normal(scale=part.precision**-0.5)

    def summary(state, y):
        return [*part.statistics(state), part.precision @ (y - part.predict(state)) ** 2]

    for _ in range(N_CHAINS):
        state = start = part.prior(rng)
        for _ in range(N_SWEEPS):
            state = part.sweep(state, y := observe(state), claimed * part.precision, rng)
        ends.append(summary(state, y))
        fresh.append(summary(other := part.prior(rng), observe(other)))
        moved.append(np.not_equal(part.statistics(state), part.statistics(start)))
    assert np.mean(moved, axis=0).min() > 0.1  # Or a sampler that does nothing would pass.
    return stats.ks_2samp(ends, fresh, method="asymp").pvalue.min()


@pytest.mark.parametrize(
    "part", [AdditivePart, lambda: Products(3), lambda: Products(2)], ids=["additive", "products", "pairs"]
)
def test_sweeps_keep_the_prior_and_those_with_the_wrong_noise_do_not(part):
    assert least_p_value(part(), claimed=0.5) < CHANCE < least_p_value(part())


def test_the_offset_and_the_noise_follow_their_conditionals():
    """Given the rest, the weighted mean of the residuals is normal, and their sum of squares is χ²."""
    rng = np.random.default_rng(0)
    rows = Rows.from_arrays(
        rng.random((N_ROWS, 1)), rng.normal(size=N_ROWS), weight=rng.uniform(0.5, 2, N_ROWS)
    )
    sampler = GibbsSampler(rows, rows.x, [feature_set(rows.x[:, 0])], (), 0, 1)
    start = sampler.initial_state(sampler.initial_draw(rng), NORMAL)
    ends = [sampler.sample_noise(sampler.sample_additive(start, rng), NORMAL, rng) for _ in range(N_CHAINS)]
    means = [start.precision @ end.residual / np.sqrt(start.precision.sum()) for end in ends]
    squares = [rows.weight @ end.residual**2 / end.draw.noise for end in ends]
    assert stats.kstest(means, "norm").pvalue > CHANCE
    assert stats.kstest(squares, stats.chi2(N_ROWS).cdf).pvalue > CHANCE


def test_students_robust_weights_keep_their_prior_and_normal_noise_has_none():
    rng = np.random.default_rng(0)
    prior = stats.chi2(3, scale=1 / 3)
    misfit = rng.normal(size=20_000) ** 2 / prior.rvs(20_000, random_state=rng)
    again = STUDENT.robust_weights(misfit, rng)
    assert stats.kstest(again, prior.cdf).pvalue > CHANCE
    assert stats.kstest(again * misfit, stats.chi2(1).cdf).pvalue > CHANCE
    assert set(NORMAL.robust_weights(misfit, rng)) == {1}


@pytest.mark.parametrize("alike", [False, True])
def test_sums_over_bins_equal_sums_over_rows(alike):
    rng, n = np.random.default_rng(0), 500
    values = rng.exponential(size=n).round(1)
    bins = RowBins.from_knots(
        KnotTable.from_values(np.where(rng.random(n) < 0.1, np.nan, values), feature_set(values)), 0.25
    )
    of_constant, target, precision = rng.normal(size=(n, 3)), rng.normal(size=n), rng.random(n)
    of_varying = of_constant if alike else rng.normal(size=(n, 3))
    design = np.c_[
        of_constant, (bins.features[bins.bin_of_row, :, None] * of_varying[:, None]).reshape(n, -1)
    ]
    gram, moment = products._normal_equations(bins, of_constant, of_varying, target, precision)
    assert not bins.occupied.all()
    assert_close(gram, design.T * precision @ design)
    assert_close(moment, design.T * precision @ target)


def test_a_bin_holds_no_jump_and_no_two_levels_and_keeps_empty_cells_apart():
    rng = np.random.default_rng(0)
    x, levels = rng.random(3000), 1.0 * rng.integers(40, size=3000)
    jump = x[x < 0.5].max(), x[x > 0.5].min()
    numeric, categories = (
        feature_set(x, [jump]),
        polyline_features(levels, CategoricalMarginal(levels, 40), "cosine", 64),
    )
    for values, features, exact in ((x, numeric, [1]), (levels, categories, slice(None))):
        values[::7] = np.nan
        bins = RowBins.from_knots(KnotTable.from_values(values, features), 0.25)
        assert len(bins.rows) < 100
        assert_close(bins.features[bins.bin_of_row][:, exact], features.axis.features(values)[:, exact])


def test_bins_become_finer_as_the_noise_falls():
    x = np.random.default_rng(0).random((3000, 1))
    coarse = GibbsSampler(Rows.from_arrays(x), x, [features := feature_set(x[:, 0])], (), 0, 1)
    assert coarse.refine_bins(1.0) is coarse
    for deviation in (0.3, 0.03):
        (bins,) = coarse.refine_bins(deviation**2).inputs
        hidden = bins.features[bins.bin_of_row, 0] - features.axis.features(x[:, 0])[:, 0]
        assert deviation / 100 < hidden.std() < deviation / 10


def test_a_draw_that_is_carried_to_more_rows_and_a_new_step_is_nearly_the_same_function():
    rng = np.random.default_rng(0)
    x = rng.random((500, 3))
    rows = Rows.from_arrays(x, np.sin(4 * x[:, 1]) * x[:, 2] * 3 + x[:, 0] + rng.normal(0, 0.1, 500))
    steps = [(), [(0.5, 0.501)], ()]
    old = GibbsSampler(few := rows.take(np.arange(300)), few.x, list(map(feature_set, few.x.T)), (1, 2), 4, 2)
    new = GibbsSampler(rows, x, list(map(feature_set, x.T, steps)), (0, 1, 2), 4, 3)
    state = old.initial_state(old.initial_draw(rng), NORMAL)
    for _ in range(15):
        state = old.sample_products(old.sample_noise(old.sample_additive(state, rng), NORMAL, rng), rng)
    (draw,) = transfer_draws([state.draw], old, new, [0, 1, 2], rng)
    before, after = old.to_network([state.draw]).predict(x), new.to_network([draw]).predict(x)
    assert np.std(after - before) < 0.1 * before.std()
    assert [factors.signed for factors in draw.factors] == [False, True, False]
