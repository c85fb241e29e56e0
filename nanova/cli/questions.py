"""The commands that take conditions on the inputs: `report`, `optimize`, `design` and `suggest`.

A condition gives an input a distribution, a range or one value. `design` plans runs from conditions alone.
The others put a question to a saved model, with the conditions in place of the training rows' distribution.
"""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from nanova.base.defaults import DEFAULT_SEED, GOALS
from nanova.base.errors import InputError
from nanova.cli.arguments import FAMILIES, Commands, add_command, add_model, add_target, number, whole_number
from nanova.io.paths import expand_home

if TYPE_CHECKING:  # `nanova --help` must not wait for NumPy.
    from nanova.model.model import Model

_REPORT_HELP = f"""\
write the report of a saved model

Write report.html, with the tables and figures behind it, from a model file alone.

{FAMILIES}

examples:
  nanova report strength/model.nanova --out strength-report
  nanova report strength/model.nanova --out hot --distribution "Temperature=normal(90, 5)" --below 12
"""
_OPTIMIZE_HELP = """\
find the best setting, with a saved model

Search the inputs' ranges for the lowest or highest prediction, or for a given one.

examples:
  nanova optimize strength/model.nanova --goal max --range Temperature=20,80 --fix Adhesive=epoxy
"""
_DESIGN_HELP = f"""\
plan the first runs of a simulator

Write CSV with runs that fill the inputs' space evenly. Ten for each input are a good start.

{FAMILIES}

examples:
  nanova design --distribution "load=normal(20, 3)" --range length=2,5 --range alloy=A,B -n 30 --out runs.csv
"""
_SUGGEST_HELP = """\
plan the next runs, with a saved model

Write CSV with further runs, in the columns of the fitted table. Fill in their results, append
them to it, and fit again. Keep a failed run, with its result empty: later ones will avoid it.

examples:
  nanova suggest strength/model.nanova -n 10 --goal max --out next.csv
"""
# The form of each flag's values, and its help.
_CONDITIONS = {
    "--distribution": ("INPUT=FAMILY(...)", "such as 'load=normal(20, 3)'"),
    "--range": ("INPUT=LOW,HIGH", "evenly between two numbers, or among the categories that are listed"),
    "--fix": ("INPUT=VALUE", "one number or category"),
}


class _Condition(NamedTuple):
    flag: str
    text: str


def add_parsers(commands: Commands) -> None:
    """Add the four commands."""
    parser = add_command(commands, "report", run_report, _REPORT_HELP)
    add_model(parser)
    meaning = "an earlier report there is replaced"
    parser.add_argument("--out", type=expand_home, required=True, metavar="DIR", help=meaning)
    add_target(parser)
    _add_conditions(parser, "other conditions than the rows'")
    limits = parser.add_argument_group("the probability of a failure")
    for side in ("above", "below"):
        limits.add_argument(f"--{side}", type=number, metavar="Y", help=f"a target {side} this is one")

    parser = add_command(commands, "optimize", run_optimize, _OPTIMIZE_HELP)
    add_model(parser)
    parser.add_argument("--goal", type=_goal, required=True, metavar="min|max|NUMBER")
    add_target(parser)
    _add_conditions(parser, "where to search")

    parser = add_command(commands, "design", run_design, _DESIGN_HELP)
    _add_runs(parser)
    meaning = "another one gives another design"
    parser.add_argument("--seed", type=whole_number, default=DEFAULT_SEED, help=meaning)
    _add_conditions(parser, "the inputs")

    parser = add_command(commands, "suggest", run_suggest, _SUGGEST_HELP)
    add_model(parser)
    _add_runs(parser)
    meaning = "sharpen the indices (the default), or approach an optimum"
    parser.add_argument("--goal", choices=GOALS, default="indices", help=meaning)
    add_target(parser)
    _add_conditions(parser, "where the runs may lie")


def _add_runs(parser: ArgumentParser) -> None:
    parser.add_argument("-n", type=whole_number, required=True, metavar="N", help="the number of runs")
    parser.add_argument("--out", type=expand_home, metavar="FILE", help="in place of standard output")
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")


def _add_conditions(parser: ArgumentParser, title: str) -> None:
    """The first three flags add to one list, since its order is that of a design's columns."""
    group = parser.add_argument_group(title)
    add = partial(group.add_argument, dest="conditions", nargs="+", action="extend")
    for flag, (metavar, meaning) in _CONDITIONS.items():
        add(flag, type=partial(_Condition, flag), metavar=metavar, help=meaning)
    add("--correlation", dest="correlations", metavar="INPUT,INPUT=0.8", help="of a Gaussian copula")


def _goal(argument: str) -> str | float:
    try:
        return argument if argument in ("min", "max") else number(argument)
    except ValueError:
        raise ArgumentTypeError(f"{argument!r} is not min, max or a number") from None


def run_report(arguments: Namespace) -> None:
    """Write the report, and print the probability of crossing the limits if there are any."""
    from nanova.questions.distribution import LimitEvent
    from nanova.reporting.report import Report
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    has_limits = arguments.above is not None or arguments.below is not None
    limits = LimitEvent(arguments.above, arguments.below) if has_limits else None
    model_path = archive.locate(arguments.model)
    model_file = archive.read_bytes(model_path)
    model = archive.from_bytes(model_file, str(model_path), arguments.trust)
    model = _apply_conditions(model, arguments, "a limit" if has_limits else None)
    report = Report.from_model(model, limits)
    report.write(arguments.out, model_file)
    for warning in model.diagnostics:
        warn(warning)
    if report.distribution and report.distribution.answer:
        for warning in report.distribution.warnings:
            warn(warning)
        print(report.context["predicts"], report.distribution.answer)
    print(f"Report: {arguments.out / 'report.html'}")


def run_optimize(arguments: Namespace) -> None:
    """Print the inputs' best setting."""
    from nanova.questions.optimum import Optimum
    from nanova.reporting.text.console import warn
    from nanova.reporting.text.summaries import summarise_optimum
    from nanova.storage import archive

    model = archive.read(archive.locate(arguments.model), arguments.trust)
    optimum = Optimum.find(_apply_conditions(model, arguments, "an optimum"), arguments.goal)
    print(summarise_optimum(optimum), flush=True)
    for warning in optimum.warnings:
        warn(warning)


def run_design(arguments: Namespace) -> None:
    """Write a space-filling design."""
    import numpy as np

    from nanova.cli.output import check_csv_file, open_csv
    from nanova.data.correlation import split_correlations
    from nanova.io.files import to_csv
    from nanova.questions.planning import design_runs
    from nanova.reporting.text.console import warn

    if not arguments.conditions:
        raise InputError("A design needs inputs. Name each, as in --distribution 'load=normal(20, 3)'.")
    output = check_csv_file(arguments, "design", {})
    conditions = _parse_conditions(arguments)
    # No model says which inputs are numeric. Two plain numbers are a range, and other lists stay as typed.
    lists = {name: items for name, items in conditions.items() if isinstance(items, tuple)}
    for name, items in lists.items():
        try:
            low, high = map(float, items)
            conditions[name] = low, high
        except ValueError:
            if all(re.match(r"[-+.]*\d", item) for item in items):
                listed = ", ".join(map(repr, items))
                warn(f"{name!r} takes only the values {listed}. A range is two plain numbers.")
    correlation = split_correlations(arguments.correlations or (), list(conditions))
    runs = design_runs(conditions, arguments.n, np.random.default_rng(arguments.seed), correlation or None)
    with open_csv(output) as file:
        file.write(to_csv(runs))


def run_suggest(arguments: Namespace) -> None:
    """Write the runs that serve the goal best."""
    from nanova.cli.output import check_csv_file, open_csv
    from nanova.questions.planning import runs_to_csv, suggest_runs
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    model_path = archive.locate(arguments.model)
    output = check_csv_file(arguments, "suggest", {"the model": model_path})
    model = archive.read(model_path, arguments.trust)
    question = None if arguments.goal == "indices" else f"--goal {arguments.goal}"
    runs, warnings = suggest_runs(_apply_conditions(model, arguments, question), arguments.n, arguments.goal)
    with open_csv(output) as file:
        file.write(runs_to_csv(runs, model))
    for warning in warnings:
        warn(warning)


def _apply_conditions(model: "Model", arguments: Namespace, needs_one_target: str | None) -> "Model":
    """Return the model of --target, under the conditions. `needs_one_target` names a question that does."""
    from nanova.data.correlation import split_correlations
    from nanova.questions.conditions import under

    if arguments.target:
        model = model.select(arguments.target)
    if needs_one_target and len(model.targets) > 1:
        raise InputError(
            f"This model has {len(model.targets)} targets, and {needs_one_target} needs one. Choose it with "
            f"--target, such as --target {model.target_names[0]!r}."
        )
    correlation = split_correlations(arguments.correlations or (), model.names)
    return under(model, _parse_conditions(arguments, model), correlation)


def _parse_conditions(arguments: Namespace, model: "Model | None" = None) -> dict[str, Any]:
    """Return each input's distribution, single value or tuple of values. The values are still text."""
    from nanova.data.distributions import parse_distribution
    from nanova.io.names import find_name, resolve_input_index

    levels = {column.name: column.levels for column in model.columns} if model else {}
    conditions: dict[str, Any] = {}
    for flag, item in arguments.conditions or ():
        unreadable = InputError(f"Cannot read {item!r}. Write {flag} {_CONDITIONS[flag][0]}.")
        # A name or a category may itself hold an =. The split is after an input's name, or else the last.
        signs = [sign.start() for sign in re.finditer("=", item)]
        splits = [(item[:sign].strip(), item[sign + 1 :].strip()) for sign in signs]
        splits = [split for split in splits if all(split)]
        if not splits:
            raise unreadable
        name, value = next((split for split in splits if find_name(split[0], list(levels))), splits[-1])
        if model:
            name = model.names[resolve_input_index(name, model.names)]
        if name in conditions:
            raise InputError(f"{name!r} is given twice. Choose one distribution, range or value for it.")

        values = tuple(part.strip() for part in value.split(","))
        if flag == "--distribution":
            conditions[name] = parse_distribution(value)
        elif flag == "--fix" or value in levels.get(name, ()):  # A category may hold a comma.
            conditions[name] = value
        elif levels.get(name) or (len(values) > 1 and all(values)):
            conditions[name] = values
        else:
            raise unreadable
    return conditions
