from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, assert_close, error_on_test_rows, experiment, splits_of

from nanova.experiments.run import run_seed
from nanova.mixed.objective import Objective, flatten

pytestmark = pytest.mark.usefixtures("blank_figures")


def start(*overrides):
    settings, rng = experiment("dataset.n_samples=100", *overrides), np.random.default_rng(0)
    rows = splits_of(settings).train
    return settings.model, settings.model.start(rows, settings.activation, rng), rows


@pytest.mark.parametrize("model", ["mlp", "nam"])
def test_the_jacobian_equals_finite_differences(model):
    settings, network, rows = start(f"model={model}", "model.width=4", "activation=sigmoid")
    objective, parameters = (
        Objective(network, replace(rows, weight=np.linspace(0.2, 3, 60))),
        flatten(network),
    )
    step = 1e-6 * np.random.default_rng(1).normal(size=len(parameters))
    difference = objective.residuals(parameters + step) - objective.residuals(parameters - step)
    assert_close(objective.jacobian(parameters) @ step, difference / 2, 1e-7)
    assert len(parameters) == settings.n_parameters(3)


def test_a_nam_has_no_interaction_and_an_mlp_has():
    def interaction(model):
        _, network, rows = start(f"model={model}")
        a, b = rows.x[:30], rows.x[30:]
        swapped = np.where([True, False, False], a, b), np.where([True, False, False], b, a)
        return np.abs(network.predict(a) + network.predict(b) - sum(map(network.predict, swapped))).max()

    assert interaction("nam") < 1e-14 < 1e-4 < interaction("mlp")


def test_a_nam_defaults_to_relu_and_adam_and_an_override_wins():
    default, changed = experiment("model=nam"), experiment("optimizer=lm", "activation=swish", "model=nam")
    assert (default.activation, default.optimizer.name) == ("relu", "adam")
    assert (changed.activation, changed.optimizer.name) == ("swish", "lm")
    assert experiment("model=mlp", "dataset=concrete").model.hidden_layers == 2


def test_an_mlp_imputes_the_training_mean_and_writes_no_indices(nanova):
    overrides = ("model=mlp", "model.width=12", "dataset.n_samples=1500", "optimizer.max_steps=60")
    status, _, _ = nanova("train", *overrides, "output_dir=run")
    splits = splits_of(experiment(*overrides))
    x1, x2, _ = (np.pi * (2 * splits.test.x - 1)).T
    at_mean_x3 = splits.encoding.transform.to_scaled(np.sin(x1) + 7 * np.sin(x2) ** 2)

    assert status == 0
    errors = pd.read_csv("run/missing.csv", index_col="missing").rmse
    assert errors["X3"] == pytest.approx(np.sqrt(np.mean((at_mean_x3 - splits.test.y) ** 2)), rel=0.05)
    assert not {"terms.csv", "inputs.csv"} & {path.name for path in Path("run").iterdir()}


def test_a_baseline_takes_more_than_ten_inputs():
    wide = ("dataset=uqtestfun", "dataset.name=SobolG", "dataset.dimension=25")
    settings = experiment(*wide, *TINY, "model=mlp")
    settings.check()
    assert len(run_seed(settings, 0).report.tables["missing"]) == 25


@pytest.mark.parametrize("model", ["mixed", "mlp"])
def test_two_layers_of_rep_can_be_trained(model):
    small = ("model.width=6", "dataset.n_samples=500", "optimizer.max_steps=60", "decompose=false")
    settings = experiment("dataset=otl", f"model={model}", "activation=rep", *small)
    assert error_on_test_rows(run_seed(settings, 0)) < 0.02


def test_the_test_curve_follows_the_kept_weights_and_changes_nothing():
    plain, watched = (
        run_seed(experiment(*TINY, "decompose=false", f"test_curve={on}"), 0) for on in ("false", "true")
    )
    assert watched.errors.equals(plain.errors)
    assert watched.training.history.test_rmse.iloc[-1] == pytest.approx(error_on_test_rows(plain))
