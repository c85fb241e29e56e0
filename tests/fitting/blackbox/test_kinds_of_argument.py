"""`decompose` takes any kind of table, classifier and SciPy distribution."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from nanova import decompose
from nanova.data.distributions import ScipyDistribution

KINDS = {
    "nullable": lambda table: table.convert_dtypes(),
    "arrow types": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
}


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 80
    table = pd.DataFrame({"a": rng.random(n), "n": rng.integers(9, size=n), "on": rng.random(n) < 0.5})
    table["mix"], table["line"] = rng.choice(["p", "q"], n), pd.Categorical(rng.choice(["1", "2", "3"], n))
    table["y"] = table.a + table.n**2 / 50 + table.on + (table.mix == "p") + rng.normal(0, 0.1, n)
    table["day"] = pd.date_range("2026-01-01", periods=n)
    table.loc[3, "a"], table.loc[5, "mix"] = np.nan, None
    return table


def test_decimals_are_numbers_to_a_clone(table):
    X = pl.from_pandas(table[["y", "n"]]).cast({"y": pl.Decimal(10, 3)})
    assert decompose(lambda x: x[:, 0] + x[:, 1], X, max_evaluations=60).fidelity_ > 0.999


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_is_cloned_gets_its_own_kind_of_table(kind, table):
    X = KINDS[kind](table.dropna()[["mix", "a"]].reset_index(drop=True))

    class Model:
        def predict(self, rows):
            assert type(rows) is type(X)
            return np.asarray(rows["a"], float) + (np.asarray(rows["mix"], object) == "p")

    clone = decompose(Model(), X, max_evaluations=60)
    assert clone.n_failed_ == 0
    assert list(clone.feature_names_in_) == ["mix", "a"]
    assert clone.fidelity_ > 0.999


def test_of_a_classifier_the_probability_is_cloned():
    x = np.random.default_rng(0).normal(size=(200, 2))
    labels = np.where(x[:, 0] + np.random.default_rng(1).normal(size=200) > 0, "pass", "fail")
    logistic, margin = LogisticRegression().fit(x, labels), LinearSVC().fit(x, labels)
    probability = special.expit(x @ logistic.coef_[0] + logistic.intercept_)
    assert np.quantile(abs(decompose(logistic, x, max_evaluations=150).predict(x) - probability), 0.9) < 0.01
    clone = decompose(margin, x, max_evaluations=60)
    np.testing.assert_allclose(clone.predict(x), margin.decision_function(x), atol=0.01)
    with pytest.raises(ValueError, match="3 classes"):
        decompose(LogisticRegression().fit(x, np.arange(200) % 3), x)


def test_every_kind_of_scipys_distributions_is_taken():
    distributions = {
        "a": stats.Normal(mu=1, sigma=0.5),
        "b": stats.rv_histogram(([1, 1], [0, 1, 2]), density=False),
        "c": stats.randint(0, 6, loc=0.3),
    }
    shares = decompose(
        lambda x: x.sum(axis=1), distributions=distributions, max_evaluations=200
    ).sensitivity()["first"]
    variances = np.array([1 / 4, 1 / 3, 35 / 12])
    np.testing.assert_allclose(shares[list(distributions)], variances / variances.sum(), atol=0.005)
    np.testing.assert_allclose(
        ScipyDistribution.from_frozen("c", distributions["c"]).atoms(),
        [np.arange(6) + 0.3, np.full(6, 1 / 6)],
    )
