"""Put a column of times in order, without ever relying on a guess at their format.

Is 03.04.25 in March or in April? The column is parsed with every format that fits all its cells. If those
formats all give the same order, it does not matter which is right. Otherwise the user has to say.
"""

import re
import warnings
from itertools import product

import numpy as np
import pandas as pd
from pandas.api import types
from pandas.tseries.api import guess_datetime_format

from nanova.base.errors import DataError, InputError

NUMBER_FORMAT = "number"  # The "format" of times that are plain numbers.
_ISO_FORMAT = "ISO8601"
# The formats of dates that pandas does not guess, with a space for any separator.
_SHORT_DATES = (
    *("%d %m %y", "%m %d %y", "%y %m %d", "%d %b %y", "%b %d %y", "%y %b %d"),
    *("%m %Y", "%Y %m", "%m %y", "%y %m", "%b %y", "%b %Y", "%B %y", "%y %b"),
    *("%d %m", "%m %d", "%b %d", "%d %b", ""),
)
_CLOCKS = ("", "%H:%M", "%H:%M:%S", "%H:%M:%S.%f", "%I:%M %p", "%I:%M:%S %p")
# Dates that pass for numbers. Each entry has a template that restores the number's lost zeros, the pattern
# that the result must match, and the formats that it may then have.
_NUMERIC_DATES = (
    ("{:07.4f}", r"\d\d\.(19|20)\d\d", ["%m.%Y"]),
    ("{:05.2f}", r"\d\d\.[12]\d", ["%m.%y"]),
    ("{:.6g}", r"(19|20)\d\d\.([1-9]|1[12])", ["%Y.%m"]),
    ("{:08.0f}", r"(?!00)\d{8}", ["%d%m%Y", "%m%d%Y", "%Y%m%d"]),
    ("{:06.0f}", r"(?!00)\d{6}", ["%m%Y", "%Y%m", "%d%m%y", "%m%d%y", "%y%m%d"]),
)
_PLAUSIBLE_YEARS = (1900, 2100)
_MAX_SPAN_RATIO = 10  # Of a format that starts with a two-digit year, to the format with the shortest span.


def time_sort_keys(times: pd.Series, time_format: str | None = None) -> pd.Series:
    """Convert times to dates or numbers that sort chronologically.

    Parameters
    ----------
    times
        Dates, numbers or text, without empty cells.
    time_format
        A `strptime` format, or "number". If None, all formats that fit must give the same order.

    Raises
    ------
    DataError
        If no format fits every cell, or the order is ambiguous.
    """
    if times.dtype.kind in "mM":
        return times
    text = times.astype("str").str.strip()
    candidates = _parse_in_every_format(times, text, time_format)
    valid = _drop_implausible({fmt: keys for fmt, keys in candidates.items() if keys.notna().all()})
    if not valid:
        unparsed = text[max(candidates.values(), key=pd.Series.count).isna().to_numpy()]
        complaint = "is no number, and no date like the others"
        if time_format:
            complaint = f"does not have the format {time_format}"
        raise DataError(
            f"Row {unparsed.index[0]}, column {times.name!r}: {unparsed.iloc[0]!r} {complaint}. Write the "
            "times as in 2026-03-31 14:00, or give their format, as in --time-format '%d.%m.%Y %H:%M'."
        )

    (fmt, keys), *alternatives = valid.items()
    for other_fmt, other_keys in alternatives:
        if not other_keys.rank().equals(keys.rank()):
            cell = other_keys.iloc[0].strftime(other_fmt) if fmt == NUMBER_FORMAT else text.iloc[0]
            raise DataError(
                f"In column {times.name!r}, {cell!r} could be read in two ways, which put the rows in "
                f"different orders. Say which is meant: --time-format '{fmt}' or --time-format "
                f"'{other_fmt}'. There, %d is the day, %m or %b the month, and %y or %Y the year."
            )
    lacks_year = fmt != NUMBER_FORMAT and not re.search("%[yYGcx]|ISO", fmt)
    if lacks_year and not (keys.is_monotonic_increasing or keys.is_monotonic_decreasing):
        raise DataError(
            f"In column {times.name!r}, {text.iloc[0]!r} has no year, and the rows are not in the order of "
            "these times. They may run past the end of a year or a day. Write them in full, as in "
            "2026-03-31 14:00."
        )
    return keys


def _parse_in_every_format(times: pd.Series, text: pd.Series, requested: str | None) -> dict[str, pd.Series]:
    """Parse the times with each format that is worth trying. A cell that does not fit becomes missing."""
    numbers = times if types.is_numeric_dtype(times) else pd.to_numeric(text, errors="coerce")
    if requested:
        return {requested: numbers if requested == NUMBER_FORMAT else _parse(text, requested)}
    if numbers.notna().all():
        return {NUMBER_FORMAT: numbers} | _parse_numeric_dates(numbers)
    iso = _parse(text, _ISO_FORMAT)
    formats = [] if iso.notna().all() else _possible_formats(text.iloc[0])
    return {_ISO_FORMAT: iso} | {fmt: _parse(text, fmt) for fmt in formats}


def _parse(text: pd.Series, fmt: str) -> pd.Series:
    try:
        return pd.to_datetime(text, format=fmt, errors="coerce", utc=True)
    except (ValueError, re.error) as error:
        raise InputError(f"--time-format {fmt!r} is no format such as %d.%m.%Y: {error}") from error


def _possible_formats(cell: str) -> list[str]:
    """List the formats that one cell could have. Year-day-month is not among them, since nobody uses it."""
    with warnings.catch_warnings(action="ignore"):  # pandas warns if it overrules `dayfirst`.
        formats = [guess_datetime_format(cell, dayfirst=dayfirst) for dayfirst in (True, False)]
    separator = next(iter(re.findall("[-./ ]", cell)), " ")
    for date, clock in product(_SHORT_DATES, _CLOCKS if ":" in cell else [""]):
        formats.append(f"{date.replace(' ', separator)} {clock}".strip())
    distinct = dict.fromkeys(fmt for fmt in formats if fmt and not re.match("%Y.?%d", fmt))
    return [fmt for fmt in distinct if _parse(pd.Series([cell]), fmt).notna().all()]


def _parse_numeric_dates(numbers: pd.Series) -> dict[str, pd.Series]:
    """Parse numbers such as 12.2025 or 5122025 as dates, with each format that fits all of them."""
    parsed: dict[str, pd.Series] = {}
    for template, pattern, formats in _NUMERIC_DATES:
        if not re.fullmatch(pattern, template.format(numbers.iloc[0])):
            continue
        text = numbers.map(template.format)
        if text.str.fullmatch(pattern).all() and np.array_equal(text.astype(float), numbers):
            parsed |= {fmt: _parse(text, fmt) for fmt in formats}
    return {fmt: dates for fmt, dates in parsed.items() if dates.dt.year.between(*_PLAUSIBLE_YEARS).all()}


def _drop_implausible(candidates: dict[str, pd.Series]) -> dict[str, pd.Series]:
    """Drop year-first formats that spread the dates far more widely than another format does.

    Read with the year first, the days from 05.12.25 to 31.01.26 would be spread over decades.
    """
    with_day = {fmt: dates for fmt, dates in candidates.items() if re.search("%y.*%d|%d.*%y", fmt)}
    spans = {fmt: (dates.max() - dates.min()).days for fmt, dates in with_day.items()}
    max_span = _MAX_SPAN_RATIO * min(spans.values(), default=0)
    implausible = {fmt for fmt, span in spans.items() if fmt.startswith("%y") and span > max_span}
    return {fmt: keys for fmt, keys in candidates.items() if fmt not in implausible}
