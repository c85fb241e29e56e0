"""Whether a model file gives its rows away. They are looked for as somebody who has the file would."""

import pickle
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial import KDTree
from sklearn.base import clone

from nanova import NeuralANOVA, load
from nanova.trainers.hyperparameters import MIXTURE

SMOOTH = {"optimizer": "kernel", "model.basis": "polynomial", "optimizer.max_steps": 15}


def rows(n_rows, n_inputs=5, dependence=1.0, seed=0):
    rng = np.random.default_rng(seed)
    x = dependence * rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, n_inputs))
    y = np.sin(x[:, 0]) * x[:, 1] + x[:, 2] * x[:, 3] * np.tanh(x[:, 4]) + 0.02 * rng.normal(size=n_rows)
    return x, y


def centres_in(fit):
    """Each unit's factor is a fixed multiple of the features of its centre. The multiples are not in the
    file, but all the units share them, so they can be fitted, by turns with the centres."""
    model = fit._model
    units = model.component.posterior.draws[0].networks.units
    found = []
    for k, weights in zip(units.interacting, units.weights.varying, strict=True):
        entry, weights = model.inputs[k], weights[1:4, :, 0].T
        grid = np.linspace(entry.low, entry.high, 20_001)
        features = units.axes[k].features(model.component.scaled_grid(k, grid))[:, 1:4]
        # The first two features are a line and a parabola, and the first rises with the input.
        lines = np.polynomial.Polynomial.fit(weights[:, 0], weights[:, 1], 2).convert().coef
        known = np.polynomial.Polynomial.fit(features[:, 0], features[:, 1], 2).convert().coef
        multiple = np.sqrt(lines[0] / lines[2] * known[2] / known[0])
        found.append(np.interp(weights[:, 0] / multiple, features[:, 0], grid))
    return np.transpose(found)


def n_near(guesses, x, radius):
    """How many of the rows have a guess within this share of each input's range."""
    return int(np.sum(KDTree(guesses / np.ptp(x, axis=0)).query(x / np.ptp(x, axis=0), p=np.inf)[0] < radius))


@pytest.mark.parametrize("dependence", [0, 2])
def test_the_centres_are_no_nearer_to_the_training_rows_than_to_others(dependence):
    (x, y), (others, _) = rows(150, dependence=dependence), rows(150, dependence=dependence, seed=1)
    NeuralANOVA(options=SMOOTH).fit(x, y).save("default.nanova")
    kept = NeuralANOVA(options=SMOOTH | {"model.keep_rows": True}).fit(x, y)
    assert n_near(centres_in(kept), x, 0.002) > 50  # So the search works.
    for fit in (load("default.nanova"), pickle.loads(pickle.dumps(load("default.nanova")))):
        assert n_near(centres_in(fit), x, 0.01) == 0
        assert n_near(centres_in(fit), x, 0.06) <= 2 * n_near(centres_in(fit), others, 0.06) + 5


@pytest.mark.filterwarnings("ignore:The network found nothing to explain", "ignore:.*unexplained")
def test_replicates_do_not_spell_out_their_setting():
    x, y = rows(40, dependence=2.0)
    fit = NeuralANOVA(options=SMOOTH).fit(np.repeat(x, 10, axis=0), np.repeat(y, 10) + rows(400)[1] / 100)
    means, _, positions = components_in(fit, x)
    assert n_near(centres_in(fit), x, 0.01) == 0
    assert n_near(means, positions, 0.01) == 0


def components_in(fit, x):
    """The means and the sizes of the largest mixture's components, and the rows on the same scale."""
    mixture = max(fit._model.component.input_mixture.mixtures, key=lambda each: len(each.coordinates))
    scaled, inputs = fit._model.component.to_scaled(x), mixture.coordinates
    means = np.transpose([-c.density[1] / c.density[2] / 2 for c in inputs])
    positions = np.transpose([np.interp(scaled[:, c.index], c.knots, c.positions) for c in inputs])
    return means, np.exp(mixture.log_weights) * len(x), positions


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_no_row_is_the_difference_of_two_components_of_a_mixture(monkeypatch):
    def n_found():
        means, sizes, positions = components_in(NeuralANOVA(options=SMOOTH).fit(x, y), x)
        sums, gaps = means * sizes[:, None], sizes[:, None] - sizes
        by_one = abs(gaps - 1) < 0.2
        return n_near((sums[:, None] - sums)[by_one] / gaps[by_one][:, None], positions, 0.01)

    x, y = rows(200, n_inputs=10)
    assert n_found() == 0
    monkeypatch.setattr("nanova.trainers.missing.em.MIXTURE", MIXTURE._replace(weight_jitter=0))
    assert n_found() > 0  # So the search works.


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_rows_are_kept_only_for_as_long_as_that_is_asked_for(nanova):
    x, y = rows(60)
    NeuralANOVA(options=SMOOTH | {"model.keep_rows": True}).fit(x, y).save("kept.nanova")
    clone(load("kept.nanova")).fit(x, y).save("again.nanova")
    for name, holds_rows in (("kept", True), ("again", False)):
        nanova("export", f"{name}.nanova", "--out", f"{name}.c")
        assert ("centred on training rows" in Path(f"{name}.c").read_text()) == holds_rows
    assert n_near(centres_in(load("again.nanova")), x, 0.01) == 0


def wavy(x):
    return np.exp(x[:, 0] * x[:, 1]) + np.sin(2 * x[:, 2]) * x[:, 0] + x[:, 1] * x[:, 2] * x[:, 3]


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
@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_the_file_holds_rows_only_if_it_says_so(keep):
    x = np.random.default_rng(0).random((60, 4))
    options = {"optimizer": "kernel", "model.basis": "polynomial", "model.keep_rows": keep}
    fit = NeuralANOVA(options=options).fit(x, wavy(x))
    fit.report("report.html")
    assert (rows_found(fit, x) > 10) == keep
    assert (rows_found(fit, x) == 1) == (not keep)
    assert ("holds inputs of training rows" in Path("report.html").read_text("utf-8")) == keep
    assert np.std(fit.predict(1 - x) - wavy(1 - x)) < 0.03
