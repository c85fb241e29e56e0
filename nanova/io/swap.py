"""Several files replaced as one: after an error, a Ctrl-C or a kill, the earlier ones come back.

The new files are written to `work/new`, and then a plan. The old files move to `work/old`, and the new ones
into the folder. Deleting the plan makes that final. While the plan exists, every move can be undone.
"""

import hashlib
import json
import shutil
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from nanova.io.files import checksum_of, write_bytes, write_files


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
                if arrived and checksum_of(placed) == checksum:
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
