"""The Gibbs sampler against its own prior, and the compression of its draws.

Geweke (2004): draw weights from the prior, and then alternate between drawing targets and sweeping. If every
conditional is right, the weights still follow the prior. The chains here are short and independent.
"""

from dataclasses import replace

import jax
import numpy as np
import pytest
from helpers import assert_close, axis, random_product
from scipy import stats

from nanova.data.marginals import Observed
from nanova.data.rows import Rows
from nanova.product.bases import Legendre
from nanova.product.trainers import axes
from nanova.product.trainers.gibbs import additive, factors
from nanova.product.trainers.gibbs.binned import LENGTHS, Binned
from nanova.product.trainers.gibbs.compression import compressed
from nanova.product.trainers.gibbs.sampler import Sampler
from nanova.training.blocks import jit
from nanova.training.likelihood import N_NORMALS, NORMAL, STUDENT
from nanova.training.uncertainty import Uncertainty

N_CHAINS, N_SWEEPS, N_ROWS, RANK = 1500, 4, 12, 2
CHANCE = 1e-4  # That one statistic of a right sampler is refused.


def binned(n_inputs):
    x = np.random.default_rng(0).integers(4, size=(N_ROWS, n_inputs)) / 3
    features = [axes.tabulated(values, Observed(values), "cosine") for values in x.T]
    return Binned.of(x, np.zeros(x.T.shape, bool), features)


class AdditivePart:
    def __init__(self):
        self.data, self.precision = binned(2), np.linspace(2, 40, N_ROWS)
        self.resample = jit(additive.resample)

    def prior(self, rng):
        urns, drawn = additive._URNS.copy(), []
        for k in range(2):
            sizes = np.array([rng.choice(8, p=urn / urn.sum()) for urn in urns])
            urns[range(4), sizes] += 1
            line, curve, decay = additive._SMOOTH[range(3), sizes[:3]]
            variance = np.r_[line, curve * self.data.degree[k, 1:] ** -decay]
            correlations, detail = self.data.correlation[k, :, rng.integers(len(LENGTHS))], [0]
            for correlation in correlations:
                renewal = additive._DETAIL[sizes[3]] * (1 - correlation**2)
                detail.append(correlation * detail[-1] + np.sqrt(renewal) * rng.normal())
            drawn.append((rng.normal(scale=np.sqrt(variance)), detail[1:], sizes))
        return additive.Additive(*map(np.array, zip(*drawn, strict=True)))

    def predict(self, state):
        at_knots = np.einsum("kjb,kb->kj", self.data.features, state.weights) + state.detail
        return np.take_along_axis(at_knots, self.data.knot, axis=1).sum(axis=0)

    def sweep(self, key, state, y, precision):
        return self.resample(key, self.data, state, y - self.predict(state), precision)[0]

    def statistics(self, state):
        return [
            *state.sizes.ravel(),
            *state.weights[:, :2].ravel(),
            *state.detail[:, 2],
            state.detail[0, 1] - state.detail[0, 3],
        ]


class Products:
    """Three inputs, whose additive curves and offset are drawn in the same blocks."""

    def __init__(self, fit_order):
        self.data, self.precision, self.fit_order = binned(3), np.linspace(20, 400, N_ROWS), fit_order
        self.variance = 0.01 / self.data.degree
        self.resample = jit(factors.resample, static_argnames="fit_order")

    def prior(self, rng):
        freedom, of_constant, of_feature = factors._prior(self.data.degree, N_ROWS)

        def variances(scale, *shape):
            return freedom * scale / rng.chisquare(freedom, shape)

        centre = rng.normal([0, 1, 1], np.sqrt(of_constant / (freedom - 1)))
        by_constant, by_unit = variances(of_constant, 3), variances(1, 3, RANK)
        by_feature = variances(rng.chisquare(1, (3, 1)) * of_feature, *of_feature.shape)
        constant = rng.normal(centre[:, None], np.sqrt(by_constant)[:, None], (3, RANK))
        varying = rng.normal(scale=np.sqrt(by_feature[..., None] * by_unit[:, None]))
        units = factors.Factors(constant, varying, centre, by_constant, by_feature, by_unit)
        return units, rng.normal(scale=np.sqrt(self.variance)), rng.normal(scale=10)

    def curves(self, weights):
        return np.einsum("knb,kb->n", self.features, weights)

    @property
    def features(self):
        return self.data.features[np.arange(3)[:, None], self.data.knot]

    def predict(self, state):
        units, weights, offset = state
        varying = np.einsum("knb,kbr->knr", self.features, units.varying)
        left_out = varying.prod(axis=0) * (self.fit_order < 3)
        return (
            offset
            + self.curves(weights)
            + ((units.constant[:, None] + varying).prod(axis=0) - left_out).sum(axis=1)
        )

    def sweep(self, key, state, y, precision):
        units, weights, _ = state
        target = y - self.curves(weights)
        return self.resample(
            key, self.data, units, self.variance, target, weights, precision, fit_order=self.fit_order
        )[:3]

    def statistics(self, state):
        units, weights, offset = state
        return [offset, *weights[:, 0], *np.concatenate([part.reshape(3, -1)[:, 0] for part in units])]


def least_p_value(part, claimed=1.0):
    """Of the chains' ends against fresh draws. The sampler is told `claimed` times the true precision."""
    rng, ends, fresh, moved = np.random.default_rng(0), [], [], []

    def observe(state):
        return part.predict(state) + rng.normal(scale=part.precision**-0.5)

    def summary(state, y):
        return [*part.statistics(state), part.precision @ (y - part.predict(state)) ** 2]

    for chain in range(N_CHAINS):
        state = start = part.prior(rng)
        for sweep in range(N_SWEEPS):
            key = np.array([chain, sweep], np.uint32)
            state = jax.device_get(part.sweep(key, state, y := observe(state), claimed * part.precision))
        ends.append(summary(state, y))
        fresh.append(summary(other := part.prior(rng), observe(other)))
        moved.append(np.not_equal(part.statistics(state), part.statistics(start)))
    assert np.mean(moved, axis=0).min() > 0.1  # Or a sampler that does nothing would pass.
    return stats.ks_2samp(ends, fresh, method="asymp").pvalue.min()


@pytest.mark.parametrize(
    "part", [AdditivePart, lambda: Products(3), lambda: Products(2)], ids=["additive", "products", "pairs"]
)
def test_sweeps_keep_the_prior_and_those_with_the_wrong_noise_do_not(part, float64):
    assert least_p_value(part(), claimed=0.5) < CHANCE < least_p_value(part())


def test_the_offset_and_the_noise_follow_their_conditionals(float64):
    """Given the rest, the weighted mean of the residuals is normal, and their sum of squares is χ²."""
    rng = np.random.default_rng(0)
    rows = Rows.of(rng.random((N_ROWS, 1)), rng.normal(size=N_ROWS), weight=rng.uniform(0.5, 2, N_ROWS))
    sampler = Sampler(
        rows, rows.x, [axes.tabulated(rows.x[:, 0], Observed(rows.x[:, 0]), "cosine")], (), 0, 1
    )
    start = sampler.start(NORMAL, rng)
    ends = [sampler.sweep(np.array([chain, 0], np.uint32), start, NORMAL) for chain in range(N_CHAINS)]
    means = [start.precision @ end.residual / np.sqrt(start.precision.sum()) for end in ends]
    squares = [rows.weight @ end.residual**2 / end.noise for end in ends]
    assert stats.kstest(means, "norm").pvalue > CHANCE
    assert stats.kstest(squares, stats.chi2(N_ROWS).cdf).pvalue > CHANCE


def test_students_trust_keeps_its_prior_and_normal_noise_has_none():
    rng = np.random.default_rng(0)
    prior = stats.chi2(3, scale=1 / 3)
    trust, normals = prior.rvs(20_000, random_state=rng), rng.normal(size=(N_NORMALS, 20_000))
    misfit = rng.normal(size=20_000) ** 2 / trust
    again = STUDENT.trust(misfit, normals)
    assert stats.kstest(again, prior.cdf).pvalue > CHANCE
    assert stats.kstest(again * misfit, stats.chi2(1).cdf).pvalue > CHANCE
    assert set(NORMAL.trust(misfit, normals)) == {1}


@pytest.fixture
def draws():
    """Members that scatter about one network of rank 16, with rows from its inputs' distribution."""
    rng = np.random.default_rng(0)
    x = rng.random((400, 4))
    inputs = [axis(Legendre(0, 1, 9), Observed(values), rng, n_features=8) for values in x.T]
    network = random_product(inputs, (0, 1, 2, 3), 4, rng, n_members=40, rank=16)
    *_, constant, varying = network.weights
    varying = tuple(0.3 * block[:, :1] + 0.01 * block for block in varying)
    weights = network.weights._replace(constant=constant[:, :1] + 0.03 * constant, varying=varying)
    return replace(network, weights=weights), Rows.of(x)


def test_compression_keeps_the_main_effects_and_stays_well_within_the_doubt(draws):
    (network, rows), fresh = draws, np.random.default_rng(1).random((2000, 4))
    smaller = compressed(network, Uncertainty(network, noise=0.0), rows, np.random.default_rng(0))
    main = [(), (0,), (1,), (2,), (3,)]
    assert smaller.n_members * smaller.rank <= 256 < network.n_members * network.rank
    assert_close(smaller.terms(fresh, main), network.terms(fresh, main))
    interactions = network.predict(fresh) - network.terms(fresh, main).sum(axis=1)
    assert np.std(smaller.predict(fresh) - network.predict(fresh)) < 0.01 * interactions.std()


def test_a_network_that_no_smaller_one_matches_stays_as_it_is(draws):
    network, rows = draws
    certain = Uncertainty(network, noise=0.0, magnification=1e-6)
    assert compressed(network, certain, rows, np.random.default_rng(0)) is network
