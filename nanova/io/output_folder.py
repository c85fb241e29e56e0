"""Replace a command's results in a folder: all its files together, and none of the user's.

Each command keeps a manifest in the folder, which ends with the checksums of the other files that it wrote.
A file that the manifest does not list, or that has changed since, is the user's and is never touched.

Replacing the files is a transaction: after an error, a Ctrl-C or a kill, the earlier ones come back.
"""

import json
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from hashlib import sha256
from pathlib import Path

from filelock import FileLock, Timeout

from nanova.base.errors import InputError, RunError
from nanova.io.files import file_checksum, name_path_in_errors, write_bytes, write_files

Files = Mapping[str, bytes]  # Contents by path within the folder, with forward slashes.

_MANIFEST_HEADING = b"# nanova wrote these files (SHA-256), and replaces no others:\n"
_MANIFEST_ENTRY = re.compile(r"(?m)^# ([0-9a-f]{64})  ((?:\w+/)*\w[\w.]*)\r?$")


@dataclass(frozen=True)
class OutputFolder:
    """A folder that a command writes its results to.

    Attributes
    ----------
    path
        The folder.
    command
        What writes here, in one word. Different commands may share a folder.
    manifest_host
        A result file that the manifest is appended to, in lines that start with #. Its format must read those
        as comments. By default the manifest is a hidden file.
    find_legacy_files
        Lists the command's files in a folder without a manifest, as nanova 0.1 left them.
    path_option
        What a message puts before the path, such as "--out ".

    Examples
    --------
    >>> folder = OutputFolder(Path("results"), "report")
    >>> with folder.locked():
    ...     written = folder.replace({"report.html": b"..."})
    """

    path: Path
    command: str
    manifest_host: str | None = None
    find_legacy_files: Callable[[Path], Iterable[str]] = lambda _: ()
    path_option: str = "output_dir="

    @property
    def manifest_name(self) -> str:
        """The name of the file that holds the manifest."""
        return self.manifest_host or f".nanova-{self.command}"

    @property
    def has_manifest(self) -> bool:
        """Whether the command has left a manifest here."""
        return self._read_manifest() is not None

    def owned_files(self) -> list[str]:
        """List the files that this command wrote here and that are unchanged, in the order of writing."""
        manifest = self._read_manifest()
        if manifest is None:
            root = self.path.resolve()
            legacy = self.find_legacy_files(self.path)
            # A symbolic link may lead to somebody else's results.
            return [name for name in legacy if (root / name).resolve() == root / name]
        intact = [name for name, checksum in manifest.items() if _is_intact(self.path / name, checksum)]
        # A host file without any of the files that it lists is a copy that the user has made.
        return [self.manifest_name, *intact] if intact or not self.manifest_host else []

    def check(self, names: Iterable[str], reads: Iterable[Path] = ()) -> None:
        """Raise an `InputError` before the work starts, if its results could not be written.

        Parameters
        ----------
        names
            The files that will be written. None of them may replace a file of the user's.
        reads
            The tables that the command reads. None of them may be replaced or removed.
        """
        names = [*names, self.manifest_name]
        owned = self.owned_files()
        replaced = [self.path / name for name in names + owned if (self.path / name).exists()]
        for table in reads:
            if table.exists() and any(map(table.samefile, replaced)):
                raise InputError(f"The results would overwrite the table {table}. Choose another folder.")
        if conflict := self._describe_conflict(names, owned):
            raise InputError(f"{conflict} Move it, or choose another folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out of the folder, and roll back a replacement that a kill cut short."""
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
            _roll_back(self.path, self._work_folder)
            yield
        finally:
            with suppress(OSError):  # Windows cannot delete an open file, but there `release` deletes it.
                lock_file.unlink()
            lock.release()

    def replace(self, files: Files) -> Files:
        """Replace the command's earlier files. The folder must be `locked`.

        Parameters
        ----------
        files
            The new results. The last file is the last to appear and the first to be removed, so its presence
            shows that the results are complete.

        Returns
        -------
        The files as they were written, with their manifest.

        Raises
        ------
        RunError
            If a file of the user's is in the way. The results are then saved in a new subfolder.
        """
        results = {name: content for name, content in files.items() if name != self.manifest_name}
        checksums = _checksums(results)
        entries = "".join(f"# {checksum}  {name}\n" for name, checksum in checksums.items())
        manifest = files.get(self.manifest_name, b"") + _MANIFEST_HEADING + entries.encode()
        files = {self.manifest_name: manifest, **results}

        owned = self.owned_files()
        if conflict := self._describe_conflict(files, owned):
            fallback = Path(tempfile.mkdtemp(prefix="nanova-", dir=self.path))
            write_files(fallback, files)
            raise RunError(f"{conflict} The new results are in {fallback} instead.")

        earlier = self._read_manifest() or {}
        unchanged = {name for name in results if name in owned and earlier.get(name) == checksums[name]}
        unchanged.discard(list(files)[-1])
        old = [name for name in owned if name not in unchanged]
        new = {name: content for name, content in files.items() if name not in unchanged}
        with name_path_in_errors(self.path):
            _swap(self.path, self._work_folder, old, new)
        return files

    @property
    def _work_folder(self) -> Path:
        return self.path / f".nanova-{self.command}.swap"

    def _read_manifest(self) -> dict[str, str] | None:
        """Return the checksums by file name, or None if there is no manifest."""
        path = self.path / self.manifest_name
        if path.is_symlink() or not path.is_file():
            return None
        _, heading, text = path.read_bytes().rpartition(_MANIFEST_HEADING.strip())
        entries = _MANIFEST_ENTRY.findall(text.decode(errors="replace"))
        return {name: checksum for checksum, name in entries} if heading else None

    def _describe_conflict(self, names: Iterable[str], owned: Collection[str]) -> str | None:
        """Describe the first of the user's files that stands where one of `names`, or its folder, must go."""
        for name in names:
            if name in owned:
                continue
            folders = [self.path / parent for parent in Path(name).parents[:-1]]
            for path in [self.path / name, *(folder for folder in folders if not folder.is_dir())]:
                if path.exists() or path.is_symlink():
                    return f"{path} is in the way: no nanova {self.command} wrote it, or it was changed."
        return None


def _swap(folder: Path, work: Path, old: Sequence[str], new: Files) -> None:
    """Replace the `old` files in a folder by the `new` ones, as one transaction.

    The new files are staged in `work/new`, and then a plan is written. The old files move to `work/old` in
    reverse order, and the new ones into the folder in order. Deleting the plan commits the transaction. While
    the plan exists, `_roll_back` can undo every move.
    """
    plan_file = work / "plan.json"
    try:
        work.mkdir(mode=0o700)  # The old files may be private.
        write_files(work / "new", new)
        for name in set(old) & set(new):
            shutil.copymode(folder / name, work / "new" / name)
        write_bytes(plan_file, json.dumps({"old": old, "new": _checksums(new)}).encode())
        for name in reversed(old):
            _move(folder / name, work / "old" / name)
        for name in new:
            _move(work / "new" / name, folder / name)
        plan_file.unlink()
    finally:
        _roll_back(folder, work)
        subfolders = {parent for name in [*old, *new] for parent in Path(name).parents[:-1]}
        for subfolder in sorted(subfolders, reverse=True):
            with suppress(OSError):  # Only the empty ones go.
                (folder / subfolder).rmdir()


def _roll_back(folder: Path, work: Path) -> None:
    """Undo a swap that was not committed, and delete its work folder.

    This can itself be cut short, and run again. Files that the user has put in the folder since a kill stay.
    """
    plan_file = work / "plan.json"
    if plan_file.exists():
        plan = json.loads(plan_file.read_bytes())
        for name, checksum in reversed(plan["new"].items()):
            has_arrived = (folder / name).is_file() and not (work / "new" / name).exists()
            if has_arrived and file_checksum(folder / name) == checksum:
                _move(folder / name, work / "new" / name)
        for name in plan["old"]:
            if (work / "old" / name).exists() and not (folder / name).exists():
                _move(work / "old" / name, folder / name)
        plan_file.unlink()
    shutil.rmtree(work, ignore_errors=True)


def _move(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    source.replace(destination)


def _checksums(files: Files) -> dict[str, str]:
    return {name: sha256(content).hexdigest() for name, content in files.items()}


def _is_intact(path: Path, checksum: str) -> bool:
    return path.is_file() and not path.is_symlink() and file_checksum(path) == checksum
