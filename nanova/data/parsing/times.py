"""The order of a column of times. It never rests on a guess at their format."""

import re
import warnings
from collections.abc import Iterator
from itertools import product

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from nanova.base.errors import DataError, InputError

NUMBER = "number"  # In place of a format.
# The dates that pandas does not guess, with a space for any separator.
_SHORT_DATES = (
    *("%d %m %y", "%m %d %y", "%y %m %d", "%d %b %y", "%b %d %y", "%y %b %d"),
    *("%m %Y", "%Y %m", "%m %y", "%y %m", "%b %y", "%b %Y", "%B %y", "%y %b"),
    *("%d %m", "%m %d", "%b %d", "%d %b", ""),
)
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
# Dates that pass for numbers: how such a number is written in full, what that looks like, and its formats.
_NUMERIC_DATES = (
    ("{:07.4f}", r"\d\d\.(19|20)\d\d", ["%m.%Y"]),
    ("{:05.2f}", r"\d\d\.[12]\d", ["%m.%y"]),
    ("{:.6g}", r"(19|20)\d\d\.([1-9]|1[12])", ["%Y.%m"]),
    ("{:08.0f}", r"(?!00)\d{8}", ["%d%m%Y", "%m%d%Y", "%Y%m%d"]),
    ("{:06.0f}", r"(?!00)\d{6}", ["%m%Y", "%Y%m", "%d%m%y", "%m%d%y", "%y%m%d"]),
)
_YEARS = (1900, 2100)
_LONGER = 10  # A reading that starts with a year of two digits is dropped if its span is so much longer.


def sort_keys(times: pd.Series, time_format: str | None = None) -> pd.Series:
    """Values that sort as the times do. Without a format, all those that fit must give the same order."""
    if times.dtype.kind in "mM":
        return times
    text = times.astype("str").str.strip()
    numbers = times if types.is_numeric_dtype(times) else pd.to_numeric(text, errors="coerce")
    if time_format:
        readings = {time_format: numbers if time_format == NUMBER else _read(text, time_format)}
    elif numbers.notna().all():
        readings = {NUMBER: numbers, **dict(_dates_in(numbers))}
    elif (iso := _read(text, "ISO8601")).notna().all():
        return iso
    else:
        readings = {"ISO8601": iso, **{one: _read(text, one) for one in _formats_of(text.iloc[0])}}
    whole = _plausible({one: reading for one, reading in readings.items() if reading.notna().all()})
    if not whole:
        unread = text[max(readings.values(), key=pd.Series.count).isna().to_numpy()]
        fault = (
            f"does not have the format {time_format}"
            if time_format
            else "is no number, and no date like the others"
        )
        raise DataError(
            f"Row {unread.index[0]}, column {times.name!r}: {unread.iloc[0]!r} {fault}. Write the times as "
            "in 2026-03-31 14:00, or give their format, as in --time-format '%d.%m.%Y %H:%M'."
        )
    (first, reading), *others = whole.items()
    if rival := next((one for one, other in others if not other.rank().equals(reading.rank())), None):
        cell = whole[rival].iloc[0].strftime(rival) if first == NUMBER else text.iloc[0]
        raise DataError(
            f"In column {times.name!r}, {cell!r} could be read in two ways, which put the rows in "
            f"different orders. Say which is meant: --time-format '{first}' or --time-format '{rival}'. "
            "There, %d is the day, %m or %b the month, and %y or %Y the year."
        )
    lacks_a_year = first != NUMBER and not re.search("%[yYGcx]|ISO", first)
    if lacks_a_year and not (reading.is_monotonic_increasing or reading.is_monotonic_decreasing):
        raise DataError(
            f"In column {times.name!r}, {text.iloc[0]!r} has no year, and the rows are not in the order of "
            "these times. They may run past the end of a year or a day. Write them in full, as in "
            "2026-03-31 14:00."
        )
    return reading


def _read(text: pd.Series, time_format: str) -> pd.Series:
    """NaT where a cell has another format."""
    try:
        return pd.to_datetime(text, format=time_format, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {time_format!r} is no format such as %d.%m.%Y: {error}") from error


def _formats_of(cell: str) -> list[str]:
    """The formats that this cell could have."""
    with warnings.catch_warnings(action="ignore"):  # pandas says if it overrules `dayfirst`.
        guessed = [guess_datetime_format(cell, dayfirst=dayfirst) for dayfirst in (True, False)]
    separator = next(iter(re.findall("[-./ ]", cell)), " ")
    dates = (date.replace(" ", separator) for date in _SHORT_DATES)
    short = (" ".join(parts).strip() for parts in product(dates, _CLOCKS if ":" in cell else [""]))
    formats = dict.fromkeys(one for one in [*guessed, *short] if one and not re.match("%Y.?%d", one))
    return [one for one in formats if _read(pd.Series([cell]), one).notna().all()]


def _dates_in(numbers: pd.Series) -> Iterator[tuple[str, pd.Series]]:
    """The readings of numbers such as 12.2025 or 5122025 as dates."""
    for spelling, pattern, formats in _NUMERIC_DATES:
        if not re.fullmatch(pattern, spelling.format(numbers.iloc[0])):
            continue
        text = numbers.map(spelling.format)
        if text.str.fullmatch(pattern).all() and np.array_equal(text.astype(float), numbers):
            for one in formats:
                if (dates := _read(text, one)).dt.year.between(*_YEARS).all():
                    yield one, dates


def _plausible(readings: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Read with the year first, the days from 05.12.25 to 31.01.26 would be spread over decades."""
    days = {
        one: (dates.max() - dates.min()).days
        for one, dates in readings.items()
        if re.search("%y.*%d|%d.*%y", one)
    }
    shortest = min(days.values(), default=0)
    return {
        one: reading
        for one, reading in readings.items()
        if not (one.startswith("%y") and days.get(one, 0) > _LONGER * shortest)
    }
