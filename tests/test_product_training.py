"""The sampler and least squares, the choice among all trainers, and their parts against dense algebra."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import ByQuadrature, assert_close, assignment_of, in_new_process, task_of
from nanova.trainers.gibbs.tails import settled, suited

from nanova.anova.exact_indices import exact_indices
from nanova.anova.quadrature import quadrature_indices
from nanova.data.column import Column
from nanova.data.marginals import EmpiricalMarginal
from nanova.data.rows import Rows
from nanova.inference.likelihood import NORMAL
from nanova.trainers import features
from nanova.trainers.effect_screening import screen_effects
from nanova.trainers.ensemble import Product
from nanova.trainers.least_squares.evidence import EvidenceFit, FeatureBatch
from nanova.trainers.least_squares.features import PolynomialFeatures
from nanova.trainers.least_squares.objective import ProductObjective
from nanova.trainers.settings import LEAST_SQUARES, AutoSettings, GibbsSettings

SHORT = GibbsSettings(max_steps=60)


def smooth(x):
    return np.sin(3 * x[:, 0]) + 4 * (x[:, 1] - 0.5) * x[:, 2] ** 2 + 2 * x[:, 0] * x[:, 1] * x[:, 2]


def problem(function, n_inputs=4, noise=0.0, seed=0):
    """300 training rows, 200 validation rows, and 1,000 more without noise."""
    rng = np.random.default_rng(seed)
    x = np.split(rng.random((1500, n_inputs)), [300, 500])
    noisy = [(part, function(part) + noise * rng.normal(size=len(part))) for part in x[:2]]
    return [
        replace(Rows.from_arrays(*part), sample_key=np.arange(len(part[0])))
        for part in (*noisy, (x[2], function(x[2])))
    ]


def fit(train, validation, optimizer=SHORT, seed=0, **settings):
    return Product(**settings).train(assignment_of(train, validation, optimizer), np.random.default_rng(seed))


def error(training, rows):
    return rows.rmse(training.network.predict(rows.x))


def test_a_noise_free_target_gets_least_squares():
    *seen, fresh = problem(smooth)
    training = fit(*seen, AutoSettings())
    assert training.choices["trainer"] == "lm"
    assert error(training, fresh) < 1e-5
    assert training.validation_rmse == pytest.approx(error(training, seen[1]), rel=1e-3)


def test_a_noisy_target_gets_the_sampler_and_honest_intervals():
    *seen, fresh = problem(smooth, noise=0.2)
    training = fit(*seen, AutoSettings(max_steps=100))
    assert (training.stacking.scores["gibbs"].weight > 0, training.choices["tails"]) == (True, "normal")
    assert error(training, fresh) < 0.1
    assert training.uncertainty.noise == pytest.approx(0.2**2, rel=0.25)
    indices = exact_indices(training.network, training.uncertainty, None)
    truth = quadrature_indices(ByQuadrature(smooth, 3, n_nodes=12), np.random.default_rng(0), 128).total
    low, high = indices.bounds["total"][:, :3]
    assert indices.total[3] < 0.01
    assert np.all((high - low > 0.01) & (high - low < 0.2))
    assert np.all(np.abs(indices.total[:3] - truth) < high - low)


@pytest.mark.parametrize("optimizer", [SHORT, LEAST_SQUARES.model_copy(update={"max_steps": 25})])
@pytest.mark.parametrize("order", [1, 2])
def test_fit_order_caps_the_interactions(optimizer, order):
    *seen, fresh = problem(smooth, noise=0.01)
    training = fit(*seen, optimizer, fit_order=order, rank=4)
    shares = exact_indices(training.network, None, None).by_order
    assert (len(shares), shares[-1] > 0.05) == (order, True)
    assert error(training, fresh) < {1: 0.6, 2: 0.09}[order]
    assert training.choices["rank"] == {1: 0, 2: 4}[order]


def test_the_same_seed_gives_the_same_fit_and_units_do_not_matter():
    train, validation, fresh = problem(smooth, noise=0.2)
    first, again, other = (
        fit(train, validation, seed=seed, rank=4).network.predict(fresh.x) for seed in (0, 0, 1)
    )
    scaled = fit(*(replace(rows, y=64 * rows.y) for rows in (train, validation)), rank=4).network.predict(
        fresh.x
    )
    np.testing.assert_array_equal(first, again)
    assert_close(scaled, 64 * first)
    assert not np.allclose(first, other)


@pytest.mark.parametrize("optimizer", [SHORT, LEAST_SQUARES.model_copy(update={"max_steps": 25})])
def test_weights_count_and_the_order_of_the_rows_does_not(optimizer):
    train, validation, fresh = problem(smooth, noise=0.1)
    noisy, noise = np.arange(300) % 2 == 0, np.random.default_rng(1).normal(size=300)
    train = replace(train, y=train.y + noisy * noise, weight=np.where(noisy, 0.1**2, 1))
    weighted = fit(train, validation, optimizer, rank=4, tails="normal")
    equal = fit(replace(train, weight=np.ones(300)), validation, optimizer, rank=4, tails="normal")
    assert error(weighted, fresh) < error(equal, fresh) / 2
    by_target = (rows.take(np.argsort(rows.y)) for rows in (train, validation))
    again = fit(*by_target, optimizer, rank=4, tails="normal")
    np.testing.assert_array_equal(again.network.predict(fresh.x), weighted.network.predict(fresh.x))


def test_one_thread_and_two_write_the_same_model_file():
    program = """if True:
        import hashlib, warnings, numpy, nanova
        from nanova.trainers.gibbs import sampler
        sampler._THREADED = 0
        warnings.simplefilter("ignore")
        x = numpy.random.default_rng(0).random((1200, 4)) @ (numpy.eye(4) + numpy.eye(4, k=1))
        x[::9, 1] = numpy.nan
        for options in ({"model.rank": 8}, {"optimizer": "lm", "model.rank": 2}):
            fit = nanova.NeuralANOVA(options=options | {"optimizer.max_steps": 24})
            fit.fit(x[:, :3], x[:, 0] * x[:, 2] + 0.1 * x[:, 3]).save("model")
            print(hashlib.sha256(open("model", "rb").read()).hexdigest(), fit.sobol().to_csv())
    """
    one, two = (in_new_process(program, OMP_NUM_THREADS=count) for count in "12")
    assert one.count("x1:x3") == 2
    assert one == two


def test_a_wild_outlier_calls_for_heavy_tails():
    train, validation, fresh = problem(smooth, noise=0.2)
    train.y[0] += 100
    training = fit(train, validation, AutoSettings(max_steps=60))
    assert (training.choices["weights"], training.choices["tails"]) == ("1.00 gibbs", "student")
    assert error(training, fresh) < 0.12


@pytest.mark.parametrize(
    ("degrees", "worsened", "wild", "expected"),
    [
        (100, 0.5, 0, ["normal", "normal"]),
        (3, 0.5, 0, ["student", "student"]),
        (3, 2.0, 0, ["normal", "normal"]),
        (3, 1.0, 0, ["normal", "student"]),
        (3, 1.0, 9, ["student", "student"]),
    ],
)
def test_both_likelihoods_stay_unless_the_errors_tell_them_apart(degrees, worsened, wild, expected):
    errors = 0.05 * np.random.default_rng(0).standard_t(degrees, 2000)
    student = {"train": np.r_[wild, errors], "validation": worsened * errors[::-1]}
    assert suited_names({"validation": errors}, student) == expected


def suited_names(normal, student, x=None):
    rng, n_rows = np.random.default_rng(0), len(student["train"])
    rows = Rows.from_arrays(
        rng.random((n_rows, 1)) if x is None else x, rng.normal(size=n_rows) - student["train"]
    )
    return [one.name for one in suited(normal, student, rows, [Column("x")])]


def test_students_tails_are_refused_for_skewed_errors_and_for_a_regime():
    rng = np.random.default_rng(0)
    x, even, skewed = rng.random((2000, 1)), 0.05 * rng.standard_t(3, 2000), rng.lognormal(size=2000) - 1
    scattered = np.where(rng.random(2000) < 0.02, -9, even)
    for errors, expected in (
        (skewed, "normal"),
        (np.where(x[:, 0] < 0.02, -9, even), "normal"),
        (scattered, "student"),
    ):
        student = {"train": errors, "validation": 0.5 * even}
        assert suited_names({"validation": even}, student, x) == [expected] * 2


def test_students_tails_keep_the_mean_of_skewed_noise():
    train, validation, fresh = problem(lambda x: x[:, 0])
    noise = np.random.default_rng(0).exponential(size=len(train))
    training = fit(replace(train, y=train.y + noise), validation, tails="student", fit_order=1)
    assert np.mean(training.network.predict(fresh.x) - fresh.y) == pytest.approx(noise.mean(), abs=0.04)


def test_few_rows_of_a_line_are_not_given_interactions():
    train, validation, fresh = problem(lambda x: x[:, 0] - x[:, 1], noise=0.3)
    training = fit(train.sample(25), validation)
    assert exact_indices(training.network, None, None).by_order[0] > 0.999
    assert error(training, fresh) < 0.2


def test_pure_noise_is_not_fitted():
    *seen, fresh = problem(lambda x: 0 * x[:, 0], noise=1)
    training = fit(*seen, GibbsSettings(), rank=4)
    assert error(training, fresh) < 0.25


def test_the_chains_stop_once_the_noise_has_settled():
    *seen, _ = problem(lambda x: x[:, 0], noise=0.3)
    training = fit(*seen, GibbsSettings(max_steps=100), fit_order=1)
    assert (training.stopped, training.best_step < 100) == ("converged", True)
    assert settled([1] * 8)
    assert not settled(0.7 ** np.arange(8))


@pytest.mark.parametrize("max_steps", [1, 2, 7])
def test_the_sampler_takes_no_more_sweeps_than_it_may(max_steps):
    training = fit(*problem(smooth, noise=0.2)[:2], GibbsSettings(max_steps=max_steps), rank=2)
    assert training.best_step <= max_steps
    assert np.isfinite(training.validation_rmse)


def test_the_survey_finds_a_step_and_a_pair_among_many_inputs():
    rows, *_ = problem(lambda x: 3 * (x[:, 7] > 0.3) + 8 * (x[:, 2] - 0.5) * (x[:, 11] - 0.5), 40, noise=0.1)
    evidence, steps = screen_effects(rows, list(map(EmpiricalMarginal, rows.x.T)))
    assert set(np.flatnonzero(evidence > 0)) == {2, 7, 11}
    assert sum(map(len, steps)) == 1
    np.testing.assert_allclose(steps[7][0], 0.3, atol=0.02)


def test_a_logarithm_is_straightened():
    x = np.linspace(0, 1, 200)
    axis = features.legendre_features(x, EmpiricalMarginal(x)).axis
    low, high = axis.basis.breaks
    design = axis.basis.evaluate(grid := np.linspace(low, high, 200), np.eye(axis.basis.size))

    def warp(function):
        return features.best_warp(
            axis, np.linalg.lstsq(design, function((grid - low) / (high - low)))[0][:, None]
        )

    assert warp(lambda z: np.log1p(np.expm1(1.5) * z)) == 1.5
    assert warp(lambda z: z) == 0


@pytest.mark.parametrize("fit_order", [2, 4])
def test_least_squares_sees_the_network_that_it_delivers(fit_order):
    rows = replace(problem(smooth)[0], weight=np.linspace(0.2, 3, 300))
    task = task_of(rows, fit_order=fit_order)
    space, rng = PolynomialFeatures.of(task, np.zeros(4)), np.random.default_rng(0)
    variance = np.zeros((4, 33, 4))
    variance[:, :4] = 1
    variance[1:, 0, 0] = 0
    least_squares = ProductObjective(
        space.batch.features, NORMAL.working_response(space.rows), fit_order, 0 * variance, variance, 1.0
    )
    parameters, direction = rng.normal(size=(2, np.count_nonzero(variance)))
    network = space.network([least_squares.weights(parameters)])
    assert_close(
        least_squares.residuals(parameters), np.sqrt(rows.weight) * (network.predict(rows.x) - rows.y)
    )
    ahead, behind = (least_squares.residuals(parameters + step * direction) for step in (1e-6, -1e-6))
    assert_close(least_squares.jacobian(parameters) @ direction, (ahead - behind) / 2e-6, 1e-7)


def test_the_command_writes_exact_indices_with_bounds(nanova):
    status, out, _ = nanova("train", "model=product", "dataset.n_samples=500", "output_dir=run")
    terms, inputs = pd.read_csv("run/terms.csv"), pd.read_csv("run/inputs.csv")
    assert status == 0
    assert "trainer lm, basis polynomial" in out
    assert "with their declared distributions" in out
    np.testing.assert_allclose(inputs["total"], [0.557589, 0.442411, 0.243684], atol=1e-6)
    exact = terms.term.map({"X1": 0.313905, "X2": 0.442411, "X1:X3": 0.243684}).fillna(0)
    assert terms.term.iloc[-1] == "rest"
    for column in ("share", "low", "high"):  # The rows have no noise, so the bounds close in on the truth.
        np.testing.assert_allclose(terms[column], exact, atol=1e-5)
    effect = pd.read_csv("run/figures/main_effects.csv").query("input == 'X2'")
    for column in ("effect", "low", "high"):
        np.testing.assert_allclose(effect[column], 7 * np.sin(effect.value) ** 2 - 3.5, atol=1e-5)


def test_near_duplicates_are_reported_as_a_group(nanova, made_up_table):
    table = made_up_table("ccpp", 200)
    table.iloc[:, 3] = table.iloc[:, 2] + 1e-3 * table.iloc[:, 3]
    Path("cache").mkdir()
    table.to_csv("cache/ccpp.csv", index=False)
    _, out, err = nanova(
        "train",
        "model=product",
        "dataset=ccpp",
        "optimizer=gibbs",
        "optimizer.max_steps=40",
        "output_dir=run",
    )
    (group,) = pd.read_csv("run/groups.csv").itertuples()
    assert "near-duplicates" in err
    assert "distributions of their training values" in out
    assert group.group == ":".join(table.columns[2:4])
    assert group.first == pytest.approx(3 / 28, abs=0.02)  # Var x2 / Var(x0·x1 + x2), all uniform on [1, 3].


def test_a_revived_fit_lets_a_weak_input_into_new_units():
    sample = FeatureBatch(np.zeros((2, 4, 1)), np.zeros(1), np.ones((2, 3), bool), 2)
    fit = EvidenceFit.initial(sample, 1, 1.0)
    fit.degree_variance[1] = 1e-20
    dead, revived = (
        start.add_units(3, np.random.default_rng(0)).weights[1, 1:, 2:]
        for start in (fit, fit.revive_inputs())
    )
    assert np.abs(dead).max() < 1e-4 < 1e-1 < np.abs(revived).max()
