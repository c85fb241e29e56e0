"""What the commands that question a model share: its conditions and its target."""

import argparse
import re
from typing import TYPE_CHECKING, Any

from nanova.base.errors import InputError
from nanova.cli.arguments import text

if TYPE_CHECKING:
    from nanova.model.model import Model

FAMILIES = """\
A distribution is uniform(low, high), loguniform(low, high), normal(mean, sd), lognormal(mean of the log,
sd of the log) or triangular(low, mode, high).
"""
_FLAGS = {
    "distribution": ("INPUT=FAMILY(...)", "such as 'load=normal(20, 3)'"),
    "range": ("INPUT=LOW,HIGH", "evenly between two numbers, or among the categories that are listed"),
    "fix": ("INPUT=VALUE", "one number or category"),
}


def add_conditions(command: argparse.ArgumentParser, title: str = "other conditions than the rows'") -> None:
    group = command.add_argument_group(title)
    for name, (metavar, meaning) in _FLAGS.items():
        group.add_argument(
            f"--{name}",
            dest="conditions",
            action=_Collected,
            nargs="+",
            default=[],
            metavar=metavar,
            help=meaning,
        )


def add_target(command: argparse.ArgumentParser) -> None:
    command.add_argument("--target", type=text, metavar="NAME", help="one of a model's several targets")


def conditions_of(arguments: argparse.Namespace, model: "Model | None" = None) -> dict[str, Any]:
    """In the order in which they were given. A name or a category may itself hold = or a comma."""
    from nanova.data.distributions import parse_distribution
    from nanova.io.names import find_name, resolve_input_index

    levels = {column.name: column.levels for column in model.columns} if model else {}
    found: dict[str, Any] = {}
    for flag, item in arguments.conditions:
        splits = [
            (item[: sign.start()].strip(), item[sign.end() :].strip()) for sign in re.finditer("=", item)
        ]
        if not (splits := [split for split in splits if all(split)]):
            raise InputError(f"Cannot read {item!r}. Write --{flag} {_FLAGS[flag][0]}.")
        name, value = next((split for split in splits if find_name(split[0], list(levels))), splits[-1])
        if (name := model.names[resolve_input_index(name, model.names)] if model else name) in found:
            raise InputError(f"{name!r} is given twice. Choose one distribution, range or value for it.")
        listed = tuple(part.strip() for part in value.split(","))
        if flag == "range" and (len(listed) < 2 or not all(listed)) and not levels.get(name):
            raise InputError(f"Cannot read {item!r}. Write --range {_FLAGS[flag][0]}.")
        is_one = flag == "fix" or value in levels.get(name, ())
        found[name] = parse_distribution(value) if flag == "distribution" else value if is_one else listed
    return found


def asked(model: "Model", arguments: argparse.Namespace, *, one_for: str | None = None) -> "Model":
    """The model of --target, under the conditions. `one_for` names a question that needs a single target."""
    from nanova.questions.conditions import under

    if arguments.target:
        model = model.select(arguments.target)
    if one_for and len(model.targets) > 1:
        raise InputError(
            f"This model has {len(model.targets)} targets, and {one_for} needs one. Choose it with --target, "
            f"such as --target {model.target_names[0]!r}."
        )
    return under(model, conditions_of(arguments, model))


def number(argument: str) -> float:
    if not abs(value := float(argument)) < float("inf"):
        raise ValueError
    return value


class _Collected(argparse.Action):
    def __call__(
        self, parser: Any, arguments: argparse.Namespace, values: Any, flag: str | None = None
    ) -> None:
        arguments.conditions = [
            *arguments.conditions,
            *((self.option_strings[0][2:], item) for item in values),
        ]
