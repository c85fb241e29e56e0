"""What looks like a misreading stops with a question: a code, a fraction, many blanks, a misspelt name."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nanova import NeuralANOVA, load
from nanova.runs.serving import pyfunc, save_pyfunc  # With telemetry off.

pytestmark = pytest.mark.usefixtures("blank_figures")

OPTIONS = {"optimizer": "lm", "model.fit_order": 1}
FIT = ("--target", "y", "model.fit_order=1", "optimizer=lm", "--no-tracking", "--out", "run", "--force")
HEAT, WET = "Temperature (°C)", "Humidity (%)"


def weather(n_rows, seed=0):
    """Inputs with units in their names. The target is a tenth of the temperature, plus the humidity."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({HEAT: rng.uniform(20, 80, n_rows), WET: rng.uniform(0, 100, n_rows)})
    return x.assign(T1=rng.random(n_rows), y=x[HEAT] / 10 + x[WET] + rng.normal(0, 0.1, n_rows))


@pytest.fixture(scope="module")
def fit():
    return NeuralANOVA(options=OPTIONS).fit(weather(200).drop(columns="y"), weather(200).y)


@pytest.fixture
def ask(fit, nanova):
    """Run `predict` or `check` on these rows."""

    def run(command, rows, *flags, name="new.csv"):
        fit.save("model.nanova")
        (rows.to_excel if name.endswith("xlsx") else rows.to_csv)(name, index=False)
        return nanova(command, "model.nanova", name, *flags)

    return run


def predictions(out):
    return pd.read_csv(io.StringIO(out)).prediction.to_numpy()


@pytest.mark.parametrize("column", ["y", HEAT])
@pytest.mark.filterwarnings("ignore:.*nothing to explain")
def test_a_code_stops_a_fit_until_a_flag_settles_it(column, nanova):
    rows = weather(100)
    rows.loc[::14, column] = -999
    rows.to_csv("t.csv", index=False)
    status, _, err = nanova("fit", "t.csv", *FIT)
    assert status == 2
    assert f'--missing-value "{column}=-999"' in err
    assert f'--real-value "{column}=-999"' in err
    assert nanova("fit", "t.csv", *FIT, "--missing-value", f"{column}=-999")[0] == 0
    assert load("run").sensitivity().total[WET] > 0.95
    status, _, err = nanova("fit", "t.csv", *FIT, "--real-value", f"{column}=-999")
    assert status == 0
    assert "exactly -999" not in err

    x, y = rows.drop(columns="y"), rows.y
    with pytest.raises(ValueError, match="real_values"):
        NeuralANOVA(options=OPTIONS).fit(x, y)
    assert np.isfinite(NeuralANOVA(options=OPTIONS, real_values={column: -999}).fit(x, y).predict(x)).all()


def test_a_code_in_a_curve_or_a_test_table_stops_a_fit_too(nanova):
    rows = weather(60)
    curve = pd.DataFrame(np.outer(rows.y, np.arange(1, 6))).add_prefix("s")
    curve.loc[::10, "s3"] = -999
    with pytest.raises(ValueError, match="'s3' is exactly -999"):
        NeuralANOVA(curve=True).fit(rows.drop(columns="y"), curve)
    rows.to_csv("t.csv", index=False)
    weather(20, 1).assign(T1=[-999, *[0.5] * 19]).to_csv("test.csv", index=False)
    assert "'T1' is exactly -999" in nanova("fit", "t.csv", *FIT, "--test", "test.csv")[2]


@pytest.mark.parametrize(("command", "column"), [("predict", HEAT), ("check", HEAT), ("check", "y")])
def test_a_code_in_new_rows_stops_until_a_flag_settles_it(command, column, ask):
    rows = weather(30, 1)
    rows.loc[3, "y"] += (50 - rows.loc[3, HEAT]) / 10  # At the mean temperature, losing it costs nothing.
    rows.loc[3, column] = -999
    status, out, err = ask(command, rows)
    assert status == 2
    assert out == ""
    assert "Does that stand for a missing value" in err
    assert ask(command, rows, "--missing-value", "-999")[0] == 0
    assert ask(command, rows, "--real-value", "-999")[0] == (command == "check")


@pytest.mark.parametrize("code", [-999.25, -200])
def test_a_code_that_would_stop_a_fit_stops_a_prediction_and_a_score(code, fit):
    rows = weather(50, 1)
    coded = rows.copy()
    coded.loc[::10, [HEAT, "y"]] = code
    with pytest.raises(ValueError, match="Does that stand for"):
        fit.predict(coded)
    with pytest.raises(ValueError, match="Does that stand for"):
        fit.score(rows, coded.y)


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_a_thin_tail_that_ends_below_zero_is_no_code(fit):
    rows = weather(80, 1).assign(**{HEAT: [-1, -1, *range(3, 81)]})
    assert np.isfinite(fit.predict(rows)).all()
    with pytest.raises(ValueError, match="exactly -1"):
        fit.predict(rows[~rows[HEAT].between(0, 19)])


def test_a_value_that_is_merely_outside_the_range_is_no_code(fit):
    rows = weather(3, 1).assign(T1=[-1, 99, 999])
    with pytest.warns(UserWarning, match="Outside the training range"):
        assert np.isfinite(fit.predict(rows)).all()


def test_fractions_in_place_of_percentages_stop_until_a_flag_settles_it(ask, fit):
    rows = weather(30, 1)
    rows.loc[5, WET] = 100.2
    fractions = rows.assign(**{WET: rows[WET] / 100})
    for new_rows, name in ((fractions, "new.csv"), (fractions[:1], "new.xlsx")):
        status, _, err = ask("predict", new_rows, name=name)
        assert status == 2
        assert f'--scale "{WET}=100"' in err
        for factor, meant in ((100, rows), (1, fractions)):
            out = ask("predict", new_rows, "--scale", f"Humidity={factor}", name=name)[1]
            np.testing.assert_allclose(
                predictions(out), (meant[HEAT] / 10 + meant[WET])[: len(new_rows)], atol=0.3
            )
    assert ask("check", fractions)[0] == 2
    assert ask("check", fractions, "--scale", "Humidity=100")[0] == 0
    with pytest.raises(ValueError, match="Are they fractions"):
        fit.predict(fractions)
    assert ask("predict", fractions.assign(**{WET: fractions[WET].astype(str) + "%"}))[0] == 0


def test_a_factor_does_not_disguise_a_code(ask):
    rows = weather(30, 1).assign(**{WET: [-999, *[0.5] * 29]})
    assert f"{WET!r} is exactly -999" in ask("predict", rows, "--scale", "Humidity=100")[2]


def test_a_workbook_as_the_test_table_is_asked_about_even_without_a_unit(nanova):
    weather(80).rename(columns={HEAT: "load"}).to_csv("t.csv", index=False)
    weather(30, 1).rename(columns={HEAT: "load"}).eval("load = load / 100").to_excel("test.xlsx", index=False)
    assert '--scale "load=100"' in nanova("fit", "t.csv", *FIT, "--test", "test.xlsx")[2]
    assert nanova("fit", "t.csv", *FIT, "--test", "test.xlsx", "--scale", "load=100")[0] == 0
    assert load("run").rmse_ < 0.3


def test_percentages_for_a_model_of_fractions_stop_too():
    rows = weather(60)
    rows.loc[5, WET] = 100.2
    fit = NeuralANOVA(options=OPTIONS).fit(rows[[HEAT, WET]] / [1, 100], rows.y)
    with pytest.raises(ValueError, match=r"Were those fractions.*0\.01"):
        fit.predict({HEAT: [50], WET: ["50%"]})


@pytest.mark.filterwarnings("ignore:.*nothing to explain", "ignore:Outside the training range")
def test_small_percentages_are_no_fractions_if_the_factor_would_not_make_them_fit():
    rows = weather(60).assign(**{WET: np.linspace(1.1, 4, 60)})
    fit = NeuralANOVA(options=OPTIONS).fit(rows[[HEAT, WET]], rows.y)
    assert np.isfinite(fit.predict({HEAT: [50], WET: [0.98]})).all()


@pytest.mark.filterwarnings(
    "ignore:.*input cells are empty",
    "ignore:A blank in .* is informative",
    "ignore:Outside the training range",
)
def test_far_more_blanks_than_in_training_stop_until_a_rule_is_named(nanova):
    def with_blanks(rows):
        return rows.assign(**{WET: rows[WET].mask(rows[WET] < 20)})

    rows = with_blanks(weather(300))
    (fit := NeuralANOVA(options=OPTIONS).fit(rows.drop(columns="y"), rows.y)).save("model.nanova")
    assert np.isfinite(fit.predict(with_blanks(weather(500, 1)))).all()
    (dead := weather(40, 1).assign(**{WET: np.nan})).to_csv("dead.csv", index=False)
    status, _, err = nanova("predict", "model.nanova", "dead.csv")
    assert status == 2
    assert "Has a sensor failed?" in err
    with pytest.raises(ValueError, match="Has a sensor failed"):
        fit.predict_interval(dead)
    for rule, humidity in (("blank", 10), ("conditional", 50)):
        out = nanova("predict", "model.nanova", "dead.csv", "--missing", rule)[1]
        np.testing.assert_allclose(predictions(out), dead[HEAT] / 10 + humidity, atol=6)


@pytest.mark.parametrize("heading", ["Temperature", "temperature [°C]"])
def test_a_name_without_its_unit_matches(heading, fit, ask):
    rows = weather(10, 1)
    renamed = rows.rename(columns={HEAT: heading})
    np.testing.assert_array_equal(fit.predict(renamed), fit.predict(rows))
    assert ask("predict", renamed) == ask("predict", rows)


@pytest.mark.parametrize("heading", ["Temperature (K)", "Temprature (°C)", "Temp", "temperature_C"])
def test_an_absent_input_beside_a_similar_column_is_an_error(heading, fit, ask):
    rows = weather(10, 1).rename(columns={HEAT: heading})
    with pytest.raises(ValueError, match="There is no column 'Temperature"):
        fit.predict(rows)
    assert ask("predict", rows)[0] == ask("check", rows)[0] == 2
    assert ask("predict", rows.assign(**{HEAT: np.nan}))[0] == 0


@pytest.mark.filterwarnings("ignore:There is no column 'T1'")
def test_another_sensor_or_a_column_that_the_fit_left_out_is_no_misspelling(fit, nanova):
    assert np.isfinite(fit.predict(weather(10, 1).rename(columns={"T1": "T2"}))).all()
    (rows := weather(60).assign(**{"Temperature set": 50.0})).to_csv("t.csv", index=False)
    nanova("fit", "t.csv", *FIT, "--drop", "Temperature set")
    rows.drop(columns=HEAT).to_csv("new.csv", index=False)
    assert f"missing: {HEAT}" in nanova("predict", "run", "new.csv")[1]


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_the_served_model_gives_intervals_and_flags_and_takes_a_rule(fit, ask):
    rows = weather(4, 1).drop(columns="y").assign(T1=[0.5, np.nan, 7, 0.5])
    expected = pd.read_csv(io.StringIO(ask("predict", rows)[1]), keep_default_na=False)
    save_pyfunc(Path("model.nanova"), Path("served"))
    served = pyfunc.load_model("served")
    np.testing.assert_allclose(served.predict(rows), expected.prediction)
    pd.testing.assert_frame_equal(served.predict(rows, {"interval": True, "missing": "drop"}), expected)
    with pytest.raises(ValueError, match="Unknown rule"):
        served.predict(rows, {"missing": "guess"})
    with pytest.raises(ValueError, match="exactly -999"):
        served.predict(rows.assign(T1=-999), {"interval": True})


def test_columns_that_count_by_position_get_scikit_learns_warning(fit):
    x, y = weather(60).drop(columns="y"), weather(60).y
    for rows in (x.to_numpy(), x.to_numpy().tolist()):
        with pytest.warns(UserWarning, match="X does not have valid feature names, but NeuralANOVA was"):
            fit.predict(rows)
    with pytest.warns(UserWarning, match="X has feature names, but NeuralANOVA was fitted without"):
        NeuralANOVA(options=OPTIONS).fit(x.to_numpy(), y).predict(x)


def test_score_takes_the_targets_by_name():
    x, y = weather(60).drop(columns="y"), weather(60)[["y"]].eval("z = -3 * y")
    fit = NeuralANOVA(options=OPTIONS).fit(x, y)
    assert fit.score(x, y[["z", "y"]]) == fit.score(x, y.to_numpy()) > 0.99
    with pytest.raises(ValueError, match="Unknown target"):
        fit.score(x, y.add_suffix("_new"))
