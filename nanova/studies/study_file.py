"""Read a study file. Nothing that it names is imported or run until its `simulator` is asked for."""

import json
import re
import sys
from collections.abc import Collection, Mapping
from contextlib import chdir, suppress
from dataclasses import dataclass
from math import isfinite
from pathlib import Path
from typing import Any, Self

from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.user_code import Function
from nanova.data.conditions import as_list, parse_condition
from nanova.data.distributions import parse_distribution, split_declaration
from nanova.io.names import find_name
from nanova.io.text_yaml import MAX_BYTES, load_yaml
from nanova.questions.aim import Aim
from nanova.questions.first_runs import declared_columns
from nanova.studies.simulators import FunctionInChild, Program, Simulator
from nanova.studies.study import Study

_EXAMPLE = "`thickness: {range: [2, 8], step: 0.5}`"
_KEYS = (
    *("inputs", "correlation", "simulator", "outputs", "goal", "subject_to", "random", "spread"),
    *("budget", "batch", "seed", "deterministic", "slurm"),
)
_INPUT_KEYS = ("range", "distribution", "values", "step", "whole")
_SIMULATOR_KEYS = ("command", "template", "function", "timeout", "retries")
_GOAL_KEYS = ("min", "max", "above", "below")
_TWO_NUMBERS = re.compile(r"(^|:)[-+.\d]+\s*([,:–-]|\.\.|to)\s*[-+.]*\d")
_BOOLEANS = {"true": True, "false": False}


@dataclass(frozen=True)
class StudyFile:
    """A study file.

    Attributes
    ----------
    path
        Where it is.
    study
        Its question.
    declarations
        Each input's distribution, in the text that --distribution takes.
    entries
        All that it says, as text.
    """

    path: Path
    study: Study
    declarations: Mapping[str, str]
    entries: Mapping[str, Any]

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read and check a file, apart from what only running it needs."""
        try:
            with path.open("rb") as file:
                entries = _section(load_yaml(file.read(MAX_BYTES + 1), _EXAMPLE), "the file", _KEYS)
            inputs = _section(entries.get("inputs"), "inputs")
            declarations = {name: _declare(name, entry) for name, entry in inputs.items()}
            study = Study(
                {name: parse_distribution(text) for name, text in declarations.items()},
                _read_correlation(entries.get("correlation", [])),
                _read_aim(entries),
                list(dict.fromkeys(_texts(entries.get("outputs", []), "outputs"))),
                _whole(entries["budget"], "budget") if "budget" in entries else None,
                _whole(entries["batch"], "batch") if "batch" in entries else None,
                _boolean(entries.get("deterministic", "true"), "deterministic"),
                _whole(entries.get("seed", "0"), "seed"),
            )
            for column in declared_columns(study.distributions):
                parse_condition(column, study.distributions[column.name])
        except OSError as error:
            raise InputError(f"Cannot read the study {path}: {error.strerror}.") from error
        except InputError as error:
            raise InputError(f"{path}: {error}") from error
        return cls(path, study, declarations, entries)

    def table_options(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """Complete the options of a `FileTable` of this study's runs. What is `given` counts first."""
        study = self.study
        own = [split_declaration(item)[0] for item in given.get("distributions", ())]
        left_out = [*own, *given.get("drop", ())]
        declared = [
            f"{name}={self.declarations[name]}" for name in study.declared if not find_name(name, left_out)
        ]
        options = {
            "target": list(study.outputs or study.needed_outputs),
            "inputs": [name for name in study.names if not find_name(name, given.get("drop", ()))],
            "correlations": [f"{first},{second}={r!r}" for (first, second), r in study.correlation.items()],
            "deterministic": study.deterministic,
        }
        categorical = [name for name in study.categorical if not find_name(name, given.get("drop", ()))]
        return {
            **options,
            **given,
            "distributions": [*declared, *given.get("distributions", ())],
            "categorical": [*categorical, *given.get("categorical", ())],
        }

    def simulator(self) -> Simulator:
        """Check and return what is to be run. A function is imported, to see that it can be."""
        entry = self._simulator_entry
        if ("command" in entry) == ("function" in entry) or ("template" in entry and "function" in entry):
            raise InputError(
                f"{self.path}: simulator needs either a command, which may have a template, or a function."
            )
        home = self.path.resolve().parent
        if "command" in entry:
            template = _text(entry["template"], "template") if "template" in entry else None
            command = (
                entry["command"] if isinstance(entry["command"], str) else _texts(entry["command"], "command")
            )
            return Program.parse(command, template, self.timeout, home, self.study.names)
        name = _text(entry["function"], "function")
        with chdir(home):
            Function.build(name)
        return FunctionInChild(
            name, self.timeout, [*(str(Path(path).resolve()) for path in sys.path), str(home)]
        )

    @property
    def timeout(self) -> float | None:
        """Of one attempt at a run, in seconds."""
        if "timeout" not in self._simulator_entry:
            return None
        if (seconds := _number(self._simulator_entry["timeout"], "timeout")) <= 0:
            raise InputError(f"{self.path}: timeout must be a number of seconds above 0.")
        return seconds

    @property
    def retries(self) -> int:
        """How often a failed run is tried again."""
        return _whole(self._simulator_entry.get("retries", "0"), "retries")

    @property
    def slurm_options(self) -> dict[str, Any]:
        """The keywords of submitit's `SlurmExecutor`. Its own limit of 5 minutes would cut runs short."""
        minutes = 24 * 60 if self.timeout is None else int(self.timeout * (self.retries + 1) / 60) + 5
        options = _section(self.entries["slurm"], "slurm") if "slurm" in self.entries else {}
        return {"time": minutes} | {
            key: _as_value(value) if isinstance(value, str) else value for key, value in options.items()
        }

    @property
    def _simulator_entry(self) -> Mapping[str, Any]:
        return _section(self.entries.get("simulator"), "simulator", _SIMULATOR_KEYS)


def _declare(name: str, entry: Any) -> str:
    """Write an input's entry in one of the forms that `parse_distribution` reads."""
    if isinstance(entry, str):
        if "(" not in entry and _TWO_NUMBERS.search(entry):
            raise InputError(
                f"Cannot read {name}: {entry}. Write a range as [2, 8], or else as normal(5, 1)."
            )
        return entry if "(" in entry else json.dumps([_as_value(_text(entry, name))])
    if isinstance(entry, list):
        values = list(map(_as_value, _texts(entry, name)))
        is_range = len(values) == 2 and all(
            type(value) in (int, float) or re.fullmatch(r"[-+.]*inf", str(value).lower()) for value in values
        )
        entry = {"range": entry} if is_range else {"values": entry}
    if any("(" in str(value) and ")" not in str(value) for value in entry.values()):
        raise InputError(f"Put quotes around the distribution of {name!r}, since its commas divide a {{…}}.")
    entry = _section(entry, f"the input {name!r}", _INPUT_KEYS)
    if "values" in entry and len(entry) == 1:
        return _declare_values(name, _texts(entry["values"], name))
    if "values" in entry or not entry.keys() & {"range", "distribution"}:
        raise InputError(f"{name!r} needs a range, a distribution, or else only values.")

    arguments: list[str] = []
    is_whole = _boolean(entry.get("whole", "false"), "whole")
    if "range" in entry:
        ends = [_number(end, f"the range of {name!r}") for end in as_list(entry["range"])]
        if len(ends) != 2 or ends[0] >= ends[1]:
            raise InputError(f"The range of {name!r} must be two numbers, the lower first.")
        arguments += [f"low={ends[0]!r}", f"high={ends[1]!r}"] if "distribution" in entry else map(repr, ends)
    if "step" in entry or is_whole:
        arguments.append(f"step={_number(entry.get('step', '1'), f'the step of {name!r}')!r}")
    if "distribution" in entry:
        stated = _text(entry["distribution"], "distribution").rstrip().removesuffix(")")
        text = f"{', '.join([stated, *arguments])})"
    else:
        text = f"uniform({', '.join(arguments)})"
    if is_whole and (parse_distribution(text).dist.xk % 1).any():
        raise InputError(f"{name!r} is whole, so its step and its lower end must be whole too.")
    return text


def _declare_values(name: str, texts: list[str]) -> str:
    """Among words, a number is a word too. Two numbers alone would be a range."""
    values = list(map(_as_value, texts))
    if not values or len(set(values)) < len(values):
        raise InputError(f"{name!r} needs at least one value, and none twice.")
    if all(type(value) is bool for value in values):
        return json.dumps(values)
    if not all(type(value) in (int, float) for value in values):
        return json.dumps(texts, ensure_ascii=False)
    if len(values) == 2:
        return f"uniform({min(values)!r}, {max(values)!r}, step={abs(values[1] - values[0])!r})"
    return json.dumps(values)


def _read_correlation(entry: Any) -> dict[tuple[str, str], float]:
    triples = [_texts(each, "correlation") for each in as_list(entry)]
    if any(len(triple) != 3 for triple in triples):
        raise InputError("correlation is a list of two inputs and a number each, as in [[load, wind, 0.8]].")
    return {(first, second): _number(value, "a correlation") for first, second, value in triples}


def _read_aim(entries: Mapping[str, Any]) -> Aim:
    subject_to, random = (_texts(entries.get(key, []), key) for key in ("subject_to", "random"))
    spread = _number(entries.get("spread", "0"), "spread")
    goal = entries.get("goal", "indices")
    if isinstance(goal, str):
        return Aim(goal, None, subject_to, random, spread)
    goal = _section(goal, "goal", _GOAL_KEYS)
    if goal.keys() <= {"min", "max"}:
        pairs = [(name, sense) for sense, names in goal.items() for name in _texts(names, sense)]
        if len(dict(pairs)) < len(pairs):
            raise InputError("goal names an output twice.")
        return Aim(dict(pairs), None, subject_to, random, spread)
    sides = {side: _section(entry, side) for side, entry in goal.items()}
    targets = {name for entry in sides.values() for name in entry}
    if len(targets) != 1 or not goal.keys() <= {"above", "below"}:
        raise InputError(
            "The goal of a probability has the limits of one output alone, as in {above: {stress: 309}}."
        )
    (target,) = targets
    above, below = (
        _number(sides[side][target], side) if side in sides else None for side in ("above", "below")
    )
    return Aim("probability", target, subject_to, random, spread, above, below)


def _section(entry: Any, what: str, keys: Collection[str] = ()) -> Mapping[str, Any]:
    if not (isinstance(entry, Mapping) and entry):
        raise InputError(
            f"{what.capitalize() if ' ' in what else what} must have entries of the form name: value."
        )
    for key in entry:
        if keys and key not in keys:
            raise unknown_choice_error(f"key in {what}:", key, keys)
    return entry


def _text(entry: Any, what: str) -> str:
    if not (isinstance(entry, str) and entry):
        raise InputError(f"{what} has {entry!r}, where a name or a value belongs.")
    return entry


def _texts(entry: Any, what: str) -> list[str]:
    return [_text(each, what) for each in (entry if isinstance(entry, list) else [entry])]


def _as_value(text: str) -> Any:
    """A number, true or false, or else the text. With a leading zero, as in 007, it is text."""
    if not re.match(r"0\d", text):
        for kind in (int, float):
            with suppress(ValueError, OverflowError):
                if isfinite(number := kind(text)):
                    return number
    return _BOOLEANS.get(text.lower(), text)


def _number(entry: Any, what: str) -> float:
    if type(value := _as_value(_text(entry, what))) not in (int, float):
        raise InputError(f"{what} must be a number, and not {entry!r}.")
    return float(value)


def _whole(entry: Any, what: str) -> int:
    if (value := _number(entry, what)) % 1 or value < 0:
        raise InputError(f"{what} must be a whole number from 0 up, and not {entry!r}.")
    return int(value)


def _boolean(entry: Any, what: str) -> bool:
    if _text(entry, what).lower() not in _BOOLEANS:
        raise InputError(f"{what} must be true or false, and not {entry!r}.")
    return _BOOLEANS[entry.lower()]
