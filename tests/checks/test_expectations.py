"""`check` with an expert's expectations."""

import hashlib
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from made_up import with_a_box
from scipy import stats

from nanova import NeuralANOVA, NeuralANOVAClassifier, decompose, load

KERNEL = {"optimizer": "kernel"}
NOISE = 0.05


def table(n_rows, seed):
    """y rises with `load (kN)`, except for a thin plate. It falls with `gap` only above 0.5."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((n_rows, 4)), columns=["load (kN)", "plate", "gap", "idle"])
    x["coat"] = rng.choice(["no", "yes"], n_rows)
    f = x["load (kN)"] * (5 * x.plate - 1) - 4 * (x.gap - 0.5) ** 2 + (x.coat == "yes")
    return x, (f + rng.normal(0, NOISE, n_rows)).rename("y")


@pytest.fixture(scope="module")
def fit():
    return NeuralANOVA(options=KERNEL).fit(*table(400, 0))


@pytest.fixture
def checked(fit, nanova):
    def run(text, *more):
        fit.save("model.nanova")
        Path("expect.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return nanova("check", "model.nanova", "--expect", "expect.yaml", *more)

    return run


@pytest.mark.parametrize(
    ("entry", "verdict"),
    [
        ({"input": "load", "trend": "increasing"}, "fail"),  # It does on average.
        ({"input": "gap", "trend": "decreasing"}, "fail"),
        ({"input": "gap", "trend": "decreasing", "between": [0.6, 1]}, "pass"),
        ({"input": "gap", "trend": "increasing", "between": [0, 0.4]}, "pass"),
        ({"input": "gap", "trend": "increasing", "between": [5, 6]}, "undecided"),
        ({"input": "plate", "trend": "decreasing", "between": [-3, 4]}, "fail"),
        ({"input": "idle", "trend": "increasing"}, "undecided"),
        ({"input": "idle", "total": {"max": 0.01}}, "pass"),
        ({"input": "plate", "first": {"max": "10%"}}, "fail"),
        ({"term": ["load", "plate"], "share": {"min": 0.05, "max": 0.3}}, "pass"),
        ({"term": "gap:idle:coat", "share": {"min": 0.01}}, "fail"),
        ({"prediction": {"min": -2.5, "max": 5.5}}, "pass"),
        ({"prediction": {"max": 4.5}}, "fail"),
        ({"prediction": {"min": -1.5}}, "fail"),
        ({"prediction": {"max": 4.98}}, "undecided"),
        (
            {
                "case": {"load": 1, "plate": 0.6, "gap": 0.5, "coat": "no"},
                "prediction": {"min": 1.8, "max": 2.2},
            },
            "pass",
        ),
        ({"case": {"load": 1, "plate": 0.6, "gap": 0.5}, "prediction": {"max": 2.2}}, "fail"),
        ({"case": {"load": 9, "plate": 0.6, "gap": 0.5}, "prediction": {"max": 8}}, "undecided"),
        ({"missing": ["idle"], "rmse": {"max": 0.1}}, "pass"),
        ({"missing": "coat", "rmse": {"max": 0.3}}, "fail"),
        ({"missing": ["coat", "idle", "gap"], "rmse": {"min": 0.45, "max": 0.75}}, "pass"),  # It is 0.585.
        ({"rmse": {"max": 2 * NOISE}}, "pass"),
        ({"rmse": {"max": NOISE / 2}}, "fail"),
    ],
    ids=str,
)
def test_each_kind_gets_its_verdict(fit, entry, verdict):
    result = fit.check([entry])
    assert list(result) == ["check", "verdict", "value", "detail"]
    assert result.verdict.tolist() == [verdict], result.detail[0]


@pytest.mark.filterwarnings("ignore:There is no column")
def test_a_limit_at_the_value_itself_is_undecided(fit):
    case = {"load": 0.5, "plate": 0.5}
    entries = [
        {"input": "plate", "total": {"max": fit.sensitivity().total["plate"]}},
        {"term": "load:plate", "share": {"min": fit.sobol().share["load (kN):plate"]}},
        {"case": case, "prediction": {"max": fit.predict({"load (kN)": 0.5, "plate": 0.5})[0]}},
        {"rmse": {"max": fit.rmse_}},
    ]
    result = fit.check(entries)
    assert set(result.verdict) == {"undecided"}
    np.testing.assert_allclose(
        result.value, [next(iter(list(entry.values())[-1].values())) for entry in entries]
    )


def test_a_failure_is_a_row_that_predict_confirms(checked, nanova):
    status, out, _ = checked("- {input: load, trend: increasing}\n- {prediction: {max: 4.5}}", "--out", "out")
    assert status == 1
    assert out.count("fail  ") == 2
    falling, high = (
        pd.read_csv(io.StringIO(nanova("predict", "model.nanova", f"out/counterexamples/{n}.csv")[1]))
        for n in (1, 2)
    )
    rows = pd.read_csv("out/counterexamples/1.csv")
    values = pd.read_csv("out/checks.csv").value
    assert (rows.nunique() > 1).tolist() == [True, False, False, False, False]
    assert rows["load (kN)"].is_monotonic_increasing
    np.testing.assert_allclose(values, [-falling.prediction.diff()[1], high.prediction[0]])
    assert (values > [0.8, 4.5]).all()
    assert pd.concat([falling, high])["flags"].isna().all()


@pytest.mark.parametrize("ramp", [True, False])
def test_a_violation_is_found_where_no_slope_leads(ramp):
    x = np.random.default_rng(0).random((150, 6))
    plain = NeuralANOVA(options=KERNEL).fit(x, x.sum(axis=1))
    boxes = {0: (0.3, 0.55), 2: (0.1, 0.3), 3: (0.6, 0.8), 5: (0.45, 0.55)}
    entry = {"input": "x1", "trend": "increasing"} if ramp else {"prediction": {"max": 6.5}}
    assert "search of 16,384" in plain.check([entry]).query("verdict == 'pass'").detail[0]
    result = with_a_box(plain, boxes, -2 if ramp else 6, ramp=ramp).check([entry])
    assert result.verdict[0] == "fail"
    assert 0.43 < result.attrs["counterexamples"][0][0]["x6"] < 0.57


def test_a_pass_says_when_it_is_guaranteed():
    x, y = table(200, 1)
    fit = NeuralANOVAClassifier(options=KERNEL, monotone={"plate": "increasing"}).fit(x, y > 1)
    result = fit.check([{"input": "plate", "trend": "increasing"}, {"prediction": {"min": 0, "max": 1}}])
    assert set(result.verdict) == {"pass"}
    assert result.detail.str.contains("Guaranteed").all()
    assert fit.check([{"input": "plate", "trend": "decreasing"}]).verdict[0] == "fail"


def test_a_clone_is_checked_to_within_its_fidelity():
    """The ripple is too fine for the clone, and all of it belongs to x3."""

    def f(x):
        return x[:, 0] - 3 * x[:, 0] * x[:, 1] ** 8 + x[:, 1] + 0.05 * np.sin(9000 * x[:, 2])

    clone = decompose(
        f, distributions=dict.fromkeys(["x1", "x2", "x3"], stats.uniform()), max_evaluations=400
    )
    entries = [
        {"input": "x1", "trend": "increasing"},
        {"input": "x3", "total": {"max": 0.005}},
        {"rmse": {"max": 9}},
    ]
    result = clone.check(entries)
    assert result.verdict.tolist() == ["fail", "undecided", "undecided"]
    assert f"fidelity: R² {clone.fidelity_:.4f}" in result.detail[0]
    assert np.diff(f(pd.DataFrame(result.attrs["counterexamples"][0]).to_numpy())) < -1


@pytest.mark.filterwarnings("ignore:.*are near-duplicates")
def test_near_duplicates_cannot_pass_for_harmless():
    x, y = table(200, 2)
    fit = NeuralANOVA(options=KERNEL).fit(x.assign(twin=x.plate + 1e-3 * x.idle), y)
    assert fit.check([{"input": "twin", "total": {"max": 0.4}}]).verdict[0] == "undecided"


@pytest.mark.filterwarnings(
    "ignore:There is no column", "ignore:Outside the training range", "ignore:The new rows' inputs mirror"
)
def test_the_error_is_measured_on_new_rows_and_never_on_the_training_rows(fit):
    x, y = table(300, 3)
    entries = [{"rmse": {"max": 0.1}}, {"missing": ["gap", "plate"], "rmse": {"max": 5}}]
    result = fit.check(entries, x, y := y + 0.3)
    lost = fit.predict(x.drop(columns=["gap", "plate"]))
    np.testing.assert_allclose(
        result.value[:2], np.sqrt([np.mean((predicted - y) ** 2) for predicted in (fit.predict(x), lost)])
    )
    assert result.verdict[:2].tolist() == ["fail", "pass"]
    with pytest.warns(UserWarning, match="fitted to"):
        assert fit.check(entries, *(part[5:] for part in table(400, 0))).value[0] == fit.rmse_
    assert fit.check(entries, table(400, 0)[0], table(400, 0)[1] + 1).verdict[0] == "fail"


def test_the_page_and_the_table_have_the_checksums(checked):
    x, y = table(50, 4)
    x.assign(y=y).to_csv("<b>new.csv", index=False)
    status, out, _ = checked("- {rmse: {max: 2e-1}}", "<b>new.csv", "--out", "out")
    assert status == 0
    assert "checks pass" in out
    page = Path("out/check.html").read_text("utf-8")
    result = pd.read_csv("out/checks.csv")
    for kind, name in {"model": "model.nanova", "table": "<b>new.csv", "expectations": "expect.yaml"}.items():
        checksum = hashlib.sha256(Path(name).read_bytes()).hexdigest()
        assert checksum in page
        assert set(result[f"{kind}_sha256"]) == {checksum}
    assert "<b>new" not in page


def test_a_later_check_leaves_no_stale_counterexample(checked):
    checked("- {prediction: {max: 0}}", "--out", "out")
    assert Path("out/counterexamples/1.csv").exists()
    assert checked("- {prediction: {max: 9}}", "--out", "out")[0] == 0
    assert not Path("out/counterexamples/1.csv").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_is_read_as_editors_save_it(checked, encoding):
    text = "# Ours\r\n- case:\r\n    coat: no\r\n    LOAD: 1 kN\r\n  prediction: {max: 1e1}\r\n"
    status, out, _ = checked(text.encode(encoding))
    assert status == 0
    assert "load (kN) = 1, coat = no" in out


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no expectations"),
        ("[]", "no expectations"),
        ("rmse: {max: 1}", "must be a list"),
        ("- {rmse: {max: 1}", "Line 1 is not valid YAML"),
        ("- {rmse: {max: 1}, rmse: {max: 2}}", "'rmse' is given twice"),
        ("- {input: Größe, total: {max: 1}}".encode("cp1252"), "UTF-8"),
        ("- rmse", "Entry 1"),
        (
            "- {rmse: {max: 1}}\n- {input: plat, trend: increasing}",
            "Entry 2, {input: plat, trend: increasing}: Unknown input 'plat'. Did you mean 'plate'?",
        ),
        ("- {input: gap, trend: up}", "Choices: decreasing, increasing"),
        ("- {input: gap, trnd: increasing}", "Did you mean 'trend'?"),
        ("- {input: gap}", "needs one of first, total, shapley, trend"),
        ("- {input: gap, share: {max: 0.1}}", "'share' does not go with 'input'"),
        ("- {input: coat, trend: increasing}", "categorical"),
        ("- {input: gap, trend: increasing, between: [1, 0]}", "a lower and a higher"),
        ("- {trend: increasing}", "needs 'input'"),
        ("- {input: gap, total: {max: 5}}", "5 is no share"),
        ("- {term: [gap, gap], share: {max: 0.1}}", "different"),
        ("- {rmse: 1}", "takes min, max or both"),
        ("- {rmse: {}}", "takes min, max or both"),
        ("- {rmse: {max: 0,5}}", "Write 0.5"),
        ("- {rmse: {max: nan}}", "not a number"),
        ("- {prediction: {min: 2, max: 1}}", "min is above"),
        ("- {case: {coat: maybe}, prediction: {max: 1}}", "Choices: no, yes"),
        ("- {case: {gap: }, prediction: {max: 1}}", "has no value"),
        ("- {case: {gap: 1}}", "needs 'prediction'"),
        ("- {missing: [], rmse: {max: 1}}", "names no input"),
    ],
)
def test_a_mistake_gets_a_message(checked, text, message):
    status, out, err = checked(text, "--out", "out")
    assert status == 2
    assert out == ""
    assert not Path("out").exists()
    assert message in err


def test_nothing_to_check_is_an_error(fit, nanova):
    fit.save("model.nanova")
    assert (
        nanova("check", "model.nanova")[0]
        == nanova("check", "model.nanova", "--expect", "absent.yaml")[0]
        == 2
    )
    for arguments in ((), ([],)):
        with pytest.raises(ValueError, match="expectations"):
            fit.check(*arguments)


def test_arguments_in_the_wrong_place_get_a_hint(fit, nanova):
    assert "--expect" in nanova("check", "model.nanova", "expect.yaml")[2]
    with pytest.raises(ValueError, match="X=X, y=y"):
        fit.check(*table(5, 1))


def test_a_pass_under_conditions_states_them(fit):
    bound = [{"prediction": {"max": 4.5}}]
    result = fit.under({"coat": "no"}).check(bound)
    assert fit.check(bound).verdict[0] == "fail"
    assert result.verdict[0] == "pass"
    assert "under the conditions: 'coat'" in result.detail[0]


@pytest.mark.filterwarnings("ignore:Taken out after the fit")
def test_terms_that_were_taken_out_widen_the_uncertainty(fit):
    case = [{"case": {"load": 0.5, "plate": 0.5, "gap": 0.5, "coat": "yes"}, "prediction": {"max": 1.5}}]
    verdicts = [model.check(case).verdict[0] for model in (fit, fit.without(["idle"]), fit.without(["coat"]))]
    assert verdicts == ["fail", "fail", "undecided"]


def test_a_run_folder_stands_for_its_model(fit):
    Path("run").mkdir()
    fit.save("run/model.nanova")
    assert load("run").rmse_ == fit.rmse_


@pytest.mark.parametrize("curve", [False, True])
def test_an_entry_names_its_targets(curve):
    x, y = table(150, 5)
    fit = NeuralANOVA(options=KERNEL, curve=curve).fit(
        x, pd.DataFrame({"t1": y, "t2": y + 9 * x.idle, "u": -y})
    )
    result = fit.check([{"target": "t*", "input": "idle", "total": {"max": 0.1}}])
    assert result[["target", "verdict"]].to_numpy().tolist() == [["t1", "pass"], ["t2", "fail"]]
    with pytest.raises(ValueError, match="3 targets"):
        fit.check([{"rmse": {"max": 1}}])


@pytest.mark.filterwarnings("ignore:Outside the training range")
@pytest.mark.parametrize("name", ["product_lm", "mixed", "mlp"])
def test_a_file_of_version_1_can_be_checked(name):
    frozen = Path(__file__).parents[1] / "frozen" / "version1"
    fit = load(frozen / f"{name}.nanova")
    rows = pd.read_csv(frozen / "rows.csv")
    entries = [{"prediction": {"max": -1e6}}, {"rmse": {"max": 3 * fit.rmse_}}]
    verdicts = fit.check(entries, rows, fit.predict(rows)).set_index("check").verdict
    assert list(verdicts[:2]) == ["fail", "pass"]
    assert verdicts["error"] == "pass"
    assert verdicts["drift"] == "undecided"


@pytest.mark.filterwarnings("ignore:.*input cells are empty", "ignore:A blank in .* is informative")
def test_an_informative_blank_is_searched_and_can_be_a_case():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"a": np.where(rng.random(300) < 0.3, np.nan, rng.random(300)), "b": rng.random(300)})
    fit = NeuralANOVA(options=KERNEL).fit(x, (3 * x.a + x.b).fillna(-2 * x.b) + rng.normal(0, NOISE, 300))
    result = fit.check(
        [
            {"input": "b", "trend": "increasing"},
            {"prediction": {"min": -0.5}},
            {"case": {"a": None, "b": 0.5}, "prediction": {"min": -1.2, "max": -0.8}},
            {"input": "a", "trend": "increasing", "between": [0.1, 0.9]},
            {"missing": ["a"], "rmse": {"max": 9}},
        ]
    )
    assert result.verdict.tolist() == ["fail", "fail", "pass", "pass", "pass"]
    assert fit.predict(result.attrs["counterexamples"][1]) < -1.5
    assert "a = (blank)" in result.detail[0]
    assert "--missing conditional" in result.detail[4]


@pytest.mark.filterwarnings("ignore:.*input cells are empty", "ignore:.*taken not to apply there")
def test_a_case_cannot_set_an_input_that_does_not_apply():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"solver": rng.choice(["plain", "heavy"], 200), "rate": rng.random(200)})
    x["momentum"] = np.where(x.solver == "plain", np.nan, rng.random(200))
    fit = NeuralANOVA(options=KERNEL).fit(x, x.rate + (2 * x.momentum).fillna(0) + rng.normal(0, NOISE, 200))
    case = {"solver": "plain", "rate": 0.5}
    limit = {"min": 0.4, "max": 0.6}
    assert fit.check([{"case": case | {"momentum": None}, "prediction": limit}]).verdict[0] == "pass"
    with pytest.raises(ValueError, match="'momentum' does not apply"):
        fit.check([{"case": case | {"momentum": 0.9}, "prediction": limit}])
