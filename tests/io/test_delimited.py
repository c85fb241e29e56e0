"""Comments and encodings in delimited text."""

import pytest
from table_files import (
    STRENGTH,
    csv_text,
    read,
    read_strengths,
    warning_text,
)

from nanova.base.errors import InputError


@pytest.mark.parametrize("row", ["#25,3,40", "# 25,3,40", " #25,3,40", "//25,3,40", "%25,3,40"])
def test_a_row_that_is_commented_out_is_passed_over_and_counted(row):
    dataset = read(csv_text(range(1, 25), "Run") + f"{row}\n{row}\n# The end\n")
    assert len(dataset.rows) == 24
    assert "2 row(s) are passed over" in warning_text(dataset, "comment_rows")


def test_a_quoted_sign_and_a_spreadsheets_error_start_no_comment():
    dataset = read(csv_text(['"#4"', "M6", "#N/A"]))
    assert len(dataset.rows) == 24
    assert dataset.inputs[0].levels == ("#4", "M6")


def test_an_encoding_is_named_or_else_the_guess_is():
    content = csv_text(["鉄", "銅"], "材料").encode("shift_jis")
    assert "--encoding" in warning_text(read(content), "guessed_encoding")
    assert read(content, encoding="shift_jis").inputs[0].levels == ("鉄", "銅")
    for encoding, cause in (
        ("utf-8", "not text in utf-8"),
        ("klingon", "Unknown encoding"),
        ("zip", "Unknown"),
    ):
        with pytest.raises(InputError, match=cause):
            read(content, encoding=encoding)


def test_a_windows_letter_may_come_late():
    content = f"Mix,{STRENGTH}\n" + "plain,1\n" * 140_000 + "crème,2\n"
    assert read_strengths(content.encode("cp1252")).inputs[0].levels == ("crème", "plain")
