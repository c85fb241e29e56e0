"""What a run gives away. Rows are looked for as somebody who has the file would look for them."""

import pickle
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, contents
from scipy.spatial import KDTree
from sklearn.base import clone

from nanova import NeuralANOVA, load
from nanova.runs.tracking import MlflowClient  # With telemetry off.
from nanova.runs.tracking_config import mask_secrets, public_uri

pytestmark = [pytest.mark.filterwarnings("ignore::UserWarning"), pytest.mark.usefixtures("blank_figures")]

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


def test_replicates_do_not_spell_out_their_setting():
    x, y = rows(40)
    fit = NeuralANOVA(options=SMOOTH).fit(np.repeat(x, 10, axis=0), np.repeat(y, 10) + rows(400)[1] / 100)
    means, _, positions = components_in(fit, x)
    assert n_near(centres_in(fit), x, 0.01) == 0
    assert n_near(means, positions, 0.01) == 0


def components_in(fit, x):
    """The means and the sizes of the largest mixture's components, and the rows on the same scale."""
    mixture = max(fit._model.component.input_mixture.mixtures, key=lambda one: len(one.coordinates))
    scaled, inputs = fit._model.component.to_scaled(x), mixture.coordinates
    means = np.transpose([-one.density[1] / one.density[2] / 2 for one in inputs])
    positions = np.transpose([np.interp(scaled[:, one.index], one.knots, one.positions) for one in inputs])
    return means, np.exp(mixture.log_weights) * len(x), positions


def test_no_row_is_the_difference_of_two_components_of_a_mixture(monkeypatch):
    def n_found():
        means, sizes, positions = components_in(NeuralANOVA(options=SMOOTH).fit(x, y), x)
        sums, gaps = means * sizes[:, None], sizes[:, None] - sizes
        by_one = abs(gaps - 1) < 0.2
        return n_near((sums[:, None] - sums)[by_one] / gaps[by_one][:, None], positions, 0.01)

    x, y = rows(200, n_inputs=10)
    assert n_found() == 0
    from nanova.trainers.missing import em as mixture

    monkeypatch.setattr(mixture, "MIXTURE", mixture.MIXTURE._replace(weight_jitter=0))
    assert n_found() > 0  # So the search works.


def test_rows_are_kept_only_for_as_long_as_that_is_asked_for(nanova):
    x, y = rows(60)
    NeuralANOVA(options=SMOOTH | {"model.keep_rows": True}).fit(x, y).save("kept.nanova")
    clone(load("kept.nanova")).fit(x, y).save("again.nanova")
    for name, holds_rows in (("kept", True), ("again", False)):
        nanova("export", f"{name}.nanova", "--out", f"{name}.c")
        assert ("centred on training rows" in Path(f"{name}.c").read_text()) == holds_rows
    assert n_near(centres_in(load("again.nanova")), x, 0.01) == 0


@pytest.mark.parametrize("targets", [["y"], ["y", "z"]])
def test_single_targets_stay_in_the_run_folder_and_the_run_says_where_it_is_logged(
    targets, nanova, shared_store
):
    x, y = rows(80)
    pd.DataFrame(x).add_prefix("x").assign(**{"y": y, "z": -y}).iloc[:, : 5 + len(targets)].to_csv(
        "t.csv", index=False
    )
    experiment = f"private-{len(targets)}"
    settings = ("optimizer=kernel", f"tracking.experiment={experiment}", "--out", "run")
    status, _, err = nanova("fit", "t.csv", "--target", ",".join(targets), *settings)
    assert status == 0
    assert f"logged at {shared_store}" in err

    client = MlflowClient(shared_store)
    (run,) = client.search_runs([client.get_experiment_by_name(experiment).experiment_id])
    logged = contents(client.download_artifacts(run.info.run_id, ""))
    digits = [f"{abs(value):.12f}"[:9].encode() for value in y if 1 < abs(value) < 10]

    def telling(files):
        return {Path(name).name for name in files if sum(text in files[name] for text in digits) > 3}

    assert telling(contents("run")) == {"predictions.csv"}
    assert {"report.html", "model.nanova"} <= set(logged)
    assert telling(logged) == set()


@pytest.mark.parametrize(
    ("uri", "recorded"),
    [
        ("postgresql://me:hunter2@db/runs", "postgresql://db/runs"),
        ("postgresql://me@corp:hunter2@db:5432/runs", "postgresql://db:5432/runs"),
        ("postgresql://me:a/b@hunter2@db/runs", "postgresql://db/runs"),
        ("postgresql://me:a?b#hunter2@db/runs", "postgresql://db/runs"),
        ("postgresql://me@db/runs?sslmode=require&password=hunter2&x=1", "postgresql://db/runs"),
        ("postgresql://me:hunter2@a:1,b:2/runs", "postgresql://***"),
        ("postgresql://me:1234?a=hunter2@db/runs", "postgresql://***"),
        ("postgresql://me:p@/hunter2@db/runs", "postgresql://db/runs"),
        ("https://hunter2;x=y@db/", "https://***"),
        ("mssql+pyodbc:///?odbc_connect=UID%3Dme%3BPWD%3Dhunter2", "mssql+pyodbc:///"),
        ("https://hunter2@db/mlflow", "https://db/mlflow"),
        ("https://db/mlflow?mail=me@corp&api_key=hunter2", "https://db/mlflow"),
        ("sqlite:////home/me@corp/runs.db", "sqlite:////home/me@corp/runs.db"),
        ("databricks", "databricks"),
    ],
)
def test_a_uri_is_recorded_as_its_scheme_host_and_path(uri, recorded):
    assert public_uri(uri) == recorded
    if "hunter2" in uri:
        assert "hunter2" not in mask_secrets(f"Cannot open {uri}: there is no host 'hunter2@db'.", uri)


def test_no_file_of_an_untracked_fit_holds_the_credentials(nanova, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "postgresql://me@corp:hunter2@db/runs?api_key=hunter2")
    x, y = rows(40)
    pd.DataFrame(x).add_prefix("x").assign(y=y).to_csv("t.csv", index=False)
    _, out, err = nanova("fit", "t.csv", "--target", "y", "optimizer=kernel", "--no-tracking", "--out", "run")
    shown = nanova("train", *TINY, "--cfg", "job")[1]
    assert "uri: postgresql://db/runs\n" in Path("run/config.yaml").read_text()
    assert "hunter2" not in out + err + shown
    assert [name for name, content in contents("run").items() if b"hunter2" in content] == []
