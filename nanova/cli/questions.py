"""The commands that take conditions on the inputs: `report`, `optimize`, `design` and `suggest`.

`design` plans runs from conditions alone. The others put a question to a saved model, with the conditions in
place of the training rows' distribution. A study file gives whatever no flag does.
"""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from nanova.base.defaults import FRONT_SIZE, GOALS
from nanova.base.errors import InputError
from nanova.cli.arguments import (
    FAMILIES,
    Commands,
    add_command,
    add_model,
    add_target,
    number,
    text,
    whole_number,
)
from nanova.cli.conditions import add_conditions, apply_conditions, parse_conditions, read_study
from nanova.io.paths import expand_home

if TYPE_CHECKING:  # `nanova --help` must not wait for NumPy.
    from nanova.questions.aim import Aim
    from nanova.studies.study import Study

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

Search the inputs' ranges for the lowest or highest prediction, or for a given one, within limits.

examples:
  nanova optimize strength/model.nanova --goal max --range Temperature=20,80 --fix Adhesive=epoxy
  nanova optimize boom --goal min --target mass --subject-to "stress <= 300" --random load
  nanova optimize boom --pareto mass=min stress=min --out front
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
them to it, and fit again. Keep a failed run, with inf as its result: later ones will avoid it.
Last rows with empty results count as still to be made, and are not proposed again.

examples:
  nanova suggest strength/model.nanova -n 10 --goal max --out next.csv
"""


def add_parsers(commands: Commands) -> None:
    """Add the four commands."""
    parser = add_command(commands, "report", run_report, _REPORT_HELP)
    add_model(parser)
    meaning = "an earlier report there is replaced"
    parser.add_argument("--out", type=expand_home, required=True, metavar="DIR", help=meaning)
    add_target(parser)
    add_conditions(parser, "other conditions than the rows'")
    _add_event(parser)

    parser = add_command(commands, "optimize", run_optimize, _OPTIMIZE_HELP)
    add_model(parser)
    _add_goals(parser, "min|max|NUMBER", "what the target is to be")
    parser.add_argument(
        "-n", type=whole_number, default=FRONT_SIZE, metavar="N", help="the most designs of a front"
    )
    parser.add_argument(
        "--out", type=expand_home, metavar="DIR", help="write the result and its figure there"
    )
    add_conditions(parser, "where to search")

    parser = add_command(commands, "design", run_design, _DESIGN_HELP)
    _add_runs(parser)
    parser.add_argument("--seed", type=whole_number, help="another one gives another design")
    _add_constraints(parser)
    add_conditions(parser, "the inputs")

    parser = add_command(commands, "suggest", run_suggest, _SUGGEST_HELP)
    add_model(parser)
    _add_runs(parser)
    _add_goals(parser, "GOAL", "indices (the default), probability, min, max or a number")
    _add_event(parser)
    add_conditions(parser, "where the runs may lie")


def _add_runs(parser: ArgumentParser) -> None:
    parser.add_argument("-n", type=whole_number, required=True, metavar="N", help="the number of runs")
    parser.add_argument("--out", type=expand_home, metavar="FILE", help="in place of standard output")
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")


def _add_event(parser: ArgumentParser) -> None:
    limits = parser.add_argument_group("the probability of a failure")
    for side in ("above", "below"):
        limits.add_argument(f"--{side}", type=number, metavar="Y", help=f"a target {side} this is one")


def _add_constraints(parser: ArgumentParser) -> None:
    meaning = "such as 'a + b <= 1'. An optimum also takes 'stress <= 300' and 'P(stress > 309) <= 1e-4'"
    parser.add_argument("--subject-to", nargs="+", action="extend", metavar="CONSTRAINT", help=meaning)


def _add_goals(parser: ArgumentParser, metavar: str, meaning: str) -> None:
    goals = parser.add_mutually_exclusive_group().add_argument
    goals("--goal", type=_goal, metavar=metavar, help=meaning)
    goals(
        "--pareto",
        type=_named_goal,
        nargs="+",
        action="extend",
        metavar="TARGET=min|max",
        help="several goals, to trade off",
    )
    add_target(parser)
    _add_constraints(parser)
    meaning = "inputs that cannot be chosen, and keep their distribution"
    parser.add_argument("--random", type=text, nargs="+", action="extend", metavar="INPUT", help=meaning)
    parser.add_argument(
        "--spread", type=number, metavar="K", help="judge by the mean and K standard deviations"
    )


def _goal(argument: str) -> str | float:
    try:
        return argument if argument in GOALS else number(argument)
    except ValueError:
        raise ArgumentTypeError(
            f"{argument!r} is not min, max or a number, nor indices or probability"
        ) from None


def _named_goal(argument: str) -> tuple[str, str | float]:
    name, _, goal = argument.rpartition("=")
    if not name:
        raise ArgumentTypeError(f"{argument!r} is not of the form TARGET=min")
    return name, _goal(goal)


def _read_aim(arguments: Namespace, study: "Study | None") -> "Aim":
    """Each flag replaces what the study file says. Another goal keeps of the rest only what suits it."""
    from nanova.questions.aim import Aim

    flags = {
        key: vars(arguments).get(key)
        for key in ("goal", "target", "subject_to", "random", "spread", "above", "below")
    }
    given: dict[str, Any] = {key: value for key, value in flags.items() if value is not None}
    if vars(arguments).get("pareto"):
        given["goal"] = dict(arguments.pareto)
    elif given.keys() & {"above", "below"}:
        given.setdefault("goal", "probability")
    if not study:
        return Aim(**given)
    aim = study.aim
    if "goal" not in given:
        return replace(aim, **given)
    kept: dict[str, Any] = {"target": next(iter(aim.goals)) if len(aim.goals) == 1 else aim.target}
    if given["goal"] == "indices":
        kept = {"subject_to": [limit.text for limit in study.input_limits]}
    elif given["goal"] != "probability":
        kept |= {"subject_to": aim.subject_to, "random": aim.random, "spread": aim.spread}
    elif not given.keys() & {"above", "below"}:
        kept |= {"above": aim.above, "below": aim.below}
    return Aim(**kept | given)


def run_report(arguments: Namespace) -> None:
    """Write the report, and print the probability of crossing the limits, or a study's optimum."""
    from nanova.reporting.answers import Answer
    from nanova.reporting.report import Report
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    study = read_study(arguments)
    aim = _read_aim(arguments, study)
    model_path = archive.locate(arguments.model)
    model_file = archive.read_bytes(model_path)
    whole = archive.from_bytes(model_file, str(model_path), arguments.trust)
    model = whole.select(aim.target) if aim.target else whole
    if aim.event and len(model.targets) > 1:
        raise InputError(
            f"This model has {len(model.targets)} targets, and a limit needs one. Choose it with "
            f"--target, such as --target {model.target_names[0]!r}."
        )
    model = apply_conditions(model, arguments, study, searches=False)
    report = Report.from_model(model, aim.event)
    answer = (
        Answer.for_aim(apply_conditions(whole, arguments, study, searches=True), aim) if aim.goals else None
    )
    if answer:
        report.add_answer(answer)
    report.write(arguments.out, model_file)
    for warning in [*model.diagnostics, *(answer.warnings if answer else ())]:
        warn(warning)
    if answer:
        print(answer.text)
    if report.distribution and report.distribution.answer:
        for warning in report.distribution.warnings:
            warn(warning)
        print(report.context["predicts"], report.distribution.answer)
        if report.distribution.failure_point:
            print(report.distribution.failure_point)
    print(f"Report: {arguments.out / 'report.html'}")


def run_optimize(arguments: Namespace) -> None:
    """Print the inputs' best setting, or the Pareto front."""
    from nanova.reporting.answers import Answer
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    study = read_study(arguments)
    aim = _read_aim(arguments, study)
    if not aim.goals:
        raise InputError(
            "An optimum needs a goal: --goal min, max or a number, --pareto, or a study file with one."
        )
    model = archive.read(archive.locate(arguments.model), arguments.trust)
    answer = Answer.of_goals(aim.pose(apply_conditions(model, arguments, study, searches=True)), arguments.n)
    print(answer.text, flush=True)
    for warning in answer.warnings:
        warn(warning)
    if arguments.out:
        answer.write(arguments.out, "optimize")
        print(f"Files: {arguments.out}")


def run_design(arguments: Namespace) -> None:
    """Write a space-filling design."""
    import numpy as np

    from nanova.cli.output import check_csv_file, open_csv
    from nanova.data.correlation import split_correlations
    from nanova.io.files import to_csv
    from nanova.questions.first_runs import design_runs
    from nanova.reporting.text.console import warn
    from nanova.studies.study import Study

    study = read_study(arguments)
    if not (arguments.conditions or study):
        raise InputError("A design needs inputs. Name each, as in --distribution 'load=normal(20, 3)'.")
    output = check_csv_file(arguments, "design", {"the study": arguments.study} if study else {})
    conditions = parse_conditions(arguments)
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
    study = study or Study({})
    conditions = {**study.distributions, **conditions}
    correlation = split_correlations(arguments.correlations or (), list(conditions)) or study.correlation
    subject_to = arguments.subject_to or [limit.text for limit in study.input_limits]
    rng = np.random.default_rng(study.seed if arguments.seed is None else arguments.seed)
    runs = design_runs(conditions, arguments.n, rng, correlation or None, subject_to)
    with open_csv(output) as file:
        file.write(to_csv(runs))


def run_suggest(arguments: Namespace) -> None:
    """Write the runs that serve the goal best."""
    from nanova.cli.output import check_csv_file, open_csv
    from nanova.questions.planning import runs_to_csv, suggest_runs
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    study = read_study(arguments)
    aim = _read_aim(arguments, study)
    model_path = archive.locate(arguments.model)
    output = check_csv_file(
        arguments, "suggest", {"the model": model_path, "the study": arguments.study or model_path}
    )
    model = archive.read(model_path, arguments.trust)
    runs, warnings = suggest_runs(apply_conditions(model, arguments, study, searches=True), arguments.n, aim)
    with open_csv(output) as file:
        file.write(runs_to_csv(runs, model))
    for warning in warnings:
        warn(warning)
