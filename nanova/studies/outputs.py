"""Read a run's outputs, from what a function returns or a program prints.

As a program, this calls a function that comes pickled on standard input, and prints its outputs. So it
imports nothing that would slow the start of every run.
"""

import json
import pickle
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from pkgutil import resolve_name
from typing import Any

UNNAMED = ""  # The key of a lone number. The study gives it a name.
_ASSIGNMENT = re.compile(r"(?m)^[ \t]*([^=\n]{1,200}?)[ \t]*=[ \t]*(\S+)[ \t\r]*$")


class RunFailed(Exception):
    """A run gave no result. The message says why, to follow "it"."""


def from_returned(returned: Any) -> dict[str, float]:
    """Take a number, or the numbers in a dict. None and NaN are no result."""
    items = returned.items() if hasattr(returned, "items") else [(UNNAMED, returned)]
    outputs = {}
    for name, value in items:
        with suppress(TypeError, ValueError, OverflowError):
            outputs[str(name)] = float(
                "nan" if value is None else value.item() if hasattr(value, "item") else value
            )
    if not outputs:
        raise RunFailed(f"returned {returned!r:.80}, and no number or dict of numbers")
    return outputs


def from_printed(text: str) -> dict[str, float]:
    """Take the last JSON object that starts a line, else the lines NAME=VALUE, else a last lone number."""
    if starts := [match.start() for match in re.finditer(r'(?m)^\{\s*"', text)]:
        text = text[starts[-1] :]  # An earlier one must not stand in for it: the solver may have diverged.
        with suppress(ValueError, RecursionError, RunFailed):
            return from_returned(json.JSONDecoder().raw_decode(text)[0])
    lines: Mapping[str, str] = dict(_ASSIGNMENT.findall(text))
    for values in (lines, {UNNAMED: text.strip().rpartition("\n")[2]}):
        with suppress(RunFailed):  # Fortran writes 1.5D+03.
            return from_returned({name: re.sub("[dD]", "e", value) for name, value in values.items()})
    raise RunFailed("did not end with a JSON object of numbers, or with lines NAME=VALUE")


def _call() -> None:
    paths, pickled, inputs = pickle.load(sys.stdin.buffer)
    sys.path[:] = paths
    function = pickle.loads(pickled)
    function = resolve_name(function) if isinstance(function, str) else function
    print("\n" + json.dumps(from_returned(function(**inputs))))


if __name__ == "__main__":
    _call()
