"""Choosing columns by a pattern."""

import pytest

from nanova.base.errors import InputError
from nanova.io.names import resolve_pattern


def test_a_pattern_yields_to_a_name_and_reads_brackets_as_they_are():
    names = ["T1 [K]", "T2 [K]", "T3 [s]", "a*b", "aab"]
    assert resolve_pattern("t* [K]", names, "column") == ["T1 [K]", "T2 [K]"]
    assert resolve_pattern("T?*", names, "column", spared=["T2 [K]"]) == ["T1 [K]", "T3 [s]"]
    assert resolve_pattern("a*b", names, "column") == ["a*b"]
    with pytest.raises(InputError, match="No column fits the pattern 'x"):
        resolve_pattern("x*", names, "column")
