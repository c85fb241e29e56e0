"""The model file: a zip of one JSON document and the NumPy arrays that it names. See docs/formats.md."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from nanova.base.errors import InputError
from nanova.model import schema
from nanova.model.codec import Document
from nanova.model.fitted import FittedModel
from nanova.model.migrations import MIGRATIONS

FILE_NAME = "model.nanova"  # In a run folder.
_DOCUMENT = "nanova.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError)


def to_bytes(model: FittedModel) -> bytes:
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


def located(path: Path) -> Path:
    """The model file that `path` stands for: itself, or the one in a run folder."""
    return path / FILE_NAME if path.is_dir() else path


def read(path: Path) -> FittedModel:
    return from_bytes(content_of(path), str(path))


def content_of(path: Path) -> bytes:
    try:
        return path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error


def from_bytes(content: bytes, name: str) -> FittedModel:
    """The model in a file of any released version. `name` is what an error calls the file."""
    if _DOCUMENT.encode() not in content[:64]:
        raise InputError(f"{name} is not a nanova model file. `nanova fit` writes one, as {FILE_NAME}.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            text = archive.read(_DOCUMENT)
            if (found := json.loads(text)["version"]) <= schema.VERSION:
                return from_document(json.loads(text, object_hook=_arrays_of(archive)))
    except _DAMAGE as error:
        raise InputError(f"{name} is truncated or damaged ({error}). Copy it again.") from error
    raise InputError(
        f"{name} is newer than this nanova: it has format version {found}, and nanova {version('nanova')} "
        f"reads up to {schema.VERSION}. Upgrade nanova."
    )


def from_document(document: Document) -> FittedModel:
    for older in range(document["version"], schema.VERSION):
        document = MIGRATIONS[older](document)
    return schema.MODEL.read(document)


def _arrays_of(archive: zipfile.ZipFile) -> Callable[[Document], Any]:
    @cache
    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

    return lambda entry: array(entry["array"]) if "array" in entry else entry
