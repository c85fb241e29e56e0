"""Lazy evaluation of results that are expensive and may never be needed."""

from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    """A value that is computed on first use, and then kept.

    Parameters
    ----------
    make
        Computes the value. It is released afterwards, and with it any data that it refers to.
    """

    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make

    @property
    def value(self) -> Value:
        """The value. The first access computes it."""
        value = self._make()
        self._make = partial(_identity, value)  # Unlike a lambda, this can be pickled.
        return value

    def map(self, change: Callable[[Value], Value]) -> "Deferred[Value]":
        """Return a deferred `change(value)`, without computing anything yet."""
        return Deferred(lambda: change(self.value))


def _identity(value: Value) -> Value:
    return value
