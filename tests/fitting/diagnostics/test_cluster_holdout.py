"""A fit whose errors cluster is tested on whole clusters."""

import numpy as np
import pandas as pd
import pytest
from made_up import animals

from nanova import NeuralANOVA

KERNEL = {"optimizer": "kernel"}
TARGET = "Strength (MPa)"


def table(n_rows, seed):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame(rng.random((n_rows, 3)), columns=["heat", "load", "idle"])
    return x, (4 * x.heat + x.load + rng.normal(0, 0.1, n_rows)).rename(TARGET)


@pytest.mark.filterwarnings(
    "ignore:.*whole clusters were held out",
    "ignore:.*unexplained",
    "ignore:Outside the training range",
)
def test_clusters_that_the_fit_finds_are_held_out():
    rng = np.random.default_rng(0)
    x, y, _ = animals(rng, 40)
    fresh, truth, _ = animals(rng, 300, 1)
    fit = NeuralANOVA().fit(x, y)
    error = np.sqrt(np.mean((fit.predict(fresh) - truth) ** 2))
    assert "refitted_by_cluster" in [diagnostic.code for diagnostic in fit._model.diagnostics]
    assert 0.7 < fit.rmse_ / error < 1.4
    assert truth.between(*fit.predict_interval(fresh)).mean() > 0.75
    assert fit.check([{"rmse": {"max": 3}}]).verdict[0] == "fail"
    assert fit.check([{"rmse": {"max": 30}}]).verdict[0] == "pass"
    assert NeuralANOVA(validation="rows").fit(x, y).rmse_ < fit.rmse_ / 2


@pytest.mark.filterwarnings("ignore:.*is set aside", "ignore:.*whole clusters were held out")
def test_a_fit_that_holds_up_on_new_clusters_stays_as_it_is_and_reports_their_error():
    x, y = table(400, 0)
    batch = np.random.default_rng(1).permutation(400) // 10
    y = y + np.random.default_rng(2).normal(0, 0.1, 40)[batch]
    plain, dated = (NeuralANOVA(options=KERNEL).fit(rows, y) for rows in (x, x.assign(date=46_000 + batch)))
    assert any("cluster by 'date'" in text and "were held out" in text for text in dated.warnings_)
    np.testing.assert_array_equal(dated.predict(x), plain.predict(x))
    assert dated.rmse_ != plain.rmse_
    expectations = [{"rmse": {"max": 1}}, {"input": "idle", "total": {"max": 0.1}}]
    assert list(dated.check(expectations).verdict) == ["pass", "undecided"]


@pytest.mark.filterwarnings("ignore:.*whole clusters were held out", "ignore:.*nothing to explain")
@pytest.mark.filterwarnings("ignore:.*more tightly than could be learned")
def test_the_first_fit_stays_if_one_by_clusters_is_no_use_either(monkeypatch):
    monkeypatch.setattr("nanova.fitting.fit._MIN_R2_ANEW", 1)
    x, y, _ = animals(np.random.default_rng(0), 40)
    fit, by_rows = (NeuralANOVA(options=KERNEL, validation=kind).fit(x, y) for kind in ("auto", "rows"))
    np.testing.assert_array_equal(fit.predict(x), by_rows.predict(x))
    assert fit.rmse_ > 2 * by_rows.rmse_
