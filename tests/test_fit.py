"""`nanova fit` and `nanova predict`, from the command to the files."""

import io
import json
import subprocess
import sys
from pathlib import Path
from urllib.request import Request

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import TINY, assert_close, experiment, in_new_process, mlflow_serving, without_proxy
from made_up import SHORT

from nanova import NeuralANOVA, load
from nanova.cli import main
from nanova.runs.serving import pyfunc, save_pyfunc  # With telemetry off.
from nanova.runs.tracking import MlflowClient

pytestmark = pytest.mark.usefixtures("blank_figures")

EXAMPLE = Path(__file__).parents[1] / "examples" / "bonding.csv"
TARGET = "Strength (MPa)"
FIT = ("fit", str(EXAMPLE), "--target", TARGET)
ADDITIVE = ("model.fit_order=1", "optimizer=lm", "--no-tracking")


@pytest.fixture(scope="module")
def table():
    return pd.read_csv(EXAMPLE).drop(columns="Run")


@pytest.fixture(scope="module")
def run(tmp_path_factory, shared_store):
    folder = tmp_path_factory.mktemp("fit") / "run (é) ${x}"
    overrides = [f"{key}={value}" for key, value in SHORT.items()]
    tracking = [f"tracking.uri='{shared_store}'", "tracking.experiment=example"]
    group = ["--group", "curing=Temperature (°C),Cure time (min)"]
    assert main([*FIT, "--out", str(folder), *group, *overrides, *tracking]) == 0
    return folder


@pytest.fixture
def predict(nanova, run):
    def call(rows, *options):
        rows.to_csv("new.csv", index=False)
        status, out, err = nanova("predict", str(run / "model.nanova"), "new.csv", *options)
        assert status == 0
        return pd.read_csv(io.StringIO(out), float_precision="round_trip", keep_default_na=False), err

    return call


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
    estimator, saved = (
        NeuralANOVA(options=SHORT).fit(table.drop(columns=TARGET), table[TARGET]),
        load(run / "model.nanova"),
    )
    np.testing.assert_array_equal(estimator.predict(table), saved.predict(table))
    pd.testing.assert_frame_equal(
        saved.sensitivity(), pd.read_csv(run / "inputs.csv", index_col=0)[saved.sensitivity().columns]
    )


def test_mlflow_has_a_model_that_predicts(run, table, shared_store):
    client = MlflowClient(shared_store)
    (logged,) = client.search_runs([client.get_experiment_by_name("example").experiment_id])
    model = pyfunc.load_model(f"{logged.info.artifact_uri}/model")
    np.testing.assert_array_equal(model.predict(table), load(run / "model.nanova").predict(table))


@pytest.mark.slow
def test_the_logged_model_is_served_in_each_of_mlflows_forms(run, table, shared_store):
    client = MlflowClient(shared_store)
    (logged,) = client.search_runs([client.get_experiment_by_name("example").experiment_id])
    rows = table.drop(columns=TARGET)[:4].astype(object)
    rows.iloc[1, 0], rows.iloc[2, 1] = None, 30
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
    model = f"{logged.info.artifact_uri}/model"
    with mlflow_serving("models", "serve", "--model-uri", model, "--env-manager", "local") as uri:
        for body, kind in requests:
            with without_proxy(
                Request(f"{uri}/invocations", body.encode(), {"Content-Type": kind})
            ) as answer:
                assert_close(json.load(answer)["predictions"], load(run / "model.nanova").predict(rows))


@pytest.mark.slow
def test_the_logged_model_brings_the_code_that_it_needs(run):
    save_pyfunc(run / "model.nanova", Path("model"))
    offline = ["--quiet", "--no-deps", "--no-index", "--target", "../site"]
    wheel = Path("model/requirements.txt").read_text().split()[-1]
    subprocess.run([sys.executable, "-m", "pip", "install", *offline, wheel], cwd="model", check=True)
    program = "import nanova; nanova.load('model/data/model.nanova').report('r.html'); print(nanova.__file__)"
    assert Path(in_new_process(program, PYTHONPATH="site").strip()).is_relative_to(Path.cwd() / "site")


def test_the_summary_and_an_earlier_run_that_is_replaced_only_on_request(nanova):
    status, out, err = nanova(*FIT, "--out", "run", "--drop", "Primer", *ADDITIVE)
    estimator, first = load("run/model.nanova"), Path("run/model.nanova").read_bytes()
    assert (status, "'Run' is set aside" in err, "\nPrimer" in out) == (0, True, False)
    assert "The errors cluster by 'Primer', which is no input" in out
    assert f"RMSE {estimator.rmse_:.3g}" in out
    assert f"{estimator.sensitivity().total['Adhesive']:.1%}" in out
    assert "unexplained" in out

    status, _, err = nanova(*FIT, "--out", "run", *ADDITIVE)
    assert (status, "--force" in err, Path("run/model.nanova").read_bytes()) == (2, True, first)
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


def test_overrides_keep_hydras_grammar_and_the_settings_are_those_of_train(nanova):
    overrides = (
        "model=mixed",
        "++model.hidden_layers=1",
        "model.n_starts=1",
        "optimizer={max_steps:2}",
        "seed=4",
    )
    more = (
        "output_dir='${hydra:runtime.cwd}/${dataset.name} ${seed} (é)'",
        "optimizer.l2=1e-5",
        "~model.width",
        "max_order=null",
    )
    assert (
        nanova(
            *FIT,
            "--drop",
            "Adhesive",
            "Primer",
            *overrides[:1],
            *("--inputs", "Gap (mm)"),
            *overrides[1:2],
            *("--force", "--no-tracking"),
            *overrides[2:],
            *more,
        )[0]
        == 0
    )
    saved = yaml.safe_load(Path("file 4 (é)/config.yaml").read_bytes())
    source = ("dataset=file", "dataset.path=_", "dataset.target=_", "refit=true", "activation=rep")
    composed = experiment(*source, *overrides, *more[:2]).model_dump()
    assert saved | {"dataset": None} == composed | {"dataset": None}
    assert saved["dataset"].keys() == composed["dataset"].keys()


@pytest.mark.parametrize(
    ("override", "cause"),
    [
        ("model.rnak=2", "Did you mean 'model.rank'"),
        ("model=forest", "Choices: mixed, mlp, nam, product"),
        ("optimizer=adam", "Choices: auto, gibbs, kernel, lm"),
        ("seed=1,2", "lists several values"),
        ("seed=-1", "seed=-1 is not valid"),
        ("n_seeds=2", "cannot be set for nanova fit"),
        ("output_dir=a(b)", "a(b)"),
        ("output_dir=${nowhere}", "nowhere"),
    ],
)
def test_a_faulty_override_gets_one_message_and_leaves_nothing(override, cause, nanova):
    status, out, err = nanova(*FIT, override)
    assert (status, out, err.count("error:"), cause in err, list(Path().iterdir())) == (2, "", 1, True, [])


def test_the_table_is_never_overwritten(nanova, run):
    Path("runs.csv").write_bytes(EXAMPLE.read_bytes())
    assert nanova("fit", "runs.csv", "--target", TARGET, "--out", ".", "--force")[0] == 2
    source = ("dataset=file", "dataset.path=runs.csv", "dataset.target=Run", "model=product")
    assert "overwrite the table" in nanova("train", *source, "output_dir=.")[2]
    for out in ("runs.csv", ".", "predictions.xlsx"):
        assert nanova("predict", str(run), "runs.csv", "--out", out)[0] == 2
    assert Path("runs.csv").read_bytes() == EXAMPLE.read_bytes()


def test_predict_matches_names_and_flags_rows(predict, run, table):
    rows = table[:5].iloc[:, ::-1].drop(columns="Humidity (%)").astype(object)
    rows.loc[1, "Adhesive"], rows.loc[2, "Adhesive"], rows.loc[3, "Gap (mm)"] = None, "tape", 1e9
    rows.loc[4] = None
    result, err = predict(rows)

    with pytest.warns(UserWarning, match="Humidity|Unseen|Outside"):
        expected = load(run / "model.nanova").predict(rows.replace("tape", None))
    np.testing.assert_array_equal(result.prediction, expected)
    assert list(result["flags"][:4]) == [
        "missing: Humidity (%)",
        "missing: Humidity (%), Adhesive",
        "missing: Humidity (%); unseen category: Adhesive",
        "missing: Humidity (%); outside the training range: Gap (mm)",
    ]
    assert result.prediction[3] == pytest.approx(
        predict(rows.assign(**{"Gap (mm)": 1}))[0].prediction[3], rel=0.1
    )
    assert result.prediction[4] == pytest.approx(table[TARGET].mean(), rel=0.03)
    assert "no column 'Humidity (%)'" in err


@pytest.mark.parametrize("order", [None, 1])
def test_explain_adds_terms_and_shap_values_that_add_up(order, predict, run, table):
    result, err = predict(table, "--explain", *(["--max-order", str(order)] if order else []))
    assert (err, set(result["flags"])) == ("", {""})
    terms = load(run / "model.nanova").terms(table, max_order=order or 2)
    assert_close(result[terms.columns[:-1]], terms.iloc[:, :-1].to_numpy())
    every = load(run / "model.nanova").terms(table, max_order=None)
    higher = every.loc[:, every.columns.str.count(":") > 1].sum(axis=1)
    np.testing.assert_allclose(result.rest, 0 if order else higher, atol=1e-9)
    assert_close(result.filter(like="shap_").sum(axis=1) + result["mean"], predict(table)[0].prediction)
    assert ("Gap (mm):Adhesive" in result) == (order is None)


def test_new_values_may_carry_the_unit_in_their_columns_name(predict, table):
    timed = table.assign(**{"Cure time (min)": table["Cure time (min)"].map("{} min".format)})
    pd.testing.assert_frame_equal(predict(timed)[0], predict(table)[0])


def test_predict_names_a_stray_word_and_a_foreign_table(nanova, run):
    for content, cause in (
        ("Gap (mm)\n1\nwide\n", "Row 3, column 'Gap (mm)'"),
        ("a,b\n1,2\n", "No column is"),
    ):
        Path("new.csv").write_text(content)
        status, out, err = nanova("predict", str(run), "new.csv")
        assert (status, out, cause in err) == (2, "", True)


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_predict_gives_the_same_in_parts(name, nanova, run, table, monkeypatch):
    rows = pd.concat([table] * 3, ignore_index=True).mask(np.eye(900, 7, -450, bool))
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",")
    rows.to_parquet("rows.parquet")
    _, whole, warnings = nanova("predict", str(run), name)
    monkeypatch.setattr("nanova.model.new_rows.read._CELLS", 1)
    status, parts, err = nanova("predict", str(run), name)
    assert (status, err, "in 1 of 900 rows" in err) == (0, warnings, True)
    pd.testing.assert_frame_equal(*(pd.read_csv(io.StringIO(out)) for out in (parts, whole)), rtol=1e-12)


def test_out_follows_a_link_and_rows_may_all_be_empty(nanova, run):
    Path("new.csv").write_text("Gap (mm),Primer\n,\n,\n")
    Path("link.csv").symlink_to("real.csv")
    assert nanova("predict", str(run), "new.csv", "--out", "link.csv")[0] == 0
    assert len(pd.read_csv("real.csv")) == 2


def test_a_late_fault_leaves_the_output_as_it_was(nanova, run, monkeypatch):
    monkeypatch.setattr("nanova.model.new_rows.read._CELLS", 1)
    Path("new.csv").write_text("Gap (mm)\n" + "0.5\n" * 500 + "wide\n")
    Path("out.csv").write_text("earlier")
    status, _, err = nanova("predict", str(run), "new.csv", "--out", "out.csv", "--force")
    assert (status, "Row 502" in err, Path("out.csv").read_text()) == (2, True, "earlier")


def test_predict_imports_nothing_heavy(run):
    program = f"""if True:
        import sys, nanova.cli
        nanova.cli.main(["predict", {str(run)!r}, {str(EXAMPLE)!r}, "--explain", "--out", "out.csv"])
        print({{"jax", "sklearn", "scipy", "mlflow", "hydra"}} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
    assert len(pd.read_csv("out.csv")) == 300


@pytest.mark.parametrize("model", ["mixed", "mlp", "nam"])
def test_train_takes_a_file_and_saves_a_model_of_any_kind(model, nanova, made_up_table):
    table = made_up_table("ccpp", 300).assign(fixed=0.3)
    table.to_csv("runs.csv", index=False)
    source = ("dataset=file", "dataset.path=runs.csv", "dataset.target=PE")
    assert nanova("train", *source, *TINY, f"model={model}", "model.n_starts=1", "output_dir=run")[0] == 0
    assert nanova("predict", "run", "runs.csv", "--out", "out.csv")[0] == 0
    by_split = pd.read_csv("run/rmse.csv").query("max_order == 'all'").rmse
    overall = np.sqrt(np.mean((pd.read_csv("out.csv").prediction - table.PE) ** 2)) / np.ptp(table.PE)
    assert overall == pytest.approx(np.sqrt(by_split**2 @ [0.6, 0.2, 0.2]), rel=0.15)
