"""Tables as people save them, and data as it really is: from a file to a dataset."""

import io
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from nanova.base.diagnostics import messages
from nanova.base.errors import InputError
from nanova.data.ingest.from_file import FileTable
from nanova.io import limits

TARGET = "Strength (MPa)"


@pytest.fixture
def table():
    rng, n = np.random.default_rng(0), 60
    columns = {
        "Water (kg/m³)": rng.uniform(900, 1300, n).round(2),
        "Tilt, °": rng.normal(size=n).round(3),
        "Mix": rng.choice(["NA", "crème", "a;b"], n),
        "Wet": rng.random(n) < 0.5,
        TARGET: rng.uniform(10, 50, n).round(4),
    }
    return pd.DataFrame(columns)


def load(content, name="runs.csv", target=TARGET, **options):
    if isinstance(content, pd.DataFrame):
        content = content.to_csv(index=False)
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return FileTable(path=name, target=target, **options).load(np.random.default_rng(0))


def csv(table, **options):
    return table.to_csv(index=False, **options)


def workbook(table):
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        pd.DataFrame({"Notes": ["See the next sheet."]}).to_excel(writer, sheet_name="About")
        pd.DataFrame([[TARGET]]).to_excel(writer, sheet_name="Runs", header=False, index=False)
        table.to_excel(writer, sheet_name="Runs", startrow=3, startcol=1, index=False)
    return buffer.getvalue()


def aligned(table):
    rows = [list(table), *table.to_numpy()]
    return "\n".join("".join(f"{cell!s:>18}" for cell in row) for row in rows)


def with_thousands(table):
    water = table["Water (kg/m³)"].map(lambda value: f"{value:,.2f}".translate(str.maketrans(",.", ".,")))
    return csv(table.assign(**{"Water (kg/m³)": water}), sep=";", decimal=",")


SAVED = {
    "semicolons.csv": lambda table: csv(table, sep=";"),
    "tabs.txt": lambda table: csv(table, sep="\t"),
    "decimal commas.csv": lambda table: csv(table, sep=";", decimal=","),
    "quoted decimal commas.csv": lambda table: csv(table, decimal=","),
    "thousands.csv": with_thousands,
    "aligned.dat": aligned,
    "spaced.dat": lambda table: csv(table, sep=" "),
    "commented.dat": lambda table: "# Runs of May\n# " + csv(table, sep=" ") + "# The end\n",
    "bom.csv": lambda table: csv(table, lineterminator="\r\n").encode("utf-8-sig"),
    "windows.csv": lambda table: csv(table, sep=";", lineterminator="\r\n").encode("cp1252"),
    "unicode.txt": lambda table: csv(table, sep="\t").encode("utf-16"),
    "titles.csv": lambda table: f"{TARGET},,,,\nTarget,{TARGET}\n\n,,,,\n" + csv(table),
    "wide title.csv": lambda table: f"Study of,{TARGET},by,the,test,lab\n" + csv(table),
    "blank rows.csv": lambda table: csv(table).replace("\n", "\n\n,,,,\n  \n", 7),
    "trailing separator.csv": lambda table: csv(table).replace("\n", ",\n"),
    "trailing separator below the header.csv": lambda table: (
        csv(table).replace("\n", ",\n").replace(",\n", "\n", 1)
    ),
    "spaces.csv": lambda table: csv(table.rename(columns=lambda name: f" {name} ")),
    "with its index.csv": lambda table: table.to_csv(),
    "runs (final).XLSX": workbook,
    "runs.parquet": lambda table: table.to_parquet(),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_saved_table_equals_the_clean_one(name, table):
    dataset = load(SAVED[name](table), name, target="strength (mpa) ")
    assert [column.name for column in (*dataset.inputs, dataset.target)] == list(table)
    assert [column.levels for column in dataset.inputs] == [(), (), ("NA", "a;b", "crème"), ("false", "true")]
    mix = table.Mix.map({"NA": 0, "a;b": 1, "crème": 2})
    np.testing.assert_array_equal(np.c_[dataset.rows.x, dataset.rows.y], table.assign(Mix=mix).astype(float))


def with_cell(table, row, column, value):
    table = table.astype(object)
    table.loc[row, column] = value
    return table


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: "", "is empty"),
        (lambda table: table[:0], "no rows under the header"),
        (lambda table: csv(table.iloc[:, :2], header=False), "no header"),
        (lambda table: table.to_parquet(), "not text"),
        (lambda table: table[:9], "9 sample row.*at least 10"),
        (lambda table: table.rename(columns={TARGET: "Strenght (MPa)"}), "Did you mean 'Strenght"),
        (lambda table: table.rename(columns={"Wet": "Mix"}), "2 columns are called 'Mix'"),
        (lambda table: table.rename(columns={"Wet": TARGET}), "2 columns are called 'Strength"),
        (lambda table: with_cell(table, 5, "Tilt, °", "oops"), "Row 7, column 'Tilt, °': 'oops'"),
        (
            lambda table: with_cell(table, slice(0, 40), "Tilt, °", "failed"),
            "Row 2, column 'Tilt, °': 'failed'",
        ),
        (lambda table: with_cell(table, slice(0, 40), "Tilt, °", "<0.1"), "Row 2.*'<0.1'"),
        (lambda table: with_cell(table, 5, "Tilt, °", "10³"), "Row 7.*'10³'"),
        (lambda table: with_cell(table, 5, "Tilt, °", "inf"), "Row 7.*infinite"),
        (lambda table: with_cell(table, 5, TARGET, "crashed"), "Row 7, column 'Strength.*'crashed'"),
        (
            lambda table: table.assign(Wet=table[TARGET].astype(str) + [" mm", " in"] * 30),
            "column 'Wet'.* mm' is not a number",
        ),
        (lambda table: table.assign(**{TARGET: 3}), "target.*is constant"),
        (lambda table: table.assign(**{TARGET: table.Mix}), "holds text.*regression"),
        (lambda table: table[[TARGET]].assign(x=1), "No input varies"),
        (lambda table: csv(table) + '1,2,NA,True,"3\n1,2,NA,True,3\n', "Row 62 has an unclosed quote"),
        (lambda table: csv(table) + "1,2\n", "Row 62 has 2 cells"),
        (lambda table: csv(table) + "1,2,NA,True,3,5\n", "Row 62 has 6 cells"),
        (lambda table: f"x;{TARGET}\n" + "1,234;5\n2,345;6\n" * 9, "'1,234' could have a decimal comma"),
    ],
)
def test_a_faulty_table_is_named_with_the_cause(change, cause, table):
    with pytest.raises(InputError, match=f"runs.csv.*{cause}"):
        load(change(table))


@pytest.mark.parametrize("name", ["runs.xlsx", "runs.parquet"])
def test_a_damaged_file_is_named(name, table):
    with pytest.raises(InputError, match=f"{name}.*damaged"):
        load(workbook(table)[:900], name)


def test_failed_runs_are_left_out_and_empty_cells_keep_their_rows(table):
    table.loc[[3, 8], TARGET], table.loc[10:19, ["Tilt, °", "Mix"]] = (np.nan, np.inf), np.nan
    dataset = load(table)
    assert (len(dataset.rows), np.isnan(dataset.rows.x).sum()) == (58, 20)
    assert "2 of 60 rows are left out" in dataset.diagnostics[0].message
    assert "rows 5, 10" in dataset.diagnostics[0].message
    assert "20 input cells are empty" in dataset.diagnostics[1].message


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
    for content, name in ((csv(table), "runs.csv"), (workbook(table), "runs.xlsx")):
        dataset = load(content, name)
        assert [column.name for column in dataset.inputs] == [*table.columns[:4], "Cycles"]
        assert [notice.split("'")[1] for notice in messages(dataset.diagnostics)] == list(labels)
    assert [column.name for column in load(table, inputs=["Versuch,sample_id"]).inputs] == list(labels)[:2]


def test_notices_name_an_outlier_a_constant_a_sum_and_few_rows(table):
    table = with_cell(table[:40].assign(Wet=1), [4, 9], TARGET, 5000)
    table.loc[40], table.loc[41] = ["Total", 1, "", "", 2], ["Max", 1, "", "", 2]
    notices = " ".join(messages(load(table).diagnostics))
    for expected in (
        "rows 6, 11",
        "'Wet' is constant",
        "Row 42 is left",
        "Row 43 is left",
        "40 rows are few",
    ):
        assert expected in notices


def test_a_windows_letter_may_come_late():
    content = f"Mix,{TARGET}\n" + "plain,1\n" * 140_000 + "crème,2\n"
    assert load(content.encode("cp1252")).inputs[0].levels == ("crème", "plain")


def test_a_guess_gets_a_notice(table):
    dataset = load(table.assign(Load=[f"{n % 9 + 1},250" for n in range(60)]))
    assert (dataset.rows.x[0, -1], "'Load'" in dataset.diagnostics[0].message) == (1250, True)
    with pd.ExcelWriter(buffer := io.BytesIO(), engine="openpyxl") as writer:
        for sheet in ("May", "June"):
            table.to_excel(writer, sheet_name=sheet, index=False)
    assert "'May' is read, and not 'June'" in load(buffer.getvalue(), "runs.xlsx").diagnostics[0].message


@pytest.mark.parametrize("levels", [("# 1", "# 2"), ("6082-T3", "7075-T6")])
def test_a_category_may_look_like_a_comment_or_a_number(levels, table):
    table.insert(0, "Kind", levels * 30)
    dataset = load(table)
    assert (dataset.inputs[0].levels, len(dataset.rows)) == (levels, 60)


def test_options_choose_columns_and_declare_what_they_hold(table):
    dataset = load(
        table.assign(Line=np.arange(60) % 3, Noise=1.5),
        drop=["noise,wet"],
        categorical=["Line"],
        distributions=["Tilt, °=normal(0, 1)", "Water (kg/m³)=log-uniform(900, 1300)"],
        groups=["plant=Line,Mix"],
    )
    water, tilt, _, line = dataset.inputs
    assert (line.levels, dataset.input_groups) == (("0", "1", "2"), {"plant": (2, 3)})
    assert tilt.distribution.cdf(1.0) == pytest.approx(0.8413447)
    assert water.distribution.icdf(0.5) == pytest.approx(np.sqrt(900 * 1300))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drop": ["Wett"]}, "Did you mean 'Wet'"),
        ({"inputs": [TARGET]}, "it is the target"),
        ({"distributions": ["Mix=uniform(0, 1)"]}, "categorical"),
        ({"distributions": ["Tilt, °=normal(0, -1)"]}, "impossible parameters"),
        ({"distributions": ["Tilt, °=normal(0)"]}, r"Write normal\(mean, sd\)"),
        ({"groups": ["Mix"]}, "Write NAME="),
    ],
)
def test_a_faulty_option_is_named(options, cause, table):
    with pytest.raises(InputError, match=cause):
        load(table, **options)


def test_limits_are_refused(table):
    with pytest.raises(InputError, match=r"at least 2,000,001 rows.*limits"):
        load(f"x,{TARGET}\n" + "1,2\n" * 2_000_001)
    with pytest.raises(InputError, match="1,001 inputs"):
        load(
            pd.DataFrame(np.eye(12, limits.MAX_INPUTS + 1) / 2).add_prefix("x").assign(**{TARGET: range(12)})
        )
    with pytest.raises(InputError, match="1,001 categories"):
        load(
            pd.DataFrame({"x": range(limits.MAX_CATEGORIES + 1), TARGET: np.arange(1001) % 7}),
            categorical=["x"],
        )
