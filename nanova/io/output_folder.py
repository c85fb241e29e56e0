"""A folder in which a command replaces the files that it wrote earlier: all together, and no others.

One of a command's files is its ledger, which ends with the checksums of the others. A file that the ledger
does not list, or that has changed since, is the user's and is never touched.
"""

import hashlib
import json
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from nanova.base.errors import InputError, RunError
from nanova.io.files import file_checksum, name_path_in_errors, write_bytes, write_files

Files = Mapping[str, bytes]  # By path within the folder, with forward slashes.

_HEADING = b"# nanova wrote these files (SHA-256), and replaces no others:\n"
_ENTRY = re.compile(r"(?m)^# ([0-9a-f]{64})  ((?:\w+/)*\w[\w.]*)\r?$")


@dataclass(frozen=True)
class OutputFolder:
    path: Path
    command: str  # What writes here, in one word. Different commands may share a folder.
    host: str | None = None  # The file that doubles as the ledger. It must take # as the start of a comment.
    # Names the command's files in a folder that has no ledger, as nanova 0.1 left them.
    find_legacy_files: Callable[[Path], Iterable[str]] = lambda _: ()
    path_option: str = "output_dir="  # What a message puts before the path.

    @property
    def manifest_name(self) -> str:
        return self.host or f".nanova-{self.command}"

    def owned_files(self) -> list[str]:
        """The files that this command wrote here and that are unchanged, in the order of writing."""
        listed = self._listed()
        if listed is None:
            home = self.path.resolve()  # A link may lead to somebody else's results.
            return [
                name for name in self.find_legacy_files(self.path) if (home / name).resolve() == home / name
            ]
        intact = [name for name in listed if _checksum_of(self.path / name) == listed[name]]
        # A host without any of its files is a copy that the user has made.
        return [self.manifest_name, *intact] if intact or not self.host else []

    @property
    def has_manifest(self) -> bool:
        return self._listed() is not None

    def check(self, names: Iterable[str], reads: Iterable[Path] = ()) -> None:
        """Refuse now, and not after the work, if these files would replace the user's or one that is read."""
        names, ours = [*names, self.manifest_name], self.owned_files()
        targets = [path for name in (*names, *ours) if (path := self.path / name).exists()]
        if lost := [table for table in reads if table.exists() and any(map(table.samefile, targets))]:
            raise InputError(f"The results would overwrite the table {lost[0]}. Choose another folder.")
        if obstacle := self._obstacle(names, ours):
            raise InputError(f"{obstacle} Move it, or choose another folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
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
            raise InputError(f"Cannot write to {self.path_option}{self.path}: {error.strerror}.") from error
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
        checksums = {
            name: hashlib.sha256(files[name]).hexdigest() for name in files if name != self.manifest_name
        }
        entries = "".join(f"# {checksum}  {name}\n" for name, checksum in checksums.items())
        sealed = {self.manifest_name: files.get(self.manifest_name, b"") + _HEADING + entries.encode()}
        sealed |= {name: files[name] for name in checksums}
        ours = self.owned_files()
        if obstacle := self._obstacle(sealed, ours):
            aside = Path(tempfile.mkdtemp(prefix="nanova-", dir=self.path))
            write_files(aside, sealed)
            raise RunError(f"{obstacle} The new results are in {aside} instead.")
        listed, last = self._listed() or {}, list(sealed)[-1]
        same = {name for name in checksums if name in ours and listed.get(name) == checksums[name]} - {last}
        old, new = [name for name in ours if name not in same], [name for name in sealed if name not in same]
        with name_path_in_errors(self.path):
            self._swap.run(old, {name: sealed[name] for name in new})
        return sealed

    @property
    def _swap(self) -> "Swap":
        return Swap(self.path, self.path / f".nanova-{self.command}.swap")

    def _listed(self) -> dict[str, str] | None:
        """The ledger's checksums by name, or None if there is no ledger."""
        path = self.path / self.manifest_name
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
    return file_checksum(path) if path.is_file() and not path.is_symlink() else None


# Several files replaced as one: after an error, a Ctrl-C or a kill, the earlier ones come back.
#
# The new files are written to `work/new`, and then a plan. The old files move to `work/old`, and the new ones
# into the folder. Deleting the plan makes that final. While the plan exists, every move can be undone.


@dataclass(frozen=True)
class Swap:
    folder: Path
    work: Path

    def run(self, old: Sequence[str], new: Mapping[str, bytes]) -> None:
        """The old files leave in reverse order, and the new ones arrive in order."""
        plan = {"old": old, "new": {name: hashlib.sha256(new[name]).hexdigest() for name in new}}
        try:
            self.work.mkdir(mode=0o700)  # The old files may be private.
            write_files(self.work / "new", new)
            for name in set(old) & set(new):
                shutil.copymode(self.folder / name, self.work / "new" / name)
            write_bytes(self._plan, json.dumps(plan).encode())
            for name in reversed(old):
                _move(self.folder / name, self.work / "old" / name)
            for name in new:
                _move(self.work / "new" / name, self.folder / name)
            self._plan.unlink()
        finally:
            self.recover()
            self._remove_empty_folders([*old, *new])

    def recover(self) -> None:
        """Undo a swap that did not end, and tidy up. This can itself be cut short, and run again.

        After a kill, the user may have put other files in the folder. Those stay.
        """
        if self._plan.exists():
            plan = json.loads(self._plan.read_bytes())
            for name, checksum in reversed(plan["new"].items()):
                placed, staged = self.folder / name, self.work / "new" / name
                arrived = placed.is_file() and not staged.exists()
                if arrived and file_checksum(placed) == checksum:
                    _move(placed, staged)
            for name in plan["old"]:
                if (self.work / "old" / name).exists() and not (self.folder / name).exists():
                    _move(self.work / "old" / name, self.folder / name)
            self._plan.unlink()
        shutil.rmtree(self.work, ignore_errors=True)

    @property
    def _plan(self) -> Path:
        return self.work / "plan.json"

    def _remove_empty_folders(self, names: Iterable[str]) -> None:
        for parent in sorted({parent for name in names for parent in Path(name).parents[:-1]}, reverse=True):
            with suppress(OSError):
                (self.folder / parent).rmdir()


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)
