"""Run benchmarks, and print their tables. After a stop, the same command goes on from the log.

Results count only for the code that gave them, so any change to it starts the cases anew.
"""

import argparse
import sys
from fnmatch import fnmatchcase
from importlib import import_module
from pathlib import Path
from pkgutil import iter_modules

import joblib

from scripts.benchmarks import baseline, suites
from scripts.benchmarks.log import Log
from scripts.benchmarks.runner import Runner
from scripts.benchmarks.suite import Case, Suite, case_name
from scripts.benchmarks.summaries import as_frame, as_markdown

_MODULES = [
    import_module(f"scripts.benchmarks.suites.{module.name}") for module in iter_modules(suites.__path__)
]
SUITES: dict[str, Suite] = {name: suite for module in _MODULES for name, suite in module.SUITES.items()}


def parse_arguments() -> argparse.Namespace:
    """Read the command line, and replace each prefix among the suites by the names that it stands for."""
    parser = argparse.ArgumentParser("python -m scripts.benchmarks", description=__doc__)
    add = parser.add_argument
    add("suites", nargs="*", metavar="SUITE", help="a name, or a prefix such as public; by default all")
    add("--list", action="store_true", help="list the suites, or the cases of the named ones")
    add("--cases", nargs="+", default=["*"], metavar="PATTERN", help="only these cases, as in 'Piston/*'")
    add("--seeds", nargs="+", type=int, help="in place of each suite's own")
    add("--methods", nargs="+", help="measure only these; known results of the others are still shown")
    add("--jobs", type=int, default=joblib.cpu_count(), help="untimed cases at once; by default one per core")
    add("--out", type=Path, default=Path("outputs/benchmarks"), help="the folder of the log and the tables")
    add("--baseline", type=Path, default=baseline.PATH, help="the results that quick is compared with")
    add("--update-baseline", action="store_true", help="write the results of quick to the baseline")
    arguments = parser.parse_args()

    names = []
    for prefix in arguments.suites:
        matches = [name for name in SUITES if f"{name}-".startswith(f"{prefix}-")]
        if not matches:
            parser.error(f"There is no suite {prefix!r}. --list names them.")
        names += matches
    arguments.suites = names
    methods = {case.get("method", "nanova") for name in names or SUITES for case in SUITES[name].cases}
    if not methods.issuperset(arguments.methods or ()):
        parser.error(f"--methods must be among {sorted(methods)}.")
    if arguments.jobs < 1:
        parser.error("--jobs must be at least 1.")
    if arguments.update_baseline and "quick" not in names:
        parser.error("--update-baseline needs the suite quick.")
    if "quick" in names and not (arguments.list or arguments.update_baseline or arguments.baseline.exists()):
        parser.error(f"There is no baseline at {arguments.baseline}. Record one with --update-baseline.")
    return arguments


def select_cases(suite: Suite, patterns: list[str], seeds: list[int] | None) -> list[Case]:
    """Return the cases whose names match a pattern, seed by seed."""
    cases = [case for case in suite.cases if any(fnmatchcase(case_name(case), p) for p in patterns)]
    return [case | {"seed": seed} for seed in seeds or range(suite.n_seeds) for case in cases]


def print_list(names: list[str]) -> None:
    """Print the cases of these suites. If none is named, print every suite under what it measures."""
    for name in names:
        print(name, *dict.fromkeys(map(case_name, SUITES[name].cases)), sep="\n  ")
    if not names:
        for module in _MODULES:
            print(module.__doc__.splitlines()[0], *module.SUITES, sep="\n  ")


def main() -> int:
    """Return the exit status: 1 if a case failed, a suite has no result, or quick found a regression."""
    arguments = parse_arguments()
    if arguments.list:
        print_list(arguments.suites)
        return 0
    names = arguments.suites or [name for name in SUITES if name != "quick"]
    cases = {name: select_cases(SUITES[name], arguments.cases, arguments.seeds) for name in names}
    if not any(cases.values()):
        sys.exit("No case matches --cases. SUITE --list names them.")
    arguments.out.mkdir(parents=True, exist_ok=True)
    runner = Runner(Log(arguments.out / "log.jsonl"), arguments.jobs, arguments.methods)
    passed = True
    for name in filter(cases.get, cases):
        results = runner.run(name, SUITES[name], cases[name])
        if not results:
            print(f"{name} has no results.", file=sys.stderr)
            passed = False
            continue
        text = as_markdown(name, SUITES[name].summarise(as_frame(results)))
        if name == "quick" and arguments.update_baseline:
            text += baseline.update(arguments.baseline, results)
        elif name == "quick":
            report, is_no_worse = baseline.compare(arguments.baseline, results)
            text += report
            passed &= is_no_worse
        (arguments.out / f"{name}.md").write_text(text, "utf-8")
        print(text, flush=True)
    if runner.n_failed:
        sys.exit(f"{runner.n_failed} case(s) failed, and are missing from the tables.")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
