"""A workbook's ways: merged cells, hidden sheets and rows, and durations."""

import io
from datetime import timedelta

import openpyxl
import pandas as pd
import pytest
from table_files import (
    CLEAN,
    book_of,
    read,
    read_strengths,
    strengths,
    warning_text,
)

from nanova.base.errors import InputError


@pytest.fixture
def table():
    return strengths()


def test_merged_cells_are_filled_down():
    book = book_of(["steel", *[None] * 11, "brass", *[None] * 11])
    book.active.merge_cells("A2:A13")
    book.active.merge_cells("A14:A25")
    assert list(read(book).rows.x[:, 0]) == [1] * 12 + [0] * 12


def test_a_hidden_sheet_is_read_only_by_its_name():
    book = book_of(range(100, 124))
    book.active.title = "Old"
    book.active = book.copy_worksheet(book["Old"])
    book.active["A2"], book["Old"].sheet_state = 7, "hidden"
    assert [read(book, **options).rows.x[0, 0] for options in ({}, {"sheet": "old"})] == [7, 100]
    with pytest.raises(InputError, match="Unknown sheet 'New'"):
        read(book, sheet="New")


def test_durations_are_hours():
    dataset = read(book_of([timedelta(minutes=90 * n) for n in range(24)]))
    assert dataset.inputs[0].unit == "h"
    assert list(dataset.rows.x[:, 0]) == [1.5 * n for n in range(24)]


def test_hidden_rows_and_a_merged_target_get_a_notice():
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Runs")
    for row in [list(CLEAN), *CLEAN.to_numpy().tolist()]:
        sheet.append(row)
    sheet.row_dimensions[5].hidden = sheet.row_dimensions[9].hidden = True
    sheet.merge_cells("D2:D4")
    book.save(buffer := io.BytesIO())
    dataset = read(buffer.getvalue(), "runs.xlsx")
    assert "2 row(s) are hidden or filtered out, the first being row 5" in warning_text(
        dataset, "hidden_rows"
    )
    assert "'y' has merged cells" in warning_text(dataset, "merged_targets")


def test_a_second_sheet_with_the_target_is_named(table):
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        for sheet in ("May", "June"):
            table.to_excel(writer, sheet_name=sheet, index=False)
    assert "'May' is read, and not 'June'" in warning_text(
        read_strengths(buffer.getvalue(), "runs.xlsx"), "other_sheets"
    )
