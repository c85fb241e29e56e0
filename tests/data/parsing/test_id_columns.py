"""Columns that only label the rows are set aside, and real inputs are not."""

import numpy as np
import pandas as pd
import pytest
from table_files import (
    CLEAN,
    cluttered_workbook,
    csv_text,
    read,
    read_strengths,
    strengths,
    to_csv,
    warning_text,
)

from nanova.base.diagnostics import messages


@pytest.fixture
def table():
    return strengths()


def test_ids_and_dates_are_set_aside_unless_they_are_asked_for(table):
    days = pd.date_range("2024-01-01", periods=60)
    labels = {
        "Versuch": range(1, 61),
        "sample_id": np.arange(60)[::-1] * 7,
        "Label": [f"R-{n}" for n in range(60)],
        "When": days.repeat(6)[:60].strftime("%d.%m.%Y"),
        "Started": days.repeat(6)[:60],
        "Tested on": days.repeat(6)[:60].strftime("%d %b %Y"),
        "Date cast": 45_000 + np.arange(60) // 6,
        "Specimen No": np.arange(60) * 3 + 100,
        "Nothing": np.nan,
    }
    table = table.assign(**labels, Cycles=np.arange(60)[::-1] * 7)
    for content, name in ((to_csv(table), "runs.csv"), (cluttered_workbook(table), "runs.xlsx")):
        dataset = read_strengths(content, name)
        assert [column.name for column in dataset.inputs] == [*table.columns[:4], "Cycles"]
        assert [notice.split("'")[1] for notice in messages(dataset.diagnostics)] == list(labels)
    assert [column.name for column in read_strengths(table, inputs=["Versuch,sample_id"]).inputs] == list(
        labels
    )[:2]


@pytest.mark.parametrize("days", [["Mon", "Tue"], [1, 7, 28]])
def test_a_day_of_the_week_or_of_an_experiment_is_an_input(days):
    assert read(csv_text(days, "Day")).inputs[0].name == "Day"


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, np.arange(24) * 7 % 24 + 1) for name in ("[run number]", "Run #", "RunOrder", "sim_idx")),
        ("Start", ["08:00", "16:00"]),
        ("Day", [46_000, 46_001]),
    ],
)
def test_a_column_that_is_set_aside_can_be_kept_as_its_notice_says(name, cells):
    notices = warning_text(read(csv_text(cells, name)), "column_set_aside")
    assert f"{name!r} is set aside" in notices
    assert "--inputs" in notices
    assert read(csv_text(cells, name), inputs=[name, "b"]).inputs[0].name == name


@pytest.mark.parametrize(
    ("name", "is_input"), [("time", True), ("Zeit (s)", True), ("Run", False), ("Probe", False)]
)
def test_a_quantity_that_counts_up_is_an_input(name, is_input):
    dataset = read(CLEAN.assign(**{name: range(30)}).to_csv(index=False))
    assert (name in [column.name for column in dataset.inputs]) == is_input
