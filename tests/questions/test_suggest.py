"""`suggest`: the next runs of an experiment."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.spatial.distance import pdist

from nanova import NeuralANOVA, design, load
from nanova.questions.variance_reduction import PosteriorCovariance

pytestmark = pytest.mark.filterwarnings("ignore:.*rows are few for")

KERNEL = {"optimizer": "kernel"}
SQUARE = dict.fromkeys("ab", stats.uniform())


def fitted(X, y):
    return NeuralANOVA(distributions=SQUARE, options=KERNEL).fit(X, y)


def test_a_runs_gain_is_the_variance_that_conditioning_on_it_removes():
    posterior = PosteriorCovariance(d := np.random.default_rng(0).normal(size=(6, 9)), d)

    def variance(runs):
        seen = d[runs] @ d.T
        return np.trace(
            d @ d.T - seen.T @ np.linalg.solve(seen[:, runs] + np.diag(posterior.nugget[runs]), seen)
        )

    assert posterior.variance_reductions([0, 4])[2] * d.size == pytest.approx(
        variance([0, 4]) - variance([0, 4, 2])
    )


@pytest.mark.filterwarnings("ignore:.*lies outside its values")
def test_suggested_runs_go_where_no_row_lies():
    X = design(SQUARE, 60).query("a < 0.55")
    runs = fitted(X, np.sin(7 * X.a) * X.b).suggest(8)
    assert list(runs) == ["a", "b"]
    assert (runs.a > 0.55).sum() >= 7
    assert pdist(runs).min() > 0.03


@pytest.mark.filterwarnings("ignore:.*unexplained")
@pytest.mark.parametrize(("goal", "sign"), [("min", 1), ("max", -1)])
def test_suggested_runs_approach_the_optimum(goal, sign):
    def f(X):
        return sign * np.log(0.1 + (X.a - 0.3) ** 2 + (X.b - 0.6) ** 2)

    X = design(SQUARE, 12)
    for _ in range(3):
        X = pd.concat([X, fitted(X, f(X)).suggest(4, goal)], ignore_index=True)
    distances = np.hypot(X.a - 0.3, X.b - 0.6)
    assert distances[12:].min() < 0.02 < distances[:12].min()
    assert not X.duplicated().any()


@pytest.mark.filterwarnings(
    "ignore:.*rows are left out", "ignore:The runs failed in a region", "ignore:.*lies outside its values"
)
@pytest.mark.parametrize("goal", ["indices", "max"])
@pytest.mark.parametrize("failing", ["a > 0.75", "a + b > 1.45"])
def test_suggested_runs_stay_out_of_where_runs_failed(failing, goal):
    X = design(SQUARE, 60)
    runs = fitted(X, (np.exp(X.a + X.b) + np.sin(5 * X.a)).mask(X.eval(failing))).suggest(12, goal)
    depth = runs.eval(failing.replace(">", "-"))
    assert len(runs) == 12
    assert depth.max() < 0.1
    assert (depth > 0).sum() <= 3


@pytest.mark.filterwarnings("ignore:The shares refer to the rows' own distribution")
def test_few_settings_give_few_runs():
    X = design({"a": ["p", "q"], "b": stats.randint(1, 4)}, 30)
    fit = NeuralANOVA(options=KERNEL).fit(
        X, X.b * (1 + (X.a == "p")) + np.random.default_rng(0).normal(0, 0.1, 30)
    )
    with pytest.warns(UserWarning, match="Only 6 distinct runs"):
        runs = fit.suggest(10)
    assert set(runs.itertuples(index=False)) == set(X.itertuples(index=False))


def test_the_commands_runs_can_be_appended_to_the_table(nanova, blank_figures):
    rng = np.random.default_rng(0)
    table = design({"a": (10, 20), "on": [False, True], "kind": ["p", "q"]}, 40).assign(note="")
    table.insert(1, "y", table.a + 3 * rng.normal(size=40))
    table.to_csv("runs.csv", index=False)
    status, out, _ = nanova(
        "fit", "runs.csv", "--target", "y", "--out", "run", "--no-tracking", "optimizer=kernel"
    )
    assert status == 0
    assert "nanova suggest" in out
    assert "nanova suggest" in Path("run/report.html").read_text("utf-8")
    status, out, err = nanova("suggest", "run", "-n", "5", "--range", "a=12,13")
    runs = pd.read_csv(StringIO(out))
    assert status == 0
    assert list(runs) == list(table)
    assert runs.on.dtype == bool
    assert "declare each input's" in err
    assert runs.y.isna().all()
    assert runs.a.between(12, 13).all()
    assert runs.kind.isin(["p", "q"]).all()


def test_suggested_runs_are_written_as_the_table_is(nanova, blank_figures):
    table = design({"a": (10, 20), "wet": (20, 80)}, 30).assign(y=lambda runs: runs.a * runs.wet)
    table.assign(wet=table.wet.astype(str).str.replace(".", ",") + "%").to_csv(
        "runs.csv", sep=";", decimal=",", index=False
    )
    fit = ("fit", "runs.csv", "--target", "y", "--out", "run", "--force", "--no-tracking", "optimizer=kernel")
    assert nanova(*fit)[0] == 0
    header, *runs = nanova("suggest", "run", "-n", "3")[1].splitlines()
    with Path("runs.csv").open("a") as file:
        file.writelines(f"{run}700\n" for run in runs)
    assert header == "a;wet;y"
    assert "2 inputs and 33 rows" in nanova(*fit)[1]


def test_runs_that_look_like_formulas_read_back_as_they_were(nanova, blank_figures):
    rng = np.random.default_rng(0)
    lines = [
        f"{t:.2f}°C,{'+high' if up else '-low'},,{t + up:.3f}"
        for t, up in zip(rng.uniform(-5, 1, 30), rng.random(30) < 0.5, strict=True)
    ]
    Path("runs.csv").write_text("\n".join(["T,level,,y", *lines, ""]), "utf-8")
    fit = "fit", "runs.csv", "--target", "y", "--out", "run", "--force", "--no-tracking", "optimizer=kernel"
    assert nanova(*fit)[0] == 0
    with Path("runs.csv").open("a", encoding="utf-8") as file:
        file.writelines(f"{line}0.5\n" for line in nanova("suggest", "run", "-n", "6")[1].splitlines()[1:])
    status, out, _ = nanova(*fit)
    assert status == 0
    assert "36 rows" in out
    assert "'-" in Path("runs.csv").read_text("utf-8")
    assert load("run/model.nanova").effect("level").level.tolist() == ["+high", "-low"]
