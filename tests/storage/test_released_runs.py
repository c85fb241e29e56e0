"""The pickles, run folders and MLflow models of earlier releases. Never write them anew."""

import pickle
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, TINY, contents
from sklearn.base import clone

from nanova import load
from nanova.experiments.compose import Composer
from nanova.experiments.paper.jobs import plan_jobs
from nanova.runs.serving import pyfunc  # With telemetry off.

FROZEN = Path(__file__).parents[1] / "frozen" / "version1"
RELEASE = FROZEN.with_name("release1")  # Besides model files: a run folder, an MLflow model, and pickles.
RELEASE_2 = FROZEN.with_name("release2")


@pytest.mark.parametrize("name", ["product", "mixed", "mlflow_model"])
def test_a_released_pickle_or_mlflow_model_predicts_as_it_did(name):
    path = RELEASE / name
    model = (
        pyfunc.load_model(str(path))
        if path.is_dir()
        else pickle.loads(path.with_suffix(".pickle").read_bytes())
    )
    expected = pd.read_csv(RELEASE / "predictions.csv")[name]
    np.testing.assert_allclose(model.predict(pd.read_csv(RELEASE / "rows.csv")), expected, rtol=1e-10)


def test_a_reproduction_resumes_from_a_released_run():
    with Composer.open() as composer:
        (job,) = (job for job in plan_jobs(composer, ["accuracy"], SMALL) if "ishigami_b005 mlp" in job.name)
    shutil.copytree(RELEASE / "run", job.experiment.folder)
    result = job.read_result()
    assert result.status == "ok"
    assert set(result.tables) == {"rmse", "missing", "runs"}


@pytest.mark.usefixtures("blank_figures")
def test_a_released_run_is_replaced_and_the_users_files_beside_it_stay(nanova):
    for folder in ("run", "elsewhere", *(f"run/seeds/{name}" for name in ("0", "0-keep", "5"))):
        shutil.copytree(RELEASE / "run", folder)
    errors = pd.read_csv("run/rmse.csv")
    pd.concat([errors, errors.assign(seed=1)]).to_csv("run/rmse.csv", index=False, lineterminator="\n")
    Path("run/seeds/1").symlink_to(Path("elsewhere").resolve())
    mine = {
        "groups.csv": b"group,members\n",
        "figures/pairs.png": b"mine",
        "seeds/0/figures/predictions.png": b"mine",
    }
    for name, content in mine.items():
        Path("run", name).write_bytes(content)
    for folder in ("run", "alone"):
        assert nanova("train", *TINY, "decompose=false", f"output_dir={folder}")[0] == 0
    for kept in ("elsewhere", "run/seeds/0-keep", "run/seeds/5"):
        assert contents(kept) == contents(RELEASE / "run")
    remaining = {
        name for name in contents("run") if not name.startswith(("seeds/0-keep/", "seeds/1/", "seeds/5/"))
    }
    assert remaining == contents("alone").keys() | mine.keys()
    assert mine.items() <= contents("run").items()


def unpickled(name):
    return pickle.loads((RELEASE_2 / f"{name}.pickle").read_bytes())


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_what_release_2_stored_predicts_as_it_did():
    rows, expected = (pd.read_csv(RELEASE_2 / f"{name}.csv") for name in ("rows", "predictions"))
    np.testing.assert_allclose(unpickled("regressor").predict(rows), expected.regressor, rtol=1e-10)
    np.testing.assert_allclose(
        unpickled("classifier").predict_proba(rows)[:, 1], expected.classifier, rtol=1e-10
    )
    for model in (load(RELEASE_2 / "run"), pyfunc.load_model(str(RELEASE_2 / "mlflow_model"))):
        np.testing.assert_allclose(model.predict(rows), expected.run, rtol=1e-10)


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_an_interval_of_release_2_ends_at_its_floor_unless_the_prediction_is_lower():
    fit = unpickled("regressor")
    rows = pd.read_csv(RELEASE_2 / "rows.csv")
    predicted = fit.predict(rows)
    low, _ = fit.predict_interval(rows)
    assert (predicted < 0).any()
    assert (low <= predicted).all()
    assert low[predicted >= 0].min() == 0


def test_a_model_of_release_2_is_fitted_again_with_its_distributions_and_without_its_rows():
    unpickled("regressor").save("model.nanova")
    parameters = clone(load("model.nanova")).get_params()
    np.testing.assert_allclose(parameters["distributions"]["a"].ppf([0.1, 0.9]), [0.24, 0.56])
    assert "keep_rows" not in parameters["options"]["model"]


def test_a_model_of_release_2_passes_nothing_that_it_has_not_measured():
    shares = unpickled("regressor").check([{"input": "a", "total": {"max": 1}}]).iloc[0]
    assert shares.verdict == "undecided"
    assert "The runs failed in a region" in shares.detail
    assert load(RELEASE_2 / "run").check([{"missing": ["a"], "rmse": {"max": 99}}]).verdict[0] == "undecided"
    x = pd.DataFrame(np.random.default_rng(1).normal(size=(2000, 2)), columns=["a", "b"])
    weighted = unpickled("classifier").check(None, x, 1.5 * x.a + x.b > 3).set_index("check")
    assert weighted.verdict["bias"] == "undecided"


@pytest.mark.usefixtures("blank_figures")
def test_a_run_of_release_2_is_replaced_as_a_fit_of_today_is(nanova):
    shutil.copytree(RELEASE_2 / "run", "run")
    assert nanova("train", *TINY, "output_dir=run")[0] == 2
    fit = ("fit", str(RELEASE_2 / "table.csv"), "--target", "y", "optimizer=kernel", "--no-tracking")
    assert nanova(*fit, "--out", "run", "--force")[0] == 0
    assert Path("run/model.nanova").read_bytes() != (RELEASE_2 / "run/model.nanova").read_bytes()
