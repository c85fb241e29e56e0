"""Designs within limits: the optimum, random inputs, the Pareto front, and first runs that keep to them."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nanova import NeuralANOVA, design

KERNEL = {"optimizer": "kernel"}
INPUTS = {"depth": (2.0, 8.0), "width": (1.0, 3.0), "load": stats.norm(10, 1)}


@pytest.fixture(scope="module")
def beam():
    X = design(INPUTS, 150)
    y = pd.DataFrame({"mass": X.depth * X.width, "stress": X.load * (20 - X.depth - 2 * X.width)})
    return NeuralANOVA(distributions=INPUTS, deterministic=True, options=KERNEL).fit(X, y)


@pytest.mark.parametrize(
    ("limit", "spread", "load"),
    [
        ("stress <= 150", 0, 10),
        ("stress <= 150", 2, 12),
        ("P(stress > 150) <= 1e-4", 0, stats.norm(10, 1).isf(1e-4)),
    ],
)
def test_a_random_input_is_not_chosen(beam, limit, spread, load):
    best = beam.optimum("min", "mass", [limit], ["load"], spread)
    assert list(best.index) == ["depth", "width", "prediction", "low", "high", "stress"]
    assert [best.depth, best.width] == pytest.approx([18 - 150 / load, 1], abs=0.02)
    assert best.attrs["constraints"][0]["is_reached"]


def test_limits_on_inputs_and_on_targets_hold_together(beam):
    best = beam.under({"load": 10}).optimum("min", "mass", ["stress <= 120", "depth <= 2*width"])
    assert [best.depth, best.width, best.stress] == pytest.approx([2, 3, 120], abs=0.02)
    best = beam.under({"load": 10}).optimum("max", "mass", ["depth + 2*width == 9"])
    assert [best.depth, best.width] == pytest.approx([4.5, 2.25], abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"subject_to": ["stress <= 10"]}, "no setting keeps"),
        ({"subject_to": ["P(stress > 150) <= 0.01"]}, "Nothing is random"),
        ({"subject_to": ["stress == 100"]}, "give a band"),
        ({"spread": 2}, "Name those as random"),
        ({"random": list(INPUTS)}, "none is left"),
    ],
)
def test_what_cannot_be_asked_is_explained(beam, arguments, message):
    with pytest.raises(ValueError, match=message):
        beam.optimum("min", "mass", **arguments)


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_a_limit_that_a_poor_fit_cannot_vouch_for_draws_a_warning():
    X = design({"a": (0.0, 1.0), "b": (0.0, 1.0)}, 60)
    y = pd.DataFrame({"y": X.a + X.b, "z": X.a + np.random.default_rng(0).normal(0, 0.1, 60)})
    fit = NeuralANOVA(options=KERNEL).fit(X, y)
    with pytest.warns(UserWarning, match="may break 'z <= 0.5'"):
        fit.optimum("max", "y", ["z <= 0.5"])
    with pytest.warns(UserWarning, match="'z' is typically known only to ± 0.[12]"):
        fit.pareto({"y": "max", "z": "min"}, 5)


def test_the_front_is_spread_from_end_to_end_and_has_a_figure(beam):
    front = beam.pareto({"mass": "min", "stress": "min"}, 12, ["mass <= 20"], ["load"])
    # For a given mass, the stress is least at an end of one of the ranges.
    widths = np.array([np.maximum(1, front.mass / 8), np.minimum(3, front.mass / 2)])
    least = (10 * (20 - front.mass.to_numpy() / widths - 2 * widths)).min(axis=0)
    assert list(front) == ["depth", "width", "mass", "stress"]
    assert front.mass.iloc[[0, -1]].tolist() == pytest.approx([2, 20], abs=0.01)
    assert 0 < front.mass.diff().min() < front.mass.diff().max() < 4
    assert front.stress.tolist() == pytest.approx(least, abs=0.2)
    assert len(beam.plot_pareto(front).axes[0].lines[0].get_xdata()) == 12


def test_the_command_writes_the_front(nanova, beam):
    beam.save("model.nanova")
    goals = "--pareto", "mass=min", "stress=min", "--random", "load"
    status, out, _ = nanova("optimize", "model.nanova", *goals, "-n", "5", "--out", "front")
    assert status == 0
    assert "means over the distribution of load" in out
    assert len(pd.read_csv("front/pareto.csv")) == 5


def test_suggestions_start_with_the_constrained_optimum_unless_that_is_pending(beam):
    aim = {"goal": "min", "target": "mass", "subject_to": ["stress <= 150", "depth + width <= 4.5"]}
    fixed = beam.under({"load": 10})
    runs = fixed.suggest(4, **aim)
    assert runs.iloc[0].tolist() == pytest.approx([3, 1, 10], abs=0.02)
    assert runs.eval("depth + width").max() <= 4.5 + 1e-12
    assert not pd.concat([runs, fixed.suggest(4, **aim, pending=runs)]).duplicated().any()


def test_a_mixtures_design_is_even_over_its_simplex():
    runs = design(dict.fromkeys("abc", (0.0, 1.0)), 100, subject_to=["a + b + c == 1"])
    assert runs.sum(axis=1).tolist() == pytest.approx([1] * 100)
    assert max(stats.kstest(runs[name], stats.beta(1, 2).cdf).statistic for name in runs) < 0.07


def test_a_design_keeps_to_a_small_corner_and_to_steps():
    runs = design({"a": stats.randint(0, 50), "b": (0.0, 1.0)}, 20, subject_to=["a + 10*b <= 3"])
    assert runs.eval("a + 10*b").max() <= 3
    assert set(runs.a) == {0, 1, 2}
    assert not runs.duplicated().any()
