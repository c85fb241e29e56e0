"""The verdict: known traps, the warnings about a table, and what the command and the page say of them."""

import hashlib
import io
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import cross_val_score

from nanova import NeuralANOVA, load
from nanova.base.diagnostics import messages
from nanova.data.column import Column
from nanova.data.ingest.from_frame import build_dataset
from nanova.data.regions import find_region
from nanova.data.rows import Rows
from nanova.data.screening.dependence import find_constraints
from nanova.data.screening.informative_missing import fill_meaningful_blanks
from nanova.data.screening.outliers import find_missing_codes
from nanova.inference.conformal import Calibration
from scripts.verdicts.clean import alarms_in, clean_table
from scripts.verdicts.faults import FAULTS, animals, says, table

pytestmark = [pytest.mark.usefixtures("blank_figures"), pytest.mark.filterwarnings("ignore::UserWarning")]

QUICK = {"optimizer": "kernel", "model.basis": "polynomial", "optimizer.max_steps": 20}
BY_SAMPLER = {"optimizer": "gibbs", "optimizer.max_steps": 40, "model.fit_order": 1}
OPTIONS = {"skewed_count": BY_SAMPLER, "pass_or_fail": BY_SAMPLER, "rare_breakdown": {"optimizer": "kernel"}}
IN_FOLDS = ("curved_factorial", "rare_breakdown", "long_tail", "repeated_measurements", "saltelli_design")


def rng():
    return np.random.default_rng(0)


def quick_fit(x, y):
    return NeuralANOVA(options=QUICK).fit(x, y)


@pytest.fixture
def fit_file(nanova):
    def run(rows, *options):
        rows.to_csv("runs.csv", index=False)
        quick = (f"{key}={value}" for key, value in QUICK.items())
        return nanova("fit", "runs.csv", *quick, "--target", "y", "--out", "run", "--no-tracking", *options)

    return run


def page():
    return " ".join(re.sub(r"<[^>]*>", "", Path("run/report.html").read_text("utf-8")).split())


@pytest.mark.parametrize("fault", FAULTS)
def test_a_known_trap_gets_the_right_result(fault, request):
    if fault in IN_FOLDS:
        request.getfixturevalue("folds")
    checks = FAULTS[fault](NeuralANOVA(options=OPTIONS.get(fault, QUICK)), rng())
    assert [name for name, right in checks.items() if not right] == []


def test_clean_tables_draw_no_alarm_before_the_fit():
    tables = (clean_table(np.random.default_rng(seed), 150, 0.8) for seed in range(30))
    alarms = [
        alarms_in(messages(fill_meaningful_blanks(build_dataset(x, y.rename("y"))).diagnostics))
        for x, y in tables
    ]
    assert sum(map(bool, alarms)) <= 1


def test_a_region_is_a_box_or_some_categories_and_never_chance():
    x = np.c_[rng().random((400, 2)), rng().integers(3, size=400)]
    columns = [Column("a"), Column("b"), Column("kind", levels=("p", "q", "r"))]
    corner = find_region((x[:, 0] > 0.7) & (x[:, 2] == 1), x, columns)
    assert sorted(corner.describe(columns).split(" and ")) == ["'a' is above 0.7", "'kind' is 'q'"]
    assert not any(
        find_region(marks, x, columns) for marks in np.random.default_rng(1).random((40, 400)) < 0.2
    )


def test_a_category_that_always_failed_is_named():
    x = table(rng().random((90, 1))).assign(solver=list("pqr") * 30)
    assert "30 of the 30 where 'solver' is 'q'" in " ".join(
        messages(build_dataset(x, x.a.mask(x.solver == "q")).diagnostics)
    )


@pytest.mark.parametrize(
    ("extra", "expected"),
    [
        ([-999] * 2, [-999]),
        ([-1] * 40, [-1]),
        ([-99] * 3 + [999] * 3, [-99, 999]),
        ([0] * 40, []),
        ([-999], [-999]),
        ([999], []),
    ],
)
def test_a_code_is_isolated_and_unless_it_is_unmistakable_repeated(extra, expected):
    assert find_missing_codes(np.r_[rng().uniform(0.1, 50, 300), extra]) == expected


def test_among_set_levels_only_a_usual_code_is_named():
    assert find_missing_codes(np.tile([-999, -998, 1, 2, 3, 4, 5], 9)) == [-999, -998]
    for levels in (2.0 ** np.arange(11), 10.0 ** np.arange(-9, 0), [1, 3, 9], [-1, 0, 1]):
        assert find_missing_codes(np.tile(levels, 9)) == []


def test_a_blank_that_only_changes_a_slope_is_informative():
    x, blank = table(rng().random((200, 3))), np.arange(200) % 5 < 2
    dataset = build_dataset(x.assign(a=x.a.mask(blank)), np.where(blank, 5, -5) * (x.b - 0.5))
    assert list(fill_meaningful_blanks(dataset).blanks) == [0]


def test_an_error_that_one_row_dominates_is_traced_to_it(fit_file):
    rows = table(rng().random((120, 2))).assign(y=lambda x: x.a + x.b + 50 * (x.index == 100))
    rows[80:].to_csv("later.csv", index=False)
    fit_file(rows[:80], "--test", "later.csv")
    assert "Most of that is from 1 of the 40 rows" in page()


def test_a_test_table_that_repeats_the_fitted_rows_limits_the_verdict(fit_file):
    (rows := table(rng().random((60, 2))).assign(y=lambda x: x.a + x.b))[:20].to_csv("again.csv", index=False)
    _, out, _ = fit_file(rows, "--test", "again.csv")
    assert ("20 of the test table's 20 rows" in out, "a warning limits" in out) == (True, True)


def test_sums_and_products_are_named_and_dependence_is_not():
    a, b, c, d, e = rng().uniform(1, 2, (5, 80))
    x, columns = np.c_[a, b, c, d, a - 2 * b, c * d, a + c + 0.3 * e], list(map(Column, "abcdefg"))
    found = [one.describe(columns) for one in find_constraints(Rows.from_arrays(x), columns)]
    assert found == ["'a' − 2 · 'b' − 'e' = 0", "'c' × 'd' / 'f' = 1"]


def test_a_target_that_varies_by_round_off_is_refused():
    x = rng().random((40, 2))
    with pytest.raises(ValueError, match="only by round-off"):
        NeuralANOVA().fit(x, np.sin(x[:, 0]) ** 2 + np.cos(x[:, 0]) ** 2)


def test_intervals_follow_the_noise_and_lean_with_it():
    mean = np.exp(rng().uniform(0, 4, 6000))
    y, ones = mean * rng().gamma(3, 1 / 3, 6000), np.ones(3000)
    below, above = Calibration.fit(mean[:3000], y[:3000], ones).half_widths(mean := mean[3000:], ones)
    third = pd.qcut(mean, 3, labels=False)
    for missed in (y[3000:] < mean - below, y[3000:] > mean + above):
        assert pd.Series(missed).groupby(third).mean().between(0.025, 0.075).all()


def test_a_blank_is_read_as_in_training_unless_the_sensor_has_failed():
    x = table(rng().random((200, 2))).assign(kind=["p", "q"] * 100, note=["s"] * 100 + ["t"] * 100)
    y = 4 * x.a + x.b * (x.kind == "q") + 3 * (lacking := rng().permutation(200) < 50)
    quick_fit(x.assign(a=x.a.mask(x.a < 0.25), b=x.b.mask(x.kind == "p"), note=x.note.mask(lacking)), y).save(
        "model"
    )
    fit, row = load("model"), pd.DataFrame([{"a": np.nan, "b": 0.5, "kind": "q", "note": "s"}])
    assert fit.predict(row) == pytest.approx(0.5 + 0.5, abs=0.15)
    for failed in (fit.predict(row, missing="conditional"), fit.predict(row.drop(columns="a"))):
        assert failed == pytest.approx(2 + 0.5, abs=0.3)
    assert fit.predict(row.assign(a=0.2)) == pytest.approx(1 + 0.5, abs=0.15)
    assert fit.predict(row.assign(note=None)) - fit.predict(row) == pytest.approx(3, abs=0.15)
    widths = [np.ptp(fit.predict_interval(row.assign(a=0.5, b=np.nan, kind=kind))) for kind in "pq"]
    assert widths[1] > 1.3 * widths[0]
    effect = fit.effect("a")
    assert (effect.a.isna().sum(), effect.a.min() >= 0.25, effect.rows.iloc[-1]) == (
        1,
        True,
        (x.a < 0.25).sum(),
    )
    assert "a = (blank)" in [label.get_text() for label in fit.plot_row(row).axes[0].get_yticklabels()]


def test_a_drift_and_a_set_aside_column_are_noticed():
    x, day = table(rng().random((300, 2))), rng().integers(20, size=300)
    y = x.a + np.random.default_rng(1).normal(0, 0.1, 300)
    assert not says(quick_fit(x.assign(date=pd.to_datetime(day, unit="D")), y), "cluster")
    assert says(quick_fit(x.assign(date=pd.to_datetime(day, unit="D")), y + 0.2 * np.sin(day)), "by 'date'")
    drifting = quick_fit(x, y + np.linspace(0, 0.5, 300))
    assert says(drifting, "along the rows' order", "--split-time")
    assert drifting._model.assessment.evaluation.over_time.bias_in_units.iloc[
        [0, -1]
    ].tolist() == pytest.approx([0.22, -0.22], abs=0.12)


@pytest.mark.usefixtures("folds")
def test_one_r2_stands_everywhere_beside_a_linear_models(fit_file):
    x = table(rng().random((150, 3)))
    y = x.a + 4 * (x.b - 0.5) ** 2 + rng().normal(0, 0.2, 150)
    _, out, _ = fit_file(x.assign(y=y))
    fit, runs, points = (
        load("run/model.nanova"),
        *map(pd.read_csv, ("run/runs.csv", "run/figures/predictions.csv")),
    )
    r2, linear = 1 - np.mean((points.observed - points.predicted) ** 2) / y.var(ddof=0), runs.linear_r2[0]
    assert (len(points), fit.r2_, runs.r2[0]) == (150, pytest.approx(r2), pytest.approx(r2))
    assert linear == pytest.approx(cross_val_score(LinearRegression(), x, y).mean(), abs=0.06)
    assert f"R² {r2:.2f} (a linear model: {linear:.2f})" in out
    assert (f"leaves {1 - r2:.1%} of" in out, f"leaves {1 - r2:.0%} of" in fit.warnings_[0]) == (True, True)
    assert f"explains {r2:.1%} of" in page()
    assert f"A linear model explains {linear:.1%}" in page()
    tested = pd.read_csv("run/rmse.csv").query("split == 'test' and max_order == 'all'").rmse.item()
    assert tested * np.ptp(y) == pytest.approx(fit.rmse_)
    inputs = fit.sensitivity()
    assert ((inputs.first_low <= inputs.total_low) & (inputs.first_high <= inputs.total_high)).all()


def test_pure_noise_gets_doubtful_findings_and_the_page_has_checksums(fit_file):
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
    assert (set(by_group.rows), by_group.rmse_in_units.is_monotonic_decreasing) == ({8}, True)
    assert np.sqrt(np.mean(by_group.rmse_in_units**2)) == pytest.approx(load("run/model.nanova").rmse_)
    assert by_group.group[0].replace("<", "&lt;").replace(">", "&gt;") in page()

    assert fit_file(rows.assign(pen=2030 - animal), "--split-time", "pen", "--force")[0] == 0
    assert list(pd.read_csv("run/errors_over_time.csv").start) == list(range(2025, 2031))
    assert (list(load("run/model.nanova").feature_names_in_), "The errors over time" in page()) == (
        list(x),
        True,
    )
    assert not Path("run/errors_by_group.csv").exists()


def test_a_test_table_judges_the_delivered_model_and_codes_are_empty_cells(fit_file, nanova):
    rows = table(rng().random((140, 2))).assign(y=lambda x: x.a + x.b + (x.index >= 100))
    coded = rows.assign(
        a=rows.a.mask(rows.index % 25 == 0, -999), y=rows.y.astype(object).mask(rows.index % 30 == 1, "crash")
    )
    coded[100:][["y", "b", "a"]].to_csv("later.csv", index=False)
    status, _, err = fit_file(
        coded[:100], "--test", "later.csv", "--missing-value", "a=-999.0", "--missing-value", "CRASH"
    )
    assert (status, "4 of 100 rows are left out" in err, "4 input cells are empty" in err) == (0, True, True)
    predicted = pd.read_csv(io.StringIO(nanova("predict", "run", "later.csv")[1])).set_axis(rows.index[100:])
    assert list(predicted["flags"][[100, 125]]) == ["missing: a"] * 2
    errors = (predicted.prediction - rows.y).dropna().drop(121)
    assert (fit := load("run/model.nanova")).rmse_ == pytest.approx(np.sqrt(np.mean(errors**2)))
    assert (fit.rmse_ > 0.9, fit._model.space.n_rows) == (True, 96)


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
    assert (status, out, cause in err) == (2, "", True)


def test_a_value_between_few_levels_is_flagged(fit_file, nanova):
    rows = table(rng().random((60, 1))).assign(b=[0, 1 / 3, 1] * 20, y=lambda x: x.a + x.b)
    fit_file(rows)
    Path("new.csv").write_text("a,b\n0.5,0.333\n0.5,0.6\n")
    result = pd.read_csv(io.StringIO(nanova("predict", "run", "new.csv")[1]), keep_default_na=False)
    assert list(result["flags"]) == ["", "between the training levels: b"]
    assert np.diff(result.prediction_high - result.prediction_low) > 0.3
