"""Cells that are numbers with a unit, and cells that only look like numbers."""

import numpy as np
import pytest
from table_files import (
    csv_text,
    read,
    read_strengths,
    strengths,
)

from nanova.base.errors import InputError


@pytest.fixture
def table():
    return strengths()


@pytest.mark.parametrize(
    ("cells", "values", "unit"),
    [
        (["0%", "5%", "10 %"], [0, 5, 10], "%"),
        (["-$4.00", '"$1,200.50"', "($3.10)"], [-4, 1200.5, -3.1], "$"),
        (['"4,50 €"', '"-1.200,00 €"', "0"], [4.5, -1200, 0], "€"),
        (["20°C", "-5°C", "n/a"], [20, -5, np.nan], "°C"),
        (["5 kg/m³", "1e3 kg/m³", "0"], [5, 1000, 0], "kg/m³"),
        (['" $(1,300.25)"', " $-   ", " $ 2.50 "], [-1300.25, 0, 2.5], "$"),
    ],
)
def test_numbers_may_carry_a_unit(cells, values, unit):
    dataset = read(csv_text(cells))
    np.testing.assert_array_equal(dataset.rows.x[:3, 0], values)
    assert dataset.inputs[0].label == f"a [{unit}]"


@pytest.mark.parametrize(
    "levels",
    [
        ("50:50", "70:30"),
        ("1:10", "1:20"),
        ("304L", "316L"),
        ("1st", "2nd"),
        ("2x", "4x", "off"),
        ("1k", "2.2k", "470"),
        ("#1", "#2", "control"),
    ],
)
def test_ratios_grades_and_sizes_are_categories(levels):
    assert read(csv_text(levels)).inputs[0].levels == levels


@pytest.mark.parametrize("versions", [("1.1", "1.10", "1.100"), ("2", "2.0", "2.00")])
def test_versions_stay_apart(versions):
    dataset = read(csv_text(versions, separator=";"), categorical=["a"])
    assert dataset.inputs[0].levels == versions
    assert list(dataset.rows.x[:3, 0]) == [0, 1, 2]


def test_a_fraction_among_percentages_is_asked_about():
    with pytest.raises(InputError, match=r"Row 4.*'0.15' stands among percentages"):
        read(csv_text(["5%", "10%", "0.15"]))


@pytest.mark.parametrize("levels", [("# 1", "# 2"), ("6082-T3", "7075-T6")])
def test_a_category_may_look_like_a_comment_or_a_number(levels, table):
    table.insert(0, "Kind", levels * 30)
    dataset = read_strengths(table)
    assert dataset.inputs[0].levels == levels
    assert len(dataset.rows) == 60
