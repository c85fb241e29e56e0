"""What `nanova fit` and its page say of a fit's errors, and of the rows that measured them."""

import hashlib
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import animals, table
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from nanova import load

pytestmark = pytest.mark.usefixtures("blank_figures")


QUICK = {"optimizer": "kernel", "model.basis": "polynomial", "optimizer.max_steps": 20}


def rng():
    return np.random.default_rng(0)


@pytest.fixture
def fit_file(nanova):
    def run(rows, *options):
        rows.to_csv("runs.csv", index=False)
        quick = (f"{key}={value}" for key, value in QUICK.items())
        return nanova("fit", "runs.csv", *quick, "--target", "y", "--out", "run", "--no-tracking", *options)

    return run


def page():
    html = Path("run/report.html").read_text("utf-8")
    return " ".join(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", html).split())


def test_an_error_that_one_row_dominates_is_traced_to_it(fit_file):
    rows = table(rng().random((120, 2))).assign(y=lambda x: x.a + x.b + 50 * (x.index == 100))
    rows[80:].to_csv("later.csv", index=False)
    fit_file(rows[:80], "--test", "later.csv")
    assert "Most of that is from 1 of the 40 rows" in page()


def test_a_test_table_that_repeats_the_fitted_rows_limits_the_verdict(fit_file):
    (rows := table(rng().random((60, 2))).assign(y=lambda x: x.a + x.b))[:20].to_csv("again.csv", index=False)
    _, out, _ = fit_file(rows, "--test", "again.csv")
    assert "20 of the test table's 20 rows" in out
    assert "a warning limits" in out


def test_one_r2_stands_everywhere_beside_a_linear_models(fit_file):
    x = table(rng().random((150, 3)))
    y = x.a + 4 * (x.b - 0.5) ** 2 + rng().normal(0, 0.2, 150)
    _, out, _ = fit_file(x.assign(y=y))
    fit, runs, points = (
        load("run/model.nanova"),
        *map(pd.read_csv, ("run/runs.csv", "run/figures/predictions.csv")),
    )
    r2, linear = 1 - np.mean((points.observed - points.predicted) ** 2) / y.var(ddof=0), runs.linear_r2[0]
    assert len(points) == 150
    assert fit.r2_ == pytest.approx(r2)
    assert runs.r2[0] == pytest.approx(r2)
    assert linear == pytest.approx(cross_val_score(LinearRegression(), x, y).mean(), abs=0.06)
    assert f"R² {r2:.2f} (a linear model: {linear:.2f})" in out
    assert f"leaves {1 - r2:.1%} of" in out
    assert f"leaves {1 - r2:.0%} of" in fit.warnings_[0]
    assert f"explains {r2:.1%} of" in page()
    assert f"A linear model explains {linear:.1%}" in page()
    tested = pd.read_csv("run/rmse.csv").query("split == 'test' and max_order == 'all'").rmse.item()
    assert tested * np.ptp(y) == pytest.approx(fit.rmse_)
    inputs = fit.sensitivity()
    assert ((inputs.first_low <= inputs.total_low) & (inputs.first_high <= inputs.total_high)).all()


def test_pure_noise_gets_no_firm_findings_and_the_page_has_checksums(fit_file):
    _, out, _ = fit_file(table(rng().random((200, 3))).assign(y=np.random.default_rng(1).normal(size=200)))
    assert all(words in out for words in ("nothing to explain", "Doubtful shares"))
    assert "may matter most, but that is doubtful" in page()
    assert not any(words in page() for words in ("costliest", "activation", ": auto"))
    for name, path in (("table", "runs.csv"), ("model", "run/model.nanova")):
        assert f"SHA-256 of the {name}{hashlib.sha256(Path(path).read_bytes()).hexdigest()}" in page()


def test_split_by_and_split_time_give_their_errors(fit_file):
    x, y, animal = animals(rng(), 30)
    rows = x.assign(y=y, pen=[f"<{n}>" for n in animal])
    assert "Each group of 'pen' was held out whole" in " ".join(
        fit_file(rows, "--split-by", "PEN")[1].split()
    )
    by_group = pd.read_csv("run/errors_by_group.csv")
    assert set(by_group.rows) == {8}
    assert by_group.rmse_in_units.is_monotonic_decreasing
    assert np.sqrt(np.mean(by_group.rmse_in_units**2)) == pytest.approx(load("run/model.nanova").rmse_)
    assert by_group.group[0].replace("<", "&lt;").replace(">", "&gt;") in page()

    assert fit_file(rows.assign(pen=2030 - animal), "--split-time", "pen", "--force")[0] == 0
    periods = pd.read_csv("run/errors_over_time.csv")
    years = [year for period in periods.itertuples() for year in range(period.start, period.end + 1)]
    assert years == list(range(2016, 2031))  # The later half, in order.
    assert list(load("run/model.nanova").feature_names_in_) == list(x)
    assert "The errors over time" in page()
    assert not Path("run/errors_by_group.csv").exists()


def test_a_test_table_measures_the_final_model_and_codes_are_empty_cells(fit_file, nanova):
    rows = table(rng().random((140, 2))).assign(y=lambda x: x.a + x.b + (x.index >= 100))
    coded = rows.assign(
        a=rows.a.mask(rows.index % 25 == 0, -999), y=rows.y.astype(object).mask(rows.index % 30 == 1, "crash")
    )
    coded[100:][["y", "b", "a"]].to_csv("later.csv", index=False)
    status, _, err = fit_file(
        coded[:100], "--test", "later.csv", "--missing-value", "a=-999.0", "--missing-value", "CRASH"
    )
    assert status == 0
    assert "4 of 100 rows are left out" in err
    assert "4 input cells are empty" in err
    predicted = pd.read_csv(io.StringIO(nanova("predict", "run", "later.csv")[1])).set_axis(rows.index[100:])
    assert list(predicted["flags"][[100, 125]]) == ["missing: a"] * 2
    errors = (predicted.prediction - rows.y).dropna().drop(121)
    assert (fit := load("run/model.nanova")).rmse_ == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert fit.rmse_ > 0.9
    assert fit._model.space.n_rows == 96


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (("--split-by", "y"), "is the target"),
        (("--split-time", "c"), "Unknown column 'c'"),
        (("--missing-value", "c=1"), "Unknown column 'c'"),
        (("--test", "narrow.csv"), "narrow.csv: The test table has no column 'b'"),
        (("--test", "run/runs.csv"), "overwrite the table"),
    ],
)
def test_an_option_that_cannot_work_gets_a_message(options, cause, fit_file):
    rows = table(rng().random((30, 2))).assign(y=range(30))
    rows[["a", "y"]].to_csv("narrow.csv")
    Path("run").mkdir()
    if "overwrite" in cause:
        rows.to_csv("run/runs.csv")
    status, out, err = fit_file(rows, *options)
    assert status == 2
    assert out == ""
    assert cause in err


def test_a_value_between_few_levels_is_flagged(fit_file, nanova):
    rows = table(rng().random((60, 1))).assign(b=[0, 1 / 3, 1] * 20, y=lambda x: x.a + x.b)
    fit_file(rows)
    Path("new.csv").write_text("a,b\n0.5,0.333\n0.5,0.6\n")
    result = pd.read_csv(io.StringIO(nanova("predict", "run", "new.csv")[1]), keep_default_na=False)
    assert list(result["flags"]) == ["", "between the training levels: b"]
    assert np.diff(result.prediction_high - result.prediction_low) > 0.3


def test_the_run_says_what_it_chose_and_that_the_file_holds_rows(nanova):
    rng = np.random.default_rng(0)
    x = table(rng.random((300, 3)))
    x.assign(y=np.sin(5 * x.a * x.b) + rng.normal(0, 0.2, 300)).to_csv("runs.csv", index=False)
    fit = ("fit", "runs.csv", "--target", "y", "--no-tracking", "optimizer.max_steps=20")
    kept, without = (
        " ".join(nanova(*fit, "--out", name, f"model.keep_rows={name == 'kept'}")[1].split())
        for name in ("kept", "without")
    )
    for text in (kept, Path("kept/report.html").read_text("utf-8")):
        assert "By their errors on 300 rows in 5 folds, the model is" in text
        assert all(name in text for name in ("least squares", "smooth kernel", "rough kernel"))
        assert "without model.keep_rows=true leaves them out" in text
    assert "keep_rows" not in without
    printed = re.findall(r"(\d+)% (?:least squares|the smooth kernel|the rough kernel)", kept)
    recorded = pd.read_csv("kept/runs.csv").chose_weights[0].split()[::3]
    assert [int(share) / 100 for share in printed] == pytest.approx(list(map(float, recorded)))
