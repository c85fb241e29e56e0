"""`nanova train model=product`: exact indices with bounds, and groups of near-duplicate inputs."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest


def test_the_command_writes_exact_indices_with_bounds(nanova):
    status, out, _ = nanova("train", "model=product", "dataset.n_samples=500", "output_dir=run")
    terms, inputs = pd.read_csv("run/terms.csv"), pd.read_csv("run/inputs.csv")
    assert status == 0
    assert "trainer lm, basis polynomial" in out
    assert "with their declared distributions" in out
    np.testing.assert_allclose(inputs["total"], [0.557589, 0.442411, 0.243684], atol=1e-6)
    exact = terms.term.map({"X1": 0.313905, "X2": 0.442411, "X1:X3": 0.243684}).fillna(0)
    assert terms.term.iloc[-1] == "rest"
    for column in ("share", "low", "high"):  # The rows have no noise, so the bounds close in on the truth.
        np.testing.assert_allclose(terms[column], exact, atol=1e-5)
    effect = pd.read_csv("run/figures/main_effects.csv").query("input == 'X2'")
    for column in ("effect", "low", "high"):
        np.testing.assert_allclose(effect[column], 7 * np.sin(effect.value) ** 2 - 3.5, atol=1e-5)


def test_near_duplicates_are_reported_as_a_group(nanova, made_up_table):
    table = made_up_table("ccpp", 200)
    table.iloc[:, 3] = table.iloc[:, 2] + 1e-3 * table.iloc[:, 3]
    Path("cache").mkdir()
    table.to_csv("cache/ccpp.csv", index=False)
    _, out, err = nanova(
        "train",
        "model=product",
        "dataset=ccpp",
        "optimizer=waves",
        "optimizer.max_steps=40",
        "output_dir=run",
    )
    (group,) = pd.read_csv("run/groups.csv").itertuples()
    assert "near-duplicates" in err
    assert "distributions of their training values" in out
    assert group.group == ":".join(table.columns[2:4])
    assert group.first == pytest.approx(3 / 28, abs=0.02)  # Var x2 / Var(x0·x1 + x2), all uniform on [1, 3].
