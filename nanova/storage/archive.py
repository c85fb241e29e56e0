"""The model file: a zip of one JSON document and the NumPy arrays that it names. See docs/formats.md."""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from nanova.base.errors import InputError
from nanova.model.model import Model
from nanova.storage import schema
from nanova.storage.codec import Document
from nanova.storage.migrations import MIGRATIONS
from nanova.storage.validation import validate

FILE_NAME = "model.nanova"  # In a run folder.
_DOCUMENT = "nanova.json"
SIGNATURE = rb"(?s)PK.{28}nanova\.json"  # The header of the archive's first member.
_START, _LARGEST = 64, 2e9  # In bytes.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, EOFError, MemoryError),
    *(ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError),
)


def to_bytes(model: Model) -> bytes:
    arrays: dict[int, tuple[str, np.ndarray]] = {}

    def reference(array: np.ndarray) -> Document:
        return {"array": arrays.setdefault(id(array), (f"{len(arrays)}.npy", array))[0]}

    heading = {"format": "nanova", "version": schema.VERSION, "written_by": version("nanova")}
    document = json.dumps(heading | schema.MODEL.write(model), default=reference, indent=1)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), document)
        for name, array in arrays.values():
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name), content.getvalue())
    return buffer.getvalue()


def locate(path: Path) -> Path:
    """The model file that `path` stands for: itself, or the one in a run folder."""
    return path / FILE_NAME if path.is_dir() else path


def read(path: Path) -> Model:
    return from_bytes(read_bytes(path), str(path))


def read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            _check_start(start := file.read(_START), str(path))
            if (size := path.stat().st_size) > _LARGEST:
                raise InputError(f"{path} has {size / 1e9:.1f} GB, which is more than any nanova model file.")
            return start + file.read()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error


def from_bytes(content: bytes, name: str) -> Model:
    """The model in a file of any released version. `name` is what an error calls the file."""
    _check_start(content[:_START], name)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(member.file_size for member in archive.infolist()) > _LARGEST:
                raise ValueError("it unpacks to more than any model holds")
            text = archive.read(_DOCUMENT)
            if (found := json.loads(text)["version"]) <= schema.VERSION:
                model = from_document(json.loads(text, object_hook=_arrays_of(archive)))
                validate(model)
                return model
    except _DAMAGE as error:
        raise InputError(f"{name} is truncated or damaged ({error}). Copy it again.") from error
    raise InputError(
        f"{name} is newer than this nanova: it has format version {found}, and nanova {version('nanova')} "
        f"reads up to {schema.VERSION}. Upgrade nanova."
    )


def from_document(document: Document) -> Model:
    for older in range(document["version"], schema.VERSION):
        document = MIGRATIONS[older](document)
    return schema.MODEL.read(document)


def _check_start(start: bytes, name: str) -> None:
    if not re.match(SIGNATURE, start):
        raise InputError(f"{name} is not a nanova model file. `nanova fit` writes one, as {FILE_NAME}.")


def _arrays_of(archive: zipfile.ZipFile) -> Callable[[Document], Any]:
    @cache
    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

    return lambda entry: array(entry["array"]) if "array" in entry else entry
