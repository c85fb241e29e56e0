"""Building blocks for a file's schema. Each one says how a value is written, and how it is checked and read.

A document is made of dicts, lists, JSON's scalars, and NumPy arrays.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
import pandas as pd

from nanova.base.deferred import Deferred

Document = dict[str, Any]


class Codec(Protocol):
    def write(self, value: Any, /) -> Any: ...

    def read(self, entry: Any, /) -> Any: ...


@dataclass(frozen=True)
class Plain:
    """A value that a document holds as it is."""

    kind: type
    convert: Callable[[Any], Any]

    def write(self, value: Any) -> Any:
        return self.convert(value)

    def read(self, entry: Any) -> Any:
        if not isinstance(entry, self.kind):
            raise TypeError(f"{type(entry).__name__} in place of {self.kind.__name__}")
        return entry


@dataclass(frozen=True)
class Checked:
    """A value that is refused on reading unless it `holds`."""

    codec: Codec
    holds: Callable[[Any], object]
    fault: str

    def write(self, value: Any) -> Any:
        return self.codec.write(value)

    def read(self, entry: Any) -> Any:
        if not self.holds(value := self.codec.read(entry)):
            raise ValueError(self.fault)
        return value


TEXT, FLAG, INTEGER, JSON = Plain(str, str), Plain(bool, bool), Plain(int, int), Plain(dict, dict)
COUNT = Checked(INTEGER, lambda count: 0 <= count < 2**53, "it is no count")
# What a fit has measured may be NaN or infinite. What a prediction is made from may not.
MEASURE = Plain(float, float)
MEASURES = Checked(
    Plain(np.ndarray, np.asarray), lambda array: array.dtype.kind in "fiub", "it holds no numbers"
)
NUMBER = Checked(MEASURE, math.isfinite, "it is not finite")
ARRAY = Checked(MEASURES, lambda array: np.isfinite(array).all(), "it is not finite")
POSITIVE = Checked(NUMBER, lambda number: number > 0, "it is not positive")
NONNEGATIVE = Checked(NUMBER, lambda number: number >= 0, "it is negative")


@dataclass(frozen=True)
class Maybe:
    codec: Codec

    def write(self, value: Any) -> Any:
        return None if value is None else self.codec.write(value)

    def read(self, entry: Any) -> Any:
        return None if entry is None else self.codec.read(entry)


@dataclass(frozen=True)
class Later:
    """A deferred value. Writing it works it out."""

    codec: Codec

    def write(self, deferred: Deferred[Any]) -> Any:
        return self.codec.write(deferred.value)

    def read(self, entry: Any) -> Deferred[Any]:
        value = self.codec.read(entry)
        return Deferred(lambda: value)


@dataclass(frozen=True)
class Many:
    """A tuple, written as a list."""

    codec: Codec

    def write(self, values: Any) -> list[Any]:
        return [self.codec.write(value) for value in values]

    def read(self, entries: Any) -> tuple[Any, ...]:
        return tuple(self.codec.read(entry) for entry in Plain(list, list).read(entries))


@dataclass(frozen=True)
class Named:
    """A dict whose keys may be the user's words. It is a list of pairs, so that no key can be mistaken."""

    codec: Codec
    keys: Codec = TEXT

    def write(self, values: Mapping[Any, Any]) -> list[Any]:
        return [[self.keys.write(name), self.codec.write(value)] for name, value in values.items()]

    def read(self, entries: Any) -> dict[Any, Any]:
        return {self.keys.read(name): self.codec.read(entry) for name, entry in entries}


class Frame:
    """A DataFrame, written column by column. The `optional` columns hold numbers."""

    def __init__(
        self, text: tuple[str, ...] = (), numbers: tuple[str, ...] = (), optional: tuple[str, ...] = ()
    ) -> None:
        self.needed = (*text, *numbers)
        self.columns: dict[str, Codec] = dict.fromkeys(text, Many(TEXT))
        self.columns |= dict.fromkeys((*numbers, *optional), MEASURES)

    def write(self, table: pd.DataFrame) -> Document:
        return {name: self.columns[name].write(table[name]) for name in table}

    def read(self, entry: Document) -> pd.DataFrame:
        if absent := [name for name in self.needed if name not in entry]:
            raise ValueError(f"{absent[0]}: it is absent")
        return pd.DataFrame({name: self.columns[name].read(column) for name, column in entry.items()})


class Record:
    """An object, written as a dict. Each key has the attribute that it is taken from, and its codec.

    `make` builds the object from the values, by those attributes' names.
    """

    def __init__(self, make: Callable[..., Any], /, **keys: tuple[str, Codec]) -> None:
        self.make, self.keys = make, keys

    def write(self, value: Any) -> Document:
        return {key: codec.write(getattr(value, name)) for key, (name, codec) in self.keys.items()}

    def read(self, entry: Document) -> Any:
        values = {}
        for key, (name, codec) in self.keys.items():
            try:
                values[name] = codec.read(entry[key])
            except (LookupError, TypeError, ValueError) as error:
                raise ValueError(f"{key}: {error if key in entry else 'it is absent'}") from error
        return self.make(**values)


class OneOf:
    """One of several records, told apart by the key `kind`.

    Each kind names its class, so that no class need be imported before a file calls for it.
    """

    def __init__(self, **kinds: tuple[str, Record]) -> None:
        self.kinds = kinds

    def write(self, value: Any) -> Document:
        (kind,) = (kind for kind, (name, _) in self.kinds.items() if name == type(value).__name__)
        return {"kind": kind} | self.kinds[kind][1].write(value)

    def read(self, entry: Document) -> Any:
        if entry["kind"] not in self.kinds:
            raise ValueError(f"{entry['kind']!r} is no known kind")
        return self.kinds[entry["kind"]][1].read(entry)
