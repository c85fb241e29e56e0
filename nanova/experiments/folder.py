"""The run folder."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from nanova.files import write_bytes

_FIGURES = ("indices", "learning_curve", "main_effects", "pairs")
_OURS = (
    "runs.csv",  # Removed first and written last, so a folder that has it is complete.
    "config.yaml",
    "rmse.csv",
    "terms.csv",
    "inputs.csv",
    "missing.csv",
    *(f"figures/{name}.{suffix}" for name in _FIGURES for suffix in ("csv", "png")),
)


def clear(folder: Path) -> None:
    """Remove an earlier run's files, so that none passes for a new result. Other files stay."""
    for run in (folder, *folder.glob("seeds/[0-9]*/")):
        for name in _OURS:
            (run / name).unlink(missing_ok=True)
        for emptied in (run / "figures", *([] if run == folder else [run, run.parent])):
            with suppress(OSError):
                emptied.rmdir()


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name in sorted(files, key=lambda name: name == "runs.csv"):
        write_bytes(folder / name, files[name])
