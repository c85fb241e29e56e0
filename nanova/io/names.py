"""Look up columns by the names that people type, which may differ in case or spacing, or omit the unit."""

import re
import unicodedata
from collections.abc import Collection, Sequence
from fnmatch import fnmatchcase

from nanova.base.errors import InputError, unknown_choice_error

NOTES_NAME = re.compile(r"(?i)(.*[\W_])?(note|comment|remark)s?")
UNIT_IN_NAME = r"[(\[]([^()]+)[)\]]$"  # As in "Strength (MPa)" or "T [K]".


def default_input_names(n_inputs: int) -> list[str]:
    """Return the names x1, x2, … that the columns of a plain array get."""
    return [f"x{k + 1}" for k in range(n_inputs)]


def fold_name(name: object) -> str:
    """Normalise a name's letter case, spacing and Unicode form, so that it can be compared."""
    return " ".join(unicodedata.normalize("NFKC", str(name)).casefold().split())


def bare_name(name: object) -> str:
    """Fold a name, and strip the # or % of a commented header, and the .0 that a workbook adds to a year."""
    return re.sub(r"^[#%] ?(?=.)|(?<=[0-9])\.0$", "", fold_name(name))


def name_without_unit(name: str) -> str:
    """Fold a name, and strip its unit in brackets: "Strength (MPa)" becomes "strength"."""
    return fold_name(re.sub(UNIT_IN_NAME, "", name))


def find_name(name: str, names: Sequence[str]) -> str | None:
    """Find which of `names` a typed name stands for, or None. An exact spelling wins over a loose one.

    Raises
    ------
    InputError
        If it matches several names equally well, or one that occurs twice.
    """
    for normalize in (str, fold_name, bare_name):
        matches = [other for other in names if normalize(other) == normalize(name)]
        if len(set(matches)) > 1:
            raise InputError(f"{name!r} could be {' or '.join(map(repr, matches))}. Spell it exactly.")
        if len(matches) > 1:
            raise InputError(
                f"Duplicate column name: {len(matches)} columns are called {matches[0]!r}. Rename one."
            )
        if matches:
            return matches[0]
    return None


def resolve_name(name: object, names: Sequence[str], kind: str = "column") -> str:
    """Like `find_name`, but an unknown name is an `InputError`, in which `kind` says what was sought."""
    match = find_name(str(name), names)
    if match is None:
        raise unknown_choice_error(kind, str(name), names)
    return match


def resolve_ignoring_unit(name: object, names: Sequence[str], kind: str = "column") -> str:
    """Like `resolve_name`, but the name may omit its unit in brackets, if that leaves it unambiguous."""
    if find_name(str(name), names) is None:
        matches = [other for other in names if fold_name(name) == name_without_unit(other)]
        if len(matches) == 1:
            return matches[0]
    return resolve_name(name, names, kind)


def resolve_input_index(name: object, names: Sequence[str]) -> int:
    """Return the index of an input among `names`. Its name may omit the unit in brackets."""
    return names.index(resolve_ignoring_unit(name, names, "input"))


def resolve_name_lists(lists: Sequence[str], names: Sequence[str], kind: str = "column") -> list[str]:
    """Resolve items that are each one name, or several with commas between them. Units may be omitted.

    Examples
    --------
    >>> resolve_name_lists(["t,p", "a, b"], ["T [K]", "P", "a, b"])
    ['T [K]', 'P', 'a, b']
    """
    distinct = list(dict.fromkeys(names))
    folded = set(map(fold_name, names))
    items = ([item] if fold_name(item) in folded else item.split(",") for item in lists)
    return [resolve_ignoring_unit(name, distinct, kind) for item in items for name in item]


def resolve_pattern(pattern: str, names: Sequence[str], kind: str, spared: Collection[str] = ()) -> list[str]:
    """Resolve one name, several with commas between them, or a pattern with the wildcards * and ?.

    Parameters
    ----------
    pattern
        What the user typed.
    names
        The names to choose from. The matches of a wildcard come in this order.
    kind
        What an error calls these names, such as "target column".
    spared
        Names that a wildcard does not match.
    """
    if match := find_name(pattern, names):
        return [match]
    if "*" not in pattern and "?" not in pattern:
        return resolve_name_lists([pattern], names, kind)
    glob = fold_name(pattern).replace("[", "[[]")  # Brackets hold a unit, not a set of characters.
    matches = [name for name in names if name not in spared and fnmatchcase(fold_name(name), glob)]
    if not matches:
        raise InputError(f"No {kind} fits the pattern {pattern!r}. Choices: {', '.join(names)}.")
    return [resolve_name(name, names) for name in matches]  # This refuses a duplicated name.
