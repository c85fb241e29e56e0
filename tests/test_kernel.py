"""Kernel units: against a dense Gaussian process, against quadrature, and through the library."""

from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, task_of
from made_up import rows
from scipy import stats

import nanova
from nanova import NeuralANOVA
from nanova.anova.variances import TermVariances
from nanova.base.errors import InputError
from nanova.data.rows import Rows
from nanova.data.target_scale import TargetTransform
from nanova.trainers.gp.features import GPFeatures
from nanova.trainers.gp.posterior import GPPosterior
from nanova.trainers.gp.prior import KernelPrior
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.hyperparameters import GP, ROUGH_KERNEL, SMOOTH_KERNEL

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KERNEL = {"optimizer": "kernel"}


def wavy(x):
    return np.exp(x[:, 0] * x[:, 1]) + np.sin(2 * x[:, 2]) * x[:, 0] + x[:, 1] * x[:, 2] * x[:, 3]


@pytest.fixture(
    params=[(SMOOTH_KERNEL, None), (ROUGH_KERNEL, 2), (SMOOTH_KERNEL, 1)],
    ids=["smooth", "rough pairs", "additive"],
)
def case(request):
    """A prior, some parameters, and rows with weights, groups and an empty cell."""
    (texture, order), rng = request.param, np.random.default_rng(0)
    x = rng.random((25, 4))
    seen = Rows.from_arrays(
        np.where(x > 0.97, np.nan, x), wavy(x), rng.uniform(0.5, 2, 25), rng.integers(12, size=25)
    )
    prior = KernelPrior(GPFeatures.from_problem(task_of(seen, fit_order=order), texture))
    return prior, 0.3 * rng.normal(size=prior.n_parameters), prior.features.observations(seen)


def dense(kernel, left, right):
    """The kernel, summed term by term."""
    additive, relative, scale, *_ = kernel.variances
    parts = [left[:, block] * relative[block] @ right[:, block].T for block in kernel.blocks]
    terms = (chosen for order in range(2, kernel.fit_order + 1) for chosen in combinations(parts, order))
    return 1 + left * additive @ right.T + scale * sum(np.prod(chosen, axis=0) for chosen in terms)


def noise_of(kernel, seen):
    offsets = np.eye(len(seen.group))[seen.group] / np.sqrt(seen.precision)[:, None]
    assert kernel.variances.group_noise > 0
    return np.diag(kernel.variances.row_noise(seen)) + kernel.variances.group_noise * offsets @ offsets.T


def test_the_surprise_is_a_normal_density_and_its_gradient_is_right(case):
    prior, parameters, seen = case
    kernel, direction = prior.kernel(parameters), np.random.default_rng(1).normal(size=len(parameters))
    covariance = dense(kernel, seen.design, seen.design) + noise_of(kernel, seen)
    density = stats.multivariate_normal.logpdf(seen.target, cov=covariance)
    assert seen.n_missing.any()
    assert_close(kernel.neg_log_evidence(seen)[0], -density - 25 / 2 * np.log(2 * np.pi), 1e-7)
    ahead, behind = (
        prior.neg_log_posterior(parameters + step * direction, seen)[0] for step in (1e-5, -1e-5)
    )
    assert_close(prior.neg_log_posterior(parameters, seen)[1] @ direction, (ahead - behind) / 2e-5, 1e-5)


def test_the_network_and_its_draws_are_those_of_a_dense_gaussian_process(case, monkeypatch):
    monkeypatch.setattr("nanova.trainers.gp.posterior.GP", GP._replace(max_misfit=np.inf))
    (prior, parameters, seen), rng = case, np.random.default_rng(1)
    kernel, new = prior.kernel(parameters), prior.features.design(x := rng.random((10, 4)))
    posterior = GPPosterior(prior.features, kernel, np.vstack([seen.design, new]), seen)
    covariance = dense(kernel, seen.design, seen.design) + noise_of(kernel, seen)
    gain = np.linalg.solve(covariance, between := dense(kernel, seen.design, new))
    assert_close(posterior.mean.predict(x), seen.target @ gain, 1e-6)
    variance = np.diag(dense(kernel, new, new) - between.T @ gain)
    np.testing.assert_allclose(posterior.sample(4000, rng).predict_draws(x).var(axis=1), variance, rtol=0.1)


def test_a_noise_that_the_rows_belie_is_raised(case):
    (prior, parameters, seen), rng = case, np.random.default_rng(1)
    kernel = prior.kernel(parameters)
    twice = type(seen)(*(np.concatenate([column] * 8) for column in seen))
    noisy = twice._replace(target=twice.target + rng.normal(size=200), group=np.arange(200))
    assert kernel.variances.total_noise < 0.1
    assert GPPosterior(prior.features, kernel, seen.design, noisy).noise == pytest.approx(1, rel=0.4)


@pytest.fixture(scope="module")
def exact():
    """A fit without noise, whose amplitudes are large and cancel, and the grid of its inputs' values."""
    rng = np.random.default_rng(0)
    levels = np.linspace(0, 1, 8)
    x = np.column_stack([rng.permutation(np.tile(levels, 25)) for _ in range(4)])
    training = GPTrainer.of(task_of(Rows.from_arrays(x, wavy(x))), SMOOTH_KERNEL, 100, rng).finish(0.15)
    return training, np.array(list(product(levels, repeat=4)))


def shares_on_grid(values):
    f = values.reshape([8] * 4) - values.mean()
    pair = f.mean(axis=(2, 3)) - f.mean(axis=(1, 2, 3))[:, None] - f.mean(axis=(0, 2, 3))
    return np.r_[pair.var(), [f.var(axis=k).mean() for k in range(4)]] / f.var()


def shares_in_closed_form(variances):
    return np.vstack([variances.shares([(0, 1)]), variances.by_input(np.ones_like)]).T


def test_the_variances_of_an_almost_exact_fit_and_its_draws_equal_quadrature(exact):
    training, grid = exact
    shared = training.uncertainty.draws[0].networks
    assert np.std(training.network.predict(grid) - wavy(grid)) < 1e-3
    assert_close(
        shares_in_closed_form(TermVariances.from_mean(training.network))[0],
        shares_on_grid(training.network.predict(grid)),
        1e-5,
    )
    expected = list(map(shares_on_grid, shared.predict_draws(grid).T))
    assert_close(shares_in_closed_form(TermVariances.from_draws(shared)), expected, 1e-5)


def test_shared_units_answer_as_their_members_do(exact):
    training, grid = exact
    shared, x = training.uncertainty.draws[0].networks, grid[::101]
    changes = (
        lambda networks: networks.to_units(TargetTransform(3, -2)),
        lambda networks: networks.embed((0, 1, 2, 3), 4),
        lambda networks: networks.tie_inputs((1, 2), x),
    )
    for change, subset in product(changes, [(), (1,), (0, 1)]):
        together, alone = change(shared), change(shared.draw(2))
        assert_close(together.predict_draws(x)[:, 2], alone.predict(x), 1e-7)
        assert_close(together.term(x, subset)[:, 2], alone.term(x, subset)[:, 0], 1e-7)


def test_categories_empty_cells_and_saving_work_as_with_any_product_model():
    (table, y), (new, truth) = rows(120), rows(200, seed=1)
    table.loc[::15, "v"] = np.nan
    fit = NeuralANOVA(options=KERNEL).fit(table, y)
    assert np.std(fit.predict(new) - truth) < 0.05
    assert fit.sobol().share["kind:v"] == pytest.approx(1 / 7, abs=0.04)
    assert fit.sobol(dependent=True).share["kind:v"] == pytest.approx(1 / 7, abs=0.04)
    assert_close(fit.shap(new).sum(axis=1) + fit.terms(new)["mean"], fit.predict(new))
    assert np.std(fit.predict(new.assign(v=np.nan)) - 2 * new.u) < 0.1
    fit.save("model")
    loaded = nanova.load("model")
    np.testing.assert_array_equal(loaded.predict_interval(new), fit.predict_interval(new))
    pd.testing.assert_frame_equal(loaded.sensitivity(), fit.sensitivity())


def test_a_line_carries_on_beyond_the_rows_and_then_levels_off():
    x = np.random.default_rng(0).random((300, 2))
    noise = np.random.default_rng(1).normal(0, 0.05, 300)
    fit = NeuralANOVA(options=KERNEL).fit(x, 3 * x[:, 0] + np.sin(6 * x[:, 1]) + noise)
    inside, near, far, farther = fit.predict(np.c_[[0.5, 1.5, 5, 50], np.full(4, 0.5)])
    assert near - inside == pytest.approx(3, rel=0.2)
    assert far == farther


def rows_found(fit, x):
    """How many rows can be read from the draws: a smooth unit's weights on degree 1 follow its centre."""
    units = fit._model.component.posterior.draws[0].networks.units
    weights = np.array([block[1, :, 0] for block in units.weights.varying])
    at_rows = np.array(
        [
            axis.features(values)[:, 1]
            for axis, values in zip(units.axes, fit._model.component.to_scaled(x).T, strict=True)
        ]
    )
    ratios = (weights[:, :, None] / at_rows[:, None]).reshape(len(weights), -1)
    return np.unique(np.log(np.abs(ratios)).round(6), axis=1, return_counts=True)[1].max()


@pytest.mark.parametrize("keep", [True, False])
def test_the_file_holds_rows_only_if_it_says_so(keep):
    x = np.random.default_rng(0).random((60, 4))
    options = KERNEL | {"model.basis": "polynomial", "model.keep_rows": keep}
    fit = NeuralANOVA(options=options).fit(x, wavy(x))
    fit.report("report.html")
    assert (rows_found(fit, x) > 10, rows_found(fit, x) == 1) == (keep, not keep)
    assert ("holds inputs of training rows" in Path("report.html").read_text("utf-8")) == keep
    assert np.std(fit.predict(1 - x) - wavy(1 - x)) < 0.03


def test_heavy_tails_are_refused():
    with pytest.raises(InputError, match="needs optimizer=gibbs"):
        NeuralANOVA(options=KERNEL | {"model.tails": "student"}).fit(*rows(30))
