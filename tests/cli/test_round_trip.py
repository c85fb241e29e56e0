"""Whatever nanova writes, it reads back the same: designs, suggested runs and counterexamples."""

import csv
import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nanova import NeuralANOVA, design, load
from nanova.data.ingest.from_file import FileTable
from nanova.data.parsing import cells
from nanova.data.parsing.open_table import Dialect
from nanova.model.new_rows.match_columns import MatchedRows
from nanova.model.new_rows.read import open_new_rows

pytestmark = pytest.mark.usefixtures("blank_figures")

NAMES = [
    "heat",
    "-log p",
    "+5V rail",
    "@home",
    "# of runs",
    "% fat",
    "Größe (µm)",
    "a;b",
    'say "x"',
    "// c",
    "1.5",
]
LEVELS = ["steel", "#A36", "-low", "=1+1", "'=x", "grün", "a;b", "two words", "// no", "% 5", "NA", 'a "b"']
names = st.lists(st.sampled_from(NAMES), min_size=3, max_size=3, unique=True)
levels = st.lists(st.sampled_from(LEVELS), min_size=2, max_size=3, unique=True)
seldom = settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])


def read_back(model, path, **dialect):
    with open_new_rows(model, str(path), Dialect(**dialect)) as rows:
        return np.vstack([MatchedRows.from_table(part.inputs, model).x for part in rows])


def table(names, levels, seed):
    """The category comes first, where its cells could start a comment."""
    rng = np.random.default_rng(seed)
    kind = rng.choice(levels, 40)
    small = rng.uniform(1, 9, 40).round(4)
    large = rng.uniform(10, 90, 40).round(2)
    y = (kind == levels[0]) - small + large / 10
    return pd.DataFrame(dict(zip([*names, "y"], [kind, small, large, y.round(4)], strict=True)))


@settings(seldom, max_examples=60)
@given(names=names, levels=levels, n_runs=st.integers(10, 30), seed=st.integers(0, 9))
def test_a_design_is_read_back(names, levels, n_runs, seed, nanova):
    levels = [level.replace("=", "@") for level in levels]  # A flag is split at its last =.

    ranges = [f"{names[0]}={','.join(levels)}", f"{names[1]}=-5,5", f"{names[2]}=1e3,2e3"]
    status, out, _ = nanova(
        "design", *(f"--range={text}" for text in ranges), "-n", str(n_runs), "--seed", str(seed)
    )
    assert status == 0
    results = ["y", *range(n_runs)]
    Path("runs.csv").write_text(
        "".join(f"{line},{y}\n" for line, y in zip(out.splitlines(), results, strict=True)), "utf-8"
    )
    (dataset,) = FileTable(path="runs.csv", target="y").datasets
    meant = design(dict(zip(names, [levels, (-5, 5), (1e3, 2e3)], strict=True)), n_runs, seed)
    assert [column.name for column in dataset.inputs] == names
    np.testing.assert_array_equal(
        dataset.rows.x, cells.to_matrix([meant[name] for name in names], dataset.inputs)
    )


@pytest.mark.filterwarnings("ignore:The shares refer to the rows' own distribution")
@seldom
@given(
    names=names,
    levels=levels,
    dialect=st.sampled_from([(",", "."), (";", ","), (";", "."), ("\t", ","), ("|", "."), (" ", ".")]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "cp1252", "utf-16"]),
    n_runs=st.integers(1, 3),
)
def test_suggested_runs_are_read_back_alone_and_appended(names, levels, dialect, encoding, n_runs, nanova):
    rows = table(names, [level.replace("'=x", "''=x") for level in levels], 0)
    options = {"sep": dialect[0], "decimal": dialect[1], "quoting": csv.QUOTE_ALL}
    rows.to_csv("runs.csv", index=False, encoding=encoding, **options)
    fit = (
        "--target",
        "y",
        "optimizer=kernel",
        "model.fit_order=1",
        "--no-tracking",
        "--out",
        "run",
        "--force",
    )
    assert nanova("fit", "runs.csv", *fit)[0] == 0
    assert nanova("suggest", "run", "-n", str(n_runs), "--out", "next.csv", "--force")[0] == 0
    model = load("run")._model
    meant = MatchedRows.from_table(load("run").suggest(n_runs), model).x
    assert model.names == names
    np.testing.assert_array_equal(read_back(model, "next.csv"), meant)
    Path("both.csv").write_bytes(Path("runs.csv").read_bytes() + Path("next.csv").read_bytes())
    np.testing.assert_array_equal(read_back(model, "both.csv"), np.r_[read_back(model, "runs.csv"), meant])


@pytest.mark.filterwarnings(
    "ignore:.*rows are few for",
    "ignore:There is no column",
    "ignore:.*input cells are empty",
    "ignore:A blank in .* is informative",
)
@seldom
@given(names=names, levels=levels, seed=st.integers(0, 9), has_blanks=st.booleans())
def test_counterexamples_are_read_back(names, levels, seed, has_blanks, nanova):
    rows = table(names, levels, seed)
    x = rows[names].assign(**{names[2]: rows[names[2]].mask(has_blanks & (rows[names[2]] > 65))})
    (fit := NeuralANOVA(fit_order=1, options={"optimizer": "kernel"}).fit(x, rows.y)).save("model.nanova")
    expectations = [
        {"input": names[1], "trend": "increasing"},
        {"prediction": {"min": 0, "max": 1}},
        {"case": {names[0]: levels[0]}, "prediction": {"max": -99}},
    ]
    Path("expect.yaml").write_text(
        pd.Series(expectations).to_json(orient="values", force_ascii=False), "utf-8"
    )
    assert nanova("check", "model.nanova", "--expect", "expect.yaml", "--out", "checked")[0] == 1
    examples = fit.check(expectations).attrs["counterexamples"]
    assert len(examples) == 3
    for n, meant in examples.items():
        out = nanova("predict", "model.nanova", f"checked/counterexamples/{n + 1}.csv")[1]
        np.testing.assert_allclose(pd.read_csv(io.StringIO(out)).prediction, fit.predict(meant), rtol=1e-12)
