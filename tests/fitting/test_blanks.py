"""Empty cells that mean something are read in new rows as they were in training."""

import numpy as np
import pandas as pd
import pytest
from made_up import table

from nanova import NeuralANOVA, load

QUICK = {"optimizer": "kernel", "model.basis": "polynomial", "optimizer.max_steps": 20}


def rng():
    return np.random.default_rng(0)


def quick_fit(x, y):
    return NeuralANOVA(options=QUICK).fit(x, y)


@pytest.mark.filterwarnings(
    "ignore:.*input cells are empty",
    "ignore:.*is taken not to apply",
    "ignore:A blank in .* is informative",
    "ignore:Outside the training range",
    "ignore:There is no column 'a'",
)
def test_a_blank_is_read_as_in_training_unless_the_sensor_has_failed():
    x = table(rng().random((200, 2))).assign(kind=["p", "q"] * 100, note=["s"] * 100 + ["t"] * 100)
    y = 4 * x.a + x.b * (x.kind == "q") + 3 * (lacking := rng().permutation(200) < 50)
    quick_fit(x.assign(a=x.a.mask(x.a < 0.25), b=x.b.mask(x.kind == "p"), note=x.note.mask(lacking)), y).save(
        "model"
    )
    fit, row = load("model"), pd.DataFrame([{"a": np.nan, "b": 0.5, "kind": "q", "note": "s"}])
    assert fit.predict(row) == pytest.approx(0.5 + 0.5, abs=0.15)
    for failed in (fit.predict(row, missing="conditional"), fit.predict(row.drop(columns="a"))):
        assert failed == pytest.approx(2 + 0.5, abs=0.3)
    assert fit.predict(row.assign(a=0.2)) == pytest.approx(1 + 0.5, abs=0.15)
    assert fit.predict(row.assign(note=None)) - fit.predict(row) == pytest.approx(3, abs=0.15)
    widths = [np.ptp(fit.predict_interval(row.assign(a=0.5, b=np.nan, kind=kind))) for kind in "pq"]
    assert widths[1] > 1.3 * widths[0]
    effect = fit.effect("a")
    assert effect.a.isna().sum() == 1
    assert effect.a.min() >= 0.25
    assert effect.rows.iloc[-1] == (x.a < 0.25).sum()
    assert "a = (blank)" in [label.get_text() for label in fit.plot_row(row).axes[0].get_yticklabels()]
