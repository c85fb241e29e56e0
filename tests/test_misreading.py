"""What could be misread in silence: rows that are no data, units, doubtful numbers, and a workbook's ways."""

import bz2
import io
import sys
from datetime import timedelta
from pathlib import Path

import numpy as np
import openpyxl
import pandas as pd
import pytest

from nanova import load
from nanova.base.diagnostics import messages
from nanova.base.errors import InputError
from nanova.data.ingest.from_file import FileTable

pytestmark = pytest.mark.usefixtures("blank_figures")

QUICK = ("--target", "y", "model.fit_order=1", "optimizer=lm", "--no-tracking", "--out", "run")
B, Y = np.random.default_rng(0).uniform(1, 9, (2, 24)).round(2)


def text(column, name="a", separator=","):
    """A table whose first column repeats these cells."""
    rows = [(name, "b", "y"), *zip(np.resize(np.array(column, object), 24), B, Y, strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def read(content, name="runs.csv", target="y", **options):
    if isinstance(content, openpyxl.Workbook):
        content.save(name := "runs.xlsx")
    else:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return FileTable(path=name, target=target, **options).load(np.random.default_rng(0))


def book_of(column):
    book = openpyxl.Workbook()
    for row in [("a", "b", "y"), *zip(column, B, Y, strict=True)]:
        book.active.append(row)
    return book


def said(dataset):
    return " ".join(messages(dataset.diagnostics))


@pytest.mark.parametrize("row", ["#25,3,40", "# 25,3,40", " #25,3,40", "//25,3,40", "%25,3,40"])
def test_a_row_that_is_commented_out_is_passed_over_and_counted(row):
    dataset = read(text(range(1, 25), "Run") + f"{row}\n{row}\n# The end\n")
    assert (len(dataset.rows), "2 row(s) are passed over" in said(dataset)) == (24, True)


def test_a_quoted_sign_and_a_spreadsheets_error_start_no_comment():
    dataset = read(text(['"#4"', "M6", "#N/A"]))
    assert (len(dataset.rows), dataset.inputs[0].levels) == (24, ("#4", "M6"))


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
    dataset = read(text(first, "Run") + "\n".join(rows))
    np.testing.assert_array_equal(dataset.rows.y, Y)
    assert "Row 26 is left out" in said(dataset)


def test_a_subtotal_is_left_out_but_a_last_run_is_not():
    lines = text(range(1, 25), "Run").splitlines()
    assert len(read("\n".join([*lines[:5], "Subtotal,9,9", *lines[5:]])).rows) == 24
    assert len(read(text(range(1, 25), "Run") + "control,1,8\n").rows) == 25
    assert len(read(text(["p", "q"]) + "p Total,50,50\nq,1,1\n").rows) == 25
    assert len(read(text(B**2) + f"{np.mean(B**2)},{B.mean()},{Y.mean()}\n").rows) == 24
    assert len(read(text(range(1, 25), "Run") + f"centre,{B.mean() + 0.03:.2f},{Y.mean():.2f}\n").rows) == 25
    assert len(read(text(B**2).replace("\n", ",\n").replace(",\n", ",note\n", 1) + "1,2,3,Mean").rows) == 24
    assert len(read(text(["Min", "Mean", "Max"])).rows) == 24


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
    dataset = read(text(cells))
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
    assert read(text(levels)).inputs[0].levels == levels


@pytest.mark.parametrize("days", [["Mon", "Tue"], [1, 7, 28]])
def test_a_day_of_the_week_or_of_a_trial_is_an_input(days):
    assert read(text(days, "Day")).inputs[0].name == "Day"


def test_categories_that_may_mean_the_same_are_named():
    assert "different categories: 'Epoxy', 'epoxy.'" in said(read(text(["Epoxy", "epoxy.", "acrylic"])))


@pytest.mark.parametrize("versions", [("1.1", "1.10", "1.100"), ("2", "2.0", "2.00")])
def test_versions_stay_apart(versions):
    dataset = read(text(versions, separator=";"), categorical=["a"])
    assert (dataset.inputs[0].levels, list(dataset.rows.x[:3, 0])) == (versions, [0, 1, 2])


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        *((name, np.arange(24) * 7 % 24 + 1) for name in ("[run number]", "Run #", "RunOrder", "sim_idx")),
        ("Start", ["08:00", "16:00"]),
        ("Day", [46_000, 46_001]),
    ],
)
def test_a_column_that_is_set_aside_can_be_kept_as_its_notice_says(name, cells):
    assert f"{name!r} is set aside" in (notices := said(read(text(cells, name))))
    assert "--inputs" in notices
    assert read(text(cells, name), inputs=[name, "b"]).inputs[0].name == name


@pytest.mark.parametrize("separator", [";", "\t"])
def test_a_point_that_may_group_thousands_is_asked_about(separator):
    content = "".join(f"{a}{separator}{n}\n" for n, a in enumerate(["950", "1.200"] * 6))
    content = f"a{separator}y\n{content}"
    with pytest.raises(InputError, match=r"Row 3, column 'a': '1.200'.*--decimal"):
        read(content)
    assert [read(content, decimal=mark).rows.x[1, 0] for mark in ",."] == [1200, 1.2]
    assert read(content.replace(separator, ",")).rows.x[1, 0] == 1.2


def test_a_point_that_follows_another_column_is_named():
    content = "v;b;y\n" + "".join(f"1.1;{n};{['950', '1.200'][n % 2]}\n" for n in range(12))
    assert "'1.200' is read as 1.200, because the other columns" in said(read(content, drop=["v"]))
    with pytest.raises(InputError, match="--decimal"):
        read(book_of([950, "1.200"] * 12))


def test_groups_go_by_their_spelling_unless_they_are_an_input_too():
    content = text([f"1,{n}" for n in range(1, 13)], separator=";")
    assert len(set(read(content, split_by="a").rows.group)) == 12
    assert read(content, split_by="a", inputs=["a,b"]).rows.x[0, 0] == 1.1


def test_a_doubt_in_a_column_that_is_not_used_stops_nothing():
    assert len(read("a;b;y\n" + "".join(f"1.200;{n % 5};{n}\n" for n in range(12)), drop=["a"]).rows) == 12


def test_a_fraction_among_percentages_is_asked_about():
    with pytest.raises(InputError, match=r"Row 4.*'0.15' stands among percentages"):
        read(text(["5%", "10%", "0.15"]))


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
    dataset = read(heading + "\n" + text(B**2, separator=separator).partition("\n")[2])
    assert [column.label for column in (*dataset.inputs, dataset.target)] == ["a [mm]", "b", "y [MPa]"]
    np.testing.assert_array_equal(dataset.rows.y, Y)


def test_a_first_run_that_failed_is_no_row_of_units():
    content = text(B**2).replace("\n", "\nn.d.,,n.d.\n", 1)
    assert [read(content, missing_values=missing).target.unit for missing in ([], ["n.d."])] == ["n.d.", None]


def test_a_sections_title_or_a_known_category_makes_no_row_of_units():
    assert read(text(B**2).replace("\n", "\nBatch A,,\n", 1)).inputs[0].unit is None
    with pytest.raises(InputError, match="Row 2, column 'y': 'failed'"):
        read(text(["p", "q"]).replace("\n", "\np,,failed\n", 1))


@pytest.mark.parametrize(
    ("comment", "separator"),
    [("# columns: a,b,y", ","), ("# x,z,y", ","), ("# Results of y by a and b", " ")],
)
def test_a_comment_that_names_the_target_is_no_header(comment, separator):
    dataset = read(f"{comment}\n{text(B**2, separator=separator)}")
    assert [column.label for column in dataset.inputs] == ["a", "b"]


def test_a_name_may_start_with_the_sign_of_a_comment():
    content = text(B**2, "# cycles")
    assert read(content, target="# cycles").target.name == "# cycles"
    assert [column.name for column in read(content, drop=["# cycles"]).inputs] == ["b"]


def test_compressed_files_and_joined_files_are_read():
    assert len(read(bz2.compress(2 * text(B**2).encode("utf-8-sig")), "runs.csv.bz2").rows) == 48
    with pytest.raises(InputError, match=r"runs.csv.gz: Cannot read"):
        read(text(B), "runs.csv.gz")


def test_an_encoding_is_named_or_else_the_guess_is():
    content = text(["鉄", "銅"], "材料").encode("shift_jis")
    assert "--encoding" in said(read(content))
    assert read(content, encoding="shift_jis").inputs[0].levels == ("鉄", "銅")
    for encoding, cause in (
        ("utf-8", "not text in utf-8"),
        ("klingon", "Unknown encoding"),
        ("zip", "Unknown"),
    ):
        with pytest.raises(InputError, match=cause):
            read(content, encoding=encoding)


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
    assert (dataset.inputs[0].unit, list(dataset.rows.x[:, 0])) == ("h", [1.5 * n for n in range(24)])


@pytest.mark.parametrize("others", [[2.5, 3, 4], ["p", "q", "r"]])
def test_a_spreadsheets_error_is_named(others):
    dataset = read(book_of(["#REF!", *others] * 6))
    assert "'a' has the spreadsheet error #REF! in rows 2, 6" in said(dataset)
    assert np.isnan(dataset.rows.x[:, 0]).sum() == 6


def test_a_workbook_past_the_limit_is_refused_unread(monkeypatch):
    monkeypatch.setattr("nanova.io.limits._MAX_WORKBOOK_BYTES", 1000)
    with pytest.raises(InputError, match=r"unpacks to.*as CSV"):
        read(book_of(B))


def test_units_reach_the_figures_and_are_held_to_in_predictions(nanova):
    Path("runs.csv").write_text(text(["0%", "5%", "10%", "20%"]).replace("\n", "\n,kg,MPa\n", 1))
    assert nanova("fit", "runs.csv", *QUICK)[0] == 0
    assert set(pd.read_csv("run/figures/main_effects.csv").label) == {"a [%]", "b [kg]"}
    assert "What drives y [MPa]" in Path("run/report.html").read_text()

    def predict(content):
        Path("new.csv").write_text(content)
        return nanova("predict", "run", "new.csv")

    assert predict("a,b\n15%,3 kg\n")[:2] == predict("a,b\n15,3\n")[:2]
    assert "unseen" not in predict("a,b\n15%,3\n")[1]
    assert "multiply them by 100" in predict("a,b\n0.15,3\n")[2]
    assert "'3 lb' is not a number in kg" in predict("a,b\n15,3 lb\n")[2]
    assert "'b' is in lb, and the fitted one in kg" in predict("a,b\n%,lb\n15,3\n")[2]


def test_every_command_takes_the_flags_and_standard_input(nanova, monkeypatch):
    rows = (f"{['950', '1.200', '2.500', '不明'][n % 4]};{n % 7};{n}\n" for n in range(24))
    Path("runs.csv").write_bytes(content := f"温度;b;y\n{''.join(rows)}".encode("shift_jis"))
    flags = ("--decimal", ",", "--encoding", "shift_jis", "--missing-value", "不明")

    def piped(*command):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        return nanova(*command)

    assert piped("fit", "-", *QUICK, *flags, "--test", "runs.csv")[0] == 0
    status, out, _ = piped("predict", "run", "-", *flags)
    expected = load("run/model.nanova").predict({"温度": [950, 1200, 2500, None], "b": range(4)})
    assert (status, list(pd.read_csv(io.StringIO(out)).prediction[:4])) == (0, pytest.approx(expected))
    status, out, err = nanova("predict", "run", "runs.csv", *flags[2:])
    assert (status, out, "--decimal" in err) == (2, "", True)
    experiment = ("dataset=file", "dataset.path=runs.csv", "dataset.target=y", "model=product", *QUICK[2:4])
    assert "温度" in nanova("train", *experiment, *flags)[1]


def test_predict_copies_columns_as_they_are_and_warns_once_of_absent_ones(nanova):
    pd.DataFrame({"a": B, "b": B[::-1] ** 2, "c": np.sin(B * 9), "y": Y}).to_csv("runs.csv", index=False)
    assert nanova("fit", "runs.csv", *QUICK)[0] == 0
    Path("new.csv").write_text("id,flags,a\n007,=1+1,2.50\n12345678901234567890,,-1e-3\n")
    status, out, err = nanova("predict", "run", "new.csv", "--keep", "ID,a", "--keep", "flags")
    copied = pd.read_csv(io.StringIO(out), dtype=str, keep_default_na=False).iloc[:, :3].to_dict("list")
    assert copied == {
        "id": ["007", "12345678901234567890"],
        "a": ["2.50", "-1e-3"],
        "input_flags": ["'=1+1", ""],
    }
    assert (status, err.count("There is no column"), "'b' or 'c'" in err) == (0, 1, True)
    assert "Unknown column 'di'" in nanova("predict", "run", "new.csv", "--keep", "di")[2]
