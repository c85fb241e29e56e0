"""Read and write the model file: a zip of one JSON document and the NumPy arrays that it names.

Nothing in it is pickled. docs/formats.md describes the format.
"""

import io
import json
import re
import zipfile
import zlib
from collections.abc import Sequence
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from nanova.base.errors import InputError
from nanova.base.user_code import CodeError, Function, from_file
from nanova.model.model import Model
from nanova.storage.codec import decode_model, encode_model
from nanova.storage.migrations import migrate
from nanova.storage.schema import VERSION, Document
from nanova.storage.validation import validate

FILE_NAME = "model.nanova"  # In a run folder.
STUDY_FIT = "fit"  # The run folder in a study's.
SIGNATURE = rb"(?s)PK.{28}nanova\.json"  # The zip header of the first entry, with which the file starts.
_DOCUMENT_NAME = "nanova.json"
_HEADER_BYTES = 64
_MAX_BYTES = 2e9
# What a damaged file can raise: while it is unpacked, and in the model's trial prediction.
_UNPACKING_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, MemoryError)
_CONTENT_ERRORS = (ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError)


def to_bytes(model: Model) -> bytes:
    """Return the content of a model's file. It has no timestamps, so a model always gives the same bytes."""
    arrays: dict[int, tuple[str, np.ndarray]] = {}  # By id, so that a shared array is stored once.

    def refer_to(value: np.ndarray | Function) -> Document:
        if isinstance(value, Function):
            return {"code": json.dumps(value.description)}
        name, _ = arrays.setdefault(id(value), (f"{len(arrays)}.npy", value))
        return {"array": name}

    heading = {"format": "nanova", "version": VERSION, "written_by": version("nanova")}
    text = json.dumps(heading | encode_model(model), default=refer_to, indent=1)
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT_NAME), text)
        for name, array in arrays.values():
            with archive.open(zipfile.ZipInfo(name), "w") as file:
                np.save(file, array, allow_pickle=False)
    return buffer.getvalue()


def locate(path: Path) -> Path:
    """Return the model file that `path` stands for: itself, or the one in a run's or a study's folder."""
    candidates = [path / FILE_NAME, path / STUDY_FIT / FILE_NAME] if path.is_dir() else [path]
    return next(filter(Path.exists, candidates), candidates[0])


def read(path: Path, trusted: Sequence[Any] = ()) -> Model:
    """Load the model in a file of any released version, or raise an `InputError` that says why not."""
    return from_bytes(read_bytes(path), str(path), trusted)


def read_bytes(path: Path) -> bytes:
    """Return the content of a model file. A foreign or huge file raises an `InputError` before it is read."""
    try:
        with path.open("rb") as file:
            header = file.read(_HEADER_BYTES)
            _check_signature(header, str(path))
            if (size := path.stat().st_size) > _MAX_BYTES:
                raise InputError(f"{path} has {size / 1e9:.1f} GB, which is more than any nanova model file.")
            return header + file.read()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error


def from_bytes(content: bytes, name: str, trusted: Sequence[Any] = ()) -> Model:
    """Load a model from the content of a file of any released version.

    Parameters
    ----------
    content
        The whole file.
    name
        What an error message calls the file.
    trusted
        The user's code that the file may import, by name or as objects.

    Raises
    ------
    InputError
        If it is no model file, is damaged, comes from a later release, or needs code that is not trusted.
    """
    _check_signature(content, name)
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > _MAX_BYTES:
                raise ValueError("it unpacks to more than any model holds")
            file_version = json.loads(archive.read(_DOCUMENT_NAME))["version"]
            if file_version <= VERSION:
                model = decode_model(migrate(_read_document(archive, trusted)))
                validate(model)
                return model
    except CodeError as error:
        raise InputError(f"{name} cannot be opened. {error}") from error
    except _UNPACKING_ERRORS + _CONTENT_ERRORS as error:
        raise InputError(f"{name} is truncated or damaged ({error}). Copy it again.") from error
    raise InputError(
        f"{name} is newer than this nanova: it has format version {file_version}, and nanova "
        f"{version('nanova')} reads up to {VERSION}. Upgrade nanova."
    )


def _check_signature(content: bytes, name: str) -> None:
    if not re.match(SIGNATURE, content):
        raise InputError(f"{name} is not a nanova model file. `nanova fit` writes one, as {FILE_NAME}.")


def _read_document(archive: zipfile.ZipFile, trusted: Sequence[Any]) -> Document:
    """Parse the JSON, with the arrays and the user's functions in place of the references to them."""

    @cache
    def load_array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

    def resolve(entry: Document) -> Any:
        if entry.keys() == {"code"}:
            return from_file(json.loads(entry["code"]), trusted)
        return load_array(entry["array"]) if entry.keys() == {"array"} else entry

    return json.loads(archive.read(_DOCUMENT_NAME), object_hook=resolve)
