"""The state of a training, and the files from which a killed one goes on to the same result."""

import time
from contextlib import suppress
from dataclasses import dataclass, field
from hashlib import sha256
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from nanova.inference.levenberg_marquardt import Parameters
from nanova.inference.results import Stop
from nanova.io.files import atomic_write

_SECONDS_BETWEEN_SAVES = 2


class Iterate(NamedTuple):
    """An optimizer's state after some steps.

    Attributes
    ----------
    step
        The number of steps taken.
    parameters
        The parameters that they led to.
    train_mse
        The mean squared error on the rows that the optimizer used, which may be a sample.
    state
        All else that the optimizer needs to go on. It is empty at the start.
    """

    step: int
    parameters: Parameters
    train_mse: float
    state: tuple[np.ndarray, ...] = ()


class CurvePoint(NamedTuple):
    """One line of a learning curve. `loss` is the validation MSE, plus the user's penalty if there is one."""

    step: int
    seconds: float
    train_rmse: float
    validation_rmse: float
    test_rmse: float
    loss: float


@dataclass
class Progress:
    """A training so far: its `latest` iterate, its `curve`, its `best` parameters, and why it `stopped`."""

    latest: Iterate
    curve: list[CurvePoint]
    best: Parameters
    best_point: CurvePoint
    stopped: Stop | None = None


@dataclass
class Checkpoints:
    """A folder with a file of plain arrays for each training of a run.

    A file's name has a hash of the `run`, and one of its training, so that no other can pick it up.
    """

    folder: Path
    run: str
    _saved_at: float = field(default=0.0, init=False)

    @classmethod
    def for_run(cls, folder: Path, identity: bytes) -> Self:
        """Return the checkpoints of the run that these bytes identify."""
        return cls(folder, sha256(identity).hexdigest()[:12])

    @property
    def files(self) -> list[Path]:
        """This run's checkpoints."""
        return list(self.folder.glob(f"nanova-{self.run}-*.npz"))

    @property
    def files_of_any_run(self) -> list[Path]:
        """All the checkpoints in the folder."""
        return list(self.folder.glob("nanova-*-*.npz"))

    def clear(self) -> None:
        """Delete all the checkpoints, and their folder if it holds nothing else."""
        for path in [*self.files_of_any_run, *self.folder.glob(".*.partial")]:
            path.unlink()
        with suppress(OSError):
            self.folder.rmdir()

    def path_for(self, settings: str, *arrays: np.ndarray) -> Path:
        """Return the file of the training that has these settings, starting weights and rows."""
        digest = sha256(settings.encode())
        for array in arrays:
            digest.update(array.tobytes())
        return self.folder / f"nanova-{self.run}-{digest.hexdigest()[:12]}.npz"

    def save(self, path: Path, progress: Progress) -> None:
        """Write a finished training, or else one that has not been written for some seconds."""
        if not progress.stopped and time.monotonic() < self._saved_at + _SECONDS_BETWEEN_SAVES:
            return
        latest = progress.latest
        with atomic_write(path) as scratch, scratch.open("wb") as file:
            np.savez(
                file,
                *(() if progress.stopped else latest.state),
                parameters=latest.parameters,
                curve=progress.curve,
                best=progress.best,
                best_line=[point.step for point in progress.curve].index(progress.best_point.step),
                stopped=progress.stopped or "",
            )
        self._saved_at = time.monotonic()

    def load(self, path: Path) -> Progress | None:
        """Read a training's progress, if it has a file."""
        if not path.exists():
            return None
        with np.load(path) as saved:
            curve = [CurvePoint(int(step), *others) for step, *others in saved["curve"].tolist()]
            state = tuple(saved[name] for name in saved if name.startswith("arr_"))
            latest = Iterate(curve[-1].step, saved["parameters"], curve[-1].train_rmse ** 2, state)
            stopped = saved["stopped"].item() or None
            return Progress(latest, curve, saved["best"], curve[saved["best_line"]], stopped)
