"""A row's weight is its relative precision."""

import numpy as np
import pandas as pd
import pytest

from nanova import NeuralANOVA, load
from nanova.base.errors import InputError

QUICK = {"optimizer": "kernel"}


def truth(x):
    return np.sin(4 * x.a) + x.b * x.c


def table(n_rows=300):
    """Rows with a high b are measured thirty times less precisely."""
    x = pd.DataFrame((rng := np.random.default_rng(0)).random((n_rows, 3)), columns=list("abc"))
    noise = np.where(rng.random(n_rows) < 0.9 * x.b, 1.5, 0.05)
    return x, truth(x) + noise * rng.normal(size=n_rows), noise**-2


@pytest.mark.parametrize("optimizer", ["lm", "waves", "kernel"])
@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_weights_count_in_the_fit_and_the_errors_but_not_in_the_inputs_distribution(optimizer):
    x, y, weight = table()
    options = {"optimizer": optimizer, "model.tails": "normal", "optimizer.max_steps": 60}
    plain, weighted = (NeuralANOVA(options=options).fit(x, y, weights) for weights in (None, weight))
    errors = [np.std(fit.predict(x) - truth(x)) for fit in (plain, weighted)]
    assert errors[1] < errors[0] / 3
    assert weighted.rmse_ < 0.12 < 0.5 < plain.rmse_
    assert np.subtract(*weighted.predict_interval(x)[::-1]).mean() < 0.5
    assert weighted.terms(x).b.mean() == pytest.approx(0, abs=1e-9)


@pytest.mark.filterwarnings(
    "ignore:Outside the training range", "ignore:.*nothing to explain", "ignore:.*unexplained"
)
def test_only_ratios_matter_and_a_zero_leaves_the_row_out():
    x, y, weight = table(80)

    def predictions(*arguments):
        return NeuralANOVA(options=QUICK).fit(*arguments).predict(x)

    np.testing.assert_array_equal(predictions(x, y, 1e-7 * weight), predictions(x, y, weight))
    kept = x.a < 0.8
    np.testing.assert_array_equal(predictions(x, y.where(kept, 1e6), 3 * kept), predictions(x[kept], y[kept]))


@pytest.mark.filterwarnings(
    "ignore:.*are duplicates of others", "ignore:.*rows are few for", "ignore:.*unexplained"
)
@pytest.mark.filterwarnings("ignore:.*nothing to explain")
def test_copies_are_weights_unless_they_may_be_chance():
    x, y, _ = table(40)
    copies = np.repeat(range(40), weight := 1 + np.arange(40) % 3)
    copied = NeuralANOVA(options=QUICK).fit(x.iloc[copies], y.iloc[copies])
    np.testing.assert_allclose(copied.predict(x), NeuralANOVA(options=QUICK).fit(x, y, weight).predict(x))
    doses = np.repeat(np.arange(20.0), 10)[:, None]
    passed = np.random.default_rng(0).random(200) < doses[:, 0] / 20
    assert NeuralANOVA(link="logit", options=QUICK).fit(doses, passed)._model.space.n_rows == 200


@pytest.mark.parametrize(
    ("cell", "fault"), [(-1, "'-1' cannot be a weight"), (np.nan, "an empty cell is no weight")]
)
def test_a_bad_weight_is_named_by_its_row(cell, fault, nanova):
    x, y, weight = table(30)
    weight[7] = cell
    with pytest.raises(InputError, match=f"Row 7, column 'sample_weight': {fault}"):
        NeuralANOVA().fit(x, y, sample_weight=weight)
    x.assign(y=y, w=weight).to_csv("runs.csv", index=False)
    status, _, err = nanova("fit", "runs.csv", "--target", "y", "--weight", "w")
    assert status == 2
    assert f"Row 9, column 'w': {fault}" in err


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.filterwarnings("ignore:Outside the training range")
def test_the_command_weighs_both_tables_and_takes_the_weight_for_no_input(nanova):
    x, y, weight = table()
    x.assign(y=y, w=weight)[:200].to_csv("runs.csv", index=False)
    x.assign(y=y, w=weight)[200:].to_csv("test.csv", index=False)
    flags = "--target", "y", "--weight", "w", "--test", "test.csv", "--out", "run", "--no-tracking"
    out, fit = nanova("fit", "runs.csv", "optimizer=kernel", *flags)[1], load("run/model.nanova")
    assert "not in the inputs' distribution" in out
    assert list(fit.feature_names_in_) == list("abc")
    assert fit.rmse_**2 == pytest.approx(np.average((fit.predict(x) - y)[200:] ** 2, weights=weight[200:]))


@pytest.mark.filterwarnings("ignore:The network found nothing to explain")
def test_a_row_that_holds_all_the_weight_is_named():
    x, y, _ = table(60)
    with pytest.warns(UserWarning, match="The weights are so uneven"):
        fit = NeuralANOVA(options=QUICK).fit(x, y, np.where(x.index == 7, 1e4, 1))
    assert "row 7 alone has 99% of the weight" in fit.warnings_[0]
