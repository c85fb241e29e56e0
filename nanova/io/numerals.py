"""Numbers with decimal commas or thousands separators, rewritten as a program would write them."""

import re

import numpy as np
import pandas as pd


def _pattern(point: str, thousands: str) -> str:
    whole = rf"[0-9]+|[1-9][0-9]{{0,2}}(?:[{thousands} '][0-9]{{3}})+"
    return rf"[-+]?(?:(?:{whole})(?:[{point}][0-9]*)?|[{point}][0-9]+)(?:[eE][-+]?[0-9]+|[dD][-+][0-9]+)?"


_POINT, _COMMA = _pattern(".", ","), _pattern(",", ".")
_EITHER = re.compile(f"{_POINT}|{_COMMA}")


def is_numeral(cell: object) -> bool:
    return bool(_EITHER.fullmatch(cell)) if isinstance(cell, str) else isinstance(cell, int | float)


def with_decimal_points(table: pd.DataFrame) -> tuple[pd.DataFrame, dict[str, str]]:
    """All cells as text, and by column a notice of what had to be guessed.

    1,234 is read like the other cells of its column, or else like all the other columns. If those do not
    agree, it stays as it is.
    """
    cells = pd.Series(table.to_numpy(object).ravel(), dtype=object)
    text = cells.where([isinstance(cell, str) for cell in cells]).astype("str")
    text = text.mask(text.str.contains("[²³¹¼-¾⁰-₉]")).str.normalize("NFKC").str.replace("−", "-")
    point, comma, marked = (
        found.to_numpy(bool).reshape(table.shape)
        for found in (text.str.fullmatch(_POINT), text.str.fullmatch(_COMMA), text.str.contains("[.,]"))
    )
    # For each column: 1 if more of its cells can have a decimal point than a comma, and −1 if fewer.
    preference = np.sign(point.sum(axis=0) - comma.sum(axis=0))
    leaning = np.where(
        preference == 0, (preference > 0).any().astype(int) - (preference < 0).any(), preference
    )
    written = cells.astype("str")
    for chosen, thousands in (
        (point & (leaning > 0), ","),
        (comma & (leaning < 0), "."),
        (point & ~marked, ","),
    ):
        plain = text[chosen.ravel()].str.replace(f"[{thousands} ']", "", regex=True).str.replace(",", ".")
        written[chosen.ravel()] = plain.str.replace("[dD]", "e", regex=True)
    result = pd.DataFrame(
        written.to_numpy(object).reshape(table.shape), table.index, table.columns, dtype="str"
    )
    guesses = {}
    for k in np.flatnonzero((preference == 0) & (leaning != 0)):
        for row in np.flatnonzero(point[:, k] & comma[:, k] & marked[:, k])[:1]:
            if "." not in (number := result.iat[row, k]):
                guesses[table.columns[k]] = (
                    f"In {table.columns[k]!r}, {table.iat[row, k]!r} is read as {number}, because the other "
                    f"columns have decimal {'points' if leaning[k] > 0 else 'commas'}."
                )
    return result, guesses
