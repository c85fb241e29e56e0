"""Columns by name, as people type them."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from nanova.base.errors import InputError, unknown_choice_error

NOTES = re.compile(r"(?i)(.*[\W_])?(note|comment|remark)s?")
UNIT_IN_NAME = r"[(\[]([^()]+)[)\]]$"


def default_input_names(n_inputs: int) -> list[str]:
    """The names of an array's columns."""
    return [f"x{k + 1}" for k in range(n_inputs)]


def folded(name: object) -> str:
    """A form that is the same for names that differ in letter case, spacing or Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def bare(name: object) -> str:
    """The folded name, without the sign that marks a header as a comment, or a workbook's .0 after a year."""
    return re.sub(r"^[#%] ?(?=.)|(?<=[0-9])\.0$", "", folded(name))


def name_without_unit(name: str) -> str:
    """The folded name, up to its unit in brackets."""
    return folded(re.sub(UNIT_IN_NAME, "", name))


def find_name(name: str, names: Sequence[str]) -> str | None:
    """The one of `names` that `name` stands for, or None. The exact spelling wins over others."""
    alike = ([other for other in names if form(other) == form(name)] for form in (str, folded, bare))
    found = next(filter(None, alike), [])
    if len(set(found)) > 1:
        raise InputError(f"{name!r} could be {' or '.join(map(repr, found))}. Spell it exactly.")
    if len(found) > 1:
        raise InputError(f"Duplicate column name: {len(found)} columns are called {found[0]!r}. Rename one.")
    return found[0] if found else None


def resolve_name(name: object, names: Sequence[str], kind: str = "column") -> str:
    if (found := find_name(str(name), names)) is None:
        raise unknown_choice_error(kind, str(name), names)
    return found


def resolve_name_lists(lists: Sequence[str], names: Sequence[str], kind: str = "column") -> list[str]:
    """Resolve items that are each one name, or several with commas between them."""
    known = set(map(folded, names))
    items = ([item] if folded(item) in known else item.split(",") for item in lists)
    return [resolve_loosely(name, list(dict.fromkeys(names)), kind) for item in items for name in item]


def resolve_pattern(pattern: str, names: Sequence[str], kind: str, spared: Collection[str] = ()) -> list[str]:
    """The names that an item stands for, in their order: one, several with commas between them, or all that
    fit a pattern with * and ?. A pattern passes over the `spared` ones."""
    if found := find_name(pattern, names):
        return [found]
    if not {"*", "?"} & set(pattern):
        return resolve_name_lists([pattern], names, kind)
    literal = folded(pattern).replace("[", "[[]")  # Brackets hold a unit.
    if fitting := [name for name in names if name not in spared and fnmatchcase(folded(name), literal)]:
        return [resolve_name(name, names) for name in fitting]
    raise InputError(f"No {kind} fits the pattern {pattern!r}. Choices: {', '.join(names)}.")


def resolve_loosely(name: object, names: Sequence[str], kind: str = "column") -> str:
    """As `resolve`, where the name may lack the unit in brackets."""
    if find_name(str(name), names) is None:
        alike = [other for other in names if folded(name) == name_without_unit(other)]
        if len(alike) == 1:
            return alike[0]
    return resolve_name(name, names, kind)


def resolve_input_index(name: object, names: Sequence[str]) -> int:
    """That of an input, whose name may lack the unit in brackets."""
    return names.index(resolve_loosely(name, names, "input"))
