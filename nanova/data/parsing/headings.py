"""Which heading of a new table stands for which column of a fitted one."""

import re
from collections.abc import Collection, Sequence
from difflib import SequenceMatcher

from nanova.base.errors import InputError
from nanova.data.column import Column
from nanova.data.parsing.cells import same_unit
from nanova.io.names import UNIT_IN_NAME, find_name, name_without_unit

_SIMILAR = 0.75  # Two swapped letters among four leave this much alike.
_SHORTEST_START = 4  # As of Temp, for Temperature.


def match_headings(
    columns: Sequence[Column], headings: Sequence[str], others: Collection[str] = ()
) -> list[str | None]:
    """Each column's heading, or None if the table lacks the column. A heading may leave out the unit.

    A column that is absent beside an unused heading much like its name is an error, since it would otherwise
    count as missing. The `others` are known to be different columns, such as those that the fit left out.
    """
    names = {column.name for column in columns}
    inexact = [heading for heading in headings if heading not in names]  # One must not serve as x and X.
    found = [find_name(column.name, headings if column.name in headings else inexact) for column in columns]
    absent = [column for column, heading in zip(columns, found, strict=True) if not heading]
    unused = (
        [heading for heading in inexact if heading not in found and heading not in others] if absent else []
    )
    renamed: dict[str, str] = {}
    for heading in unused:
        meant = [column.name for column in absent if _differs_only_in_form(heading, column)]
        if len(meant) == 1 and meant[0] not in renamed:
            renamed[meant[0]] = heading
    for heading in (heading for heading in unused if heading not in renamed.values()):
        for column in absent:
            if column.name not in renamed and _are_similar(heading, column.name):
                raise InputError(
                    f"There is no column {column.name!r}, but there is {heading!r}. If that is the same "
                    "quantity in the same unit, rename it. If not, remove it, or add the absent column with "
                    "empty cells."
                )
    return [heading or renamed.get(column.name) for column, heading in zip(columns, found, strict=True)]


def _differs_only_in_form(heading: str, column: Column) -> bool:
    unit = re.search(UNIT_IN_NAME, heading)
    is_in_its_unit = not unit or same_unit(unit[1], column.stated_unit)
    return name_without_unit(heading) == name_without_unit(column.name) and is_in_its_unit


def _are_similar(one: str, other: str) -> bool:
    """Names with different numbers, such as T1 and T2, are of different things."""
    shorter, longer = sorted(
        (re.sub(r"[\W_]", "", name_without_unit(name)) for name in (one, other)), key=len
    )
    numbers = {tuple(re.findall("[0-9]+", name)) for name in (shorter, longer)} - {()}
    if len(numbers) > 1 or not shorter:
        return False
    is_shortened = len(shorter) >= _SHORTEST_START and longer.startswith(shorter)
    return is_shortened or SequenceMatcher(None, shorter, longer).ratio() >= _SIMILAR
