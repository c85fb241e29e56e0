"""The warnings about a table that come before any fit."""

import numpy as np
import pandas as pd
import pytest
from table_files import (
    STRENGTH,
    book_of,
    codes,
    csv_text,
    read,
    read_strengths,
    strengths,
    warning_text,
    with_cell,
)


@pytest.fixture
def table():
    return strengths()


HEAT, WET = "Temperature (°C)", "Humidity (%)"


def weather(n_rows, seed=0):
    """Inputs with units in their names. The target is a tenth of the temperature, plus the humidity."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({HEAT: rng.uniform(20, 80, n_rows), WET: rng.uniform(0, 100, n_rows)})
    return x.assign(T1=rng.random(n_rows), y=x[HEAT] / 10 + x[WET] + rng.normal(0, 0.1, n_rows))


def test_notices_name_an_outlier_a_constant_a_sum_and_few_rows(table):
    table = with_cell(table[:40].assign(Wet=1), [4, 9], STRENGTH, 5000)
    table.loc[40], table.loc[41] = ["Total", 1, "", "", 2], ["Max", 1, "", "", 2]
    dataset = read_strengths(table)
    assert "rows 6, 11" in warning_text(dataset, "outlier")
    assert "'Wet' is constant" in warning_text(dataset, "constant_input")
    assert "Row 42 is left" in warning_text(dataset, "summary_row")
    assert "Row 43 is left" in warning_text(dataset, "summary_row")
    assert "40 rows are few" in warning_text(dataset, "few_rows")


def test_categories_that_may_mean_the_same_are_named():
    assert "different categories: 'Epoxy', 'epoxy.'" in warning_text(
        read(csv_text(["Epoxy", "epoxy.", "acrylic"])), "similar_categories"
    )


@pytest.mark.parametrize("others", [[2.5, 3, 4], ["p", "q", "r"]])
def test_a_spreadsheets_error_is_named(others):
    dataset = read(book_of(["#REF!", *others] * 6))
    assert "'a' has the spreadsheet error #REF! in rows 2, 6" in warning_text(dataset, "spreadsheet_error")
    assert np.isnan(dataset.rows.x[:, 0]).sum() == 6


def test_a_copy_among_rounded_measurements_is_still_named():
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 3)).round(2), columns=["a", "b", "y"])
    assert "'c' looks like a copy" in warning_text(read(rows.assign(c=rows.y)), "copy_of_target")


def test_a_swept_input_is_no_copy_of_the_target_and_loses_the_sign_of_a_comment():
    sweep = pd.MultiIndex.from_product([range(50, 450, 50), [0.5, 0.6, 0.7]]).to_frame(index=False)
    content = sweep.assign(y=sweep[0] / 4 + sweep[1] / 10).to_csv(index=False, header=False)
    dataset = read("% f (Hz),gap,y\n" + content)
    assert dataset.inputs[0].name == "f (Hz)"
    assert "copy_of_target" not in codes(dataset)
    assert read("% Model,coil\n% f,gap,y\n" + content).inputs[0].name == "f"
    assert read("% fat,gap,y\n" + content).inputs[0].name == "% fat"


@pytest.mark.parametrize(("others", "is_named"), [(1000, True), (200, False)])
def test_zeros_far_from_all_other_values_are_named(others, is_named):
    rows = weather(80)
    x = rows[[WET]].assign(pressure=(others + rows[HEAT]).mask(rows.index >= 60, 0))
    dataset = read(x.assign(y=rows.y))
    assert ("'pressure' is exactly 0" in warning_text(dataset, "suspected_code")) == is_named
