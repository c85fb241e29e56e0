"""The flags that give an input a distribution, a range or one value, and the study file that does so too."""

import re
from argparse import ArgumentParser, Namespace
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple

from nanova.base.errors import InputError
from nanova.cli.arguments import add_study

if TYPE_CHECKING:  # `nanova --help` must not wait for NumPy.
    from nanova.model.model import Model
    from nanova.studies.study import Study

# The form of each flag's values, and its help.
_CONDITIONS = {
    "--distribution": ("INPUT=FAMILY(...)", "such as 'load=normal(20, 3)'"),
    "--range": ("INPUT=LOW,HIGH", "evenly between two numbers, or among the categories that are listed"),
    "--fix": ("INPUT=VALUE", "one number or category"),
}


class _Condition(NamedTuple):
    flag: str
    text: str


def add_conditions(parser: ArgumentParser, title: str) -> None:
    """Add the flags. The first three add to one list, since its order is that of a design's columns."""
    group = parser.add_argument_group(title)
    add = partial(group.add_argument, dest="conditions", nargs="+", action="extend")
    for flag, (metavar, meaning) in _CONDITIONS.items():
        add(flag, type=partial(_Condition, flag), metavar=metavar, help=meaning)
    add("--correlation", dest="correlations", metavar="INPUT,INPUT=0.8", help="of a Gaussian copula")
    add_study(parser)


def read_study(arguments: Namespace) -> "Study | None":
    """Return the study of --study."""
    if not arguments.study:
        return None
    from nanova.studies.study_file import StudyFile

    return StudyFile.read(arguments.study).study


def apply_conditions(
    model: "Model", arguments: Namespace, study: "Study | None", *, searches: bool
) -> "Model":
    """Return the model under the flags' conditions, and the study's for the other inputs.

    The ranges of inputs that the study's constraints tie together count only for a command that `searches`.
    """
    from nanova.data.correlation import split_correlations
    from nanova.questions.conditions import under

    conditions = parse_conditions(arguments, model)
    correlation = split_correlations(arguments.correlations or (), model.names)
    if study:
        conditions = study.conditions_on(model, with_tied=searches) | conditions
        correlation = correlation or dict(study.correlation)
    return under(model, conditions, correlation)


def parse_conditions(arguments: Namespace, model: "Model | None" = None) -> dict[str, Any]:
    """Return each input's distribution, single value or tuple of values. The values are still text."""
    from nanova.data.distributions import parse_distribution, split_declaration
    from nanova.io.names import find_name, resolve_input_index

    levels = {column.name: column.levels for column in model.columns} if model else {}
    conditions: dict[str, Any] = {}
    for flag, item in arguments.conditions or ():
        unreadable = InputError(f"Cannot read {item!r}. Write {flag} {_CONDITIONS[flag][0]}.")
        # A name or a category may itself hold an =. The split is after an input's name, or else the last.
        signs = [sign.start() for sign in re.finditer("=", item)]
        splits = [(item[:sign].strip(), item[sign + 1 :].strip()) for sign in signs]
        splits = [split for split in splits if all(split)]
        if flag == "--distribution":  # Its own arguments may hold an = too.
            splits = [split for split in [split_declaration(item)] if all(split)]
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
