"""Every kind of DataFrame gives what pandas' default one gives."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from table_files import warning_text

from nanova import NeuralANOVA
from nanova.data.ingest.from_file import FileTable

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
    with pytest.warns(UserWarning, match="'day' is set aside|2 input cells are empty"):
        return fitted(table.drop(columns="y"), table.y)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.filterwarnings("ignore:.*is set aside", "ignore:.*input cells are empty")
def test_a_fit_and_its_predictions_are_the_same_and_go_by_name(kind, table, reference):
    convert, X = KINDS[kind], table.drop(columns="y")
    estimator = fitted(convert(X), convert(table)["y"])
    assert list(estimator.feature_names_in_) == list(X)
    assert estimator.warnings_ == reference.warnings_
    swapped = convert(X.iloc[:, ::-1])
    np.testing.assert_array_equal(estimator.predict(swapped), reference.predict(X))
    pd.testing.assert_frame_equal(reference.shap(swapped), reference.shap(X))


def test_one_row_may_be_a_series_or_a_dict(table, reference):
    pd.testing.assert_frame_equal(reference.shap(table.iloc[3]), reference.shap(table.iloc[[3]]))
    for rows in (table[:6].to_dict("records"), table[:6].to_dict("list")):
        np.testing.assert_array_equal(reference.predict(rows), reference.predict(table[:6]))


def test_an_arrow_column_that_was_an_index_is_a_column(table, reference):
    np.testing.assert_array_equal(reference.predict(pa.table(table.set_index("a"))), reference.predict(table))


def test_a_lazy_frame_is_refused(table, reference):
    with pytest.raises(ValueError, match="Collect it"):
        reference.predict(pl.from_pandas(table).lazy())


@pytest.mark.filterwarnings("ignore:.*is set aside", "ignore:.*unexplained")
def test_bytes_and_lists_are_set_aside_and_decimals_are_numbers(table):
    odd = {"image": [b"\xff\x00", b"\xfe"] * 40, "tags": [[1], [2, 3]] * 40, "meta": [{"k": 1}] * 80}
    table = table[["n", "y"]].assign(**odd, price=[Decimal(n % 7) / 4 for n in range(80)])
    table.to_parquet("runs.parquet")
    dataset = FileTable(path="runs.parquet", target="y").load(np.random.default_rng(0))
    assert [(column.name, column.levels) for column in dataset.inputs] == [("n", ()), ("price", ())]
    assert warning_text(dataset, "column_set_aside").count("holds bytes or lists") == 3
    typed = pd.read_parquet("runs.parquet", dtype_backend="pyarrow")
    assert list(fitted(typed.drop(columns="y"), typed.y).sensitivity().index) == ["n", "price"]
