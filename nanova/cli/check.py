"""`nanova check`."""

import argparse
from hashlib import sha256

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.cli.arguments import Commands, add_command, add_dialect, add_model, dialect_of, text
from nanova.cli.questions import add_target
from nanova.io.paths import expand_home

EXAMPLES = """\
  nanova check strength/model.nanova --expect expectations.yaml --out approval
  nanova check strength/model.nanova last-week.csv
"""
_NOTES = """\
The exit status is 0 if all checks pass, 1 if one fails or is undecided, and 2 for bad input.

expectations, as a YAML list:
  - {input: Temperature, trend: increasing, between: [20, 100]}
  - {input: Humidity, total: {max: 0.01}}
  - {term: [Gap, Primer], share: {max: 0.005}}
  - {prediction: {min: 0, max: 60}}
  - {case: {Temperature: 80, Gap: 0.4}, prediction: {min: 18, max: 24}}
  - {missing: [Primer], rmse: {max: 2}}
  - {rmse: {max: 1.2}}
"""


def add(commands: Commands) -> argparse.ArgumentParser:
    command = add_command(
        commands,
        "check",
        "hold a saved model to expectations, or to new rows",
        "Check a model against an expert's expectations, and compare new rows with its training rows.",
        EXAMPLES,
        _NOTES,
    )
    add_model(command)
    command.add_argument(
        "table",
        type=text,
        nargs="?",
        metavar="TABLE_FILE",
        help="new rows, with or without the target; - for standard input",
    )
    command.add_argument("--expect", type=expand_home, metavar="FILE", help="the expectations")
    command.add_argument("--out", type=expand_home, metavar="DIR", help="write a page and a CSV file there")
    add_target(command)
    add_dialect(command)
    return command


def run(arguments: argparse.Namespace) -> int:
    from nanova.checks.checker import Checker
    from nanova.data.parsing.open_table import STANDARD_INPUT, Dialect
    from nanova.io.output_folder import OutputFolder
    from nanova.reporting.checks import (
        PAGE_FILE,
        TABLE_FILE,
        CheckedFile,
        format_check_results,
        render_check_files,
    )
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    if not (arguments.table or arguments.expect):
        raise InputError("There is nothing to check. Give --expect FILE, a TABLE of new rows, or both.")
    if (arguments.table or "").endswith((".yaml", ".yml")):
        raise InputError(f"{arguments.table} is not a table. Give expectations with --expect.")
    content = archive.read_bytes(path := archive.locate(arguments.model))
    model = archive.from_bytes(content, str(path))
    checking = Checker.from_expectations(
        model.select(arguments.target) if arguments.target else model, arguments.expect
    )
    table = expand_home(arguments.table) if arguments.table not in (None, STANDARD_INPUT) else None
    if output := arguments.out and OutputFolder(arguments.out, "check", path_option="--out "):
        output.check([PAGE_FILE, TABLE_FILE], filter(None, [path, table, arguments.expect]))

    sources, notices = {"model": CheckedFile(path.name, sha256(content).hexdigest())}, list[Diagnostic]()
    if arguments.table:
        notices, checksum = checking.add_file(arguments.table, Dialect(**dialect_of(arguments)))
        sources["table"] = CheckedFile(table.name if table else "standard input", checksum)
    if checking.checksum:
        sources["expectations"] = CheckedFile(arguments.expect.name, checking.checksum)

    checks, notices = checking.run(), [*notices, *checking.warnings()]
    print(format_check_results(checks), flush=True)
    for notice in notices:
        warn(notice)
    if output:
        with output.locked():
            output.check(files := render_check_files(checks, sources, notices))
            output.replace(files)
        print(f"Page: {arguments.out / PAGE_FILE}")
    return int(checks.verdict != "pass")
