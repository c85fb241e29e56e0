"""A single file that a command writes. It replaces only that command's own output, unless it is forced to.

People add to a table of predictions, and edit C. So the checksum of such a file is kept in a hidden one
beside it, and a file that lacks it or has changed since is theirs.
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

_START = 2**26  # The bytes that a signature is looked for in. That of a report is at its end.


@dataclass(frozen=True)
class OutputFile:
    path: Path
    kind: str  # As a message calls it, such as "output of nanova predict".
    # What tells the command's own file. Without either, none counts as its own.
    signature: bytes | None = None  # A pattern for the start of a file that people do not edit.
    keeps_checksum: bool = False
    force: bool = False
    force_option: str = "--force"

    def check(self, reads: Mapping[str, Path] | None = None) -> None:
        """Refuse to replace a file of the user's, and even with `force`, one that the command `reads`.

        Those are given by what they are, such as "the model".
        """
        if self.path.is_dir():
            raise InputError(f"{self.path} is a folder. Name a file.")
        if not (self.path.is_file() and self.path.stat().st_size):
            return
        for what, path in (reads or {}).items():
            if path.exists() and self.path.samefile(path):
                raise InputError(f"Writing {self.path} would overwrite {what}. Name another file.")
        if not (self.force or self._is_ours()):
            why = "may hold results"
            if self.signature or self.keeps_checksum:
                why = f"is no {self.kind}, or was changed or copied, or is part of a run"
            raise InputError(
                f"{self.path} exists, and {why}. Name another file, or add {self.force_option} to replace it."
            )

    @contextmanager
    def open(self) -> Iterator[BinaryIO]:
        """The file is replaced when the block ends well, and not before."""
        with atomic_write(self.path) as scratch:
            with scratch.open("wb") as file:
                yield file
            self.check()  # Another file may have appeared during the work.
        self._keep_checksum()

    def write(self, content: bytes) -> None:
        self.check()
        write_bytes(self.path, content)
        self._keep_checksum()

    def _keep_checksum(self) -> None:
        if self.keeps_checksum and self.path.is_file():
            with suppress(OSError):  # The result is there. At worst, replacing it will need force.
                self._ledger.unlink(missing_ok=True)
                self._ledger.write_bytes(self._entry())

    @property
    def _ledger(self) -> Path:
        real = self.path.resolve()
        return real.with_name(f".{real.name}.nanova-checksum")

    def _entry(self) -> bytes:
        return f"{file_checksum(self.path)}  {self.kind}\n".encode()

    def _is_ours(self) -> bool:
        if self.path.name in OutputFolder(self.path.parent, "run", "config.yaml").owned_files():
            return False  # A run's model belongs with that run's report.
        if self.keeps_checksum:
            return self._ledger.is_file() and self._ledger.read_bytes() == self._entry()
        with self.path.open("rb") as file:
            return bool(self.signature and re.match(self.signature, file.read(_START)))
