"""Finding a table's header, and its row of units."""

import numpy as np
import pytest
from table_files import (
    CLEAN,
    B,
    Y,
    csv_text,
    read,
)

from nanova.base.errors import InputError


@pytest.mark.parametrize(
    ("heading", "separator"),
    [
        ("a,b,y\n[mm],-,(MPa)", ","),
        ("a\tb\ty\nmm\t1\tMPa", "\t"),
        ("# a b y\n# mm - MPa", " "),
        ("#a b y\n#mm - MPa", " "),
        ("% a b y\nmm - MPa", " "),
    ],
)
def test_a_row_of_units_is_read(heading, separator):
    dataset = read(heading + "\n" + csv_text(B**2, separator=separator).partition("\n")[2])
    assert [column.label for column in (*dataset.inputs, dataset.target)] == ["a [mm]", "b", "y [MPa]"]
    np.testing.assert_array_equal(dataset.rows.y, Y)


def test_a_first_run_that_failed_is_no_row_of_units():
    content = csv_text(B**2).replace("\n", "\nn.d.,,n.d.\n", 1)
    assert [read(content, missing_values=missing).target.unit for missing in ([], ["n.d."])] == ["n.d.", None]


def test_a_sections_title_or_a_known_category_makes_no_row_of_units():
    assert read(csv_text(B**2).replace("\n", "\nBatch A,,\n", 1)).inputs[0].unit is None
    with pytest.raises(InputError, match="Row 2, column 'y': 'failed'"):
        read(csv_text(["p", "q"]).replace("\n", "\np,,failed\n", 1))


@pytest.mark.parametrize(
    ("comment", "separator"),
    [("# columns: a,b,y", ","), ("# x,z,y", ","), ("# Results of y by a and b", " ")],
)
def test_a_comment_that_names_the_target_is_no_header(comment, separator):
    dataset = read(f"{comment}\n{csv_text(B**2, separator=separator)}")
    assert [column.label for column in dataset.inputs] == ["a", "b"]


def test_a_name_may_start_with_the_sign_of_a_comment():
    content = csv_text(B**2, "# cycles")
    assert read(content, target="# cycles").target.name == "# cycles"
    assert [column.name for column in read(content, drop=["# cycles"]).inputs] == ["b"]


@pytest.mark.parametrize("columns", [["heat", "gap", "y"], list(CLEAN), ["id", "gap", "y"]])
@pytest.mark.parametrize("row", [0, 7])
def test_a_row_of_data_is_no_header(columns, row):
    with pytest.raises(InputError, match="no header"):
        read(
            CLEAN.assign(id=[f"run{n}" for n in range(30)])[columns].to_csv(index=False, header=False),
            target=str(CLEAN.y[row]),
        )


@pytest.mark.parametrize("names", [[0, 1, 2], [400, 450, 520], ["heat", 2025, 2024]])
def test_numbers_can_be_names(names):
    content = CLEAN[["heat", "gap", "y"]].to_csv(index=False, header=names)
    np.testing.assert_array_equal(read(content, target=str(names[-1])).rows.y, CLEAN.y)
