"""A check passes only if the thing was measured, on the user's rows, and no severe warning bears on it."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from nanova import NeuralANOVA, NeuralANOVAClassifier, load

KERNEL = {"optimizer": "kernel"}
TARGET = "Strength (MPa)"
ACCURATE = [{"rmse": {"max": 0.5}}]


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((n_rows, 3)), columns=["heat", "load", "idle"])
    return x, (4 * x.heat + x.load + rng.normal(0, 0.1, n_rows)).rename(TARGET)


@pytest.fixture(scope="module")
def fit():
    return NeuralANOVA(options=KERNEL).fit(*table(300, 0))


@pytest.fixture
def check(fit, nanova):
    def run(rows, *flags):
        fit.save("model.nanova")
        Path("expect.yaml").write_text("- {rmse: {max: 0.5}}")
        rows.to_csv("rows.csv", index=False)
        return nanova("check", "model.nanova", "rows.csv", "--expect", "expect.yaml", *flags)

    return run


def verdicts(result):
    return dict(zip(result.check, result.verdict, strict=True))


def test_an_error_never_passes_on_a_table_without_the_target(fit, check):
    x, y = table(60, 1)
    assert fit.check(ACCURATE).verdict[0] == "pass"
    for rows in (x, x.assign(result=y + 9), x.assign(**{TARGET: np.nan})):
        with pytest.warns(UserWarning, match="no values of 'Strength"):
            assert fit.check(ACCURATE, rows).verdict[0] == "undecided"
        assert check(rows)[0] == 1


@pytest.mark.parametrize("heading", ["Strenght (MPa)", "Strenght", "strength_MPa", "Strength (psi)"])
def test_a_near_miss_of_the_target_is_an_error(heading, fit, check):
    x, y = table(60, 1)
    status, _, err = check(rows := x.assign(**{heading: y + 9}))
    assert status == 2
    assert repr(heading) in err
    with pytest.raises(ValueError, match="but there is"):
        fit.check(ACCURATE, rows)


def test_a_target_without_its_unit_is_measured(fit):
    x, y = table(60, 1)
    assert fit.check(ACCURATE, x.assign(Strength=y + 9)).value[0] == pytest.approx(9, abs=0.1)


def test_rows_without_a_usable_target_are_counted(check):
    x, y = table(60, 1)
    status, out, err = check(x.assign(**{TARGET: y.mask(y.index < 10)}))
    assert status == 0
    assert "On 50 of the table's 60 rows" in out
    assert "is empty in 10" in err
    rows = x.assign(**{TARGET: y.mask(y.index < 10).mask(y.index >= 40, np.inf)})
    status, out, err = check(rows)
    assert status == 1
    assert "60 new rows (30 with a target)" in out
    assert "empty in 10 and infinite in 20" in err
    assert check(rows, "--missing-value", "inf")[0] == 0


@pytest.mark.filterwarnings(
    "ignore:The errors cluster along",
    "ignore:.*unexplained",
    "ignore:.*rows are left out",
    "ignore:The runs failed in a region",
)
def test_a_severe_warning_withholds_the_passes_that_it_bears_on_also_after_saving():
    x, y = table(300, 0)
    new, observed = table(100, 1)
    expectations = [
        {"rmse": {"max": 3}},
        {"input": "idle", "total": {"max": 0.5}},
        {"prediction": {"max": 99}},
        {"case": {"heat": 0.5}, "prediction": {"max": 99}},
        {"input": "heat", "trend": "increasing"},
    ]

    def withheld(x, y, *rows):
        NeuralANOVA(fit_order=1, options=KERNEL).fit(x, y).save("model.nanova")
        result = load("model.nanova").check(expectations, *rows)[: len(expectations)]
        assert "fail" not in set(result.verdict)
        return list(
            result.index[result.detail.str.contains("a warning bears on it") & (result.verdict != "pass")]
        )

    drift = np.linspace(0, 1, 300)
    assert withheld(x, y) == []
    assert withheld(x, y + drift) == [0, 1]  # The errors follow the rows' order.
    assert withheld(x, y + drift, new, observed + 0.5) == [1]  # A table measures the error.
    assert withheld(x, y.mask(x.load > 0.8)) == [1, 2, 3, 4]  # Runs failed in a region.


@pytest.mark.filterwarnings("ignore:The rows contradict the constraint", "ignore:.*unexplained")
def test_a_guarantee_that_the_rows_contradict_does_not_pass():
    x, y = table(300, 0)
    for direction, verdict in (("increasing", "pass"), ("decreasing", "undecided")):
        fit = NeuralANOVA(options=KERNEL, monotone={"load": direction}).fit(x, y)
        assert fit.check([{"input": "load", "trend": direction}]).verdict[0] == verdict


def faults(n_rows, seed, intercept=-7.0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.normal(size=(n_rows, 2)), columns=["a", "b"])
    return x, pd.Series(rng.random(n_rows) < expit(intercept + 1.5 * x.a + x.b), name="fault")


def test_new_rows_are_compared_with_what_weights_restore_of_a_thinned_table():
    x, y = faults(40_000, 0)
    kept = y | (np.arange(len(y)) % 50 == 0)
    fit = NeuralANOVAClassifier(options=KERNEL).fit(x[kept], y[kept], np.where(y[kept], 1, 50))
    fit.save("model.nanova")
    assert set(load("model.nanova").check(None, *faults(3000, 1)).verdict) == {"pass"}
    by_check = verdicts(load("model.nanova").check(None, *faults(3000, 1, intercept=-4)))
    assert by_check["bias"] == "fail"
    assert by_check["drift of a"] == by_check["drift of b"] == "pass"


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_weights_that_are_precisions_raise_no_alarm():
    def noisy(seed):
        x, y = table(600, seed)
        deviation = 0.1 + x.heat
        return x, y + deviation * np.random.default_rng(seed + 9).normal(size=600), deviation**-2

    fit = NeuralANOVA(options=KERNEL).fit(*noisy(0))
    assert set(fit.check(None, *noisy(1)[:2]).verdict) == {"pass"}


@pytest.mark.filterwarnings(
    "ignore:.*input cells are empty",
    "ignore:A blank in .* is informative",
    "ignore:Outside the training range",
)
def test_the_cost_of_a_dead_sensor_is_that_of_the_rule_that_predict_uses():
    x, y = table(600, 0)
    new, observed = table(2000, 1)
    fit = NeuralANOVA(options=KERNEL).fit(x.assign(heat=x.heat.mask(x.heat < 0.2)), y)
    dead = new.assign(heat=np.nan)
    errors = {
        rule: np.sqrt(np.mean((fit.predict(dead, missing=rule) - observed) ** 2))
        for rule in ("blank", "conditional")
    }
    assert errors["blank"] > 1.5 * errors["conditional"]
    expectation = [{"missing": ["heat"], "rmse": {"max": 1.2 * errors["conditional"]}}]
    for rows in ((), (new.assign(heat=new.heat.mask(new.heat < 0.2)), observed)):
        result = fit.check(expectation, *rows).iloc[0]
        assert result.verdict == "fail"
        assert result.value == pytest.approx(errors["blank"], rel=0.1)


@pytest.mark.filterwarnings(
    "ignore:.*input cells are empty",
    "ignore:A blank in .* is informative",
    "ignore:There is no column",
    "ignore:Outside the training range",
)
def test_an_absent_column_stays_a_missing_input_while_another_is_lost():
    x, y = table(600, 0)
    new, observed = table(500, 1)
    fit = NeuralANOVA(options=KERNEL).fit(x.assign(heat=x.heat.mask(x.heat < 0.2)), y)
    error = np.sqrt(np.mean((fit.predict(new[["load"]]) - observed) ** 2))
    result = fit.check([{"missing": ["idle"], "rmse": {"max": 9}}], new[["load", "idle"]], observed)
    assert result.value[0] == pytest.approx(error)


def test_expectations_may_be_merged_but_not_multiplied_without_end(fit):
    Path("merged.yaml").write_text(
        "- {case: &usual {heat: 0.5, load: 0.5}, prediction: {max: 3}}\n"
        "- {case: &hot {<<: *usual, heat: 0.9}, prediction: {max: 3}}\n"
        "- {case: {<<: *hot, load: 0.1}, prediction: {max: 3}}\n"
    )
    assert list(fit.check("merged.yaml").value) == pytest.approx([2.5, 4.1, 3.7], abs=0.1)
    levels = "".join(f"  a{n + 1}: &a{n + 1} [{f'*a{n}, ' * 10}]\n" for n in range(30))
    for content, cause in (
        (f"- a0: &a0 [x]\n{levels}", "aliases"),
        ("- &loop [*loop]", "not valid YAML"),
        ("- {rmse: {max: 1}}\n" * 60_000, "limit"),
        (f"- [{'x, ' * 5000}]", "keys and values"),
    ):
        Path("vast.yaml").write_text(content)
        with pytest.raises(ValueError, match=cause) as raised:
            fit.check("vast.yaml")
        assert len(str(raised.value)) < 500
