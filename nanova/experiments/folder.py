"""The run folder."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

import pandas as pd
import yaml

from nanova.base.errors import InputError
from nanova.data.file import FileTable
from nanova.experiments.config import Experiment
from nanova.io.files import write_bytes

_FIGURES = ("indices", "learning_curve", "main_effects", "pairs", "predictions")
# runs.csv is removed first and written last.
_TABLES = ("runs", "rmse", "terms", "inputs", "orders", "groups", "missing", "dependence", "dependent_terms")
_OURS = (
    *(f"{name}.csv" for name in _TABLES),
    "config.yaml",
    "model.nanova",
    "report.html",
    *(f"figures/{name}.{suffix}" for name in _FIGURES for suffix in ("csv", "png")),
)


def files_in(folder: Path) -> list[Path]:
    """Those that a run there would replace."""
    return [run / name for run in _runs(folder) for name in _OURS if (run / name).exists()]


def protect_table(experiment: Experiment) -> None:
    """A user's table may well be called runs.csv."""
    if isinstance(table := experiment.dataset, FileTable) and Path(table.path).resolve() in {
        path.resolve() for path in files_in(experiment.folder)
    }:
        raise InputError(f"The results would overwrite the table {table.path}. Choose another folder.")


def _runs(folder: Path) -> list[Path]:
    return [folder, *folder.glob("seeds/[0-9]*/")]


def clear(folder: Path) -> None:
    """Remove an earlier run's files, so that none passes for a new result. Other files stay."""
    for run in _runs(folder):
        for name in _OURS:
            (run / name).unlink(missing_ok=True)
        for emptied in (run / "figures", *([] if run == folder else [run, run.parent])):
            with suppress(OSError):
                emptied.rmdir()


def write(folder: Path, files: Mapping[str, bytes]) -> None:
    for name in sorted(files, key=lambda name: name == "runs.csv"):
        write_bytes(folder / name, files[name])


def read_table(path: Path) -> pd.DataFrame:
    """An input may be called NA, or 7."""
    text = dict.fromkeys(("input", "group", "term", "missing", "name", "label", "max_order"), str)
    return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])


def read_tables(folder: Path) -> dict[str, pd.DataFrame]:
    return {name: read_table(path) for name in _TABLES if (path := folder / f"{name}.csv").exists()}


def written_at(folder: Path) -> int | None:
    try:
        return (folder / "runs.csv").stat().st_mtime_ns
    except OSError:
        return None


def holds_run_of(experiment: Experiment) -> bool:
    """Whether its folder has every seed's results, from the same settings, wherever those were logged."""
    try:
        saved = Experiment.parse(yaml.safe_load((experiment.folder / "config.yaml").read_bytes()))
        seeds = read_table(experiment.folder / "runs.csv").seed.tolist()
    except (OSError, ValueError, yaml.YAMLError):
        return False
    places = {"output_dir": experiment.output_dir, "tracking": experiment.tracking}
    return saved.model_copy(update=places) == experiment and seeds == list(experiment.seeds)
