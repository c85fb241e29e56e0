"""The run folder: the files that a run writes there, and reading them back."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import pandas as pd
import yaml

from nanova.base.errors import InputError
from nanova.io.files import file_starts_with
from nanova.io.output_folder import OutputFolder
from nanova.runs.config import RunSettings
from nanova.storage.archive import FILE_NAME

TRAIN_MARK = b"# Run by nanova train.\n"  # In config.yaml. The settings alone might be those of `nanova fit`.

# How each table begins.
_HEADERS = {
    "rmse": b"seed,split,max_order,",
    "terms": b"term,order,share,low,",
    "inputs": b"input,first,total,shapley,",
    "orders": b"order,share,low,",
    "groups": b"group,first,total,shapley,",
    "missing": b"missing,n_missing,",
    "errors_by_group": b"group,rows,",
    "errors_over_time": b"start,end,rows,",
    "dependence": b"pair,strength,",
    "dependent_terms": b"term,order,share,structural,",
    "figures/indices": b"kind,name,share,low,high",
    "figures/learning_curve": b"step,seconds,train_rmse,",
    "figures/main_effects": b"input,label,share,",
    "figures/pairs": b"term,share,x_label,",
    "figures/predictions": b"observed,predicted",
    "runs": b"seed,status,stopped,",
}
# The rows decide on these.
_OCCASIONAL = (
    "groups",
    "dependence",
    "dependent_terms",
    "errors_by_group",
    "errors_over_time",
    "figures/pairs",
)


def run_folder(settings: RunSettings) -> OutputFolder:
    return _run_folder(settings.folder)


def _run_folder(path: Path) -> OutputFolder:
    return OutputFolder(path, "run", "config.yaml", _without_ledger)


def check(settings: RunSettings, *, several: bool = False) -> None:
    """Refuse a folder in which the run would overwrite the table that it reads, or a file of the user's."""
    tables = [name for name in _HEADERS if name not in _OCCASIONAL]
    tables += ["groups"] if getattr(settings.dataset, "groups", None) else []
    tables += ["targets", "figures/map"] * several
    names = [
        "config.yaml",
        "report.html",
        FILE_NAME,
        *(file for name in tables for file in _files(name)),
    ]
    if settings.n_seeds > 1:
        names += [f"seeds/{seed}/{name}" for seed in settings.seeds for name in names]
    run_folder(settings).check(names, reads=settings.dataset.files)


def protect_a_fit(settings: RunSettings, *, force: bool) -> None:
    """Refuse to let an experiment replace a run of `nanova fit`, which is always a refit to a user's file."""
    if force or not run_folder(settings).owned_files():
        return
    earlier = (settings.folder / "config.yaml").read_bytes()
    saved = _settings_in(earlier)
    if (
        saved.get("refit")
        and saved.get("dataset", {}).get("source") == "file"
        and TRAIN_MARK.strip() not in earlier
    ):
        raise InputError(
            f"{settings.folder} holds a run of nanova fit. Choose another output_dir, or add --force to "
            "replace that run."
        )


def _settings_in(config: bytes) -> dict[str, Any]:
    with suppress(yaml.YAMLError):
        if isinstance(settings := yaml.safe_load(config), dict):
            return settings
    return {}


def _files(table: str) -> list[str]:
    return [f"{table}.csv", f"{table}.png"] if table.startswith("figures/") else [f"{table}.csv"]


def _without_ledger(folder: Path) -> Iterator[str]:
    """The files of a run that kept no checksums, and those of its seeds."""
    yield from (names := _known_by_contents(folder))
    seeds = read_table(folder / "rmse.csv")["seed"].unique() if names else []
    for inside in (f"seeds/{seed}" for seed in seeds if len(seeds) > 1):
        if not _run_folder(folder / inside).has_manifest:
            yield from (f"{inside}/{name}" for name in _known_by_contents(folder / inside))


def _known_by_contents(run: Path) -> list[str]:
    """The files that look like a run's. They count only beside a run's settings and errors."""
    tables = [name for name, header in _HEADERS.items() if file_starts_with(run / f"{name}.csv", header)]
    if "rmse" not in tables or not file_starts_with(run / "config.yaml", b"model:\n  name: "):
        return []
    marks = {"config.yaml": b"\ntracking:\n", "report.html": b"Made by nanova", FILE_NAME: b"nanova.json"}
    marks |= {
        file: b"Matplotlib" if file.endswith(".png") else b"" for name in tables for file in _files(name)
    }
    return [
        name for name, mark in marks.items() if (run / name).is_file() and mark in (run / name).read_bytes()
    ]


def read_table(path: Path) -> pd.DataFrame:
    """Names stay text: an input may be called NA, or 7."""
    text = dict.fromkeys(
        ("input", "group", "term", "missing", "name", "label", "max_order", "start", "end"), str
    )
    return pd.read_csv(path, dtype=text, keep_default_na=False, na_values=[""])


def read_tables(folder: Path) -> dict[str, pd.DataFrame]:
    """The run's tables, without those behind its figures."""
    paths = {name: folder / f"{name}.csv" for name in _HEADERS if "/" not in name}
    return {name: read_table(path) for name, path in paths.items() if file_starts_with(path, _HEADERS[name])}


def written_at(folder: Path) -> int | None:
    try:
        return (folder / "runs.csv").stat().st_mtime_ns
    except OSError:
        return None


def holds_run_of(settings: RunSettings) -> bool:
    """Whether the folder has every seed's results, from the same settings, wherever those were logged."""
    try:
        saved = RunSettings.parse(yaml.safe_load((settings.folder / "config.yaml").read_bytes()))
        seeds = read_table(settings.folder / "runs.csv")["seed"].tolist()
    except (OSError, ValueError, KeyError, yaml.YAMLError):
        return False
    places = {"output_dir": settings.output_dir, "tracking": settings.tracking}
    return saved.model_copy(update=places) == settings and seeds == list(settings.seeds)
