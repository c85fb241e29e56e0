"""A term's name, which is its inputs' names with colons between them."""

import re
from collections.abc import Iterable, Sequence

from nanova.base.errors import InputError
from nanova.base.protocols import Subset
from nanova.io.names import find_name, resolve_input_index

_RESERVED = ("mean", "rest", "prediction", "prediction_low", "prediction_high", "flags")


def term_name(subset: Subset, names: Sequence[str]) -> str:
    inside = (names[k] for k in subset)
    return ":".join(
        quote_name(name) if {":", "`"} & set(name) or name in _RESERVED else name for name in inside
    )


def quote_name(name: str) -> str:
    return f"`{name.replace('`', '``')}`"


def split_term_name(term: str) -> list[str]:
    return [inner.replace("``", "`") or bare for inner, bare in re.findall(r"`((?:[^`]|``)*)`|([^:]+)", term)]


def parse_term(term: object, names: Sequence[str]) -> Subset:
    """The inputs of a term, which is named as in a table or given as a list of them."""
    if isinstance(term, str):
        term = [term] if find_name(term, names) else split_term_name(term)
    places = [resolve_input_index(name, names) for name in (term if isinstance(term, Iterable) else [term])]
    if not places or len(set(places)) < len(places):
        raise InputError(f"A term names one input, or several different ones. Choices: {', '.join(names)}.")
    return tuple(sorted(places))


def term_in_words(term: str) -> str:
    """A term's name for a sentence, such as "a with b and c"."""
    first, *others = split_term_name(term)
    return f"{first} with {' and '.join(others)}" if others else first
