"""`nanova report`, from a saved model to its findings."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import contents

SHIFTS = {"<b>p": -1.0, "q": 0.0, "r": 1.0}


def function(table):
    return 50 + 3 * table.a + 2 * table.a * table.low + table.kind.map(SHIFTS) * (1 + 0.5 * table.a)


@pytest.fixture(scope="module")
def table():
    """Every column has mean zero, so the function's parts are its terms."""
    rng = np.random.default_rng(0)
    even = np.linspace(-1, 1, 300)
    kinds = rng.permutation(np.resize(list(SHIFTS), 300))
    return pd.DataFrame({"a": rng.permutation(even), "low": rng.permutation(even), "kind": kinds})


def text_of(page):
    return re.sub(r"(?s)<img [^>]*>|<pre>.*</pre>", "", Path(page).read_text("utf-8"))


def test_the_report_command_gives_a_runs_findings_from_its_model_alone(nanova, table):
    table.assign(twin=table.a + 1e-3 * table.low, y=function(table)).to_csv("t.csv", index=False)
    budget = ("optimizer=kernel", "optimizer.max_steps=10", "model.basis=polynomial", "--no-tracking")
    assert nanova("fit", "t.csv", "--target", "y", "--out", "run", "--group", "g=a,kind", *budget)[0] == 0
    Path("t.csv").unlink()
    for _ in range(2):
        status, out, err = nanova("report", "run/model.nanova", "--out", "again")
        assert status == 0
        assert "report.html" in out
        assert "near-duplicates" in err
    run = contents("run")
    again = contents("again")
    assert text_of("run/report.html") == text_of("again/report.html")
    for name in ("terms", "inputs", "orders", "groups", "missing", "dependence", "dependent_terms"):
        assert again[f"{name}.csv"] == run[f"{name}.csv"]
    assert again["figures/main_effects.csv"] == run["figures/main_effects.csv"]
    assert {name for name in run if name.startswith("figures/")} < set(again)
    status, _, err = nanova("report", "run", "--out", "run")
    assert status == 2
    assert "is in the way" in err
    assert contents("run") == run
