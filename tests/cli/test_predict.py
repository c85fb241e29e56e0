"""`nanova predict`, from a table of new rows to the predictions."""

import io
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close

from nanova import load

pytestmark = pytest.mark.usefixtures("blank_figures")

EXAMPLE = Path(__file__).parents[2] / "examples" / "bonding.csv"
TARGET = "Strength (MPa)"


@pytest.fixture
def predict(nanova, run):
    def call(rows, *options):
        rows.to_csv("new.csv", index=False)
        status, out, err = nanova("predict", str(run / "model.nanova"), "new.csv", *options)
        assert status == 0
        return pd.read_csv(io.StringIO(out), keep_default_na=False), err

    return call


def test_predict_matches_names_and_flags_rows(predict, run, table):
    rows = table[:5].iloc[:, ::-1].drop(columns="Humidity (%)").astype(object)
    rows.loc[1, "Adhesive"] = None
    rows.loc[2, "Adhesive"] = "tape"
    rows.loc[3, "Gap (mm)"] = 1e9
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
    assert result.prediction[3] == pytest.approx(predict(rows.assign(**{"Gap (mm)": 10}))[0].prediction[3])
    assert result.prediction[4] == pytest.approx(table[TARGET].mean(), rel=0.03)
    assert "no column 'Humidity (%)'" in err


@pytest.mark.parametrize("order", [None, 1])
def test_explain_adds_terms_and_shap_values_that_add_up(order, predict, run, table):
    result, err = predict(table, "--explain", *(["--max-order", str(order)] if order else []))
    assert err == ""
    assert set(result["flags"]) == {""}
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
        assert status == 2
        assert out == ""
        assert cause in err


@pytest.mark.parametrize("name", ["rows.csv", "rows.parquet"])
def test_predict_gives_the_same_in_parts(name, nanova, run, table, monkeypatch):
    rows = pd.concat([table] * 3, ignore_index=True).mask(np.eye(900, 7, -450, bool))
    rows.to_csv("rows.csv", index=False, sep=";", decimal=",")
    rows.to_parquet("rows.parquet")
    _, whole, warnings = nanova("predict", str(run), name)
    monkeypatch.setattr("nanova.model.new_rows.read._CELLS", 1)
    status, parts, err = nanova("predict", str(run), name)
    assert status == 0
    assert err == warnings
    assert "in 1 of 900 rows" in err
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
    assert status == 2
    assert "Row 502" in err
    assert Path("out.csv").read_text() == "earlier"


def test_predict_imports_nothing_heavy(run):
    program = f"""if True:
        import sys, nanova.cli
        nanova.cli.main(["predict", {str(run)!r}, {str(EXAMPLE)!r}, "--explain", "--out", "out.csv"])
        print({{"jax", "sklearn", "scipy", "mlflow", "hydra"}} & set(sys.modules))
    """
    assert subprocess.check_output([sys.executable, "-c", program], text=True) == "set()\n"
    assert len(pd.read_csv("out.csv")) == 300
