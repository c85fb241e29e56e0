"""`design`: the first runs of an experiment."""

from io import StringIO
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy import stats

from nanova import design

SQUARE = dict.fromkeys("ab", stats.uniform())


def test_a_design_has_one_run_in_each_stratum_and_is_more_even_than_chance():
    distributions = {"a": stats.norm(20, 3), "b": stats.loguniform(1e-9, 1), "c": stats.uniform(1e6, 1)}
    runs = design(distributions, 40)
    shares = np.transpose([distribution.cdf(runs[name]) for name, distribution in distributions.items()])
    assert (range(40) == np.sort(40 * shares, axis=0).astype(int).T).all()
    plain = [stats.qmc.discrepancy(stats.qmc.LatinHypercube(3, rng=seed).random(40)) for seed in range(20)]
    assert stats.qmc.discrepancy(shares) < min(plain)
    assert runs.equals(design(distributions, 40, random_state=0))
    assert not runs.equals(design(distributions, 40, random_state=1))


def test_a_design_takes_ranges_levels_counts_and_constants():
    runs = design(
        {"a": (2, 5), "b": ["x", "y"], "c": stats.randint(1, 4), "d": 7.5, "e": {"p": 3, "q": 1}}, 24
    )
    assert runs.a.between(2, 5).all()
    assert (runs.d == 7.5).all()
    assert runs.c.dtype == int
    assert runs.b.value_counts().to_dict() | runs.e.value_counts().to_dict() == {
        "x": 12,
        "y": 12,
        "p": 18,
        "q": 6,
    }


@pytest.mark.parametrize(
    ("distributions", "n", "cause"),
    [({}, 5, "a dict"), (SQUARE, 0, "from 1"), (SQUARE, 2.5, "whole"), ({"a": None}, 5, "'a'")],
)
def test_a_bad_design_is_named(distributions, n, cause):
    with pytest.raises(ValueError, match=cause):
        design(distributions, n)


def test_the_command_writes_the_librarys_design_and_keeps_a_file_of_results(nanova):
    flags = ("design", "--distribution", "a=normal(20, 3)", "--range", "b=2,5", "c=x,y", "-n", "8")
    status, out, _ = nanova(*flags)
    wanted = design({"a": stats.norm(20, 3), "b": (2, 5), "c": ["x", "y"]}, 8)
    pd.testing.assert_frame_equal(pd.read_csv(StringIO(out)), wanted, check_dtype=False)
    Path("runs.csv").write_text("results")
    assert status == 0
    assert nanova(*flags, "--out", "runs.csv")[0] == 2
    assert Path("runs.csv").read_text() == "results"
    assert nanova(*flags, "--out", "runs.csv", "--force")[0] == 0
    assert Path("runs.csv").read_text() == out
