"""The run folder: check that a run can be written there, and read a finished one back."""

from contextlib import suppress
from functools import cache
from hashlib import sha256
from pathlib import Path

import pandas as pd
import yaml

from nanova.base.errors import InputError
from nanova.data.ingest.from_file import FileTable
from nanova.io.files import file_checksum, file_starts_with
from nanova.io.output_folder import OutputFolder
from nanova.runs.config import RunSettings
from nanova.storage.archive import FILE_NAME
from nanova.storage.old_folders import TABLE_HEADERS, find_run_files

TRAIN_MARK = b"# Run by nanova train.\n"  # In config.yaml. The settings alone might be those of `nanova fit`.

# What a run writes whatever its rows are. Other files, such as dependence.csv, are checked when written.
_USUAL_TABLES = ("rmse", "terms", "inputs", "orders", "missing", "runs")
_USUAL_FIGURES = ("indices", "learning_curve", "main_effects", "predictions")
_TEXT_COLUMNS = ("input", "group", "term", "missing", "name", "label", "max_order", "start", "end")


def run_folder(settings: RunSettings) -> OutputFolder:
    """Return the folder that a run writes to. Its manifest is at the end of config.yaml."""
    return OutputFolder(settings.folder, "run", "config.yaml", find_run_files)


def check(settings: RunSettings, *, several_targets: bool = False) -> None:
    """Raise an `InputError` if the run would overwrite the table that it reads, or a file of the user's."""
    tables = [*_USUAL_TABLES, "targets"] if several_targets else [*_USUAL_TABLES]
    figures = [*_USUAL_FIGURES, "map"] if several_targets else _USUAL_FIGURES
    if getattr(settings.dataset, "groups", None):
        tables.append("groups")
    names = ["config.yaml", "report.html", FILE_NAME, *(f"{table}.csv" for table in tables)]
    names += [f"figures/{figure}.{suffix}" for figure in figures for suffix in ("csv", "png")]
    if settings.n_seeds > 1:
        names += [f"seeds/{seed}/{name}" for seed in settings.seeds for name in names]
    run_folder(settings).check(names, reads=settings.dataset.files)


def protect_fit(settings: RunSettings) -> None:
    """Raise an `InputError` if the folder holds a run of `nanova fit`, which an experiment would replace."""
    if not run_folder(settings).owned_files():
        return
    config = (settings.folder / "config.yaml").read_bytes()
    with suppress(yaml.YAMLError):
        match yaml.safe_load(config):
            case {"refit": True, "dataset": {"source": "file"}} if TRAIN_MARK.strip() not in config:
                raise InputError(
                    f"{settings.folder} holds a run of nanova fit. Choose another output_dir, or add --force "
                    "to replace that run."
                )


def read_table(path: Path) -> pd.DataFrame:
    """Read one of a run's CSV files. Names stay text: an input may be called NA, or 7."""
    return pd.read_csv(path, dtype=dict.fromkeys(_TEXT_COLUMNS, str), keep_default_na=False, na_values=[""])


def read_tables(folder: Path) -> dict[str, pd.DataFrame]:
    """Read a run's tables, by their names without .csv. Those behind its figures are left out."""
    paths = [folder / name for name in TABLE_HEADERS]
    return {path.stem: read_table(path) for path in paths if file_starts_with(path, TABLE_HEADERS[path.name])}


def finished_at(folder: Path) -> int | None:
    """Return when a run's last file was written, in nanoseconds, or None if it is absent."""
    with suppress(OSError):
        return (folder / "runs.csv").stat().st_mtime_ns
    return None


def read_settings(folder: Path) -> RunSettings | None:
    """Return the settings in a run folder, if it has any that this release can run."""
    with suppress(OSError, ValueError, yaml.YAMLError):
        return RunSettings.parse(yaml.safe_load((folder / "config.yaml").read_bytes()))
    return None


def holds_run_of(settings: RunSettings) -> bool:
    """Tell whether the folder has every seed's results from these settings, wherever they were logged."""
    saved = read_settings(settings.folder)
    try:
        seeds = read_table(settings.folder / "runs.csv")["seed"].tolist()
    except (OSError, ValueError, KeyError):
        return False
    return saved is not None and saved.identity() == settings.identity() and seeds == list(settings.seeds)


def sources_mark(settings: RunSettings) -> bytes:
    """Return a line for config.yaml with one checksum of nanova's code and the run's `source_files`."""
    checksums = [_own_checksum(), *(file_checksum(path) for path in settings.source_files if path.is_file())]
    digest = sha256("".join(checksums).encode()).hexdigest()[:16]
    return f"# Its code, tables and teacher have the checksum {digest}.\n".encode()


@cache
def _own_checksum() -> str:
    return sha256(b"".join(map(Path.read_bytes, sorted(Path(__file__).parents[1].rglob("*.py"))))).hexdigest()


def is_up_to_date(settings: RunSettings) -> bool:
    """Tell whether the folder holds a run of these settings, whose source files have not changed since."""
    is_piped = isinstance(settings.dataset, FileTable) and not (
        settings.dataset.files and settings.dataset.files[0].is_file()
    )
    if is_piped or not holds_run_of(settings):
        return False
    return sources_mark(settings) in (settings.folder / "config.yaml").read_bytes()
