"""A folder in which a command replaces the files that it wrote earlier: all together, and no others.

One of a command's files is its ledger, which ends with the checksums of the others. A file that the ledger
does not list, or that has changed since, is the user's and is never touched.
"""

import hashlib
import re
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from nanova.base.errors import InputError, RunError
from nanova.io.files import checksum_of, named_in_errors, write_files
from nanova.io.swap import Swap

Files = Mapping[str, bytes]  # By path within the folder, with forward slashes.

_HEADING = b"# nanova wrote these files (SHA-256), and replaces no others:\n"
_ENTRY = re.compile(r"(?m)^# ([0-9a-f]{64})  ((?:\w+/)*\w[\w.]*)\r?$")


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    command: str  # What writes here, in one word. Different commands may share a folder.
    host: str | None = None  # The file that doubles as the ledger. It must take # as the start of a comment.
    # Names the command's files in a folder that has no ledger, as nanova 0.1 left them.
    recognise: Callable[[Path], Iterable[str]] = lambda _: ()
    option: str = "output_dir="  # What a message puts before the path.

    @property
    def ledger(self) -> str:
        return self.host or f".nanova-{self.command}"

    def ours(self) -> list[str]:
        """The files that this command wrote here and that are unchanged, in the order of writing."""
        listed = self._listed()
        if listed is None:
            home = self.path.resolve()  # A link may lead to somebody else's results.
            return [name for name in self.recognise(self.path) if (home / name).resolve() == home / name]
        intact = [name for name in listed if _checksum_of(self.path / name) == listed[name]]
        # A host without any of its files is a copy that the user has made.
        return [self.ledger, *intact] if intact or not self.host else []

    @property
    def has_ledger(self) -> bool:
        return self._listed() is not None

    def check(self, names: Iterable[str], reads: Iterable[Path] = ()) -> None:
        """Refuse now, and not after the work, if these files would replace the user's or one that is read."""
        names, ours = [*names, self.ledger], self.ours()
        targets = [path for name in (*names, *ours) if (path := self.path / name).exists()]
        if lost := [table for table in reads if table.exists() and any(map(table.samefile, targets))]:
            raise InputError(f"The results would overwrite the table {lost[0]}. Choose another folder.")
        if obstacle := self._obstacle(names, ours):
            raise InputError(f"{obstacle} Move it, or choose another folder.")

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Keep other processes out, and undo a replacement that a kill has cut short."""
        lock_file = self.path / f".nanova-{self.command}.lock"
        lock = FileLock(lock_file, blocking=False)
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            lock.acquire()
        except Timeout as error:
            raise InputError(
                f"Another nanova {self.command} is writing to {self.path}. Wait for it to end, or choose "
                "another folder."
            ) from error
        except OSError as error:
            raise InputError(f"Cannot write to {self.option}{self.path}: {error.strerror}.") from error
        try:
            self._swap.recover()
            yield
        finally:
            with suppress(OSError):  # Windows does not delete an open file, and there `release` does.
                lock_file.unlink()
            lock.release()

    def replace(self, files: Files) -> Files:
        """Put `files` in place of the command's earlier ones. Returns them with their ledger.

        The folder must be claimed. The last of the files is the last to appear, and the first to go.
        """
        checksums = {name: hashlib.sha256(files[name]).hexdigest() for name in files if name != self.ledger}
        entries = "".join(f"# {checksum}  {name}\n" for name, checksum in checksums.items())
        sealed = {self.ledger: files.get(self.ledger, b"") + _HEADING + entries.encode()}
        sealed |= {name: files[name] for name in checksums}
        ours = self.ours()
        if obstacle := self._obstacle(sealed, ours):
            aside = Path(tempfile.mkdtemp(prefix="nanova-", dir=self.path))
            write_files(aside, sealed)
            raise RunError(f"{obstacle} The new results are in {aside} instead.")
        listed, last = self._listed() or {}, list(sealed)[-1]
        same = {name for name in checksums if name in ours and listed.get(name) == checksums[name]} - {last}
        old, new = [name for name in ours if name not in same], [name for name in sealed if name not in same]
        with named_in_errors(self.path):
            self._swap.run(old, {name: sealed[name] for name in new})
        return sealed

    @property
    def _swap(self) -> Swap:
        return Swap(self.path, self.path / f".nanova-{self.command}.swap")

    def _listed(self) -> dict[str, str] | None:
        """The ledger's checksums by name, or None if there is no ledger."""
        path = self.path / self.ledger
        if path.is_symlink() or not path.is_file():
            return None
        _, heading, entries = path.read_bytes().rpartition(_HEADING.strip())
        found = _ENTRY.findall(entries.decode(errors="replace"))
        return {name: checksum for checksum, name in found} if heading else None

    def _obstacle(self, names: Iterable[str], ours: Collection[str]) -> str | None:
        """A sentence about the first of the user's files that stands where one of `names` must go."""
        for name in (name for name in names if name not in ours):
            path, folders = self.path / name, (self.path / parent for parent in Path(name).parents[:-1])
            for taken in (path, *(folder for folder in folders if not folder.is_dir())):
                if taken.exists() or taken.is_symlink():
                    return f"{taken} is in the way: no nanova {self.command} wrote it, or it was changed."
        return None


def _checksum_of(path: Path) -> str | None:
    return checksum_of(path) if path.is_file() and not path.is_symlink() else None
