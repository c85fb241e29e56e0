"""Match the headings of a new table to the columns of the fitted one."""

import re
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher
from itertools import product

from nanova.base.errors import InputError
from nanova.data.column import Column
from nanova.data.parsing.cells import same_unit
from nanova.io.names import UNIT_IN_NAME, find_name, name_without_unit

_MIN_SIMILARITY = 0.75  # That of a four-letter name with two letters swapped.
_MIN_ABBREVIATION = 4  # Letters, as in Temp for Temperature.


def match_headings(
    columns: Sequence[Column], headings: Sequence[str], others: Collection[str] = ()
) -> list[str | None]:
    """Find each column's heading in a new table. A heading may differ in case or spacing, or omit the unit.

    Parameters
    ----------
    columns
        The fitted columns.
    headings
        The new table's header.
    others
        Headings that are known to be different columns, such as those that the fit left out.

    Returns
    -------
    The heading of each column, or None if the table lacks that column.

    Raises
    ------
    InputError
        If a column is absent, but an unused heading is much like its name. A typing error would otherwise
        make the column count as missing.
    """
    names = {column.name for column in columns}
    inexact = [heading for heading in headings if heading not in names]  # So x cannot serve as X too.
    exact: dict[str, list[str]] = {}
    for heading in headings:
        exact.setdefault(heading, []).append(heading)
    matches = {column.name: find_name(column.name, exact.get(column.name, inexact)) for column in columns}
    absent = [column for column in columns if not matches[column.name]]
    taken = {*matches.values(), *others}
    unused = [heading for heading in inexact if heading not in taken]
    for heading in unused:
        candidates = [column.name for column in absent if _differs_only_by_unit(heading, column)]
        if len(candidates) == 1 and not matches[candidates[0]]:
            matches[candidates[0]] = heading
            taken.add(heading)
    for heading, column in product(unused, absent):
        if heading not in taken and not matches[column.name] and _are_similar(heading, column.name):
            raise InputError(
                f"There is no column {column.name!r}, but there is {heading!r}. If that is the same quantity "
                "in the same unit, rename it. If not, remove it, or add the absent column with empty cells."
            )
    return [matches[column.name] or None for column in columns]


def _differs_only_by_unit(heading: str, column: Column) -> bool:
    """Whether the heading is the column's name, with its unit added or omitted."""
    unit = re.search(UNIT_IN_NAME, heading)
    has_right_unit = not unit or same_unit(unit[1], column.stated_unit)
    return name_without_unit(heading) == name_without_unit(column.name) and has_right_unit


def _are_similar(first: str, second: str) -> bool:
    """Whether one name may be a misspelling or abbreviation of the other. T1 and T2 are different things."""
    stems = [re.sub(r"[\W_]", "", name_without_unit(name)) for name in (first, second)]
    shorter, longer = sorted(stems, key=len)
    numbers = {tuple(re.findall("[0-9]+", stem)) for stem in stems} - {()}
    if len(numbers) > 1 or not shorter:
        return False
    is_abbreviation = len(shorter) >= _MIN_ABBREVIATION and longer.startswith(shorter)
    return is_abbreviation or SequenceMatcher(None, shorter, longer).ratio() >= _MIN_SIMILARITY
