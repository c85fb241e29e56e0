"""`nanova check`: hold a saved model to an expert's expectations, or to new rows."""

from argparse import Namespace
from hashlib import sha256

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.cli.arguments import (
    Commands,
    add_command,
    add_dialect,
    add_model,
    add_target,
    dialect_options,
    text,
)
from nanova.io.paths import expand_home

_HELP = """\
hold a saved model to expectations, or to new rows

Check a model against an expert's expectations, and compare new rows with its training rows.

The exit status is 0 if all checks pass, 1 if one fails or is undecided, and 2 for bad input.

expectations, as a YAML list:
  - {input: Temperature, trend: increasing, between: [20, 100]}
  - {input: Humidity, total: {max: 0.01}}
  - {term: [Gap, Primer], share: {max: 0.005}}
  - {prediction: {min: 0, max: 60}}
  - {case: {Temperature: 80, Gap: 0.4}, prediction: {min: 18, max: 24}}
  - {missing: [Primer], rmse: {max: 2}}
  - {rmse: {max: 1.2}}

examples:
  nanova check strength/model.nanova --expect expectations.yaml --out approval
  nanova check strength/model.nanova last-week.csv
"""


def add_parsers(commands: Commands) -> None:
    """Add the command `check`."""
    parser = add_command(commands, "check", run, _HELP)
    add_model(parser)
    meaning = "new rows, with or without the target; - for standard input"
    parser.add_argument("table", type=text, nargs="?", metavar="TABLE", help=meaning)
    parser.add_argument("--expect", type=expand_home, metavar="FILE", help="the expectations")
    parser.add_argument("--out", type=expand_home, metavar="DIR", help="write a page and a CSV file there")
    add_target(parser)
    add_dialect(parser)


def run(arguments: Namespace) -> int:
    """Print the findings, write them to --out, and return 0 only if every check passes."""
    from nanova.checks.checker import Checker
    from nanova.data.parsing.open_table import STANDARD_INPUT, Dialect
    from nanova.io.output_folder import OutputFolder
    from nanova.reporting import checks as reporting
    from nanova.reporting.text.console import warn
    from nanova.storage import archive

    if not (arguments.table or arguments.expect):
        raise InputError("There is nothing to check. Give --expect FILE, a TABLE of new rows, or both.")
    if arguments.table and arguments.table.endswith((".yaml", ".yml")):
        raise InputError(f"{arguments.table} is not a table. Give expectations with --expect.")
    model_path = archive.locate(arguments.model)
    model_file = archive.read_bytes(model_path)
    model = archive.from_bytes(model_file, str(model_path), arguments.trust)
    if arguments.target:
        model = model.select(arguments.target)
    checker = Checker.from_expectations(model, arguments.expect)
    table_path = None if arguments.table in (None, STANDARD_INPUT) else expand_home(arguments.table)
    output = OutputFolder(arguments.out, "check", path_option="--out ") if arguments.out else None
    if output:
        reads = filter(None, [model_path, table_path, arguments.expect])
        output.check([reporting.PAGE_FILE, reporting.TABLE_FILE], reads)

    sources = {"model": reporting.CheckedFile(model_path.name, sha256(model_file).hexdigest())}
    warnings: list[Diagnostic] = []
    if arguments.table:
        warnings, checksum = checker.add_file(arguments.table, Dialect(**dialect_options(arguments)))
        table_name = table_path.name if table_path else "standard input"
        sources["table"] = reporting.CheckedFile(table_name, checksum)
    if checker.checksum:
        sources["expectations"] = reporting.CheckedFile(arguments.expect.name, checker.checksum)
    results = checker.run()
    warnings = [*warnings, *checker.warnings()]

    print(reporting.format_check_results(results), flush=True)
    for warning in warnings:
        warn(warning)
    if output:
        with output.locked():
            files = reporting.render_check_files(results, sources, warnings)
            output.check(files)
            output.replace(files)
        print(f"Page: {arguments.out / reporting.PAGE_FILE}")
    return 0 if results.verdict == "pass" else 1
