"""Write a single result file without overwriting the user's work.

A command replaces only its own earlier output, unless it is forced to. It recognises that output in one of
two ways. A file that people do not edit, such as a model, has a signature. But people add to a table of
predictions, and edit C, so the checksum of such a file is kept in a hidden file beside it. If that is absent
or does not match, the file is the user's.
"""

import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO

from nanova.base.errors import InputError
from nanova.io.files import atomic_write, file_checksum, write_bytes
from nanova.io.output_folder import OutputFolder

_SIGNATURE_SEARCH_BYTES = 2**26  # So many, because a report has its signature at its end.


@dataclass(frozen=True)
class OutputFile:
    """A file that a command is to write.

    With neither `signature` nor `keeps_checksum`, every existing file counts as the user's.

    Attributes
    ----------
    path
        Where it goes.
    kind
        What a message calls it, such as "output of nanova predict".
    signature
        A regular expression that matches from the start of any file that the command wrote.
    keeps_checksum
        Whether to recognise earlier output by a checksum that is stored beside it.
    force
        Whether to replace the user's file too.
    force_option
        How the user sets `force`, for messages.
    """

    path: Path
    kind: str
    signature: bytes | None = None
    keeps_checksum: bool = False
    force: bool = False
    force_option: str = "--force"

    def check(self, reads: Mapping[str, Path] | None = None) -> None:
        """Raise an `InputError` if writing would replace a file of the user's.

        Parameters
        ----------
        reads
            The files that the command reads, by a description such as "the model". These are never replaced,
            even with `force`.
        """
        if self.path.is_dir():
            raise InputError(f"{self.path} is a folder. Name a file.")
        if not (self.path.is_file() and self.path.stat().st_size):
            return
        for description, path in (reads or {}).items():
            if path.exists() and self.path.samefile(path):
                raise InputError(f"Writing {self.path} would overwrite {description}. Name another file.")
        if not (self.force or self._is_earlier_output()):
            why = "may hold results"
            if self.signature or self.keeps_checksum:
                why = f"is no {self.kind}, or was changed or copied, or is part of a run"
            raise InputError(
                f"{self.path} exists, and {why}. Name another file, or add {self.force_option} to replace it."
            )

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """Yield a stream to write to. The file is replaced only once the block has succeeded."""
        with atomic_write(self.path) as scratch:
            with scratch.open("wb") as file:
                yield file
            self.check()  # Another file may have appeared during the work.
        self._store_checksum()

    def write(self, content: bytes) -> None:
        """Check that the file may be replaced, and write it whole or not at all."""
        self.check()
        write_bytes(self.path, content)
        self._store_checksum()

    def _is_earlier_output(self) -> bool:
        if self.path.name in OutputFolder(self.path.parent, "run", "config.yaml").owned_files():
            return False  # A run's model belongs with that run's report, so it is not replaced alone.
        if self.keeps_checksum:
            return self._checksum_path.is_file() and self._checksum_path.read_bytes() == self._checksum_line()
        with self.path.open("rb") as file:
            return bool(self.signature and re.match(self.signature, file.read(_SIGNATURE_SEARCH_BYTES)))

    def _store_checksum(self) -> None:
        if self.keeps_checksum and self.path.is_file():
            with suppress(OSError):  # The result is written. At worst, replacing it will need `force`.
                self._checksum_path.unlink(missing_ok=True)
                self._checksum_path.write_bytes(self._checksum_line())

    @property
    def _checksum_path(self) -> Path:
        resolved = self.path.resolve()
        return resolved.with_name(f".{resolved.name}.nanova-checksum")

    def _checksum_line(self) -> bytes:
        return f"{file_checksum(self.path)}  {self.kind}\n".encode()
