"""A result that is worked out when it is first needed."""

from collections.abc import Callable
from functools import partial
from typing import Generic, TypeVar

Value = TypeVar("Value")


class Deferred(Generic[Value]):
    def __init__(self, make: Callable[[], Value]) -> None:
        self._make = make

    @property
    def value(self) -> Value:
        """Once it is known, what it was made from is let go."""
        self._make = partial(_itself, value := self._make())
        return value

    def map(self, change: Callable[[Value], Value]) -> "Deferred[Value]":
        return Deferred(lambda: change(self.value))


def _itself(value: Value) -> Value:
    return value
