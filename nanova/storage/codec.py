"""Convert a model to a document and back, guided by the type hints of its classes.

A sequence becomes a list. A mapping becomes a list of pairs, so that a name that the user chose cannot be
mistaken for one of the file's keys. A deferred value is computed and stored. `schema` has the exceptions.
"""

from collections.abc import Mapping, Sequence
from dataclasses import is_dataclass, replace
from functools import cache
from inspect import signature
from pkgutil import resolve_name
from types import NoneType
from typing import Any, Literal, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd
from jaxtyping import AbstractArray

from nanova.base.deferred import Deferred
from nanova.base.user_code import CodeError, Function
from nanova.model.input_space import InputSpace
from nanova.model.model import Model
from nanova.storage import schema
from nanova.storage.schema import Document, OneOf, Plain, Table

_Override = Plain | Table | OneOf | None
_PLAIN: dict[Any, Plain] = {
    str: schema.TEXT,
    bool: Plain(bool),
    int: schema.COUNT,
    float: schema.NUMBER,
    np.ndarray: schema.ARRAY,
    Function: Plain(Function),
    Sequence[Any]: Plain(list),
    Mapping[str, Any]: Plain(dict),
}


def encode_model(model: Model) -> Document:
    """Convert a model to a document of the current version."""
    return {"spaces": _encode(model.spaces, Sequence[InputSpace])} | _encode(model, Model)


def decode_model(document: Document) -> Model:
    """Build the model from a document of the current version.

    Raises
    ------
    ValueError
        If an entry is absent or is not what its field allows. The message has the keys that lead to it.
    """
    spaces = _decode_key(document, "spaces", Sequence[InputSpace])
    model = _decode(document, Model)
    if len(spaces) == 1:
        spaces *= len(model.components)
    components = [replace(each, space=space) for each, space in zip(model.components, spaces, strict=True)]
    return replace(model, components=tuple(components))


@cache
def stored_fields(cls: type) -> dict[str, tuple[Any, _Override]]:
    """Return the type hint and any override of each stored field of a dataclass or named tuple."""
    if not (is_dataclass(cls) or hasattr(cls, "_fields")):
        raise TypeError(f"{cls} cannot be stored without an entry in schema.OVERRIDES")
    hints = get_type_hints(cls)
    overrides = schema.OVERRIDES.get(cls.__name__, {})
    omitted = schema.OMITTED.get(cls.__name__, {})
    names = [name for name in signature(cls).parameters if name not in omitted]
    return {name: (hints[name], overrides.get(name)) for name in names}


@cache
def _parse_hint(hint: Any) -> tuple[Any, tuple[Any, ...]]:
    """Return a hint's outer type and its arguments. The outer type of a plain value is its `Plain`."""
    if hint in _PLAIN:
        return _PLAIN[hint], ()
    if get_origin(hint) is Literal:
        return schema.TEXT.among(get_args(hint)), ()
    if isinstance(hint, type) and issubclass(hint, AbstractArray):
        return schema.ARRAY, ()
    return get_origin(hint) or hint, get_args(hint)


def _encode(value: Any, hint: Any, override: _Override = None) -> Any:
    outer, inner = _parse_hint(hint)
    if NoneType in inner:
        return None if value is None else _encode(value, inner[0], override)
    if outer is Deferred:
        return _encode(value.value, inner[0], override)
    if outer in (tuple, Sequence):
        return [_encode(item, inner[0], override) for item in value]
    if outer is Mapping:
        return [[_encode(key, inner[0]), _encode(item, inner[1], override)] for key, item in value.items()]
    match override or outer:
        case Plain(kind):
            return np.asarray(value) if kind is np.ndarray else value if kind is Function else kind(value)
        case Table() as table:
            return {name: _encode(value[name], *_column_type(table, name)) for name in value}
        case OneOf(classes=classes):
            (tag,) = (tag for tag, path in classes.items() if path.endswith(f":{type(value).__name__}"))
            return {"kind": tag} | _encode(value, type(value))
    return {name: _encode(getattr(value, name), *field) for name, field in stored_fields(outer).items()}


def _decode(entry: Any, hint: Any, override: _Override = None) -> Any:
    outer, inner = _parse_hint(hint)
    if NoneType in inner:
        return None if entry is None else _decode(entry, inner[0], override)
    if outer is Deferred:
        value = _decode(entry, inner[0], override)
        return Deferred(lambda: value)
    if outer in (tuple, Sequence):
        return tuple(_decode(item, inner[0], override) for item in _checked(entry, Plain(list)))
    if outer is Mapping:
        return {_decode(key, inner[0]): _decode(item, inner[1], override) for key, item in entry}
    match override or outer:
        case Plain() as plain:
            return _checked(entry, plain)
        case Table() as table:
            names = dict.fromkeys([*entry, *table.text, *table.numbers])
            columns = {name: _decode_key(entry, name, *_column_type(table, name)) for name in names}
            return pd.DataFrame(columns)
        case OneOf(classes=classes):
            if entry["kind"] not in classes:
                raise ValueError(f"{entry['kind']!r} is no known kind")
            return _decode(entry, resolve_name(f"nanova.{classes[entry['kind']]}"))
    values = {name: _decode_key(entry, name, *field) for name, field in stored_fields(outer).items()}
    return outer(**values, **schema.OMITTED.get(outer.__name__, {}))


def _decode_key(entry: Document, key: str, hint: Any, override: _Override = None) -> Any:
    """Decode `entry[key]`, and put the key in front of any error."""
    try:
        return _decode(entry[key], hint, override)
    except CodeError:
        raise
    except (LookupError, TypeError, ValueError) as error:
        raise ValueError(f"{key}: {error if key in entry else 'it is absent'}") from error


def _column_type(table: Table, name: str) -> tuple[Any, _Override]:
    return (Sequence[str], None) if name in table.text else (np.ndarray, schema.MEASUREMENTS)


def _checked(entry: Any, plain: Plain) -> Any:
    if not isinstance(entry, plain.kind):
        raise TypeError(f"{type(entry).__name__} in place of {plain.kind.__name__}")
    for holds, fault in plain.conditions:
        if not holds(entry):
            raise ValueError(fault)
    return entry
