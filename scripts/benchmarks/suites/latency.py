"""The time of a prediction: in C, in Python beside EBM and CatBoost, and through the commands."""

import ctypes
import subprocess
import sys
import time
import timeit
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import psutil

from nanova import NeuralANOVA
from scripts.benchmarks.problems.public_tables import read_table, split_checksum, split_table
from scripts.benchmarks.suite import Measures, Suite, Tables, grid

_NANOVA = [sys.executable, "-m", "nanova"]
_TIMED_ROWS = 200
_BULK_ROWS = 10_000
_COMMAND_ROWS = (100, 100_000, 1_000_000)
_LOOP = """
double nanova_predict(const double *x);
double predict_rows(const double *x, int rows, int inputs)
{
    double sum = 0;
    for (int n = 0; n < rows; n++) sum += nanova_predict(x + n * inputs);
    return sum;
}
"""


def measure_row(table: str, seed: int) -> Measures:
    """Time the prediction of one row, for each number of missing inputs."""
    from interpret.glassbox import ExplainableBoostingRegressor  # Optional.

    x, y = _read_arrays(table)
    fit = NeuralANOVA().fit(x, y)
    ebm = ExplainableBoostingRegressor().fit(x, y)
    rng = np.random.default_rng(seed)
    lines = []
    with TemporaryDirectory() as folder:
        predict_in_c = _compile(fit, Path(folder))
        for n_missing in range(x.shape[1] + 1):
            rows = _hide_inputs(x, n_missing, rng)
            in_c = _microseconds_per_row(predict_in_c, rows)
            in_python, in_ebm = (
                _microseconds_per_row(partial(_row_by_row, model.predict), rows[:_TIMED_ROWS])
                for model in (fit, ebm)
            )
            times = {
                "inputs missing": n_missing,
                "C (µs)": in_c,
                "Python (µs)": in_python,
                "EBM (µs)": in_ebm,
            }
            lines.append(times | {"C / EBM": in_c / in_ebm, "Python / EBM": in_python / in_ebm})
    return {"lines": lines}


def measure_calls(table: str, seed: int) -> Measures:
    """Time the calls that take new rows, per row, beside CatBoost's. Both get a DataFrame and every core."""
    from catboost import Pool  # Optional.

    from scripts.benchmarks.peers.tabular import make_peer

    x, y, x_test, _ = split_table(table, seed)
    fit = NeuralANOVA().fit(x, y)
    prepare, catboost = make_peer("CatBoost", "regression", x).fit(x, y)
    rows = x_test.sample(_BULK_ROWS, replace=True, random_state=seed, ignore_index=True)
    prepared = prepare.transform(rows)
    holes = rows.mask(np.random.default_rng(seed).random(rows.shape) < 0.1)
    first = rows.dropna().index[:1]
    few = Pool(prepared[:_TIMED_ROWS], cat_features=catboost.get_cat_feature_indices())

    def one_by_one(predict: Callable, table: pd.DataFrame) -> float:
        row = table.loc[first]
        return _microseconds_per_row(lambda rows: [predict(row) for _ in rows], np.arange(_TIMED_ROWS))

    predict = _microseconds_per_row(fit.predict, rows)
    shap = _microseconds_per_row(fit.shap, rows[:_TIMED_ROWS])
    their_shap = _microseconds_per_row(
        lambda _: catboost.get_feature_importance(few, type="ShapValues"), rows[:_TIMED_ROWS]
    )
    line = {
        "table": table,
        "predict (µs)": predict,
        "predict / CatBoost": predict / _microseconds_per_row(catboost.predict, prepared),
        "one row / CatBoost": one_by_one(fit.predict, rows) / one_by_one(catboost.predict, prepared),
        "SHAP / CatBoost": shap / their_shap,
        "intervals / predict": _microseconds_per_row(fit.predict_interval, rows) / predict,
        "a tenth missing / predict": _microseconds_per_row(partial(fit.predict, missing="conditional"), holes)
        / predict,
    }
    return {"lines": [line]}


def measure_commands(table: str, seed: int) -> Measures:
    """Time `nanova predict` and `nanova check` on CSV files of several sizes."""
    x, y = _read_arrays(table)
    rows = pd.DataFrame(x).rename(columns=lambda k: f"x{k + 1}").assign(y=y)
    lines = []
    with TemporaryDirectory() as folder:
        NeuralANOVA().fit(x, y).save(Path(folder, "model.nanova"))
        for n_rows in _COMMAND_ROWS:
            rows.sample(n_rows, replace=True, random_state=seed).to_csv(Path(folder, "rows.csv"), index=False)
            lines.append({"rows": n_rows} | _run_command("predict", folder) | _run_command("check", folder))
    return {"lines": lines}


def measure_wide(n_rows: int, seed: int) -> Measures:
    """Measure the file and the C of a large model: 40 inputs that depend on each other, and 12 interact."""
    rng = np.random.default_rng(seed)
    z = rng.normal(size=(n_rows, 40))
    x = z + z[:, :1] + np.roll(z, 1, axis=1)
    y = np.sin(x[:, 0] * x[:, 1] / 2) + x[:, 2:12].mean(axis=1) * np.abs(x[:, 1]) + rng.normal(0, 0.1, len(x))
    with TemporaryDirectory() as folder:
        predict_in_c = _compile(NeuralANOVA().fit(x, y), Path(folder))
        size = Path(folder, "model.nanova").stat().st_size
        tables = [_hide_inputs(x[:_TIMED_ROWS], n_missing, rng) for n_missing in range(x.shape[1] + 1)]
        times = [_microseconds_per_row(predict_in_c, rows) for rows in tables]
    line = {"rows": n_rows, "file (MB)": size / 1e6, "C (µs)": times[0], "slowest with NaN (µs)": max(times)}
    return {"lines": [line]}


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate the lines that each case has measured, as means over the seeds."""
    lines = pd.DataFrame(runs.lines.sum())
    return {"time": lines.groupby(lines.columns[0], sort=False).mean()}


def _read_arrays(table: str) -> tuple[np.ndarray, np.ndarray]:
    values = read_table(table).to_numpy()
    return np.ascontiguousarray(values[:, :-1]), values[:, -1]


def _hide_inputs(x: np.ndarray, n_missing: int, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(x.shape).argsort() < n_missing, np.nan, x)


def _compile(fit: NeuralANOVA, folder: Path) -> Callable[[np.ndarray], object]:
    """Save and export a model, and return a function that predicts each of some rows in C."""
    fit.save(folder / "model.nanova")
    (folder / "loop.c").write_text(_LOOP)
    export = [*_NANOVA, "export", "model.nanova", "--out", "model.c", "--prefix", "nanova"]
    build = ["cc", "-std=c99", "-O2", "-shared", "-fPIC", "model.c", "loop.c", "-o", "model.so", "-lm"]
    for command in (export, build):
        subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    predict_rows = ctypes.CDLL(folder / "model.so").predict_rows
    predict_rows.argtypes = [np.ctypeslib.ndpointer(float, flags="C"), ctypes.c_int, ctypes.c_int]
    return lambda x: predict_rows(x, *x.shape)


def _row_by_row(predict: Callable, x: np.ndarray) -> list[np.ndarray]:
    return [predict(row) for row in x[:, None]]


def _microseconds_per_row(predict: Callable, x: np.ndarray) -> float:
    return 1e6 * np.median(timeit.repeat(partial(predict, x), number=1, repeat=5)) / len(x)


def _run_command(name: str, folder: str) -> Measures:
    command = [*_NANOVA, name, "model.nanova", "rows.csv", "--out", name]
    start = time.perf_counter()
    peak = 0
    process = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    if process.returncode not in ((0, 1) if name == "check" else (0,)):  # With 1, a check has failed.
        raise subprocess.CalledProcessError(process.returncode, command)
    return {f"{name} (s)": time.perf_counter() - start, f"{name}: peak (MB)": peak / 1e6}


_CONCRETE = grid(table=["concrete"])
SUITES = {
    "latency-row": Suite(_CONCRETE, measure_row, summarise, timed=True, checksum=split_checksum),
    "latency-calls": Suite(
        grid(table=["biomass", "concrete", "ames", "houses"]),
        measure_calls,
        summarise,
        timed=True,
        checksum=split_checksum,
    ),
    "latency-commands": Suite(_CONCRETE, measure_commands, summarise, timed=True, checksum=split_checksum),
    "latency-wide": Suite(grid(n_rows=[5000]), measure_wide, summarise, timed=True),
}
