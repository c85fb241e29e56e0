"""Monotone effects hold everywhere, keep their pairs, and say what they cost."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import codes, compiled

from nanova import NeuralANOVA, NeuralANOVAClassifier, load
from nanova.base.errors import InputError

pytestmark = pytest.mark.filterwarnings(
    "ignore:Outside the training range", "ignore:Unlike the training rows"
)

WAYS, SIGNS = {"a": "increasing", "b": "decreasing"}, {"a": 1, "b": -1}
SHORT = {"optimizer.max_steps": 30}


def table(n_rows=400):
    """d follows a."""
    a, b, c, d = (rng := np.random.default_rng(0)).random((4, n_rows))
    return pd.DataFrame({"a": a, "b": b, "c": c, "d": a + d}), rng


def truth(x):
    return 2 * (x.a - 0.4).clip(0) * (1 + np.sin(5 * x.c)) + np.maximum(x.a, 1 - x.b) - x.d


def least_step(predict, blanks=0.0):
    """The least change in the asked direction, along lines that go far beyond the rows."""
    rng, steps = np.random.default_rng(1), []
    for name, sign in SIGNS.items():
        starts = pd.DataFrame(rng.uniform(-0.5, 2, (40, 4)), columns=list("abcd"))
        lines = starts.mask(rng.random(starts.shape) < blanks).iloc[np.repeat(range(40), 150)]
        lines[name] = np.tile(np.sort(np.r_[rng.uniform(-2, 3, 148), -1e9, 1e9]), 40)
        steps.append(sign * np.diff(np.reshape(predict(lines), (40, 150))))
    return np.min(steps)


@pytest.mark.parametrize("optimizer", ["auto", "lm", "waves"])
def test_it_holds_everywhere_and_in_c_and_keeps_the_pairs(optimizer, nanova):
    x, rng = table()
    fit = NeuralANOVA(
        monotone=WAYS, options=({} if optimizer == "waves" else SHORT) | {"optimizer": optimizer}
    )
    fit.fit(x, truth(x) + rng.normal(0, 0.1, len(x))).save("model.nanova")
    (in_c,) = compiled(nanova, "glue_predict")
    assert least_step(fit.predict, blanks=0.3) >= -1e-13
    assert least_step(lambda lines: list(map(in_c, np.ascontiguousarray(lines))), blanks=0.3) >= -1e-13
    assert np.std(fit.predict(x) - truth(x)) < 0.06
    assert fit.sobol().share["a:c"] > 0.05
    assert "monotone_contradicted" not in codes(fit)
    assert load("model.nanova").monotone == WAYS


def test_without_the_constraint_that_check_fails():
    x, rng = table()
    assert (
        least_step(NeuralANOVA(options=SHORT).fit(x, truth(x) + rng.normal(0, 0.1, len(x))).predict) < -1e-3
    )


def test_it_holds_for_probabilities():
    x, rng = table(600)
    fit = NeuralANOVAClassifier(monotone=WAYS, options=SHORT).fit(x, truth(x) + rng.normal(0, 0.3, 600) > 0.2)
    assert least_step(lambda lines: fit.predict_proba(lines)[:, 1]) >= -1e-13
    assert fit.auc_ > 0.8


@pytest.mark.usefixtures("blank_figures")
def test_the_run_reports_the_cost_and_names_the_input_that_the_rows_contradict(nanova):
    x, rng = table()
    x.assign(y=np.sin(5 * x.a) - x.b + rng.normal(0, 0.2, len(x))).to_csv("runs.csv", index=False)
    flags = "optimizer=kernel", "--monotone", "a=increasing", "B=Decreasing", "--out", "run", "--no-tracking"
    status, out, _ = nanova("fit", "runs.csv", "--target", "y", *flags)
    runs, fit = pd.read_csv("run/runs.csv").iloc[0], load("run/model.nanova")
    assert status == 0
    assert runs.unconstrained_rmse < 0.25 < 0.5 < runs.rmse_in_units
    assert all(
        "The cost of that constraint" in " ".join(text.split())
        for text in (out, Path("run/report.html").read_text("utf-8"))
    )
    assert [text.split(":")[0][-17:] for text in fit.warnings_ if "contradict" in text] == [
        "increasing in 'a'"
    ]
    assert least_step(fit.predict) >= -1e-13


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_an_input_whose_pairs_all_go_the_wrong_way_is_flat():
    x = table()[0][["a", "b"]]
    fit = NeuralANOVA(monotone={"a": "increasing"}, options={"optimizer": "kernel"})
    with pytest.warns(UserWarning, match="contradict"):
        fit.fit(x, -x.a * (1 + x.b))
    assert fit.sensitivity().total["a"] < 1e-9


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_a_lost_interaction_of_three_inputs_is_not_called_a_contradiction():
    x, _ = table()
    fit = NeuralANOVA(monotone={"a": "increasing"}, options=SHORT)
    with pytest.warns(UserWarning, match="keeps only its pairs"):
        fit.fit(x[["a", "b", "c"]], x.a * x.b**2 * x.c**2)
    assert "monotone_contradicted" not in codes(fit)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"monotone": {"a": "up"}}, "Choices: decreasing, increasing"),
        ({"monotone": {"e": "increasing"}}, "Unknown column 'e'"),
        ({"monotone": ["a"]}, "must be a dict"),
        ({"monotone": WAYS, "categorical": ["a"]}, "no order"),
        ({"monotone": WAYS, "model": "mixed"}, "Only model=product"),
    ],
)
def test_what_cannot_be_held_is_refused(settings, cause):
    x, _ = table(30)
    with pytest.raises(InputError, match=cause):
        NeuralANOVA(**settings).fit(x, truth(x))
