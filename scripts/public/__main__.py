"""nanova beside its first release and three peers, on public tables. The same command goes on after a stop.

On split 0, the timed methods run alone and in turn, table by table. The other runs share the cores. The
peers' errors are kept in peers.csv, so only nanova's are measured anew.
"""

import argparse
from pathlib import Path

import joblib
from tqdm import tqdm

from nanova.base.errors import InputError
from scripts.public import command, summary
from scripts.public.runs import CACHE, COSTS, ERRORS, METHODS, VERDICTS, Log, Run
from scripts.public.tables import SUITES, Split

_TIMED = {"large": ("nanova", "release")} | dict.fromkeys(
    ("tuning", "reporting"), ("nanova", "release", "CatBoost")
)


def measure(suite: str, arguments: argparse.Namespace) -> str:
    timed = Log(arguments.out / "timed.csv", ERRORS + COSTS)
    ours = Log(arguments.out / "errors.csv", ERRORS + VERDICTS)
    logs = dict.fromkeys(METHODS, Log(CACHE, ERRORS)) | {"nanova": ours}
    seeds, methods = ([0], _TIMED[suite]) if suite == "large" else (arguments.seeds, METHODS)
    splits = {(name, seed): table.split(seed) for seed in seeds for name, table in SUITES[suite].items()}
    runs = {
        Run(name, seed, split.checksum, method): split
        for (name, seed), split in splits.items()
        for method in methods
        if method in arguments.methods
    }

    def keep(run: Run, result: dict[str, float]) -> None:
        if run not in logs[run.method]:
            logs[run.method].add(run, result)

    def shared(run: Run, split: Split) -> tuple[Run, dict[str, float]]:
        return run, run.measure(split, alone=False)

    alone = [run for run in runs if run.seed == 0 and run.method in _TIMED[suite] and run not in timed]
    for run in tqdm([] if arguments.untimed else alone, f"{suite}, timed", disable=None):
        keep(run, result := run.measure(runs[run], alone=True))
        timed.add(run, result)
    left = [joblib.delayed(shared)(run, split) for run, split in runs.items() if run not in logs[run.method]]
    results = joblib.Parallel(-1, backend="threading", return_as="generator_unordered")(left)
    for run, result in tqdm(results, suite, len(left), disable=None):
        keep(run, result)
    return summary.of_suite(suite, timed.of(runs), ours.of(runs), logs["release"].of(runs))


def main() -> None:
    suites = [*SUITES, "command"]
    parser = argparse.ArgumentParser("make benchmark-public ARGS=", description=__doc__)
    parser.add_argument("--suites", nargs="+", choices=suites, default=suites)
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=METHODS, help="run only these")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0], help="of the splits")
    parser.add_argument("--untimed", action="store_true", help="measure the errors alone")
    parser.add_argument("--out", type=Path, default=Path("outputs/public"), help="delete it to start anew")
    arguments = parser.parse_args()
    arguments.out.mkdir(parents=True, exist_ok=True)
    for suite in arguments.suites:
        try:
            text = summary.of_command(command.times()) if suite == "command" else measure(suite, arguments)
        except InputError as error:
            parser.exit(2, f"{error}\n")
        (arguments.out / f"{suite}.md").write_text(text, "utf-8")
        print(text, flush=True)


if __name__ == "__main__":
    main()
