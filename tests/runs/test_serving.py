"""The MLflow model that a fit logs."""

import json
import subprocess
import sys
from pathlib import Path
from urllib.request import Request

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, in_new_process, mlflow_serving, without_proxy
from made_up import SHORT

from nanova import load
from nanova.cli import main
from nanova.runs.serving import pyfunc, save_pyfunc  # With telemetry off.
from nanova.runs.tracking import MlflowClient

pytestmark = pytest.mark.usefixtures("blank_figures")

EXAMPLE = Path(__file__).parents[2] / "examples" / "bonding.csv"
TARGET = "Strength (MPa)"
FIT = ("fit", str(EXAMPLE), "--target", TARGET)


@pytest.fixture(scope="module")
def logged(tmp_path_factory, shared_store):
    """The model file of a fit, and the address of its MLflow model."""
    folder = tmp_path_factory.mktemp("serving") / "run (é) ${x}"
    overrides = [f"{key}={value}" for key, value in SHORT.items()]
    tracking = [f"tracking.uri='{shared_store}'", "tracking.experiment=serving"]
    assert main([*FIT, "--out", str(folder), *overrides, *tracking]) == 0
    client = MlflowClient(shared_store)
    run, *_ = client.search_runs([client.get_experiment_by_name("serving").experiment_id])
    return folder / "model.nanova", f"{run.info.artifact_uri}/model"


def test_mlflow_has_a_model_that_predicts(logged):
    file, model = logged
    table = pd.read_csv(EXAMPLE).drop(columns="Run")
    np.testing.assert_array_equal(pyfunc.load_model(model).predict(table), load(file).predict(table))


@pytest.mark.slow
def test_the_logged_model_is_served_in_each_of_mlflows_forms(logged):
    file, model = logged
    rows = pd.read_csv(EXAMPLE).drop(columns=["Run", TARGET])[:4].astype(object)
    rows.iloc[1, 0] = None
    rows.iloc[2, 1] = 30
    swapped = rows.iloc[:, ::-1]
    bodies = [
        {"dataframe_split": swapped.to_dict("split")},
        {"dataframe_split": {"data": rows.to_numpy().tolist()}},
        {"dataframe_records": swapped.to_dict("records")},
        *(
            {key: form}
            for key in ("instances", "inputs")
            for form in (swapped.to_dict("records"), swapped.to_dict("list"), rows.to_numpy().tolist())
        ),
    ]
    requests = [*((json.dumps(body), "application/json") for body in bodies), (swapped.to_csv(), "text/csv")]
    with mlflow_serving("models", "serve", "--model-uri", model, "--env-manager", "local") as uri:
        for body, kind in requests:
            with without_proxy(
                Request(f"{uri}/invocations", body.encode(), {"Content-Type": kind})
            ) as answer:
                assert_close(json.load(answer)["predictions"], load(file).predict(rows))


@pytest.mark.slow
def test_the_logged_model_brings_the_code_that_it_needs(logged):
    file, _ = logged
    save_pyfunc(file, Path("model"))
    offline = ["--quiet", "--no-deps", "--no-index", "--target", "../site"]
    wheel = Path("model/requirements.txt").read_text().split()[-1]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, wheel], cwd="model", check=True)
    program = "import nanova; nanova.load('model/data/model.nanova').report('r.html'); print(nanova.__file__)"
    assert Path(in_new_process(program, PYTHONPATH="site").strip()).is_relative_to(Path.cwd() / "site")
