"""Rows that sum up the others are left out, and real runs are not."""

import numpy as np
import pytest
from table_files import B, Y, csv_text, read, warning_text


@pytest.mark.parametrize("first", [range(1, 25), [f"S{n}" for n in range(24)]], ids=["numbered", "named"])
@pytest.mark.parametrize(
    "rows",
    [
        ["Mean,5,5", "Std. Dev.,2,2"],
        ["Average,5,5", "Minimum,1,1", "Maximum,9,9", "Source: the lab,,"],
        [f"Mittelwert,{B.mean():.2f},{Y.mean():.2f}", f"Streuung,{B.std(ddof=1):.2f},{Y.std(ddof=1):.2f}"],
        [f",{B.sum()},{Y.sum()}"],
        [",Total,120"],
        ["count,24,24", f"mean,{B.mean()},{Y.mean()}", "25%,3,3", "n,24,24"],
    ],
)
def test_rows_that_sum_up_are_left_out(first, rows):
    dataset = read(csv_text(first, "Run") + "\n".join(rows))
    np.testing.assert_array_equal(dataset.rows.y, Y)
    assert "Row 26 is left out" in warning_text(dataset, "summary_row")


def test_a_subtotal_is_left_out_but_a_last_run_is_not():
    lines = csv_text(range(1, 25), "Run").splitlines()
    assert len(read("\n".join([*lines[:5], "Subtotal,9,9", *lines[5:]])).rows) == 24
    assert len(read(csv_text(range(1, 25), "Run") + "control,1,8\n").rows) == 25
    assert len(read(csv_text(["p", "q"]) + "p Total,50,50\nq,1,1\n").rows) == 25
    assert len(read(csv_text(B**2) + f"{np.mean(B**2)},{B.mean()},{Y.mean()}\n").rows) == 24
    assert (
        len(read(csv_text(range(1, 25), "Run") + f"centre,{B.mean() + 0.03:.2f},{Y.mean():.2f}\n").rows) == 25
    )
    assert (
        len(read(csv_text(B**2).replace("\n", ",\n").replace(",\n", ",note\n", 1) + "1,2,3,Mean").rows) == 24
    )
    assert len(read(csv_text(["Min", "Mean", "Max"])).rows) == 24
