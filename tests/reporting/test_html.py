"""report.html in a browser, and the users' text in the CSV files beside it."""

import base64
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import TINY

from nanova.cli import main

SCRIPT = "<script>document.title='run'</script>"
FORMULA = "=1+1"
MATH = r"$a_b$ \frac"
TARGET = "y <b>&amp;"


@pytest.fixture(scope="module")
def run(tmp_path_factory, shared_store):
    folder = tmp_path_factory.mktemp("report")
    rng = np.random.default_rng(0)
    a, b, c = rng.random((3, 300))
    kind = rng.choice(["@cmd", "<i>$1$"], 300)
    y = 50 + 10 * a * (a + 0.5 * b) + 3 * c * (kind == "@cmd") + rng.normal(0, 0.1, 300)
    pd.DataFrame({SCRIPT: a, FORMULA: a + 0.5 * b, MATH: c, "a:b": kind, TARGET: y}).to_csv(
        folder / "t.csv", index=False
    )
    budget = [
        "optimizer=kernel",
        "optimizer.max_steps=10",
        "model.basis=polynomial",
        f"tracking.uri='{shared_store}'",
    ]
    assert main(["fit", str(folder / "t.csv"), "--target", TARGET, "--out", str(folder), *budget]) == 0
    return folder


def cells(browser, table):
    script = (
        "return [...document.querySelectorAll(arguments[0])].map(r => [...r.cells].map(c => c.innerText))"
    )
    return browser.execute_script(script, f"#{table} tbody tr")


def text(browser, selector):
    return browser.find_element("css selector", selector).text


def test_the_page_stands_alone_and_prints(browser, run):
    browser.get(Path(shutil.copy(run / "report.html", ".")).resolve().as_uri())
    widths = browser.execute_script("return [...document.images].map(image => image.naturalWidth)")
    assert len(widths) == 3
    assert all(widths)
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.get_log("browser") == []
    assert 2 <= base64.b64decode(browser.print_page()).count(b"/Type /Page\n") <= 8


def test_its_numbers_are_those_of_the_files(browser, run):
    browser.get((run / "report.html").as_uri())
    inputs, missing, runs, dependent = (
        pd.read_csv(run / f"{name}.csv") for name in ("inputs", "missing", "runs", "dependent_terms")
    )
    shown = cells(browser, "inputs")
    for row, (name, _, *shares) in zip(inputs.nlargest(4, "shapley").to_dict("records"), shown, strict=True):
        assert name == row["input"].removeprefix("'")
        assert [re.findall(r"[\d.]+%", share) for share in shares] == [
            [f"{row[kind + end]:.1%}" for end in ("", "_low", "_high")]
            for kind in ("shapley", "first", "total")
        ]
    independent = pd.read_csv(run / "independent_inputs.csv").total.nlargest(4)
    assert [row[3] for row in cells(browser, "independent_inputs")] == [
        f"{total:.1%}" for total in independent
    ]
    costs = missing.query("n_missing == 1").rmse_in_units.nlargest(4)
    np.testing.assert_allclose([float(row[1]) for row in cells(browser, "missing")], costs, rtol=5e-3)
    assert cells(browser, "dependent_terms")[0][1] == f"{dependent.share[0]:.1%}"
    assert "good enough to trust" in text(browser, "#verdict")
    assert f"explains {runs.r2[0]:.1%} " in text(browser, "#verdict")


def test_names_stay_text(browser, run):
    browser.get((run / "report.html").as_uri())
    assert browser.title == text(browser, "h1") == f"What drives {TARGET}"
    assert {row[0] for row in cells(browser, "missing")} == {SCRIPT, FORMULA, MATH, "a:b"}
    source = browser.find_element("css selector", "img.main_effects").get_attribute("src")
    drawn = set(ElementTree.fromstring(base64.b64decode(source.partition(",")[2])).itertext())
    assert {MATH, FORMULA, "<i>$1$"} < drawn
    for path in set(run.rglob("*.csv")) - {run / "t.csv"}:
        assert not pd.read_csv(path, dtype=str, header=None).stack().str.match("[=@]").any()


def test_a_pair_is_empty_where_no_rows_lie(run):
    pair = pd.read_csv(run / "figures/pairs.csv").query('x_label == @SCRIPT and y_label == "\'=1+1"')
    gap = pair.y - pair.x
    assert pair.rows[gap.between(0.1, 0.4)].min() > 0
    assert pair.rows[gap.abs() > 0.9].max() == 0
    assert set(pd.read_csv(run / "figures/main_effects.csv").groupby("input").rows.sum()) == {300}


def test_a_poor_fit_and_a_baseline_say_so(browser, nanova):
    nanova("train", *TINY, "model=mlp", "dataset.noise=1", "n_seeds=2", "output_dir=run")
    browser.get(Path("run/report.html").resolve().as_uri())
    assert "The fit is poor" in text(browser, "#verdict")
    assert "no ranking" in text(browser, "#findings")
    assert "means over 2 seeds" in text(browser, ".note")
