"""Reading a study file, and its use by the other commands."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nanova import load
from nanova.base.errors import InputError
from nanova.studies.study_file import StudyFile

INPUTS = """\
inputs:
  thickness: {range: [2, 8], step: 0.5}
  teeth: {range: [20, 60], whole: true}
  load: gumbel(10, 2)
  wind: {distribution: "weibull(2, 8)", range: [1, 12]}
  coating: [no, "007", NA]
  length: 2.5
correlation: [[load, wind, 0.8]]
"""


def read(text):
    Path("study.yaml").write_text(text, "utf-8")
    return StudyFile.read(Path("study.yaml")).study


def test_a_design_follows_each_kind_of_input(nanova):
    read(INPUTS)
    status, out, _ = nanova("design", "--study", "study.yaml", "-n", "260")
    runs = pd.read_csv(StringIO(out), dtype={"coating": str}, keep_default_na=False)
    assert status == 0
    assert runs.thickness.value_counts().to_dict() == dict.fromkeys(np.arange(2, 8.5, 0.5), 20)
    assert set(runs.teeth) == set(range(20, 61))
    assert stats.kstest(runs.load, stats.gumbel_r(10, 2).cdf).statistic < 0.01
    assert 1 <= runs.wind.min() < runs.wind.max() <= 12
    assert runs.load.corr(runs.wind, "spearman") == pytest.approx(0.79, abs=0.03)
    assert set(runs.coating) == {"no", "007", "NA"}
    assert set(runs.length) == {2.5}


@pytest.mark.parametrize(
    ("goal", "goals", "limits"),
    [
        ("indices", {}, (None, None)),
        ("{min: [mass, cost], max: life}", {"mass": "min", "cost": "min", "life": "max"}, (None, None)),
        ("{above: {stress: 3e2}}", {}, (300, None)),
    ],
)
def test_each_kind_of_goal(goal, goals, limits):
    aim = read(f"{INPUTS}goal: {goal}").aim
    assert (aim.goals, (aim.above, aim.below)) == (goals, limits)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must have entries"),
        (INPUTS + "budgte: 20", "budget"),
        (INPUTS + "budget: many", "must be a number"),
        (INPUTS + "goal: {min: y, max: y}", "twice"),
        ("inputs: {a: {range: [8, 2]}}", "the lower first"),
        ("inputs: {a: {distribution: normal(0, 1)}}", "quotes"),
        ("inputs:\n  a: gauss(0, 1)", "distribution"),
        ("inputs: {a: [p, p]}", "none twice"),
        ("inputs: {a: {range: [1, 9], step: 0.5, whole: true}}", "must be whole too"),
        ("inputs:\n  a: 2,8", "Write a range as"),
        ("inputs:\n  a: 10-40", "Write a range as"),
        ("inputs: {a: [0, inf]}", "must be a number"),
        ("inputs:\n  a:", "where a name or a value belongs"),
    ],
)
def test_a_mistake_is_named_with_the_file(text, message):
    with pytest.raises(InputError, match=rf"study\.yaml.*{message}"):
        read(text)


@pytest.mark.usefixtures("blank_figures")
def test_the_file_serves_a_study_that_is_made_by_hand(nanova, study):
    study(
        inputs={"a": [0, 1], "b": "normal(0.5, 0.1)"},
        simulator={"function": "never.imported"},
        outputs=["y", "z"],
        goal={"max": "y"},
        subject_to=["z <= 1.2"],
        random=["b"],
    )
    given = "--study", "study.yaml"
    runs = pd.read_csv(StringIO(nanova("design", *given, "-n", "30")[1]))
    runs.assign(y=runs.a * runs.b, z=runs.a + runs.b, note=range(30)).to_csv("runs.csv", index=False)
    assert nanova("fit", "runs.csv", *given, "--out", "fit", "--no-tracking", "optimizer=kernel")[0] == 0
    fit = load("fit/model.nanova")
    assert fit.target("z").sensitivity().total.to_dict() == pytest.approx({"a": 0.893, "b": 0.107}, abs=0.002)

    assert nanova("optimize", "fit", *given, "--out", "best")[0] == 0
    assert pd.read_csv("best/optimum.csv").a.item() == pytest.approx(0.7, abs=0.001)
    assert nanova("optimize", "fit", *given, "--subject-to", "z <= 1", "--out", "best")[0] == 0
    assert pd.read_csv("best/optimum.csv").a.item() == pytest.approx(0.5, abs=0.001)
    suggested = pd.read_csv(StringIO(nanova("suggest", "fit", *given, "-n", "2")[1]))
    assert suggested.a[0] == pytest.approx(0.7, abs=0.001)
    assert nanova("report", "fit", *given, "--out", "page")[0] == 0
    assert "z &lt;= 1.2" in Path("page/report.html").read_text("utf-8")
