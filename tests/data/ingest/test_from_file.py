"""From a user's file to a dataset: the options, the failed runs, and the faults that are refused."""

import numpy as np
import pandas as pd
import pytest
from table_files import CLEAN, STRENGTH, read, read_strengths, strengths, to_csv, warning_text, with_cell

from nanova.base.errors import InputError


@pytest.fixture
def table():
    return strengths()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda table: "", "is empty"),
        (lambda table: table[:0], "no rows under the header"),
        (lambda table: to_csv(table.iloc[:, :2], header=False), "no header"),
        (lambda table: table.to_parquet(), "not text"),
        (lambda table: table[:9], "9 sample row.*at least 10"),
        (lambda table: table.rename(columns={STRENGTH: "Strenght (MPa)"}), "Did you mean 'Strenght"),
        (lambda table: table.rename(columns={"Wet": "Mix"}), "2 columns are called 'Mix'"),
        (lambda table: table.rename(columns={"Wet": STRENGTH}), "2 columns are called 'Strength"),
        (lambda table: with_cell(table, 5, "Tilt, °", "oops"), "Row 7, column 'Tilt, °': 'oops'"),
        (
            lambda table: with_cell(table, slice(0, 40), "Tilt, °", "failed"),
            "Row 2, column 'Tilt, °': 'failed'",
        ),
        (lambda table: with_cell(table, slice(0, 40), "Tilt, °", "<0.1"), "Row 2.*'<0.1'"),
        (lambda table: with_cell(table, 5, "Tilt, °", "10³"), "Row 7.*'10³'"),
        (lambda table: with_cell(table, 5, "Tilt, °", "inf"), "Row 7.*infinite"),
        (lambda table: with_cell(table, 5, STRENGTH, "crashed"), "Row 7, column 'Strength.*'crashed'"),
        (
            lambda table: table.assign(Wet=table[STRENGTH].astype(str) + [" mm", " in"] * 30),
            "column 'Wet'.* mm' is not a number",
        ),
        (lambda table: table.assign(**{STRENGTH: 3}), "target.*is constant"),
        (lambda table: table.assign(**{STRENGTH: table.Mix}), "holds text.*regression"),
        (lambda table: table[[STRENGTH]].assign(x=1), "No input varies"),
        (lambda table: to_csv(table) + '1,2,NA,True,"3\n1,2,NA,True,3\n', "Row 62 has an unclosed quote"),
        (lambda table: to_csv(table) + "1,2\n", "Row 62 has 2 cells"),
        (lambda table: to_csv(table) + "1,2,NA,True,3,5\n", "Row 62 has 6 cells"),
        (lambda table: f"x;{STRENGTH}\n" + "1,234;5\n2,345;6\n" * 9, "'1,234' could have a decimal comma"),
    ],
)
def test_a_faulty_table_is_named_with_the_cause(change, cause, table):
    with pytest.raises(InputError, match=f"runs.csv.*{cause}"):
        read_strengths(change(table))


def test_failed_runs_are_left_out_and_empty_cells_keep_their_rows(table):
    table.loc[[3, 8], STRENGTH], table.loc[10:19, ["Tilt, °", "Mix"]] = (np.nan, np.inf), np.nan
    dataset = read_strengths(table)
    assert len(dataset.rows) == 58
    assert np.isnan(dataset.rows.x).sum() == 20
    assert "2 of 60 rows are left out" in warning_text(dataset, "missing_targets")
    assert "rows 5, 10" in warning_text(dataset, "missing_targets")
    assert "20 input cells are empty" in warning_text(dataset, "empty_cells")


def test_options_choose_columns_and_declare_what_they_hold(table):
    dataset = read_strengths(
        table.assign(Line=np.arange(60) % 3, Noise=1.5),
        drop=["noise,wet"],
        categorical=["Line"],
        distributions=["Tilt, °=normal(0, 1)", "Water (kg/m³)=log-uniform(900, 1300)"],
        groups=["plant=Line,Mix"],
    )
    water, tilt, _, line = dataset.inputs
    assert line.levels == ("0", "1", "2")
    assert dataset.input_groups == {"plant": (2, 3)}
    assert tilt.distribution.cdf(1.0) == pytest.approx(0.8413447)
    assert water.distribution.icdf(0.5) == pytest.approx(np.sqrt(900 * 1300))


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"drop": ["Wett"]}, "Did you mean 'Wet'"),
        ({"inputs": [STRENGTH]}, "it is the target"),
        ({"distributions": ["Mix=uniform(0, 1)"]}, "categorical"),
        ({"distributions": ["Tilt, °=normal(0, -1)"]}, "impossible parameters"),
        ({"distributions": ["Tilt, °=normal(0)"]}, r"Write normal\(mean, sd\)"),
        ({"groups": ["Mix"]}, "Write NAME="),
    ],
)
def test_a_faulty_option_is_named(options, cause, table):
    with pytest.raises(InputError, match=cause):
        read_strengths(table, **options)


def test_a_file_can_hold_a_curve_of_the_most_samples():
    curve = pd.DataFrame(np.outer(CLEAN.y, np.linspace(1, 2, 2000)).round(3)).add_prefix("s")
    dataset = read(CLEAN.drop(columns="y").join(curve).to_csv(index=False), target="s*", curve=True)
    assert dataset.curve.values.shape == (30, 2000)
