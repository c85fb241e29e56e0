"""A table that is written in a random dialect is read back, and no file at all crashes the reader."""

import csv
import gzip
import io
from contextlib import suppress
from pathlib import Path

import numpy as np
import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from nanova.base.errors import InputError
from nanova.data.ingest.from_file import FileTable

NAMES = ["Speed", "Tilt, °", "Mix", "Strength (MPa)"]
LEVELS = ["NA", "a;b,c", "crème fraîche", 'say "5"', "two\nlines"]
UNITS = ["rpm", "deg", "", "N/mm²"]
often = settings(max_examples=100, suppress_health_check=[HealthCheck.function_scoped_fixture])


def rows_of(seed):
    rng = np.random.default_rng(seed)
    speed, tilt = rng.integers(500, 5000, 20).astype(float), rng.normal(size=20).round(rng.integers(1, 6))
    tilt[rng.integers(1, 20, 2)] = np.nan
    return list(zip(speed, tilt, LEVELS * 4, rng.uniform(-2000, 2000, 20).round(2), strict=True))


def assert_read_back(name, rows, units):
    dataset = FileTable(path=name, target=NAMES[-1]).load(np.random.default_rng(0))
    columns = (*dataset.inputs, dataset.target)
    assert [column.name for column in columns] == NAMES
    assert [column.unit for column in columns] == [unit if units and unit else None for unit in UNITS]
    assert [level.split() for level in dataset.inputs[2].levels] == [level.split() for level in LEVELS]
    expected = [(speed, tilt, LEVELS.index(mix), y) for speed, tilt, mix, y in rows]
    np.testing.assert_array_equal(np.c_[dataset.rows.x, dataset.rows.y], expected)


def around(rows, extras):
    """The rows, and what people put above and below them."""
    above = [["Trials of May"], [], ["Target", NAMES[-1]]] if "title" in extras else []
    below = [["Mean", 1.5, "", 2.5], ["Std. Dev.", 0.5, "", 0.25]] if "summary" in extras else []
    return [
        *above,
        NAMES,
        *[UNITS] * ("units" in extras),
        *rows[:7],
        *[[]] * ("gap" in extras),
        *rows[7:],
        *below,
    ]


@often
@given(
    seed=st.integers(0, 99),
    separator=st.sampled_from(",;\t| "),
    marks=st.sampled_from([".", ",", ".,", ",.", ", ", ".'", ",\u00a0"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    blank=st.sampled_from(["", "NA", "NaN", "#N/A", "-"]),
    extras=st.sets(
        st.sampled_from(["title", "units", "gap", "summary", "trailing", "comment", "gz", "parts"])
    ),
)
def test_text_in_any_dialect_is_read_back(seed, separator, marks, quoting, ending, encoding, blank, extras):
    def written(cell):
        if isinstance(cell, str):
            return cell.replace("\n", " ") if separator == " " else cell
        text = f"{cell:,}".removesuffix(".0").translate({ord("."): marks[0], ord(","): marks[1:]})
        return blank if np.isnan(cell) else text

    def line(row):
        cells = [*map(written, row), *[""] * bool(row and "trailing" in extras)]
        quoted = csv.QUOTE_ALL if separator == " " and ("" in cells or "\u00a0" in marks) else quoting
        csv.writer(text := io.StringIO(), delimiter=separator, quoting=quoted).writerow(cells)
        return text.getvalue().removesuffix("\r\n")

    lines = list(map(line, around(rows := rows_of(seed), extras)))
    if "comment" in extras:
        lines.insert(-4, "#" + line([1, 2, "NA", 3]))
    content, name = ending.join(lines).encode(encoding), "runs.csv" + ".gz" * ("gz" in extras)
    Path(name).write_bytes(gzip.compress(content) if "gz" in extras else content)
    with pytest.MonkeyPatch.context() as patch:
        if "parts" in extras:
            patch.setattr("nanova.data.parsing.open_table._CHUNK_CELLS", 1)
            patch.setattr("nanova.io.reading.FIRST_ROWS", 6)
        assert_read_back(name, rows, "units" in extras)


@settings(often, max_examples=30)
@given(
    seed=st.integers(0, 99),
    corner=st.tuples(st.integers(1, 9), st.integers(1, 9)),
    stray=st.sampled_from([None, "XFD1", "AMJ1048576", "Z3"]),
    extras=st.sets(st.sampled_from(["title", "units", "gap", "summary", "hidden", "as text"])),
)
def test_a_workbook_in_any_layout_is_read_back(seed, corner, stray, extras):
    book = openpyxl.Workbook()
    book.active.append(NAMES if "hidden" in extras else ["See the next sheet."])
    book.active.append([1, 2, 3, 4])
    book.active.sheet_state = "hidden" if "hidden" in extras else "visible"
    book.active = sheet = book.create_sheet("Runs")
    for n, row in enumerate(around(rows := rows_of(seed), extras)):
        for k, cell in enumerate(row):
            as_text = "as text" in extras and n % 2 and isinstance(cell, float)
            if cell == cell:
                sheet.cell(corner[0] + n, corner[1] + k, f"{cell:.6f}".replace(".", ",") if as_text else cell)
    if stray:
        sheet[stray] = " " if stray == "Z3" else "note"
    book.save("runs.xlsx")
    assert_read_back("runs.xlsx", rows, "units" in extras)


CELLS = [
    "y",
    "a",
    "b",
    "1",
    "2.5",
    "1,200",
    "1.200",
    "5%",
    "$3",
    "",
    "#",
    "# y",
    '"',
    '"x"',
    "Mean",
    "é",
    "inf",
]


@often
@given(
    above=st.lists(st.lists(st.sampled_from([*CELLS, *",;\t| \r"]), max_size=8).map("".join), max_size=5),
    rows=st.lists(st.lists(st.sampled_from(CELLS), min_size=2, max_size=4), max_size=4),
    separator=st.sampled_from([*",;\t| ", "  "]),
    noise=st.binary(max_size=3),
)
def test_any_file_gives_a_dataset_or_a_message(above, rows, separator, noise):
    body = [*rows[:2], *([str(n % 5), str(n * n), "1"] for n in range(12)), *rows[2:]]
    lines = [*above, *map(separator.join, [["a", "y", "b"], *body])]
    Path("runs.csv").write_bytes("\n".join(lines).encode() + noise)
    with suppress(InputError):
        dataset = FileTable(path="runs.csv", target="y").load(np.random.default_rng(0))
        assert np.isfinite(dataset.rows.y).all()
        assert 10 <= len(dataset.rows) <= len(lines)
