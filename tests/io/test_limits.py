"""Tables that are too large are refused."""

import numpy as np
import pandas as pd
import pytest
from table_files import STRENGTH, B, book_of, read, read_strengths, strengths

from nanova.base.errors import InputError
from nanova.io import limits


@pytest.fixture
def table():
    return strengths()


def test_a_table_past_a_limit_is_refused(table):
    with pytest.raises(InputError, match=r"at least 2,000,001 rows.*limits"):
        read_strengths(f"x,{STRENGTH}\n" + "1,2\n" * 2_000_001)
    with pytest.raises(InputError, match="1,001 inputs"):
        read_strengths(
            pd.DataFrame(np.eye(12, limits.MAX_INPUTS + 1) / 2)
            .add_prefix("x")
            .assign(**{STRENGTH: range(12)})
        )
    with pytest.raises(InputError, match="1,001 categories"):
        read_strengths(
            pd.DataFrame({"x": range(limits.MAX_CATEGORIES + 1), STRENGTH: np.arange(1001) % 7}),
            categorical=["x"],
        )


def test_a_workbook_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr("nanova.io.limits._MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match=r"unpacks to.*as CSV"):
        read(book_of(B))
