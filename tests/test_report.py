"""report.html, in a browser. Also the users' text in the CSV files."""

import base64
import os
import re
import shutil
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from helpers import TINY
from selenium import webdriver
from selenium.webdriver import Keys

from nanova import NeuralANOVA
from nanova.cli import main
from nanova.io.files import to_csv

SCRIPT, FORMULA, MATH = "<script>document.title='run'</script>", "=1+1", r"$a_b$ \frac"
TARGET = "y <b>&amp;"


@pytest.fixture(scope="module")
def browser():
    if not (shutil.which("chromium") and shutil.which("chromedriver")):
        pytest.skip("needs chromium and chromedriver, which .ci/run installs")
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    quiet = ("--disable-background-networking", "--disable-component-update", "--disable-sync")
    for flag in ("--headless", "--disable-gpu", "--window-size=800,900", *quiet):
        options.add_argument(flag)
    if os.geteuid() == 0:
        options.add_argument("--no-sandbox")
    with webdriver.Chrome(options, webdriver.ChromeService(shutil.which("chromedriver"))) as driver:
        yield driver


@pytest.fixture(scope="module")
def run(tmp_path_factory, shared_store):
    folder, rng = tmp_path_factory.mktemp("report"), np.random.default_rng(0)
    (a, b, c), kind = rng.random((3, 300)), rng.choice(["@cmd", "<i>$1$"], 300)
    y = 50 + 10 * a * (a + 0.5 * b) + 3 * c * (kind == "@cmd") + rng.normal(0, 0.1, 300)
    pd.DataFrame({SCRIPT: a, FORMULA: a + 0.5 * b, MATH: c, "a:b": kind, TARGET: y}).to_csv(
        folder / "t.csv", index=False
    )
    budget = ["optimizer=gibbs", "optimizer.max_steps=40", "model.rank=4", f"tracking.uri='{shared_store}'"]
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
    assert (len(widths), all(widths)) == (3, True)
    assert browser.execute_script("return performance.getEntriesByType('resource').length") == 0
    assert browser.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert browser.get_log("browser") == []
    assert 2 <= base64.b64decode(browser.print_page()).count(b"/Type /Page\n") <= 8


def test_its_numbers_are_those_of_the_files(browser, run):
    browser.get((run / "report.html").as_uri())
    inputs, missing, runs, dependent = (
        pd.read_csv(run / f"{name}.csv") for name in ("inputs", "missing", "runs", "dependent_terms")
    )
    assert [row[:5] for row in cells(browser, "inputs")] == [
        [
            row.input.removeprefix("'"),
            *(f"{row.first:.1%}", f"{row.first_low:.1%} to {row.first_high:.1%}"),
            *(f"{row.total:.1%}", f"{row.total_low:.1%} to {row.total_high:.1%}"),
        ]
        for row in inputs.nlargest(4, "total").itertuples()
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


def test_only_formulas_get_an_apostrophe():
    table = pd.DataFrame({"=a": ["+cmd", "-1+1", " @x", "-5", "a=b", None], "b": -1.5})
    assert to_csv(table) == b"'=a,b\n'+cmd,-1.5\n'-1+1,-1.5\n' @x,-1.5\n-5,-1.5\na=b,-1.5\n,-1.5\n"
    assert to_csv(pd.DataFrame({"a\r": ["x\r=1"]})) == b'"a\n"\n"x\n=1"\n'


def test_a_pair_is_empty_where_no_rows_lie(run):
    pair = pd.read_csv(run / "figures/pairs.csv").query('x_label == @SCRIPT and y_label == "\'=1+1"')
    gap = pair.y - pair.x
    assert (pair.rows[gap.between(0.1, 0.4)].min() > 0, pair.rows[gap.abs() > 0.9].max()) == (True, 0)
    assert set(pd.read_csv(run / "figures/main_effects.csv").groupby("input").rows.sum()) == {300}


def test_a_poor_fit_and_a_baseline_say_so(browser, nanova):
    nanova("train", *TINY, "model=mlp", "dataset.noise=1", "n_seeds=2", "output_dir=run")
    browser.get(Path("run/report.html").resolve().as_uri())
    assert "The fit is poor" in text(browser, "#verdict")
    assert "no ranking" in text(browser, "#findings")
    assert "means over 2 seeds" in text(browser, ".note")


def shown(browser):
    """The profiler's settings and its prediction."""
    panels = browser.find_elements("css selector", "#profiler label")
    settings = {
        int(one.get_attribute("data-input")): one.find_element("css selector", ".setting").text
        for one in panels
    }
    return [settings[k] for k in sorted(settings)], float(text(browser, "output.prediction").replace(",", ""))


def predicted(fit, rows):
    return fit.predict(pd.DataFrame(rows, columns=fit.feature_names_in_))


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    X = pd.DataFrame(
        {
            "a": rng.uniform(-3, 5, 200),
            "b": rng.random(200),
            "c": rng.lognormal(0, 2, 200),
            "e": rng.integers(5, size=200),
        }
    )
    X["d"] = rng.choice(["</script>", "tin"], 200, p=[0.4, 0.6])
    return X, 40 + X.a * X.b * (1 + X.e) + np.log(X.c) * (X.d == "tin") + rng.normal(0, 0.2, 200)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize(
    "arguments", [{}, {"fit_order": 1}, {"fit_order": 2}, {"fit_order": 3, "link": "log"}]
)
def test_the_profiler_follows_the_keyboard_as_python_predicts(browser, rows, arguments, blank_figures):
    (fit := NeuralANOVA(options={"optimizer": "kernel"}, **arguments).fit(*rows)).report("report.html")
    browser.get(Path("report.html").resolve().as_uri())
    seen, controls = (
        [shown(browser)],
        browser.find_elements("css selector", "#profiler input, #profiler select"),
    )
    controls[0].send_keys(Keys.END)
    for keys in (Keys.HOME + Keys.RIGHT, Keys.END, Keys.END + Keys.LEFT, Keys.HOME):
        browser.switch_to.active_element.send_keys(Keys.TAB)
        browser.switch_to.active_element.send_keys(keys)
        seen.append(shown(browser))
    settings, values = zip(*seen, strict=True)
    assert (len(controls), len(set(values)), browser.get_log("browser")) == (5, 5, [])
    np.testing.assert_allclose(values, predicted(fit, list(settings)), atol=0.006)

    panel = browser.find_element("css selector", '[data-input="1"]')
    slider, (low, high) = (
        panel.find_element("tag name", "input"),
        (float(panel.find_element("class name", end).text) for end in ("low", "high")),
    )
    heights = np.array(
        re.findall(r" ([^L]+)", panel.find_element("class name", "curve").get_attribute("d")), float
    )
    steps = np.linspace(float(slider.get_attribute("min")), float(slider.get_attribute("max")), len(heights))
    wanted = predicted(fit, [[settings[-1][0], step, *settings[-1][2:]] for step in steps])
    np.testing.assert_allclose(low + (85 - heights) / 70 * (high - low), wanted, atol=0.06)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_large_model_is_compressed_or_left_out_and_the_page_says_so(
    browser, rows, monkeypatch, blank_figures
):
    fit = NeuralANOVA(options={"optimizer": "kernel"}).fit(*rows)
    whole = sum(weights.size for weights in fit._model.component.network.weights.varying)
    monkeypatch.setattr("nanova.reporting.html.profiler._MAX_BYTES", 3 * whole)
    fit.report("report.html")
    browser.get(Path("report.html").resolve().as_uri())
    browser.find_element("css selector", "#profiler input").send_keys(Keys.END)
    settings, value = shown(browser)
    assert "compressed copy" in text(browser, "body")
    assert abs(value - predicted(fit, [settings])[0]) < np.ptp(rows[1]) / 100
    monkeypatch.setattr("nanova.reporting.html.profiler._MAX_BYTES", 300)
    fit.report("report.html")
    browser.refresh()
    assert "has no profiler" in text(browser, "#profiler")
