"""`check` with new rows: false alarms, and the faults that it must name."""

import io
import re
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from sklearn.linear_model import LinearRegression

from nanova import NeuralANOVA, NeuralANOVAClassifier, decompose, load

KERNEL = {"optimizer": "kernel"}


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({"heat": rng.uniform(20, 80, n_rows), "flow": rng.lognormal(0, 0.5, n_rows)})
    x["twin"] = x.heat + rng.normal(0, 10, n_rows)
    x["kind"] = rng.choice(["p", "q"], n_rows)
    f = x.heat / 10 * (1 + (x.kind == "q") / 2) + np.log(x.flow) + x.twin / 50
    return x, (f + rng.normal(0, 0.2, n_rows)).rename("y")


@pytest.fixture(scope="module")
def fit():
    return NeuralANOVA(options=KERNEL).fit(*table(500, 0))


def failing(result):
    return set(result.check[result.verdict != "pass"])


def test_rows_like_the_training_rows_seldom_raise_an_alarm(fit):
    alarms = [
        failing(fit.check(None, *table(n_rows, seed))) for seed in range(1, 21) for n_rows in (1, 30, 600)
    ]
    assert sum(map(bool, alarms)) <= 3


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_groups_are_allowed_for():
    def grouped(seed):
        rng = np.random.default_rng(seed)
        groups = np.arange(600) // 20
        shared, offset = rng.normal(size=(2, 30))[:, groups]
        x = pd.DataFrame({"shared": shared, "free": rng.random(600)})
        return x, shared + x.free + offset / 2 + rng.normal(0, 0.1, 600), groups

    x, y, groups = grouped(0)
    fit = NeuralANOVA(options=KERNEL).fit(x, y, groups=groups)
    assert sum(bool(failing(fit.check(None, *grouped(seed)[:2]))) for seed in range(1, 21)) <= 1


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_a_drift_is_named_and_the_change_of_the_mean_is_split_exactly(fit):
    x = table(2000, 1)[0].query("kind == 'q' and flow > 0.8")
    result = fit.check(X=x).set_index("check")
    assert failing(result.reset_index()) == {"drift of flow", "drift of kind", "mean prediction"}
    parts = result.value.filter(like="drift")
    change = fit.predict(x).mean() - fit.predict(table(500, 0)[0]).mean()
    np.testing.assert_allclose([parts.sum(), result.value["mean prediction"]], change)
    heat = (x.heat.mean() - table(500, 0)[0].heat.mean()) / 7  # By chance.
    truth = {
        "drift of flow": np.log(x.flow).mean(),
        "drift of kind": 5 / 4,
        "drift of heat": heat,
        "drift of twin": 0,
    }
    np.testing.assert_allclose(parts[list(truth)], list(truth.values()), atol=0.2)
    assert "error" not in result.index


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_a_changed_gain_is_named_among_inputs_that_move_together(fit):
    x, y = table(300, 2)
    result = fit.check(None, x.assign(heat=0.9 * x.heat), y)
    assert {"error", "bias", "coverage", "errors along heat"} <= failing(result)
    np.testing.assert_allclose(result.value[1], np.mean(fit.predict(x.assign(heat=0.9 * x.heat)) - y))


def test_an_offset_is_a_bias_and_follows_no_input(fit):
    x, y = table(300, 3)
    assert failing(fit.check(None, x, y + 0.2)) - {"error", "coverage"} == {"bias"}
    noisy = failing(fit.check(None, x, y + np.random.default_rng(0).normal(0, 0.3, 300)))
    assert noisy == {"error", "coverage"}


@pytest.mark.filterwarnings("ignore:There is no column")
@pytest.mark.parametrize(
    ("change", "named"),
    [
        (lambda x: x.assign(heat=x.heat.mask(x.index == 0, 800)), "range of heat"),
        (lambda x: x.assign(heat=x.heat.mask(x.index < 20, 81)), "range of heat"),
        (lambda x: x.assign(kind=x.kind.mask(x.index == 0, "r")), "range of kind"),
        (lambda x: x.assign(twin=x.twin.mask(x.index < 30)), "drift of twin"),
        (lambda x: x.assign(twin=50 + (x.twin - 50) / 2), "drift of twin"),
        (lambda x: x.drop(columns="twin"), "drift of twin"),
    ],
)
def test_a_fault_of_one_input_is_named(fit, change, named):
    assert failing(fit.check(X=change(table(200, 4)[0]))) == {named}


@pytest.mark.filterwarnings("ignore:The errors are those of")
def test_a_file_is_read_in_parts_with_the_same_result(fit, nanova, monkeypatch):
    x, y = table(700, 5)
    x = x.assign(flow=2 * x.flow)
    y = y.mask(y.index % 7 == 0)
    whole = fit.check(None, x, y)
    fit.save("model.nanova")
    text = x.assign(Y=y).to_csv(index=False, sep=";", decimal=",")
    monkeypatch.setattr("nanova.model.new_rows.read._CELLS", 800)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(text.encode())))
    assert nanova("check", "model.nanova", "-", "--out", "out")[0] == 1
    pd.testing.assert_frame_equal(pd.read_csv("out/checks.csv")[list(whole)], whole)


def test_a_spreadsheets_total_is_no_row(fit, nanova):
    x, y = table(60, 6)
    fit.save("model.nanova")
    rows = x.assign(y=y)[["kind", "heat", "flow", "twin", "y"]]
    total = ",".join(["Total", *map(str, rows.sum(numeric_only=True))])
    Path("new.csv").write_text(f"{rows.to_csv(index=False)},,,,\n{total}\n")
    status, out, err = nanova("check", "model.nanova", "new.csv")
    assert status == 0
    assert "60 new rows" in out
    assert "sums up the others" in err


def test_a_table_without_the_target_says_so(fit, nanova):
    fit.save("model.nanova")
    table(40, 7)[0].to_csv("new.csv", index=False)
    status, out, err = nanova("check", "model.nanova", "new.csv")
    assert status == 0
    assert "RMSE" not in out
    assert "no values of 'y'" in err


def test_a_classifier_is_watched_by_its_probabilities():
    def labelled(seed, limit):
        x, y = table(500, seed)
        return x, np.where(y + np.random.default_rng(seed).logistic(size=500) > limit, "pass", "fail")

    NeuralANOVAClassifier(options=KERNEL).fit(*labelled(0, 7)).save("model.nanova")
    fit = load("model.nanova")
    assert failing(fit.check(None, *labelled(1, 7))) == set()
    assert "bias" in failing(fit.check(None, *labelled(1, 9)))


@pytest.mark.filterwarnings("ignore:Outside the training range")
@pytest.mark.parametrize("curve", [False, True])
def test_a_fault_of_one_target_is_found_among_several_and_in_a_curve(curve):
    def outputs(seed):
        x, y = table(300, seed)
        return x, pd.DataFrame({f"t{n}": y + n * x.heat / 20 for n in range(3)})

    NeuralANOVA(options=KERNEL, curve=curve).fit(*outputs(0)).save("model.nanova")
    fit = load("model.nanova")
    x, y = outputs(1)
    assert failing(fit.check(None, x, y)) == set()
    result = fit.check(None, x, y.assign(t1=y.t1 + 3)).query("verdict == 'fail'")
    assert set(result.target) == {"all" if curve else "t1"}
    assert "error" in set(result.check)
    assert "error" in failing(fit.target("t1").check(None, x, y.t1 + 3))
    change = fit.check(X=x[x.heat > 50]).query("check == 'mean prediction'").value.mean()
    np.testing.assert_allclose(change, fit.predict(x[x.heat > 50]).mean() - fit.predict(outputs(0)[0]).mean())


def test_a_gain_is_found_where_the_effect_levels_off():
    """The errors then hardly change along the input itself."""
    examples = Path(__file__).parents[2] / "examples"
    x, later = (
        pd.read_csv(examples / f"{name}.csv", index_col="Run") for name in ("bonding", "bonding_later")
    )
    y = x.pop("Strength (MPa)")
    later_y = later.pop("Strength (MPa)")
    detail = NeuralANOVA(options=KERNEL).fit(x, y).check(None, later, later_y).set_index("check").detail
    gain = re.search(r"off by about (\S+)%", detail["errors along Temperature (°C)"])[1]
    assert float(gain) == pytest.approx(20, abs=6)


@pytest.mark.parametrize("gain", [0, 0.8, 1.2, 3, 1000])
def test_a_faulty_sensor_is_not_blamed_on_the_input_that_it_multiplies(gain):
    def product(seed):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame({"a": rng.uniform(1, 2, 300), "b": rng.uniform(1, 10, 300), "idle": rng.random(300)})
        return x, x.a * x.b + rng.normal(0, 0.05, 300)

    x, y = product(1)
    result = (
        NeuralANOVA(options=KERNEL).fit(*product(0)).check(None, x.assign(a=gain * x.a), y).set_index("check")
    )
    assert "idle" not in result.detail["errors along a"]


@pytest.mark.filterwarnings("ignore:.*no earlier error")
def test_a_clone_is_not_held_to_its_fidelity_on_noisy_targets():
    x, y = table(300, 0)
    clone = decompose(
        LinearRegression().fit(x := x[["heat", "flow"]], x.heat + y / 9), x, max_evaluations=200
    )
    x, y = table(300, 1)
    with pytest.warns(UserWarning, match="no earlier error"):
        assert failing(clone.check(None, x, x.heat + y / 9)) == set()
    assert "bias" in failing(clone.check(None, x, x.heat + y / 9 + 1))


@pytest.mark.filterwarnings("ignore:Taken out after the fit")
def test_an_idle_inputs_drift_leaves_the_mean_alone_after_terms_were_taken_out(fit):
    x = table(500, 8)[0]
    assert failing(fit.without(["twin"]).check(X=x.assign(twin=x.twin + 8))) - {"range of twin"} == {
        "drift of twin"
    }


def test_a_target_with_another_unit_does_not_pass_for_absent(fit, nanova):
    x, y = table(50, 9)
    fit.save("model.nanova")
    (rows := x.assign(**{"y (K)": y + 273})).to_csv("rows.csv", index=False)
    status, _, err = nanova("check", "model.nanova", "rows.csv")
    assert status == 2
    assert "There is no column 'y', but there is 'y (K)'" in err
    with pytest.raises(ValueError, match="but there is 'y "):
        fit.check(X=rows)
    assert failing(fit.check(X=rows.assign(y=y))) == set()


def test_empty_targets_draw_a_warning_and_an_absurd_one_fails(fit):
    x, y = table(50, 9)
    with pytest.warns(UserWarning, match="no values of 'y'"):
        fit.check(None, x, y * np.nan)
    assert "error" in failing(fit.check([{"rmse": {"max": 1}}], x.assign(y=y.mask(y.index == 0, 1e300))))
