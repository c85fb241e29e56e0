"""Results on disk, as JSON lines that are appended as the cases end."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import nanova
from scripts.benchmarks.suite import Case, Measures


class Run(NamedTuple):
    """All that a result depends on.

    Attributes
    ----------
    suite, case
        The suite's name, and the arguments of its `measure`, with the seed.
    data
        The checksum of the case's data, if the suite has one.
    code
        The `code_fingerprint`. It is empty for results that outlive changes to the code: those of the cached
        peers and of the baseline.
    """

    suite: str
    case: Case
    data: str
    code: str

    @property
    def key(self) -> str:
        """A hashable form."""
        return json.dumps(self, sort_keys=True)


class Log:
    """A file with a line for each run. If a run has several lines, the last one counts."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._records = {}
        for line in self._read().splitlines():
            with suppress(json.JSONDecodeError):  # A kill may have cut the line short.
                record = json.loads(line)
                self._records[Run(*(record[field] for field in Run._fields)).key] = record

    def get(self, run: Run) -> Measures | None:
        """Return the run's measures, or None if it has not been measured."""
        return self._records.get(run.key, {}).get("measures")

    def append(self, run: Run, measures: Measures) -> None:
        """Add a result, and write it at once."""
        self._records[run.key] = record = run._asdict() | {"measures": measures}
        unfinished_line = self._read().rpartition("\n")[2]
        with self.path.open("a", encoding="utf-8") as file:
            file.write(("\n" if unfinished_line else "") + _as_line(record))

    def update(self, results: Iterable[tuple[Run, Measures]]) -> None:
        """Add results, and rewrite the file without those that they replace."""
        self._records |= {run.key: run._asdict() | {"measures": measures} for run, measures in results}
        self.path.write_text("".join(map(_as_line, self._records.values())), "utf-8")

    def _read(self) -> str:
        return self.path.read_text("utf-8") if self.path.exists() else ""


def code_fingerprint() -> str:
    """Hash the source of nanova, of its configs and of the benchmarks, committed or not."""
    package = Path(nanova.__file__).parent
    digest = hashlib.sha256()
    for folder in (package, package.with_name("conf"), Path(__file__).parent):
        for path in sorted(folder.rglob("*")):
            if path.suffix in (".py", ".yaml", ".c"):
                digest.update(path.read_bytes())
    return digest.hexdigest()[:12]


def _as_line(record: dict) -> str:
    return json.dumps(record, default=lambda array: array.tolist()) + "\n"
