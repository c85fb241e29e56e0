"""The model file's keys follow the fields of the stored classes, so a rename there changes the format."""

import re
from dataclasses import is_dataclass
from pathlib import Path
from pkgutil import resolve_name
from typing import get_args, get_origin
from zipfile import ZipFile

from nanova.model.input_space import InputSpace
from nanova.model.model import Model
from nanova.storage import schema
from nanova.storage.codec import stored_fields

LISTING = Path(__file__).with_name(f"keys_of_version_{schema.VERSION}.txt")
VERSION_2 = Path(__file__).parents[1] / "frozen" / "version2"


def classes_in(hint, override=None):
    """The records that a field can hold."""
    if isinstance(override, schema.OneOf):
        return [resolve_name(f"nanova.{path}") for path in override.classes.values()]
    outer = get_origin(hint) or hint
    if is_dataclass(outer) or hasattr(outer, "_fields"):
        return [outer]
    return [cls for inner in get_args(hint) for cls in classes_in(inner)]


def stored_classes():
    classes = [Model, InputSpace]
    for cls in classes:  # The list grows as it is read.
        for hint, override in stored_fields(cls).values():
            classes += [inner for inner in classes_in(hint, override) if inner not in classes]
    return {cls.__name__: cls for cls in classes}


def list_keys():
    classes = stored_classes()
    return "".join(" ".join([f"{name}:", *stored_fields(classes[name])]) + "\n" for name in sorted(classes))


def test_the_keys_are_those_that_were_recorded():
    """Record with `LISTING.write_text(list_keys())`. A released version needs a migration instead."""
    assert list_keys() == LISTING.read_text()


def test_every_exception_names_a_field():
    classes = stored_classes()
    for name, overrides in schema.OVERRIDES.items():
        assert set(overrides) <= set(stored_fields(classes[name]))
    for name, omitted in schema.OMITTED.items():
        assert set(omitted) <= set(classes[name].__annotations__)


_NEW_KINDS = {"sines", "named", "custom"}  # Of version 3, which has no frozen files until it is released.


def test_every_kind_has_a_frozen_file():
    overrides = [override for fields in schema.OVERRIDES.values() for override in fields.values()]
    kinds = {
        kind for override in overrides if isinstance(override, schema.OneOf) for kind in override.classes
    }
    documents = "".join(ZipFile(path).read("nanova.json").decode() for path in VERSION_2.glob("*.nanova"))
    assert set(re.findall(r'"kind": "(\w+)"', documents)) == kinds - _NEW_KINDS | {"one", "several", "curve"}
