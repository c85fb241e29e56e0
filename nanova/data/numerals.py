"""Numbers with decimal commas or thousands separators, rewritten as a program would write them."""

import re

import pandas as pd

from nanova.errors import DataError


def _pattern(point: str, thousands: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+"
    return rf"[-+]?(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]+|[dD][-+][0-9]+)?"


_POINT, _COMMA = _pattern(".", ","), _pattern(",", ".")
_EITHER = re.compile(f"{_POINT}|{_COMMA}")


def is_numeral(cell: str) -> bool:
    return bool(_EITHER.fullmatch(cell))


def with_decimal_points(table: pd.DataFrame) -> pd.DataFrame:
    """1,234 is read by the other cells of its column, or else of the table. All cells become text."""
    columns = [column for _, column in table.items()]
    texts = [_tidied(column) for column in columns]
    points, commas = ([text.str.fullmatch(pattern) for text in texts] for pattern in (_POINT, _COMMA))
    leanings = [int(point.sum() - comma.sum()) for point, comma in zip(points, commas, strict=True)]
    rewritten = []
    for column, text, point, comma, own in zip(columns, texts, points, commas, leanings, strict=True):
        leaning = own or sum(leanings)
        if not leaning and (doubtful := text[point & comma & text.str.contains(",")]).size:
            raise DataError(
                f"Row {doubtful.index[0]}, column {column.name!r}: {doubtful.iloc[0]!r} could have a "
                "decimal comma or a thousands separator. Save the table with decimal points and no "
                "thousands separators."
            )
        numerals, thousands = (text[comma], ".") if leaning < 0 else (text[point], ",")
        plain = numerals.str.replace(f"[{thousands} ']", "", regex=True).str.replace(",", ".")
        rewritten.append(
            plain.str.replace("[dD]", "e", regex=True).reindex(column.index).fillna(column.astype("str"))
        )
    return pd.concat(rewritten, axis=1)


def _tidied(column: pd.Series) -> pd.Series:
    """The cells that are text, with plain spaces, digits and minus signs."""
    text = column.where([isinstance(cell, str) for cell in column]).astype("str")
    return text.str.normalize("NFKC").str.replace("−", "-")
