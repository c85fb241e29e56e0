"""Points and commas that may be decimal marks or group thousands."""

import pytest
from table_files import (
    book_of,
    csv_text,
    read,
    read_strengths,
    strengths,
    warning_text,
)

from nanova.base.errors import InputError


@pytest.fixture
def table():
    return strengths()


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
    assert "'1.200' is read as 1.200, because the other columns" in warning_text(
        read(content, drop=["v"]), "guessed_decimal_mark"
    )
    with pytest.raises(InputError, match="--decimal"):
        read(book_of([950, "1.200"] * 12))


def test_groups_go_by_their_spelling_unless_they_are_an_input_too():
    content = csv_text([f"1,{n}" for n in range(1, 13)], separator=";")
    assert len(set(read(content, split_by="a").rows.group)) == 12
    assert read(content, split_by="a", inputs=["a,b"]).rows.x[0, 0] == 1.1


def test_an_ambiguous_number_in_a_column_that_is_not_used_stops_nothing():
    assert len(read("a;b;y\n" + "".join(f"1.200;{n % 5};{n}\n" for n in range(12)), drop=["a"]).rows) == 12


def test_a_guessed_decimal_mark_gets_a_notice(table):
    dataset = read_strengths(table.assign(Load=[f"{n % 9 + 1},250" for n in range(60)]))
    assert dataset.rows.x[0, -1] == 1250
    assert "'Load'" in warning_text(dataset, "guessed_decimal_mark")
