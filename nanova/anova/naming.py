"""The names of terms. A term is named by its inputs with colons between them, such as "load:speed"."""

import re
from collections.abc import Iterable, Sequence

from nanova.base.errors import InputError
from nanova.base.protocols import Subset
from nanova.io.names import find_name, resolve_input_index

# Tables of terms have columns with these names, so an input that bears one must be quoted.
_RESERVED = ("mean", "rest", "prediction", "prediction_low", "prediction_high", "flags")
_QUOTED_OR_BARE = re.compile(r"`((?:[^`]|``)*)`|([^:]+)")


def term_name(subset: Subset, names: Sequence[str]) -> str:
    """Name the term of these inputs, quoting any name that would be ambiguous.

    Examples
    --------
    >>> term_name((0, 2), ["load", "speed", "mean"])
    'load:`mean`'
    """
    inputs = (names[k] for k in subset)
    return ":".join(quote_name(name) if _is_ambiguous(name) else name for name in inputs)


def _is_ambiguous(name: str) -> bool:
    return ":" in name or "`" in name or name in _RESERVED


def quote_name(name: str) -> str:
    """Put a name between backticks, doubling any that it contains."""
    return f"`{name.replace('`', '``')}`"


def split_term_name(term: str) -> list[str]:
    """Return the names of a term's inputs, unquoted. This is the inverse of `term_name`."""
    return [quoted.replace("``", "`") or bare for quoted, bare in _QUOTED_OR_BARE.findall(term)]


def parse_term(term: object, names: Sequence[str]) -> Subset:
    """Return the indices of a term's inputs, in ascending order.

    Parameters
    ----------
    term
        A term's name as the tables show it, one input, or a list of inputs.
    names
        The names of all the inputs.

    Raises
    ------
    InputError
        If an input is unknown or repeated, or there is none.
    """
    if isinstance(term, str):
        term = [term] if find_name(term, names) else split_term_name(term)
    indices = [resolve_input_index(name, names) for name in (term if isinstance(term, Iterable) else [term])]
    if not indices or len(set(indices)) < len(indices):
        raise InputError(f"A term names one input, or several different ones. Choices: {', '.join(names)}.")
    return tuple(sorted(indices))


def term_in_words(term: str) -> str:
    """Rewrite a term's name for use in a sentence: "a:b:c" becomes "a with b and c"."""
    first, *others = split_term_name(term)
    return f"{first} with {' and '.join(others)}" if others else first
