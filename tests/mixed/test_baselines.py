"""The paper's baselines: a multilayer perceptron and a neural additive model."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, assert_close, error_on_test_rows, experiment, splits_of

from nanova.fitting.fit import fit
from nanova.fitting.splits import Splitter
from nanova.mixed.initialisation import Architecture, initialise
from nanova.mixed.objective import Objective, flatten
from nanova.reporting.tables import target_tables


def start(*overrides):
    """A model's settings, a random network of that kind, and the rows that it was drawn for."""
    settings = experiment("dataset.n_samples=100", *overrides)
    model = settings.model
    rows = splits_of(settings).final
    architecture = Architecture(model.widths, settings.activation)
    return model, initialise(model.name, architecture, rows, np.random.default_rng(0)), rows


def fitted_model(settings):
    rng = np.random.default_rng(0)
    return fit(settings.dataset.load(rng), settings, Splitter(), rng, settings.report_options).model


@pytest.mark.parametrize("model", ["mlp", "nam"])
def test_the_jacobian_equals_finite_differences(model):
    settings, network, rows = start(f"model={model}", "model.width=4", "activation=sigmoid")
    objective = Objective(network, replace(rows, weight=np.linspace(0.2, 3, 60)))
    parameters = flatten(network)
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
    assert default.activation == "relu"
    assert default.optimizer.name == "adam"
    assert changed.activation == "swish"
    assert changed.optimizer.name == "lm"
    assert experiment("model=mlp", "dataset=concrete").model.hidden_layers == 2


@pytest.mark.usefixtures("blank_figures")
def test_an_mlp_imputes_the_training_mean_and_writes_no_indices(nanova):
    overrides = ("model=mlp", "model.width=12", "dataset.n_samples=1500", "optimizer.max_steps=60")
    status, _, _ = nanova("train", *overrides, "output_dir=run")
    splits = splits_of(experiment(*overrides))
    x1, x2, _ = (np.pi * (2 * splits.holdout.test.x - 1)).T
    at_mean_x3 = splits.encoding.transform.to_scaled(np.sin(x1) + 7 * np.sin(x2) ** 2)

    assert status == 0
    errors = pd.read_csv("run/missing.csv", index_col="missing").rmse
    assert errors["X3"] == pytest.approx(
        np.sqrt(np.mean((at_mean_x3 - splits.holdout.test.y) ** 2)), rel=0.05
    )
    assert not {"terms.csv", "inputs.csv"} & {path.name for path in Path("run").iterdir()}


def test_a_baseline_takes_more_than_ten_inputs():
    wide = ("dataset=uqtestfun", "dataset.name=SobolG", "dataset.dimension=25")
    settings = experiment(*wide, *TINY, "model=mlp")
    settings.check()
    assert len(target_tables(fitted_model(settings))["missing"]) == 25


@pytest.mark.parametrize("model", ["mixed", "mlp"])
def test_two_layers_of_rep_can_be_trained(model):
    small = ("model.width=6", "dataset.n_samples=500", "optimizer.max_steps=60", "decompose=false")
    settings = experiment("dataset=otl", f"model={model}", "activation=rep", *small)
    assert error_on_test_rows(fitted_model(settings).assessment.evaluation) < 0.02


@pytest.mark.usefixtures("blank_figures")
def test_the_test_curve_follows_the_kept_weights_and_changes_nothing(nanova):
    for folder, is_on in (("plain", "false"), ("watched", "true")):
        assert (
            nanova("train", *TINY, "decompose=false", f"test_curve={is_on}", f"output_dir={folder}")[0] == 0
        )
    errors = pd.read_csv("plain/rmse.csv")
    pd.testing.assert_frame_equal(pd.read_csv("watched/rmse.csv"), errors, check_exact=True)
    curve = pd.read_csv("watched/figures/learning_curve.csv")
    assert curve.test_rmse.iloc[-1] == pytest.approx(errors.query("split == 'test'").rmse.item())
