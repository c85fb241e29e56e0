"""Forms in which programs ordinarily save a table give the clean table's rows, or else a message."""

import csv
import io
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd
import pytest

from nanova import NeuralANOVA
from nanova.base.diagnostics import messages
from nanova.base.errors import InputError
from nanova.data.ingest.from_file import FileTable

RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "heat": RNG.uniform(20, 90, 30).round(1),
        "gap": RNG.choice([-20.0, -5, -0.25, 0, 10], 30),
        "kind": RNG.choice(["brass", "steel"], 30),
        "y": RNG.uniform(1, 9, 30).round(2),
    }
)
TEXT = CLEAN.to_csv(index=False)


def read(content, name="runs.csv", target="y", **options):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return FileTable(path=name, target=target, **options).datasets[0]


def as_r_writes(table, separator, names=None):
    named = table.set_axis(names or [str(n + 1) for n in range(len(table))])
    text = named.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    return text.replace('""', "")


def zipped(**members):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def with_notes(*notes):
    lines = zip(TEXT.splitlines(), ["note", *notes, *[""] * 30], strict=False)
    return "".join(f"{line},{note}".removesuffix(",") + "\n" for line, note in lines)


FORMS = {
    "r.txt": as_r_writes(CLEAN, " "),
    "r with names.txt": as_r_writes(CLEAN, " ", [f"car {n}" for n in range(30)]),
    "r with empty notes.tsv": as_r_writes(CLEAN.assign(notes=np.nan), "\t"),
    "ragged.csv": with_notes("", "redo"),
    "ragged without a note.csv": with_notes(),
    "footer.csv": TEXT + "\nExported on 2026-03-01\nPage one, of one\n",
    "padded footer.csv": TEXT + "Source: our own runs,,,\n",
    "runs.zip": zipped(**{"runs.csv": TEXT, "__MACOSX/._runs.csv": "x"}),
    "parquet.zip": zipped(**{"runs.parquet": CLEAN.to_parquet()}),
    "brackets.csv": CLEAN.assign(gap=[f"({-gap})" if gap < 0 else gap for gap in CLEAN.gap]).to_csv(
        index=False
    ),
    "brackets and commas.csv": CLEAN.assign(
        gap=[f"({-gap})".replace(".", ",") if gap < 0 else gap for gap in CLEAN.gap]
    ).to_csv(index=False, sep=";", decimal=","),
    "dashes.csv": TEXT.replace("\n", "\n-,-,,-\n", 1),
}


@pytest.mark.parametrize("name", [*FORMS, "sum.csv"])
def test_a_form_gives_the_clean_rows(name):
    dataset, clean = read(FORMS.get(name, f"{TEXT},,,{CLEAN.y.sum():.2f}\n"), name), read(TEXT)
    assert dataset.inputs == clean.inputs
    np.testing.assert_array_equal(np.c_[dataset.rows.x, dataset.rows.y], np.c_[clean.rows.x, clean.rows.y])


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_predict_and_check_read_the_forms_alike(nanova):
    fit = NeuralANOVA(fit_order=1, options={"optimizer": "kernel"}).fit(CLEAN.drop(columns="y"), CLEAN.y)
    fit.save("model.nanova")
    results = []
    for name, content in {"clean.csv": TEXT, **FORMS}.items():
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        results.append([nanova(command, "model.nanova", name)[:2] for command in ("predict", "check")])
    assert len(results[0][0][1].splitlines()) == 31
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (CLEAN.assign(notes="").to_csv(index=False).replace(".", ",", 1), "a.csv", "Row 2 has 6 cells"),
        (TEXT.replace("\n", "\nSecond batch\n", 2), "a.csv", "Row 2 has 1 cells"),
        (TEXT.replace("heat", "heat, in K"), "a.csv", "Row 2 has 4 cells"),
        (with_notes("redo", "redo") + "50,brass,3\n", "a.csv", "Row 32 has 3 cells"),
        (
            as_r_writes(CLEAN.assign(notes=np.nan), ",", [f"r{n}" for n in range(30)]),
            "a.csv",
            "is a row name",
        ),
        (TEXT.replace(",", ";") + "50.5,0.5,brass,3\n", "a.csv", "Row 32 has 1 cells"),
        (zipped(**{"a.csv": TEXT, "b.csv": TEXT}), "a.zip", "holds 2 files"),
    ],
)
def test_a_form_that_could_shift_columns_gets_a_message(content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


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


DAYS = pd.date_range("2025-11-20 09:30", periods=30, freq="173h")


@pytest.mark.parametrize(
    "spelling", ["%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%m/%d/%y %I:%M %p", "%b %Y", "%Y%m%d"]
)
def test_dates_with_one_reading_are_put_in_order(spelling):
    groups = read(
        CLEAN.assign(when=DAYS.strftime(spelling)).to_csv(index=False), split_time="when"
    ).rows.group
    assert groups[0] < groups[-1]
    assert (np.diff(groups) >= 0).all()


@pytest.mark.parametrize("spelling", ["%b-%y", "%m.%Y", "%y-%m-%d", "%d%m%Y", "%y/%m/%d", "%m.%y"])
def test_dates_with_two_readings_need_their_format(spelling):
    content = CLEAN.assign(when=DAYS.strftime(spelling)).to_csv(index=False)
    with pytest.raises(InputError, match=f"--time-format '{spelling}'"):
        read(content, split_time="when")
    groups = read(content, split_time="when", time_format=spelling).rows.group
    assert groups[0] < groups[-1]
    assert (np.diff(groups) >= 0).all()
    with pytest.raises(InputError, match=r"Row 2.*does not have the format %H:%M"):
        read(content, split_time="when", time_format="%H:%M")


@pytest.mark.parametrize("spelling", ["%H:%M", "%H:%M:%S"])
def test_times_that_start_anew_are_refused(spelling):
    with pytest.raises(InputError, match="has no year"):
        read(CLEAN.assign(when=DAYS.strftime(spelling)).to_csv(index=False), split_time="when")


def test_a_copy_among_rounded_measurements_is_still_named():
    rows = pd.DataFrame(np.random.default_rng(1).normal(size=(300, 3)).round(2), columns=["a", "b", "y"])
    assert "'c' looks like a copy" in " ".join(
        messages(read(rows.assign(c=rows.y).to_csv(index=False)).diagnostics)
    )


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize(
    "content", [FORMS["r.txt"], as_r_writes(CLEAN, "\t"), CLEAN.to_string(index=False, col_space=9) + "\n"]
)
def test_suggested_runs_can_be_appended_to_a_table_with_spaces_or_row_names(content, nanova):
    Path("runs.txt").write_text(content)
    nanova("fit", "runs.txt", "--target", "y", "optimizer=kernel", "--no-tracking", "--out", "run")
    Path("next.txt").write_text(runs := nanova("suggest", "run", "-n", "3")[1])
    Path("runs.txt").write_text(content + runs)
    alone, appended = (nanova("predict", "run", name)[1].splitlines() for name in ("next.txt", "runs.txt"))
    assert len(appended) == 1 + 33
    assert [line[:8] for line in alone[1:]] == [line[:8] for line in appended[-3:]]
    assert "missing" not in "".join(alone)


def test_a_swept_input_is_no_copy_of_the_target_and_loses_the_sign_of_a_comment():
    sweep = pd.MultiIndex.from_product([range(50, 450, 50), [0.5, 0.6, 0.7]]).to_frame(index=False)
    content = sweep.assign(y=sweep[0] / 4 + sweep[1] / 10).to_csv(index=False, header=False)
    dataset = read("% f (Hz),gap,y\n" + content)
    assert dataset.inputs[0].name == "f (Hz)"
    assert "copy" not in " ".join(messages(dataset.diagnostics))
    assert read("% Model,coil\n% f,gap,y\n" + content).inputs[0].name == "f"
    assert read("% fat,gap,y\n" + content).inputs[0].name == "% fat"


@pytest.mark.parametrize(
    ("name", "is_input"), [("time", True), ("Zeit (s)", True), ("Run", False), ("Probe", False)]
)
def test_a_quantity_that_counts_up_is_an_input(name, is_input):
    dataset = read(CLEAN.assign(**{name: range(30)}).to_csv(index=False))
    assert (name in [column.name for column in dataset.inputs]) == is_input


def test_hidden_rows_and_a_merged_target_get_a_notice():
    book = openpyxl.Workbook()
    sheet = book.create_sheet("Runs")
    for row in [list(CLEAN), *CLEAN.to_numpy().tolist()]:
        sheet.append(row)
    sheet.row_dimensions[5].hidden = sheet.row_dimensions[9].hidden = True
    sheet.merge_cells("D2:D4")
    book.save(buffer := io.BytesIO())
    notices = " ".join(messages(read(buffer.getvalue(), "runs.xlsx").diagnostics))
    assert "2 row(s) are hidden or filtered out, the first being row 5" in notices
    assert "'y' has merged cells" in notices


def test_a_file_can_hold_a_curve_of_the_most_samples():
    curve = pd.DataFrame(np.outer(CLEAN.y, np.linspace(1, 2, 2000)).round(3)).add_prefix("s")
    dataset = read(CLEAN.drop(columns="y").join(curve).to_csv(index=False), target="s*", curve=True)
    assert dataset.curve.values.shape == (30, 2000)
