"""Recognise the result files of nanova 0.1, which kept no manifest of them.

Each function lists the files in a folder that one command wrote, going by their contents. `OutputFolder`
replaces those, and takes any other file for the user's.
"""

from collections.abc import Iterable
from pathlib import Path

import pandas as pd

from nanova.io.files import file_starts_with
from nanova.io.output_folder import OutputFolder

# How the tables of a run folder begin, in every release.
TABLE_HEADERS = {
    "rmse.csv": b"seed,split,max_order,",
    "terms.csv": b"term,order,share,low,",
    "inputs.csv": b"input,first,total,shapley,",
    "orders.csv": b"order,share,low,",
    "groups.csv": b"group,first,total,shapley,",
    "missing.csv": b"missing,n_missing,",
    "errors_by_group.csv": b"group,rows,",
    "errors_over_time.csv": b"start,end,rows,",
    "dependence.csv": b"pair,strength,",
    "dependent_terms.csv": b"term,order,share,structural,",
    "runs.csv": b"seed,status,stopped,",
}
# How the data begin that lie beside each figure.
_FIGURE_HEADERS = {
    "indices": b"kind,name,share,low,high",
    "learning_curve": b"step,seconds,train_rmse,",
    "main_effects": b"input,label,share,",
    "pairs": b"term,share,x_label,",
    "predictions": b"observed,predicted",
}
# What the other files contain somewhere.
_MARKS = {"config.yaml": b"\ntracking:\n", "report.html": b"Made by nanova", "model.nanova": b"nanova.json"}


def find_run_files(folder: Path) -> list[str]:
    """List the files of `nanova fit` or `nanova train`, with those in the folders of its seeds."""
    names = _files_of_one_run(folder)
    seeds = pd.read_csv(folder / "rmse.csv").seed.unique() if names else []
    if len(seeds) > 1:
        for subfolder in (f"seeds/{seed}" for seed in seeds):
            if not OutputFolder(folder / subfolder, "run", "config.yaml").has_manifest:
                names += [f"{subfolder}/{name}" for name in _files_of_one_run(folder / subfolder)]
    return names


def find_sweep_files(folder: Path) -> list[str]:
    """List a sweep's table, which is known by the end of its header."""
    is_ours = _contains(folder / "sweep.csv", b",test_rmse_se,seconds,status,folder\n")
    return ["sweep.csv"] if is_ours else []


def find_reproduction_files(folder: Path, runs_table: str, names: Iterable[str]) -> list[str]:
    """List those of the `names` that exist, if a reproduction's table of its runs lies beside them."""
    is_ours = file_starts_with(folder / runs_table, b"study,dataset,model,activation,")
    return [name for name in names if is_ours and (folder / name).is_file()]


def _files_of_one_run(folder: Path) -> list[str]:
    """Files that look like a run's count only beside a run's settings and errors."""
    tables = [name for name, header in TABLE_HEADERS.items() if file_starts_with(folder / name, header)]
    if "rmse.csv" not in tables or not file_starts_with(folder / "config.yaml", b"model:\n  name: "):
        return []
    marks = _MARKS | dict.fromkeys(tables, b"")
    for figure, header in _FIGURE_HEADERS.items():
        if file_starts_with(folder / f"figures/{figure}.csv", header):
            marks |= {f"figures/{figure}.csv": b"", f"figures/{figure}.png": b"Matplotlib"}
    return [name for name, mark in marks.items() if _contains(folder / name, mark)]


def _contains(path: Path, mark: bytes) -> bool:
    return path.is_file() and mark in path.read_bytes()
