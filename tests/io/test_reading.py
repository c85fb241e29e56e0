"""Forms in which people and programs save a table give the clean table's rows, or else a message."""

import bz2
from pathlib import Path

import numpy as np
import pytest
from table_files import (
    CLEAN,
    CLEAN_CSV,
    FORMS,
    STRENGTH,
    B,
    as_r_writes,
    cluttered_workbook,
    csv_text,
    read,
    read_strengths,
    strengths,
    to_csv,
    with_notes,
    zipped,
)

from nanova import NeuralANOVA
from nanova.base.errors import InputError


@pytest.fixture
def table():
    return strengths()


def aligned(table):
    rows = [list(table), *table.to_numpy()]
    return "\n".join("".join(f"{cell!s:>18}" for cell in row) for row in rows)


def with_thousands(table):
    water = table["Water (kg/m³)"].map(lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")))
    return to_csv(table.assign(**{"Water (kg/m³)": water}), sep=";", decimal=",")


SAVED = {
    "semicolons.csv": lambda table: to_csv(table, sep=";"),
    "tabs.txt": lambda table: to_csv(table, sep="\t"),
    "decimal commas.csv": lambda table: to_csv(table, sep=";", decimal=","),
    "quoted decimal commas.csv": lambda table: to_csv(table, decimal=","),
    "thousands.csv": with_thousands,
    "aligned.dat": aligned,
    "spaced.dat": lambda table: to_csv(table, sep=" "),
    "commented.dat": lambda table: "# Runs of May\n# " + to_csv(table, sep=" ") + "# The end\n",
    "bom.csv": lambda table: to_csv(table, lineterminator="\r\n").encode("utf-8-sig"),
    "windows.csv": lambda table: to_csv(table, sep=";", lineterminator="\r\n").encode("cp1252"),
    "unicode.txt": lambda table: to_csv(table, sep="\t").encode("utf-16"),
    "titles.csv": lambda table: f"{STRENGTH},,,,\nTarget,{STRENGTH}\n\n,,,,\n" + to_csv(table),
    "wide title.csv": lambda table: f"Study of,{STRENGTH},by,the,test,lab\n" + to_csv(table),
    "blank rows.csv": lambda table: to_csv(table).replace("\n", "\n\n,,,,\n  \n", 7),
    "trailing separator.csv": lambda table: to_csv(table).replace("\n", ",\n"),
    "trailing separator below the header.csv": lambda table: (
        to_csv(table).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "spaces.csv": lambda table: to_csv(table.rename(columns=lambda name: f" {name} ")),
    "with its index.csv": lambda table: table.to_csv(),
    "runs (final).XLSX": cluttered_workbook,
    "runs.parquet": lambda table: table.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_table_equals_the_clean_one(name, table):
    dataset = read_strengths(SAVED[name](table), name, target="strength (mpa) ")
    assert [column.name for column in (*dataset.inputs, dataset.target)] == list(table)
    assert [column.levels for column in dataset.inputs] == [(), (), ("NA", "a;b", "crème"), ("false", "true")]
    mix = table.Mix.map({"NA": 0, "a;b": 1, "crème": 2})
    np.testing.assert_array_equal(np.c_[dataset.rows.x, dataset.rows.y], table.assign(Mix=mix).astype(float))


@pytest.mark.parametrize("name", ["runs.xlsx", "runs.parquet"])
def test_a_damaged_file_is_named(name, table):
    with pytest.raises(InputError, match=f"{name}.*damaged"):
        read_strengths(cluttered_workbook(table)[:900], name)


@pytest.mark.parametrize("name", [*FORMS, "sum.csv"])
def test_a_form_gives_the_clean_rows(name):
    dataset, clean = read(FORMS.get(name, f"{CLEAN_CSV},,,{CLEAN.y.sum():.2f}\n"), name), read(CLEAN_CSV)
    assert dataset.inputs == clean.inputs
    np.testing.assert_array_equal(np.c_[dataset.rows.x, dataset.rows.y], np.c_[clean.rows.x, clean.rows.y])


@pytest.mark.filterwarnings("ignore:.*rows are few for", "ignore:.*nothing to explain")
def test_predict_and_check_read_the_forms_alike(nanova):
    fit = NeuralANOVA(fit_order=1, options={"optimizer": "kernel"}).fit(CLEAN.drop(columns="y"), CLEAN.y)
    fit.save("model.nanova")
    results = []
    for name, content in {"clean.csv": CLEAN_CSV, **FORMS}.items():
        Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
        results.append([nanova(command, "model.nanova", name)[:2] for command in ("predict", "check")])
    assert len(results[0][0][1].splitlines()) == 31
    assert all(result == results[0] for result in results)


@pytest.mark.parametrize(
    ("content", "name", "cause"),
    [
        (CLEAN.assign(notes="").to_csv(index=False).replace(".", ",", 1), "a.csv", "Row 2 has 6 cells"),
        (CLEAN_CSV.replace("\n", "\nSecond batch\n", 2), "a.csv", "Row 2 has 1 cells"),
        (CLEAN_CSV.replace("heat", "heat, in K"), "a.csv", "Row 2 has 4 cells"),
        (with_notes("redo", "redo") + "50,brass,3\n", "a.csv", "Row 32 has 3 cells"),
        (
            as_r_writes(CLEAN.assign(notes=np.nan), ",", [f"r{n}" for n in range(30)]),
            "a.csv",
            "is a row name",
        ),
        (CLEAN_CSV.replace(",", ";") + "50.5,0.5,brass,3\n", "a.csv", "Row 32 has 1 cells"),
        (zipped(**{"a.csv": CLEAN_CSV, "b.csv": CLEAN_CSV}), "a.zip", "holds 2 files"),
    ],
)
def test_a_form_that_could_shift_columns_gets_a_message(content, name, cause):
    with pytest.raises(InputError, match=cause):
        read(content, name)


def test_compressed_files_and_joined_files_are_read():
    assert len(read(bz2.compress(2 * csv_text(B**2).encode("utf-8-sig")), "runs.csv.bz2").rows) == 48
    with pytest.raises(InputError, match=r"runs.csv.gz: Cannot read"):
        read(csv_text(B), "runs.csv.gz")
