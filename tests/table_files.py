"""Small tables that are saved in many ways and read back, and the warnings that reading gives."""

import csv
import io
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import openpyxl
import pandas as pd

from nanova.data.ingest.from_file import FileTable


def read(content, name="runs.csv", target="y", **options):
    """Save text, bytes, a DataFrame or a workbook, and read it as `nanova fit` does."""
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    if isinstance(content, openpyxl.Workbook):
        name = "runs.xlsx"
        content.save(name)
    else:
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return FileTable(path=name, target=target, **options).datasets[0]


def codes(source):
    """The codes of a dataset's or a model's warnings."""
    return {warning.code for warning in source.diagnostics}


def warning_text(source, code):
    """The messages of a dataset's or a model's warnings of one kind."""
    return " ".join(warning.message for warning in source.diagnostics if warning.code == code)


B, Y = np.random.default_rng(0).uniform(1, 9, (2, 24)).round(2)


def csv_text(column, name="a", separator=","):
    """A table whose first column repeats these cells."""
    rows = [(name, "b", "y"), *zip(np.resize(np.array(column, object), 24), B, Y, strict=True)]
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def book_of(column):
    """A workbook whose first column has these cells."""
    book = openpyxl.Workbook()
    for row in [("a", "b", "y"), *zip(column, B, Y, strict=True)]:
        book.active.append(row)
    return book


RNG = np.random.default_rng(0)
CLEAN = pd.DataFrame(
    {
        "heat": RNG.uniform(20, 90, 30).round(1),
        "gap": RNG.choice([-20.0, -5, -0.25, 0, 10], 30),
        "kind": RNG.choice(["brass", "steel"], 30),
        "y": RNG.uniform(1, 9, 30).round(2),
    }
)
CLEAN_CSV = CLEAN.to_csv(index=False)


def as_r_writes(table, separator, names=None):
    named = table.set_axis(names or [str(n + 1) for n in range(len(table))])
    text = named.to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC)
    return text.replace('""', "")


def zipped(**files):
    with ZipFile(buffer := io.BytesIO(), "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def with_notes(*notes):
    lines = zip(CLEAN_CSV.splitlines(), ["note", *notes, *[""] * 30], strict=False)
    return "".join(f"{line},{note}".removesuffix(",") + "\n" for line, note in lines)


FORMS = {
    "r.txt": as_r_writes(CLEAN, " "),
    "r with names.txt": as_r_writes(CLEAN, " ", [f"car {n}" for n in range(30)]),
    "r with empty notes.tsv": as_r_writes(CLEAN.assign(notes=np.nan), "\t"),
    "ragged.csv": with_notes("", "redo"),
    "ragged without a note.csv": with_notes(),
    "footer.csv": CLEAN_CSV + "\nExported on 2026-03-01\nPage one, of one\n",
    "padded footer.csv": CLEAN_CSV + "Source: our own runs,,,\n",
    "runs.zip": zipped(**{"runs.csv": CLEAN_CSV, "__MACOSX/._runs.csv": "x"}),
    "parquet.zip": zipped(**{"runs.parquet": CLEAN.to_parquet()}),
    "brackets.csv": CLEAN.assign(gap=[f"({-gap})" if gap < 0 else gap for gap in CLEAN.gap]).to_csv(
        index=False
    ),
    "brackets and commas.csv": CLEAN.assign(
        gap=[f"({-gap})".replace(".", ",") if gap < 0 else gap for gap in CLEAN.gap]
    ).to_csv(index=False, sep=";", decimal=","),
    "dashes.csv": CLEAN_CSV.replace("\n", "\n-,-,,-\n", 1),
}
STRENGTH = "Strength (MPa)"


def strengths():
    """A table with awkward names, a unit, categories and a flag."""
    rng, n = np.random.default_rng(0), 60
    columns = {
        "Water (kg/m³)": rng.uniform(900, 1300, n).round(2),
        "Tilt, °": rng.normal(size=n).round(3),
        "Mix": rng.choice(["NA", "crème", "a;b"], n),
        "Wet": rng.random(n) < 0.5,
        STRENGTH: rng.uniform(10, 50, n).round(4),
    }
    return pd.DataFrame(columns)


def read_strengths(content, name="runs.csv", target=STRENGTH, **options):
    return read(content, name, target, **options)


def to_csv(table, **options):
    return table.to_csv(index=False, **options)


def cluttered_workbook(table):
    """The bytes of a workbook that has the table on its second sheet, below a title."""
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        pd.DataFrame({"Notes": ["See the next sheet."]}).to_excel(writer, sheet_name="About")
        pd.DataFrame([[STRENGTH]]).to_excel(writer, sheet_name="Runs", header=False, index=False)
        table.to_excel(writer, sheet_name="Runs", startrow=3, startcol=1, index=False)
    return buffer.getvalue()


def with_cell(table, row, column, value):
    table = table.astype(object)
    table.loc[row, column] = value
    return table
