"""Every kind of DataFrame gives what pandas' default one gives."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy import special, stats
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

from nanova import NeuralANOVA, decompose
from nanova.base.diagnostics import messages
from nanova.data.distributions import ScipyDistribution
from nanova.data.ingest.from_file import FileTable

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

KINDS = {
    "nullable": lambda table: table.convert_dtypes(),
    "arrow types": lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
    "polars": pl.from_pandas,
    "arrow": pa.table,
    "arrow batch": pa.record_batch,
}


def fitted(X, y):
    return NeuralANOVA(fit_order=1, options={"optimizer": "lm"}).fit(X, y)


@pytest.fixture(scope="module")
def table():
    rng, n = np.random.default_rng(0), 80
    table = pd.DataFrame({"a": rng.random(n), "n": rng.integers(9, size=n), "on": rng.random(n) < 0.5})
    table["mix"], table["line"] = rng.choice(["p", "q"], n), pd.Categorical(rng.choice(["1", "2", "3"], n))
    table["y"] = table.a + table.n**2 / 50 + table.on + (table.mix == "p") + rng.normal(0, 0.1, n)
    table["day"] = pd.date_range("2026-01-01", periods=n)
    table.loc[3, "a"], table.loc[5, "mix"] = np.nan, None
    return table


@pytest.fixture(scope="module")
def reference(table):
    return fitted(table.drop(columns="y"), table.y)


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_and_its_predictions_are_the_same_and_go_by_name(kind, table, reference):
    convert, X = KINDS[kind], table.drop(columns="y")
    estimator = fitted(convert(X), convert(table)["y"])
    assert (list(estimator.feature_names_in_), estimator.warnings_) == (list(X), reference.warnings_)
    swapped = convert(X.iloc[:, ::-1])
    np.testing.assert_array_equal(estimator.predict(swapped), reference.predict(X))
    pd.testing.assert_frame_equal(reference.shap(swapped), reference.shap(X))


def test_one_row_may_be_a_series_or_a_dict(table, reference):
    pd.testing.assert_frame_equal(reference.shap(table.iloc[3]), reference.shap(table.iloc[[3]]))
    for rows in (table[:6].to_dict("records"), table[:6].to_dict("list")):
        np.testing.assert_array_equal(reference.predict(rows), reference.predict(table[:6]))


def test_an_arrow_column_that_was_an_index_is_a_column(table, reference):
    np.testing.assert_array_equal(reference.predict(pa.table(table.set_index("a"))), reference.predict(table))


def test_decimals_are_numbers_to_a_clone(table):
    X = pl.from_pandas(table[["y", "n"]]).cast({"y": pl.Decimal(10, 3)})
    assert decompose(lambda x: x[:, 0] + x[:, 1], X, max_evaluations=60).fidelity_ > 0.999


def test_a_lazy_frame_is_refused(table, reference):
    with pytest.raises(ValueError, match="Collect it"):
        reference.predict(pl.from_pandas(table).lazy())


def test_bytes_and_lists_are_set_aside_and_decimals_are_numbers(table):
    odd = {"image": [b"\xff\x00", b"\xfe"] * 40, "tags": [[1], [2, 3]] * 40, "meta": [{"k": 1}] * 80}
    table = table[["n", "y"]].assign(**odd, price=[Decimal(n % 7) / 4 for n in range(80)])
    table.to_parquet("runs.parquet")
    dataset = FileTable(path="runs.parquet", target="y").load(np.random.default_rng(0))
    assert [(column.name, column.levels) for column in dataset.inputs] == [("n", ()), ("price", ())]
    assert sum("holds bytes or lists" in notice for notice in messages(dataset.diagnostics)) == 3
    typed = pd.read_parquet("runs.parquet", dtype_backend="pyarrow")
    assert list(fitted(typed.drop(columns="y"), typed.y).sensitivity().index) == ["n", "price"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_model_that_is_cloned_gets_its_own_kind_of_table(kind, table):
    X = KINDS[kind](table.dropna()[["mix", "a"]].reset_index(drop=True))

    class Model:
        def predict(self, rows):
            assert type(rows) is type(X)
            return np.asarray(rows["a"], float) + (np.asarray(rows["mix"], object) == "p")

    clone = decompose(Model(), X, max_evaluations=60)
    assert (clone.n_failed_, list(clone.feature_names_in_)) == (0, ["mix", "a"])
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
    laws = {
        "a": stats.Normal(mu=1, sigma=0.5),
        "b": stats.rv_histogram(([1, 1], [0, 1, 2]), density=False),
        "c": stats.randint(0, 6, loc=0.3),
    }
    shares = decompose(lambda x: x.sum(axis=1), distributions=laws, max_evaluations=200).sensitivity()[
        "first"
    ]
    variances = np.array([1 / 4, 1 / 3, 35 / 12])
    np.testing.assert_allclose(shares[list(laws)], variances / variances.sum(), atol=0.005)
    np.testing.assert_allclose(
        ScipyDistribution.from_frozen("c", laws["c"]).atoms(), [np.arange(6) + 0.3, np.full(6, 1 / 6)]
    )


@pytest.mark.parametrize("law", [stats.norm, stats.Normal, stats.poisson, stats.norm([0, 1]), "normal"])
def test_a_family_is_no_distribution(law):
    with pytest.raises(ValueError, match="The distribution of 'a'"):
        ScipyDistribution.from_frozen("a", law)
