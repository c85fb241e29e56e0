"""`nanova export`: the C file, compiled strictly and held to Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import compiled

from nanova import NeuralANOVA, load

LEVELS = ["*/ #error", "/* é\n??/", "plain\\"]
SHORT = {"optimizer": "waves", "optimizer.max_steps": 200, "model.rank": 6}
FITS = {
    "waves": {"options": SHORT},
    "pairs only": {"fit_order": 2, "options": SHORT},
    "polynomial": {"options": {"optimizer": "lm", "model.rank": 2, "optimizer.max_steps": 20}},
    "kernels": {"options": {"optimizer": "kernel", "optimizer.max_steps": 10, "model.rank": 40}},
    "additive": {"fit_order": 1, "options": {"optimizer": "lm"}},
}


def rows(n_rows, dependent):
    rng = np.random.default_rng(0)
    a, b, c, d, *more = rng.random((8, n_rows))
    code = np.digitize(c if dependent else rng.random(n_rows), [0.3, 0.7])
    table = pd.DataFrame(
        {"a */": 1 + 99 * a, "b": b + dependent * a, "c": c, "kind": code, "one": 1.0, "d": d}
    )
    table[list("efgh")] = np.transpose(more + dependent * a)
    return table, 1e3 * (np.log(table["a */"]) * table.b + code * c * d + table.e * table.h)


def named(table):
    return table.assign(kind=table.kind.map(dict(enumerate(LEVELS))))


@pytest.mark.filterwarnings(
    "ignore:.*is constant", "ignore:Outside the training range", "ignore:.*unexplained"
)
@pytest.mark.parametrize(("fit", "dependent"), [*((fit, True) for fit in FITS), ("waves", False)])
@pytest.mark.filterwarnings("ignore:Unlike the training rows")
def test_c_agrees_with_python(fit, dependent, nanova):
    table, y = rows(300, dependent)
    estimator = NeuralANOVA(**FITS[fit]).fit(named(table), y)
    estimator.save("model.nanova")
    (predict,) = compiled(nanova, "glue_predict")

    rng = np.random.default_rng(1)
    strange = rng.choice([np.nan] * 5 + [-1e300, np.inf, -0.05, 1.02, 7], table.shape)
    table = table.mask(rng.random(table.shape) < np.linspace(0, 1, 300)[:, None], strange)
    in_c = [predict(row) for row in np.ascontiguousarray(table, float)]
    np.testing.assert_allclose(in_c, estimator.predict(named(table)), rtol=0, atol=1e-9 * np.ptp(y))
    assert '2 = "plain\\"' in Path("model.c").read_text("utf-8")


@pytest.mark.filterwarnings("ignore:Outside the training range")
@pytest.mark.usefixtures("blank_figures")
def test_c_reads_blanks_and_codes_as_python_does(nanova):
    table, y = rows(300, dependent=False)
    table = table.assign(
        b=table.b.mask(table.b < 0.3), c=table.c.mask(table.kind == 0), d=table.d.mask(table.e < 0.1, -999)
    )
    named(table).assign(y=y).to_csv("table.csv", index=False)
    short = (f"{key}={value}" for key, value in SHORT.items())
    assert (
        nanova(
            "fit",
            "table.csv",
            *short,
            "--target",
            "y",
            "--missing-value",
            "-999",
            "--out",
            ".",
            "--no-tracking",
        )[0]
        == 0
    )
    estimator = load("model.nanova")
    codes = {diagnostic.code for diagnostic in estimator._model.diagnostics}
    assert {"informative_blank", "inapplicable_blank"} <= codes

    strange = (rng := np.random.default_rng(1)).choice([np.nan, np.nan, -999, -0.2, 1.2], table.shape)
    table = table.mask(rng.random(table.shape) < 0.15, strange)
    cells = table.assign(kind=table.kind.map(dict(enumerate(estimator._model.columns[3].levels))))
    for rule, predict in zip(
        ("auto", "conditional"), compiled(nanova, "glue_predict", "glue_predict_conditional"), strict=True
    ):
        in_c = [predict(row) for row in np.ascontiguousarray(table, float)]
        np.testing.assert_allclose(
            in_c, estimator.predict(cells, missing=rule), rtol=0, atol=1e-9 * np.ptp(y)
        )


@pytest.mark.filterwarnings(
    "ignore:.*rows are few for", "ignore:.*looks like a copy of the target", "ignore:.*nothing to explain"
)
@pytest.mark.filterwarnings("ignore:The network leaves")
def test_what_cannot_be_exported_is_refused(nanova):
    x = np.random.default_rng(0).random((40, 2))
    NeuralANOVA("mixed", options={"model.width": 2, "optimizer.max_steps": 1}).fit(x, x[:, 0]).save("mixed")
    NeuralANOVA(**FITS["additive"]).fit(x, x[:, 0]).save("product")
    for arguments, cause in (
        (("mixed", "--out", "model.c"), "nanova.decompose"),
        (("product", "--out", "model.c", "--prefix", "2 x"), "must be a C name"),
        (("product", "--out", "product"), "overwrite the model"),
    ):
        status, _, err = nanova("export", *arguments)
        assert status == 2
        assert cause in err
        assert not Path("model.c").exists()
