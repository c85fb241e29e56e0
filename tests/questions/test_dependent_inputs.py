"""Answers for inputs that move together, as a user asks for them."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nanova import NeuralANOVA, NeuralANOVAClassifier, design, load
from tests.made_up import SHORT

RHO = 1 / np.sqrt(1.09)  # Of pin and hole.
TAIL = stats.norm.cdf(-0.9 / np.sqrt(0.18 + 0.03**2))


def parts(n_rows, seed=0):
    """A hole follows its pin, and their effects cancel. Oil causes half the variance."""
    pin, gap, oil, noise = np.random.default_rng(seed).normal(size=(4, n_rows))
    x = pd.DataFrame({"pin": pin, "hole": pin + 0.3 * gap, "oil": oil})
    return x, (x.hole - x.pin + 0.3 * x.oil + 0.03 * noise).rename("play")


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    """It has been through its file, so no row is at hand."""
    path = tmp_path_factory.mktemp("parts") / "model.nanova"
    NeuralANOVA(options=SHORT).fit(*parts(400)).save(path)
    return load(path)


def test_the_shares_are_those_of_the_rows(fit):
    oil = fit.sensitivity().loc["oil"]
    for kind in ("first", "total", "shapley"):
        assert oil[kind] == pytest.approx(0.5, abs=0.07)
        assert 0.05 < oil[f"{kind}_high"] - oil[f"{kind}_low"] < 0.15
    assert fit.feature_importances_[2] == oil.shapley
    assert fit.sensitivity({"fit": ["pin", "hole"]})["first"].item() == pytest.approx(0.5, abs=0.07)
    assert fit.sensitivity(dependent=False).total["oil"] == pytest.approx(0.09 / 2.18, abs=0.01)


def test_a_share_passes_only_under_both_readings(fit):
    limits = [{"max": 0.1}, {"min": 0.3}, {"max": 0.8}]
    expectations = [{"input": "oil", "total": limit} for limit in limits]
    expectations += [{"term": "oil", "share": limit} for limit in limits]
    assert fit.check(expectations).verdict.tolist() == ["fail", "undecided", "pass"] * 2


def test_a_probability_draws_whole_rows(fit):
    value, low, high = fit.probability(below=-0.9)
    assert low < TAIL < high < 0.05
    assert value == pytest.approx(TAIL, rel=0.5)


def test_a_condition_carries_over_unless_both_have_one(fit):
    carried = fit.under({"pin": 1.5})
    np.testing.assert_allclose(carried.output_distribution().value[["mean", "sd"]], [0, 0.425], atol=0.06)
    np.testing.assert_allclose(carried.sensitivity().shapley, [0, 0.5, 0.5], atol=0.07)
    both = {"pin": stats.norm(0, 0.8), "hole": stats.norm(0, 0.8)}
    with pytest.warns(UserWarning, match="combinations of them that no row has"):
        apart = fit.under(both)
    assert apart.output_distribution().value["sd"] == pytest.approx(np.sqrt(1.28 + 0.09), rel=0.1)
    joined = fit.under(both, correlation={("hole", "pin"): 0.95})
    assert joined.output_distribution().value["sd"] == pytest.approx(np.sqrt(0.064 + 0.09), rel=0.1)


def test_a_correlation_with_a_fixed_input_carries_its_value_over(fit):
    fixed = fit.under({"oil": 1.5}, correlation={("oil", "pin"): -0.6})
    assert fixed._model.space.sample(2000)[:, 0].mean() == pytest.approx(-0.9, abs=0.15)


def test_a_condition_that_is_far_out_rests_on_few_rows(fit):
    near, far = (fit.under({"pin": pin}).probability(above=0) for pin in (0.0, 2.5))
    assert far.low < 0.5 < far.high
    assert far.high - far.low > 2 * (near.high - near.low)


def test_a_row_unlike_the_others_is_flagged_and_its_interval_widens(fit):
    rows = pd.DataFrame({"pin": 1.0, "hole": [1.0, -1.0], "oil": 0.0})
    with pytest.warns(UserWarning, match="Unlike the training rows: 'pin' in 1, 'hole' in 1 of 2 rows"):
        low, high = fit.predict_interval(rows)
    assert high[1] - low[1] > 2 * (high[0] - low[0])
    x, _ = parts(2000, seed=1)
    assert np.mean(fit._model.space.joint.unlikeness(x.to_numpy()) > 1) < 0.01


def test_the_optimum_and_the_next_runs_are_like_the_rows(fit):
    best = fit.optimum("max")
    assert 0.6 < best.hole - best.pin < 1.3
    with pytest.warns(UserWarning, match="which these runs will distort"):
        runs = fit.suggest(8)
    assert (runs.hole - runs.pin).abs().max() < 1.3


def test_declared_inputs_take_the_correlation_of_a_sample_and_not_of_chosen_rows():
    x, y = parts(300)
    declared = {"pin": stats.norm(), "hole": stats.norm(0, 1 / RHO), "oil": stats.norm()}
    sampled = NeuralANOVA(distributions=declared, options=SHORT).fit(x, y)
    assert sampled.sensitivity().total["oil"] == pytest.approx(0.5, abs=0.08)
    narrow = declared | {"pin": stats.norm(0, 0.3), "hole": stats.norm(0, 0.3)}
    chosen = NeuralANOVA(distributions=narrow, options=SHORT).fit(x, y)
    pd.testing.assert_frame_equal(chosen.sensitivity(), chosen.sensitivity(dependent=False))


def test_a_declared_copula_serves_the_design_the_fit_and_its_file():
    declared = {"a": stats.norm(), "b": stats.norm(), "c": stats.norm()}
    correlation = {("a", "b"): 0.8}
    runs = design(declared, 120, correlation=correlation)
    np.testing.assert_allclose(runs.corr(), [[1, 0.8, 0], [0.8, 1, 0], [0, 0, 1]], atol=0.06)
    assert (np.sort(stats.norm.cdf(runs.b) * 120) - np.arange(120) - 0.5).max() < 0.51

    runs = design(declared, 120)
    NeuralANOVA(distributions=declared, correlation=correlation, options=SHORT).fit(
        runs, runs.a + runs.c
    ).save("m")
    fit = load("m")
    assert fit.correlation == correlation
    np.testing.assert_allclose(
        fit.sensitivity()[["first", "total"]].T, [[0.5, 0.32, 0.5], [0.18, 0, 0.5]], atol=0.02
    )
    assert fit.under({"b": 1}).output_distribution().value["mean"] == pytest.approx(0.8, abs=0.02)


@pytest.mark.parametrize(
    ("correlation", "message"),
    [
        (0.8, "must be a dict"),
        ({"a": 0.8}, "between two inputs"),
        ({("a", "a"): 0.8}, "two different inputs"),
        ({("a", "z"): 0.8}, "'z'"),
        ({("a", "b"): 1}, "strictly between"),
        ({("a", "kind"): 0.5}, "categorical"),
        ({("a", "b"): 0.5, ("b", "a"): 0.6}, "two correlations"),
        ({("a", "b"): 0.9, ("a", "c"): 0.9}, "cannot hold together"),
    ],
)
def test_a_bad_correlation_is_named(correlation, message):
    with pytest.raises(ValueError, match=message):
        design({"a": (0, 1), "b": (0, 1), "c": (0, 1), "kind": ["x", "y"]}, 10, correlation=correlation)


def test_a_recipe_sums_to_its_whole():
    random = np.random.default_rng(0)
    x = pd.DataFrame(100 * random.dirichlet(np.ones(3), 120), columns=["sand", "lime", "clay"])
    y = x.sand * x.lime / 50 + 0.2 * x.lime + 0.2 * random.normal(size=120)
    with pytest.warns(UserWarning, match="tied by a constraint"):
        fit = NeuralANOVA(options=SHORT).fit(x, y)
    best = fit.optimum("max")
    assert best[list(x)].sum() == pytest.approx(100, abs=1e-6)
    np.testing.assert_allclose(best[list(x)].astype(float), [45, 55, 0], atol=3)
    with pytest.warns(UserWarning, match="which these runs will distort"):
        np.testing.assert_allclose(fit.suggest(5, "max").sum(axis=1), 100)
    with pytest.warns(UserWarning, match="carry over to 'clay'|no row") as caught:
        fit.under({"sand": (20, 70), "lime": (20, 70)})
    assert any("carry over to 'clay'" in str(warning.message) for warning in caught)
    with pytest.warns(UserWarning, match="no row|vary less than|carry over"):
        impossible = fit.under({"sand": 70, "lime": 70})
    with pytest.raises(ValueError, match="no setting keeps to 'sand'"):
        impossible.optimum("max")


@pytest.mark.filterwarnings("ignore:.*aliased")
def test_a_symmetric_relation_is_no_design():
    a = np.linspace(-1, 1, 61).repeat(3)
    x = pd.DataFrame({"a": a, "b": a**2 + np.tile([-0.1, 0, 0.1], 61)})
    best = NeuralANOVA(options=SHORT).fit(x, x.b - a**2 + 0.1 * a).optimum("max")
    assert best.b - best.a**2 < 0.4


def star(n_inputs):
    return np.vstack([np.outer(np.linspace(-1, 1, 20), axis) for axis in np.eye(n_inputs)])


@pytest.mark.parametrize("x", [star(3), np.random.default_rng(1).random((30, 3)).repeat(12, axis=0)])
@pytest.mark.filterwarnings("ignore:.*(aliased|unexplained)")
def test_a_design_is_independent_whatever_its_shape_or_replicates(x):
    y = x @ [1, 2, 3] + 0.02 * np.random.default_rng(0).normal(size=len(x))
    fit = NeuralANOVA(options=SHORT).fit(x, y)
    pd.testing.assert_frame_equal(fit.sensitivity(), fit.sensitivity(dependent=False))


@pytest.mark.usefixtures("blank_figures")
def test_the_report_names_no_clear_leader_among_inputs_that_share_the_credit(tmp_path):
    x, _ = parts(300)
    NeuralANOVA(options=SHORT).fit(x, x.pin + x.hole + 0.1 * np.sin(1e3 * x.oil)).report(tmp_path / "r.html")
    assert "may matter most, but the next is close" in (tmp_path / "r.html").read_text()


@pytest.mark.usefixtures("blank_figures")
def test_fit_leads_with_the_joint_shares_and_train_keeps_the_papers(nanova):
    x, y = parts(300)
    x.join(y).to_csv("parts.csv", index=False)
    settings = [f"{key}={value}" for key, value in SHORT.items()]
    status, out, _ = nanova(
        "fit", "parts.csv", *settings, "--target", "play", "--out", "run", "--no-tracking"
    )
    assert status == 0
    assert "fair share" in out
    joint, independent = (
        pd.read_csv(f"run/{name}.csv").total[2] for name in ("inputs", "independent_inputs")
    )
    assert independent < 0.06 < 0.4 < joint
    assert pd.read_csv("run/groups.csv").group.tolist() == ["pin:hole"]
    assert "<b>oil</b> matters most" in Path("run/report.html").read_text()

    table = ["dataset=file", "dataset.path=parts.csv", "dataset.target=play"]
    assert nanova("train", *table, "model=product", *settings, "output_dir=paper")[0] == 0
    assert pd.read_csv("paper/inputs.csv").total[2] < 0.06

    assert nanova("report", "run", "--out", "apart", "--correlation", "pin,hole=0")[0] == 0
    assert pd.read_csv("apart/inputs.csv").total[2] < 0.06
    status, _, error = nanova("report", "run", "--out", "bad", "--correlation", "pin=0.5")
    assert status == 2
    assert "INPUT,INPUT=0.8" in error


def test_a_classifier_warns_if_conditions_leave_it_only_an_inert_input():
    random = np.random.default_rng(0)
    x = pd.DataFrame(random.random((300, 2)), columns=["load", "inert"])
    fit = NeuralANOVAClassifier().fit(x, 8 * x.load + random.logistic(size=300) > 4)
    with pytest.warns(UserWarning, match="vary less than"):
        fixed = fit.under({"load": 0.95})
    assert fixed.output_distribution().high.max() <= 1
