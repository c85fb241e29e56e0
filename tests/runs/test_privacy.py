"""What a run gives away: single targets stay in its folder, and credentials are recorded nowhere."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, contents

from nanova.runs.tracking import MlflowClient  # With telemetry off.
from nanova.runs.tracking_config import mask_secrets, public_uri

pytestmark = pytest.mark.usefixtures("blank_figures")


def rows(n_rows):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(n_rows, 1)) + rng.normal(size=(n_rows, 5))
    y = np.sin(x[:, 0]) * x[:, 1] + x[:, 2] * x[:, 3] * np.tanh(x[:, 4]) + 0.02 * rng.normal(size=n_rows)
    return x, y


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

    def holding_targets(files):
        return {Path(name).name for name in files if sum(text in files[name] for text in digits) > 3}

    assert holding_targets(contents("run")) == {"predictions.csv"}
    assert {"report.html", "model.nanova"} <= set(logged)
    assert holding_targets(logged) == set()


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
