"""Time one prediction of a model of Concrete: in C, in Python, beside EBM, and through the commands.

Then measure the file and the C of a model that is as large as 5,000 rows tend to make it.
"""

import ctypes
import subprocess
import sys
import tempfile
import time
import timeit
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from interpret.glassbox import ExplainableBoostingRegressor
from tabulate import tabulate

from nanova import NeuralANOVA
from nanova.data.ingest.uci import UciTable
from nanova.export.c import export

_LOOP = """
double nanova_predict(const double *x);
double every_row(const double *x, int rows, int inputs)
{
    double sum = 0;
    for (int n = 0; n < rows; n++) sum += nanova_predict(x + n * inputs);
    return sum;
}
"""


def compiled(model: Path) -> ctypes._CFuncPtr:
    export(model, source := model.with_suffix(".c"), "nanova")
    (loop := model.with_name("loop.c")).write_text(_LOOP)
    library = model.with_suffix(".so")
    subprocess.run(
        ["cc", "-std=c99", "-O2", "-shared", "-fPIC", source, loop, "-o", library, "-lm"], check=True
    )
    every_row = ctypes.CDLL(library).every_row
    every_row.argtypes = [np.ctypeslib.ndpointer(float, flags="C"), ctypes.c_int, ctypes.c_int]
    return every_row


def microseconds(call: object, n_rows: int) -> float:
    return 1e6 * np.median(timeit.repeat(call, number=1, repeat=5)) / n_rows


def command(name: str, model: Path, rows: pd.DataFrame) -> tuple[float, float]:
    """Seconds, and peak memory in MB."""
    rows.to_csv(table := model.with_name("rows.csv"), index=False)
    started, peak = time.perf_counter(), 0
    arguments = [name, model, table, "--out", table.with_name(name)]
    process = psutil.Popen([sys.executable, "-m", "nanova", *arguments], stdout=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.02)
    assert process.returncode <= (name == "check")
    return time.perf_counter() - started, peak / 1e6


def without(x: np.ndarray, n_missing: int, rng: np.random.Generator) -> np.ndarray:
    return np.where(rng.random(x.shape).argsort() < n_missing, np.nan, x)


def wide(model: Path, rng: np.random.Generator) -> str:
    """A table of 40 inputs that all depend on each other, and of which 12 interact."""
    z = rng.normal(size=(5000, 40))
    x = z + z[:, :1] + np.roll(z, 1, axis=1)
    y = np.sin(x[:, 0] * x[:, 1] / 2) + x[:, 2:12].mean(axis=1) * np.abs(x[:, 1]) + rng.normal(0, 0.1, len(x))
    NeuralANOVA().fit(x, y).save(model)
    every_row, patterns = compiled(model), (without(x[:200], n, rng) for n in range(x.shape[1] + 1))
    times = [microseconds(partial(every_row, rows, *rows.shape), len(rows)) for rows in patterns]
    return tabulate(
        [["5,000 × 40", model.stat().st_size / 1e6, times[0], max(times)]],
        ["table", "file (MB)", "C (µs)", "C at the slowest number of inputs missing (µs)"],
        "github",
        ".0f",
    )


def main() -> None:
    warnings.simplefilter("ignore", UserWarning)
    rng = np.random.default_rng(0)
    concrete = UciTable(name="concrete").load(rng).rows
    ours, ebm = (
        NeuralANOVA().fit(concrete.x, concrete.y),
        ExplainableBoostingRegressor().fit(concrete.x, concrete.y),
    )
    with tempfile.TemporaryDirectory() as folder:
        ours.save(model := Path(folder, "model.nanova"))
        every_row = compiled(model)

        def times(n_missing: int) -> list[float]:
            x = without(concrete.x, n_missing, rng)
            in_python = (
                microseconds(lambda fit=fit: list(map(fit.predict, x[:200, None])), 200)
                for fit in (ours, ebm)
            )
            in_c, (python, peer) = microseconds(lambda: every_row(x, *x.shape), len(x)), in_python
            return [n_missing, in_c, python, peer, in_c / peer, python / peer]

        by_count = list(map(times, range(concrete.x.shape[1] + 1)))
        headings = ["inputs missing", "C (µs)", "Python (µs)", "EBM (µs)", "C / EBM", "Python / EBM"]
        print(tabulate(by_count, headings, "github", ".3g"), end="\n\n")
        table = pd.DataFrame(concrete.x).rename(columns=lambda k: f"x{k + 1}").assign(y=concrete.y)
        samples = (table.sample(n, replace=True, random_state=0) for n in (100, 100_000, 1_000_000))
        runs = [
            [len(rows), *command("predict", model, rows), *command("check", model, rows)] for rows in samples
        ]
        print(
            tabulate(runs, ["rows", "predict (s)", "peak (MB)", "check (s)", "peak (MB)"], "github", ".1f"),
            end="\n\n",
        )
        print(wide(model.with_name("wide.nanova"), rng))


if __name__ == "__main__":
    main()
