"""The profiler of report.html, in a browser."""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from selenium.webdriver import Keys

from nanova import NeuralANOVA


def text(browser, selector):
    return browser.find_element("css selector", selector).text


def shown(browser):
    """The profiler's settings and its prediction."""
    panels = browser.find_elements("css selector", "#profiler label")
    settings = {
        int(panel.get_attribute("data-input")): panel.find_element("css selector", ".setting").text
        for panel in panels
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


@pytest.mark.filterwarnings("ignore:.*unexplained")
@pytest.mark.parametrize(
    ("optimizer", "arguments"),
    [
        ("kernel", {}),
        ("kernel", {"fit_order": 1}),
        ("kernel", {"fit_order": 2}),
        ("waves", {}),
        ("waves", {"fit_order": 3, "link": "log"}),
    ],
)
def test_the_profiler_follows_the_keyboard_as_python_predicts(
    browser, rows, optimizer, arguments, blank_figures
):
    (fit := NeuralANOVA(options={"optimizer": optimizer}, **arguments).fit(*rows)).report("report.html")
    browser.get(Path("report.html").resolve().as_uri())
    seen = [shown(browser)]
    controls = browser.find_elements("css selector", "#profiler input, #profiler select")
    controls[0].send_keys(Keys.END)
    for keys in (Keys.HOME + Keys.RIGHT, Keys.END, Keys.END + Keys.LEFT, Keys.HOME):
        browser.switch_to.active_element.send_keys(Keys.TAB)
        browser.switch_to.active_element.send_keys(keys)
        seen.append(shown(browser))
    settings, values = zip(*seen, strict=True)
    assert len(controls) == 5
    assert len(set(values)) == 5
    assert browser.get_log("browser") == []
    np.testing.assert_allclose(values, predicted(fit, list(settings)), atol=0.006)

    panel = browser.find_element("css selector", '[data-input="1"]')
    slider = panel.find_element("tag name", "input")
    low, high = (float(panel.find_element("class name", end).text) for end in ("low", "high"))
    heights = np.array(
        re.findall(r" ([^L]+)", panel.find_element("class name", "curve").get_attribute("d")), float
    )
    steps = np.linspace(float(slider.get_attribute("min")), float(slider.get_attribute("max")), len(heights))
    wanted = predicted(fit, [[settings[-1][0], step, *settings[-1][2:]] for step in steps])
    np.testing.assert_allclose(low + (85 - heights) / 70 * (high - low), wanted, atol=0.06)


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
