"""A study's folder, which has each run on disk from when it is planned, and its result when that arrives.

runs.csv               the finished runs, for people
runs/0007/             the files and the log of run 7. An earlier attempt is in runs/0007.1
records/0007.json      its inputs, and then its outputs or why it failed
records/study.json     what all the runs have in common
"""

import json
import shutil
import tempfile
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from itertools import count
from math import isfinite
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from nanova.base.errors import InputError
from nanova.io.files import to_csv, write_bytes
from nanova.studies.outputs import RunFailed
from nanova.studies.processes import Signalled, kill_orphan
from nanova.studies.simulators import Inputs, Simulator

TABLE_FILE = "runs.csv"
_INPUTS_FILE = "inputs.json"
_SIGNALLED_FILE = ".signalled"  # In the folder of an attempt that a signal has stopped.


@dataclass(frozen=True)
class Run:
    """One run of the simulator.

    Attributes
    ----------
    number, inputs
        It is counted from 1.
    outputs
        The finite numbers that it gave.
    failure
        Why it gave none, to follow "it".
    seconds
        Of its last attempt. None until it has ended.
    """

    number: int
    inputs: Inputs
    outputs: Mapping[str, float] = field(default_factory=dict)
    failure: str | None = None
    seconds: float | None = None

    @property
    def is_finished(self) -> bool:
        """Whether it has a result, or has failed."""
        return self.seconds is not None


@dataclass(frozen=True)
class StudyFolder:
    """The folder at this absolute `path`."""

    path: Path

    def open(self, inputs: Sequence[str], simulator: str) -> list[Run]:
        """Return the runs so far, and claim the folder for a study of these inputs and this simulator.

        If no run has succeeded, as after a mistake in the command, the study starts afresh.
        """
        identity_file = self.path / "records" / "study.json"
        if not identity_file.exists():
            for name in (TABLE_FILE, "runs", "records"):
                path = self.path / name
                if path.is_file() or any(path.glob("[!.]*")):
                    raise InputError(
                        f"{path} is in the way: no study wrote it. Move it, or choose another folder."
                    )
        identity = {"inputs": sorted(inputs), "simulator": simulator}
        runs = [
            self.read(int(path.stem)) for path in self.path.glob("records/*.json") if path.stem.isdecimal()
        ]
        if any(run.outputs for run in runs):
            earlier = _read_json(identity_file)
            if changed := [key for key in identity if earlier.get(key) != identity[key]]:
                raise InputError(
                    f"{self.path} holds runs of a study with other {' and another '.join(changed)}: "
                    f"{earlier.get(changed[0])}. Their results must not be mixed. Choose another folder."
                )
        elif any(run.is_finished for run in runs) or (runs and _read_json(identity_file) != identity):
            for run in runs:
                self._record_file(run.number).unlink()
            runs = []
        write_bytes(identity_file, json.dumps(identity).encode())
        return sorted(
            [*runs, *self._reopen_deleted({run.number for run in runs})], key=lambda run: run.number
        )

    def _reopen_deleted(self, recorded: Collection[int]) -> Iterator[Run]:
        """A run whose record was deleted is to be made again, with the inputs that its folder has."""
        for number in range(1, max(recorded, default=0)):
            path = self.run_folder(number) / _INPUTS_FILE
            if number not in recorded and path.exists():
                self.write(run := Run(number, _read_json(path)))
                yield run

    def read(self, number: int) -> Run:
        """Read a run's record."""
        return _read_json(self._record_file(number), lambda fields: Run(**fields))

    def write(self, run: Run) -> None:
        """Record a run, whole or not at all."""
        write_bytes(self._record_file(run.number), json.dumps(asdict(run), indent=1).encode())

    def run_folder(self, number: int) -> Path:
        """Return where a run has its files."""
        return self.path / "runs" / f"{number:04}"

    def lock(self, number: int) -> FileLock:
        """Return the lock that is held while a run is being made."""
        return FileLock(self.path / "records" / f".{number:04}.lock")

    def write_table(self, table: pd.DataFrame) -> None:
        """Replace runs.csv."""
        write_bytes(self.path / TABLE_FILE, to_csv(table))

    def keep_edited_table(self, table: pd.DataFrame) -> Path | None:
        """Move runs.csv aside if it has a line that this table lacks, and return where it is then."""
        path = self.path / TABLE_FILE
        if not path.is_file() or set(path.read_bytes().splitlines()) <= set(to_csv(table).splitlines()):
            return None
        return _move_aside(path)

    def _record_file(self, number: int) -> Path:
        return self.path / "records" / f"{number:04}.json"


@dataclass(frozen=True)
class Job:
    """The making of one run, which may be on another machine.

    A job of a killed study may still be at the same run. This one then waits for it, and takes its result.
    """

    folder: StudyFolder
    number: int
    simulator: Simulator
    retries: int

    def __call__(self, stop: threading.Event | None = None) -> Run:
        with self.folder.lock(self.number):
            run = self.folder.read(self.number)
            if run.is_finished:
                return run
            for _ in range(self.retries + 1):
                run = self._attempt(run, stop or threading.Event())
                if run.outputs:
                    break
            self.folder.write(run)
            return run

    def _attempt(self, run: Run, stop: threading.Event) -> Run:
        folder = self.folder.run_folder(run.number)
        was_signalled = (folder / _SIGNALLED_FILE).exists()
        if folder.exists():
            kill_orphan(folder)
            _move_aside(folder)
        folder.mkdir(parents=True)
        (folder / _INPUTS_FILE).write_text(json.dumps(run.inputs))
        started = time.monotonic()
        try:
            outputs = {name: y for name, y in self.simulator(run.inputs, folder, stop).items() if isfinite(y)}
            failure = None if outputs else "gave no finite number"
        except RunFailed as error:
            outputs, failure = {}, str(error)
        except Signalled:
            if not was_signalled:
                (folder / _SIGNALLED_FILE).touch()
                raise
            outputs, failure = {}, "was stopped by a signal, twice in a row"
        return replace(run, outputs=outputs, failure=failure, seconds=time.monotonic() - started)


@contextmanager
def folder_kept_after_error() -> Iterator[Path]:
    """Yield a temporary folder for a study. After an error, any results stay, and a note says where."""
    folder, has_results = Path(tempfile.mkdtemp(prefix="nanova-study-")), False
    try:
        yield folder
    except BaseException as error:
        if has_results := (folder / TABLE_FILE).exists():
            error.add_note(f"The runs so far are kept. To go on from them, pass out={str(folder)!r}.")
        raise
    finally:
        if not has_results:
            shutil.rmtree(folder, ignore_errors=True)


def _move_aside(path: Path) -> Path:
    names = (path.with_name(f"{path.stem}.{n}{path.suffix}") for n in count(1))
    return path.rename(next(name for name in names if not name.exists()))


def _read_json(path: Path, build: Callable[[Any], Any] = dict) -> Any:
    try:
        return build(json.loads(path.read_bytes()))
    except (ValueError, TypeError) as error:
        raise InputError(
            f"{path} is damaged: {error}. Restore it, or delete it to make that run again."
        ) from error
