"""Training a layered network: its optimizers, early stopping, random starts and repeatability."""

from dataclasses import replace
from typing import Any

import numpy as np
import pytest
from helpers import assert_close, encoding_of, experiment, in_new_process, random_network

from nanova.data.rows import Rows
from nanova.mixed.checkpoints import Iterate
from nanova.mixed.initialisation import Architecture, initialise
from nanova.mixed.objective import Objective, flatten
from nanova.mixed.optimizers import OPTIMIZERS, bfgs_update
from nanova.mixed.settings import LevenbergMarquardt, Mixed, Optimizer
from nanova.mixed.training import Training
from nanova.trainers.interface import Budget
from nanova.trainers.layered import LayeredTrainer
from nanova.trainers.problem import Problem

BUDGETS = {"lm": 25, "bfgs": 200, "adam": 6000}


def rows(seed, n_rows=300):
    x = np.random.default_rng(seed).random((n_rows, 3))
    return Rows.from_arrays(x, (np.sin(3 * x[:, 0]) + x[:, 1] * x[:, 2]) / 2)


def fit(name, *overrides, seed=0, seen=None):
    settings = experiment(f"optimizer={name}", f"optimizer.max_steps={BUDGETS[name]}", *overrides)
    rng = np.random.default_rng(seed)
    start = initialise("mixed", Architecture((6, 6), "sigmoid"), rows(0), rng)
    return Training(settings.optimizer, rows(1)).run(
        Objective(start, seen or rows(0), settings.optimizer.l2), seed
    )


def fit_layered(model, optimizer, activation, train_rows, validation):
    problem = Problem.unscaled(encoding_of(train_rows), train_rows, validation)
    return LayeredTrainer(model, optimizer, activation).fit(problem, Budget(), np.random.default_rng(0))


@pytest.mark.parametrize(("name", "reached"), [("lm", 0.02), ("bfgs", 0.02), ("adam", 0.04)])
def test_each_optimizer_learns_the_same_way_from_the_same_seed(name, reached):
    training, unseen = fit(name), rows(2)
    assert np.std(training.network.predict(unseen.x) - unseen.y) < reached < unseen.y.std() / 4
    np.testing.assert_array_equal(flatten(fit(name).network), flatten(training.network))
    assert not np.array_equal(flatten(fit(name, seed=1).network), flatten(training.network))


@pytest.mark.parametrize("name", BUDGETS)
def test_l2_shrinks_the_weights(name):
    def size(training):
        return sum(np.sum(layer.weight**2) for layer in training.network.layers)

    assert size(fit(name, "optimizer.l2=1e-4")) < 0.8 * size(fit(name))


@pytest.mark.parametrize("name", BUDGETS)
def test_rows_of_little_weight_hardly_count(name):
    clean, unseen, spoilt = rows(0), rows(2), np.arange(300) % 2 == 0
    training = fit(name, seen=replace(clean, y=clean.y + spoilt, weight=np.where(spoilt, 1e-3, 2)))
    assert unseen.rmse(training.network.predict(unseen.x)) < 0.15  # Equal weights would miss by 0.5.


def test_the_penalty_spares_biases_and_has_the_right_gradient():
    network = random_network(3)
    parameters = flatten(network)
    (plain, slope), (penalised, steeper) = (
        Objective(network, rows(0), l2).value_and_gradient(parameters) for l2 in (0, 0.5)
    )
    assert_close(penalised - plain, 0.5 * sum(np.sum(layer.weight**2) for layer in network.layers))
    assert_close((steeper - slope) @ parameters, 2 * (penalised - plain))


def test_the_bfgs_update_meets_the_secant_condition():
    s, noise = np.random.default_rng(0).normal(size=(2, 5))
    upper, y = np.eye(5, order="F"), 0.2 * s + 0.05 * noise
    bfgs_update(upper, s, y, curvature=s @ s)
    inverse_hessian = np.triu(upper) + np.triu(upper, 1).T
    assert_close(inverse_hessian @ y, s)
    assert np.linalg.eigvalsh(inverse_hessian).min() > 1  # The whole matrix grew, not only along s.


class Scripted(Optimizer):
    """Moves the output bias through `offsets`."""

    name: str = "scripted"
    offsets: Any

    def iterates(self, objective, start, seed):
        for step, offset in enumerate(self.offsets, 1):
            parameters = np.append(start.parameters[:-1], start.parameters[-1] + offset)
            yield Iterate(step, parameters, objective.rmse(parameters) ** 2)


@pytest.fixture(autouse=True)
def scripted_iterates(monkeypatch):
    monkeypatch.setitem(OPTIMIZERS, "scripted", Scripted.iterates)


def scripted(offsets, patience=99, tolerance=0):
    """The best offset is 1 on the validation rows, and 2 on the training rows."""
    network, x = random_network(3), rows(0).x
    optimizer = Scripted(max_steps=len(offsets), patience=patience, tolerance=tolerance, offsets=offsets)
    y = network.predict(x)
    train_rows, validation = Rows.from_arrays(x, y + 2), Rows.from_arrays(x, y + 1)
    return network, Training(optimizer, validation).run(Objective(network, train_rows), 0)


def test_early_stopping_keeps_the_weights_that_are_best_on_validation_rows():
    start, training = scripted([0.5, 0.9, 1.5, 2.0, 1.0], patience=2)
    assert training.stopped == "patience"
    assert training.best_step == 2
    assert training.history.step.max() == 4
    assert_close(training.network.layers[-1].bias, start.layers[-1].bias + 0.9)


def test_training_stops_once_the_validation_error_is_within_the_tolerance():
    _, training = scripted([0.5, 0.9, 1.0], tolerance=0.2)
    assert training.stopped == "tolerance"
    assert training.history.step.max() == 2


@pytest.mark.parametrize("last", [np.nan, np.inf, 1e3])
def test_a_run_that_blows_up_has_diverged_however_well_it_began(last):
    assert scripted([1.0, last])[1].diverged


def test_the_best_start_is_chosen_on_validation_rows(monkeypatch):
    starts, validation = [random_network(3, seed=seed) for seed in range(4)], rows(1)
    remaining = iter(starts)
    monkeypatch.setattr("nanova.trainers.layered.initialise", lambda *_: next(remaining))
    idle = Scripted(max_steps=1, patience=1, offsets=[0.0], l2=0.0)
    best = fit_layered(Mixed(n_starts=4, anchor=0.0), idle, "sigmoid", rows(0), validation)
    errors = [np.mean((start.predict(validation.x) - validation.y) ** 2) for start in starts]
    np.testing.assert_array_equal(flatten(best.network), flatten(starts[np.argmin(errors)]))


def test_the_number_of_threads_does_not_change_a_digit():
    program = (
        "from helpers import experiment; from nanova.fitting.fit import fit; import numpy;"
        "e = experiment('model.width=6', 'dataset.n_samples=3000', 'optimizer.max_steps=6');"
        "rng = numpy.random.default_rng(0);"
        "result = fit(e.dataset.load(rng), e, e.splitter, rng).trained.result;"
        "print(result.history.drop(columns='seconds').to_csv())"
    )
    one, three = (in_new_process(program, OMP_NUM_THREADS=count) for count in "13")
    assert "validation" in one
    assert one == three


def test_a_hosts_settings_change_nothing():
    program = (
        "import numpy as np, nanova; x = np.random.default_rng(0).random((60, 2))\n"
        "for optimizer in ('lm', 'adam'):\n"
        "    options = {'optimizer': optimizer, 'optimizer.max_steps': 3, 'model.width': 4}\n"
        "    fit = nanova.NeuralANOVA('mixed', options=options).fit(x, x.prod(axis=1))\n"
        "    print(fit.predict(x[:2]).tolist(), fit.sobol().share.tolist())"
    )
    host = {
        "JAX_DEFAULT_PRNG_IMPL": "rbg",
        "JAX_NUMPY_RANK_PROMOTION": "raise",
        "JAX_NUMPY_DTYPE_PROMOTION": "strict",
        "JAX_TRANSFER_GUARD": "disallow",
        "OMP_NUM_THREADS": "4,2",
    }
    assert in_new_process(program, **host) == in_new_process(program)


def test_the_anchor_pins_the_network_down_where_no_row_lies():
    """The two inputs are nearly equal in the rows, which leaves most of the box to the network's whim."""

    def near_the_diagonal(seed):
        rng = np.random.default_rng(seed)
        x = (rng.random((200, 1)) + rng.normal(0, 0.05, (200, 2))).clip(0, 1)
        return Rows.from_arrays(x, (x[:, 0] ** 2 + x[:, 1]) / 2 + rng.normal(0, 0.01, 200))

    def error_in_the_box(anchor):
        model = Mixed(width=16, hidden_layers=1, n_starts=1, anchor=anchor)
        training = fit_layered(
            model, LevenbergMarquardt(max_steps=30, l2=0.0), "rep", near_the_diagonal(0), near_the_diagonal(1)
        )
        assert training.validation_rmse < 0.015
        x = np.random.default_rng(2).random((500, 2))
        return np.std(training.network.predict(x) - (x[:, 0] ** 2 + x[:, 1]) / 2)

    assert error_in_the_box(0.1) < error_in_the_box(0.0) / 2
