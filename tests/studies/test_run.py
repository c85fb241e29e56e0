"""`nanova.run`: what a study finds, for each kind of goal."""

import pickle

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import nanova
from nanova.trainers.kriging import Kriging, _Parameters

pytestmark = pytest.mark.filterwarnings("ignore:.*(rows are few for|unexplained|is weak)")

SQUARE = {"a": (0.0, 1.0), "b": (0.0, 1.0)}


def test_runs_for_the_indices_keep_the_declared_distributions():
    fit = nanova.run(lambda a, b: a + b * b, {"a": stats.norm(), "b": stats.norm()}, 20)
    assert fit.sensitivity().total.to_dict() == pytest.approx({"a": 1 / 3, "b": 2 / 3}, abs=0.005)
    assert list(fit.runs_) == ["a", "b", "y"]
    assert fit.runs_.y.tolist() == pytest.approx(fit.runs_.eval("a + b * b").tolist())
    assert not hasattr(pickle.loads(pickle.dumps(fit)), "runs_")


@pytest.mark.filterwarnings("ignore:The model predicts")
def test_the_answer_is_a_run_if_the_model_cannot_follow_a_limit():
    def gramacy(a, b):
        return {"cost": a + b, "wave": 1.5 - a - 2 * b - np.sin(2 * np.pi * (a**2 - 2 * b)) / 2}

    fit = nanova.run(gramacy, SQUARE, 30, "min", "cost", ["wave <= 0"])
    best = fit.optimum("min", "cost", ["wave <= 0"])
    assert best.prediction == pytest.approx(0.5998, abs=0.001)
    assert best.wave == gramacy(best.a, best.b)["wave"] <= 0
    assert fit.runs_.a[best.attrs["run"]] == best.a
    assert not hasattr(fit.under({"a": (0.2, 0.6)}), "runs_")


@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_a_pile_of_runs_does_not_bend_the_fit_elsewhere():
    first, pile = nanova.design(SQUARE, 12), nanova.design({"a": (0.2, 0.2001), "b": (0.5, 0.5001)}, 10)
    X, fresh = pd.concat([first.query("a > 0.09"), pile]), nanova.design(SQUARE, 200)
    bowl = "(a - 0.3) ** 2 + (b - 0.6) ** 2"
    fit = nanova.NeuralANOVA(distributions=SQUARE, deterministic=True).fit(X, X.eval(bowl).rename("y"))
    assert np.abs(fit.predict(fresh) - fresh.eval(bowl)).max() < 0.005


def test_a_model_that_is_sure_beats_the_best_run():
    best = nanova.run(lambda a, b: (a - 0.3) ** 2 + (b - 0.6) ** 2, SQUARE, 16).optimum("min")
    assert best.attrs["run"] is None
    assert [best.a, best.b] == pytest.approx([0.3, 0.6], abs=0.01)


@pytest.mark.filterwarnings("ignore:.*(runs failed|beyond the training rows|The model predicts|lies outside)")
def test_a_search_learns_where_runs_crash():
    fit = nanova.run(lambda a, b: None if a + b > 1.3 else 2 * a + b, SQUARE, 30, "max")
    assert fit.runs_.y.max() > 2.2
    assert 0 < fit.runs_.y.isna().sum() < 15


def test_a_rare_failure_is_found_from_few_runs():
    inputs = {"load": stats.gumbel_r(10, 2), "weakness": stats.lognorm(0.05)}
    fit = nanova.run(lambda load, weakness: load * weakness, inputs, 20, "probability", above=44)
    truth = inputs["weakness"].expect(lambda weakness: inputs["load"].sf(44 / weakness))
    assert truth < 1e-7
    assert fit.probability(above=44).value == pytest.approx(truth, rel=0.1)
    assert (fit.runs_.y[10:] - 44).abs().median() < 2


def test_every_run_of_a_mixture_keeps_to_it():
    limits = ["a + b + c == 1", "a <= 0.6"]
    with pytest.warns(UserWarning, match="constraint|tied|sum"):
        fit = nanova.run(
            lambda a, b, c: 3 * a + b * c, SQUARE | {"c": (0.0, 1.0)}, 16, "max", subject_to=limits
        )
    assert fit.runs_.eval("a + b + c").tolist() == pytest.approx([1] * 16)
    assert fit.runs_.a.max() == pytest.approx(0.6, abs=1e-12)
    assert fit.runs_.y.max() == pytest.approx(1.84, abs=0.001)


def test_two_goals_spread_the_runs_along_their_front():
    fit = nanova.run(lambda a, b: {"y": a + b, "z": (1 - a) ** 2 + b}, SQUARE, 20, {"y": "min", "z": "min"})
    later = fit.runs_[10:]
    assert later.b.median() < 0.01
    assert np.diff(np.sort([0, *later.a, 1])).max() < 0.3


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"budget": 10**6}, "2,000"), ({"n_jobs": 0}, "n_jobs"), ({"goal": "probability"}, "above")],
)
def test_a_mistake_is_refused_before_any_run(arguments, message):
    calls = []
    with pytest.raises(ValueError, match=message):
        nanova.run(lambda **inputs: calls.append(inputs), SQUARE, **{"budget": 20} | arguments)
    assert not calls


@pytest.mark.filterwarnings("ignore:.*(beyond the training rows|lies outside|negative)")
def test_a_noisy_simulator_is_found_out_and_its_best_run_is_no_answer():
    rng = np.random.default_rng(0)
    with pytest.warns(UserWarning, match="taken as noisy"):
        fit = nanova.run(lambda a, b: (a - 0.3) ** 2 + b + rng.normal(0, 0.05), SQUARE, 20, "min")
    best = fit.optimum("min")
    assert best.attrs["run"] is None
    assert best.low < 0 < best.high


def test_a_rough_simulator_is_not_taken_for_noisy():
    fit = nanova.run(lambda a, b: abs(a - 0.3) + abs(b - 0.6), SQUARE, 16, "min")
    assert fit.runs_.iloc[-1].tolist() == pytest.approx(fit.runs_.iloc[0].tolist(), abs=1e-4)
    assert fit.deterministic


@pytest.mark.filterwarnings(
    "ignore:.*(runs failed|left out|beyond the training rows|outside its|model predicts)"
)
def test_the_answer_is_not_where_a_limits_output_is_always_missing():
    fit = nanova.run(
        lambda a, b: {"y": a + b, "z": a * b if a + b > 0.6 else None}, SQUARE, 24, "min", "y", ["z <= 0.5"]
    )
    assert fit.optimum("min", "y", ["z <= 0.5"]).prediction > 0.5


def test_an_input_may_be_called_y():
    fit = nanova.run(lambda x, y: x + y, {"x": (0.0, 1.0), "y": (0.0, 1.0)}, 12, "min")
    assert fit.runs_.output.min() == 0


@pytest.mark.filterwarnings("ignore:.*(beyond the training rows|outside its)")
def test_after_the_ranges_change_no_run_outside_them_is_the_answer():
    def bowl(a, b):
        return (a - 0.2) ** 2 + b

    nanova.run(bowl, SQUARE, 12, "min", out="study")
    fit = nanova.run(bowl, {"a": (0.6, 1.0), "b": (0.5, 1.0)}, 14, "min", out="study")
    assert fit.optimum("min")[["a", "b"]].tolist() == fit.runs_.loc[12, ["a", "b"]].tolist() == [0.6, 0.5]
    with pytest.raises(ValueError, match="must not be mixed"):
        nanova.run(lambda a, b: 100 + a, SQUARE, 14, "min", out="study")


def test_an_interrupted_study_says_where_its_runs_are(tmp_path, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    calls = []

    def simulate(a, b):
        calls.append(a)
        if len(calls) == 5:
            raise KeyboardInterrupt
        return a + b

    with pytest.raises(KeyboardInterrupt) as stop:
        nanova.run(simulate, SQUARE, 10)
    (folder,) = tmp_path.glob("nanova-study-*")
    assert str(folder) in stop.value.__notes__[0]
    nanova.run(simulate, SQUARE, 10, out=folder)
    assert len(calls) == 11


@pytest.mark.filterwarnings("ignore:.*(runs failed|beyond the training rows|lies outside)")
def test_a_failure_that_lies_among_crashes_draws_a_warning():
    inputs = dict.fromkeys("ab", stats.norm())
    fit = nanova.run(lambda a, b: None if a + b > 3 else a + b, inputs, 25, "probability", above=4)
    assert len(fit.runs_) == 25
    with pytest.warns(UserWarning, match="lies where runs crashed"):
        fit.probability(above=4)


def test_the_planning_models_gradient_is_that_of_its_evidence():
    rng = np.random.default_rng(0)
    x, y, flat = np.c_[rng.random((15, 2)), rng.integers(3, size=15)], rng.random(15), rng.normal(0, 0.5, 11)

    def evidence(flat):
        return Kriging(x, y, (0, 0, 3), _Parameters.split(flat)).neg_log_evidence()

    slopes = [(evidence(flat + step)[0] - evidence(flat - step)[0]) / 2e-5 for step in 1e-5 * np.eye(11)]
    assert evidence(flat)[1] == pytest.approx(slopes, rel=1e-3, abs=1e-4)
