"""Model files of format version 1. Every release must open them as they are: never write them anew."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nanova import load

FROZEN = Path(__file__).parent / "frozen" / "version1"

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def assert_same(actual, expected):
    numbers = expected.select_dtypes("number")
    np.testing.assert_allclose(
        actual[numbers.columns], numbers, rtol=0, atol=1e-12 * np.ptp(numbers.iloc[:, 0])
    )


@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed", "mlp", "nam"])
def test_a_version_1_file_predicts_as_it_did(name, nanova):
    expected = pd.read_csv(FROZEN / f"{name}.csv")
    explain = ["--explain"] if "mean" in expected else []
    status, out, _ = nanova("predict", str(FROZEN / f"{name}.nanova"), str(FROZEN / "rows.csv"), *explain)
    assert status == 0
    assert_same(pd.read_csv(io.StringIO(out)), expected)


@pytest.mark.parametrize("name", ["product_gibbs", "product_lm", "mixed"])
def test_a_version_1_file_keeps_hookers_terms(name):
    terms = load(FROZEN / f"{name}.nanova").terms(pd.read_csv(FROZEN / "rows.csv"), dependent=True)
    expected = pd.read_csv(FROZEN / f"{name}_dependent.csv")
    assert_same(terms.assign(prediction=terms.sum(axis=1)), expected)
