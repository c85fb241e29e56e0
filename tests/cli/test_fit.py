"""`nanova fit`, from the command to the files."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import experiment
from made_up import SHORT

from nanova import NeuralANOVA, load
from nanova.cli import main

pytestmark = pytest.mark.usefixtures("blank_figures")

EXAMPLE = Path(__file__).parents[2] / "examples" / "bonding.csv"
TARGET = "Strength (MPa)"
FIT = ("fit", str(EXAMPLE), "--target", TARGET)
ADDITIVE = ("model.fit_order=1", "optimizer=lm", "--no-tracking")


def test_the_example_is_explained(run):
    inputs, groups = (pd.read_csv(run / f"{name}.csv", index_col=0) for name in ("inputs", "groups"))
    curing = ["Temperature (°C)", "Cure time (min)"]
    assert set(inputs.total.nlargest(3).index) == {"Adhesive", *curing}
    assert inputs.total["Humidity (%)"] < 0.005
    assert inputs["first"][curing].sum() < groups["first"]["curing"] < groups.total["curing"]
    effects = pd.read_csv(run / "figures/main_effects.csv").query("input == 'Adhesive'")
    assert list(effects.sort_values("effect").level) == ["urethane", "acrylic", "epoxy"]


def test_a_console_that_lacks_a_character_shows_its_escape(monkeypatch):
    monkeypatch.setattr(sys, "stdout", console := io.TextIOWrapper(io.BytesIO(), "ascii", write_through=True))
    assert main([*FIT, *ADDITIVE]) == 0
    assert rb"Temperature (\xb0C)" in console.buffer.getvalue()


def test_the_command_and_the_library_share_one_path(run, table):
    estimator = NeuralANOVA(options=SHORT).fit(table.drop(columns=TARGET), table[TARGET])
    saved = load(run / "model.nanova")
    np.testing.assert_array_equal(estimator.predict(table), saved.predict(table))
    pd.testing.assert_frame_equal(
        saved.sensitivity(), pd.read_csv(run / "inputs.csv", index_col=0)[saved.sensitivity().columns]
    )


def test_the_summary_and_an_earlier_run_that_is_replaced_only_on_request(nanova):
    status, out, err = nanova(*FIT, "--out", "run", "--drop", "Primer", *ADDITIVE)
    estimator = load("run/model.nanova")
    first = Path("run/model.nanova").read_bytes()
    assert status == 0
    assert "'Run' is set aside" in err
    assert "\nPrimer" not in out
    assert "The errors cluster by 'Primer', which is no input" in out
    assert f"RMSE {estimator.rmse_:#.3g}," in out
    assert f"{estimator.sensitivity().total['Adhesive']:.1%}" in out
    assert "unexplained" in out

    status, _, err = nanova(*FIT, "--out", "run", *ADDITIVE)
    assert status == 2
    assert "--force" in err
    assert Path("run/model.nanova").read_bytes() == first
    assert nanova(*FIT, "--out", "run", "--force", *ADDITIVE)[0] == 0
    assert "Primer" in load("run/model.nanova").feature_names_in_


def test_the_findings_come_before_mlflow_is_waited_for_and_outlast_its_failure():
    Path("store").write_text("in the way")
    command = [sys.executable, "-m", "nanova", *FIT, *ADDITIVE[:2], "tracking.uri=sqlite:///store/runs.db"]
    both = subprocess.check_output(command, stderr=subprocess.STDOUT, text=True)
    assert both.index("Report: ") < both.index("warning: MLflow tracking at")
    assert "Traceback" not in both


def test_no_tracking_leaves_no_store(nanova):
    assert nanova(*FIT, *ADDITIVE, "--out", "run", "tracking.uri=sqlite:///runs.db")[0] == 0
    assert [path.name for path in Path().iterdir()] == ["run"]


def test_plain_overrides_give_the_settings_of_train(nanova):
    overrides = ("model=mixed", "model.hidden_layers=1", "model.n_starts=1", "optimizer.max_steps=2")
    more = ("seed=4", "output_dir='run (é)'", "optimizer.l2=1e-5", "max_order=null")
    assert nanova(*FIT, *overrides, "--no-tracking", *more, "--inputs", "Gap (mm)")[0] == 0
    saved = yaml.safe_load(Path("run (é)/config.yaml").read_bytes())
    source = (
        "dataset=file",
        "dataset.path=_",
        "dataset.target=_",
        "refit=true",
        "dependent=true",
    )
    composed = experiment(*source, *overrides, *more).model_dump()
    assert saved | {"dataset": None} == composed | {"dataset": None}
    assert saved["dataset"].keys() == composed["dataset"].keys()


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model.rnak=2", "Did you mean 'model.rank'"),
        ("model=forest", "Choices: mixed, mlp, nam, product"),
        ("optimizer=adam", "Choices: auto, kernel, lm, waves"),
        ("seed=1,2", "seed='1,2' is not valid"),
        ("seed=-1", "seed=-1 is not valid"),
        ("n_seeds=2", "Unknown setting 'n_seeds'"),
        ("~model.rank", "Write KEY=VALUE"),
        ("output_dir=${nowhere}", "nowhere"),
    ],
)
def test_a_faulty_override_gets_one_message_and_leaves_nothing(override, cause, nanova):
    status, out, err = nanova(*FIT, override)
    assert status == 2
    assert out == ""
    assert err.count("error:") == 1
    assert cause in err
    assert list(Path().iterdir()) == []


def test_the_table_is_never_overwritten(nanova, run):
    Path("runs.csv").write_bytes(EXAMPLE.read_bytes())
    assert nanova("fit", "runs.csv", "--target", TARGET, "--out", ".", "--force")[0] == 2
    source = ("dataset=file", "dataset.path=runs.csv", "dataset.target=Run", "model=product")
    assert "overwrite the table" in nanova("train", *source, "output_dir=.")[2]
    for out in ("runs.csv", ".", "predictions.xlsx"):
        assert nanova("predict", str(run), "runs.csv", "--out", out)[0] == 2
    assert Path("runs.csv").read_bytes() == EXAMPLE.read_bytes()
