"""An expert's expectations, from YAML or from dicts, parsed into the checks to run on one model.

Every entry is validated before any check runs. docs/checks.md describes each kind, such as::

    - {input: Temperature, trend: increasing, between: [20, 100]}
    - {missing: [Primer], rmse: {max: 2}}
"""

import re
import reprlib
import textwrap
from collections.abc import Callable, Collection, Mapping
from functools import partial
from typing import Any

import numpy as np

from nanova.anova.indices import INDEX_KINDS
from nanova.anova.naming import parse_term
from nanova.base.defaults import DIRECTIONS
from nanova.base.errors import InputError, unknown_choice_error
from nanova.checks.accuracy import RmseExpectation
from nanova.checks.finding import AllowedRange, Finding
from nanova.checks.limits import check_bound, check_case, check_index, check_term_share
from nanova.checks.trends import check_trend
from nanova.data.conditions import parse_values
from nanova.io.names import resolve_input_index, resolve_pattern
from nanova.model.model import Model

_MAX_QUOTED = 200  # Characters of an entry, in a message.
EXAMPLE = "`- {rmse: {max: 1.2}}`"
_NULLS = ("", "~", "null")

Entry = Mapping[str, Any]
# A check that is ready to run on the model of one target. Only that of an RMSE needs new rows too.
Expectation = Callable[[Model], Finding] | RmseExpectation


def parse_expectations(entries: Any, model: Model) -> list[tuple[str, Expectation]]:
    """Turn a list of entries into expectations, each with the name of its target.

    An entry yields several if it names several targets or kinds of index.

    Raises
    ------
    InputError
        If there is no entry, or one has a mistake. The message quotes that entry.
    """
    if not entries:
        raise InputError(f"There are no expectations, so nothing can pass. Add an entry, such as {EXAMPLE}.")
    if not isinstance(entries, list | tuple):
        raise InputError(f"The expectations must be a list. Start each entry with a dash, as in {EXAMPLE}.")
    expectations = []
    for number, entry in enumerate(entries, 1):
        try:
            parse = _choose_parser(entry)
            for target in _parse_targets(entry, model):
                expectations += [(target, expectation) for expectation in parse(entry, model.select(target))]
        except InputError as error:
            as_yaml = re.sub(r"(?<=[{\[ ])'([^',]*)'(?=[:,}\]])", r"\1", repr(entry))  # Drop needless quotes.
            quoted = textwrap.shorten(as_yaml, _MAX_QUOTED, placeholder=" …")
            raise InputError(f"Entry {number}, {quoted}: {error}") from error
    return expectations


def _choose_parser(entry: Any) -> Callable[[Entry, Model], list[Expectation]]:
    if not isinstance(entry, Mapping):
        raise InputError(f"It must have keys and values, as in {EXAMPLE}, with a space after each colon.")
    _reject_unknown_keys(entry, {"target", *(key for keys, _ in _KINDS.values() for key in keys)})
    for kind, (keys, parse) in _KINDS.items():
        if kind in entry:
            if extra := [key for key in entry if key not in (*keys, "target")]:
                raise InputError(
                    f"{extra[0]!r} does not go with {kind!r}. Choices: {', '.join(keys)}, target."
                )
            return parse
    raise InputError(f"It must have one of the keys {', '.join(_KINDS)}.")


def _parse_targets(entry: Entry, model: Model) -> list[str]:
    names = model.target_names
    if "target" in entry:
        return resolve_pattern(str(entry["target"]), names, "target")
    if len(names) > 1:
        advice = f"Add one, as in `target: {names[0]}`, or a pattern."
        raise InputError(f"The model has {len(names)} targets. {advice}")
    return names


def _parse_trend(entry: Entry, model: Model) -> list[Expectation]:
    k = resolve_input_index(_require(entry, "input"), model.names)
    column = model.columns[k]
    if column.levels and column.levels != ("false", "true"):
        raise InputError(f"{column.name!r} is categorical, so it has no order in which to have a trend.")
    sign = DIRECTIONS.get(str(entry["trend"]).lower())
    if sign is None:
        raise unknown_choice_error("trend", str(entry["trend"]), DIRECTIONS)
    between = None
    if "between" in entry:
        ends = parse_values(column, _as_list(entry["between"]))
        if len(ends) != 2 or not ends[0] < ends[1]:
            raise InputError("'between' takes a lower and a higher value, as in [20, 100].")
        between = (float(ends[0]), float(ends[1]))
    return [partial(check_trend, k=k, sign=sign, between=between)]


def _parse_indices(entry: Entry, model: Model) -> list[Expectation]:
    k = resolve_input_index(entry["input"], model.names)
    ranges = {kind: _parse_share_range(entry, kind, model) for kind in INDEX_KINDS if kind in entry}
    if not ranges:
        raise InputError(f"'input' needs one of {', '.join(INDEX_KINDS)}, trend.")
    return [partial(check_index, k=k, kind=kind, allowed=allowed) for kind, allowed in ranges.items()]


def _parse_term_share(entry: Entry, model: Model) -> list[Expectation]:
    term = parse_term(entry["term"], model.names)
    return [partial(check_term_share, term=term, allowed=_parse_share_range(entry, "share", model))]


def _parse_case(entry: Entry, model: Model) -> list[Expectation]:
    case = entry["case"]
    if not (isinstance(case, Mapping) and case):
        raise InputError(f"'case' takes inputs and their values, as in {{{model.names[0]}: …}}.")
    stated = [resolve_input_index(name, model.names) for name in case]
    row = np.full(len(model.inputs), np.nan)
    for k, value in zip(stated, case.values(), strict=True):
        column = model.columns[k]
        if stated.count(k) > 1:
            raise InputError(f"{column.name!r} is given twice.")
        if value is not None and str(value) not in (*_NULLS, *column.codes):
            row[k] = parse_values(column, [value])[0]
        elif not model.inputs[k].blank:
            raise InputError(
                f"{column.name!r} has no value. Give it one, or leave it out to have it missing."
            )
    for k in np.flatnonzero(~np.isnan(row)).tolist():
        blank = model.inputs[k].blank
        if blank and not blank.informative and blank.region.contains(row[None])[0]:
            region = blank.region.describe(model.columns)
            raise InputError(f"{model.names[k]!r} does not apply where {region}. Make it null.")
    allowed = _parse_range(entry, "prediction")
    return [partial(check_case, row=row, stated=tuple(sorted(stated)), allowed=allowed)]


def _parse_bound(entry: Entry, model: Model) -> list[Expectation]:
    return [partial(check_bound, allowed=_parse_range(entry, "prediction"))]


def _parse_rmse(entry: Entry, model: Model) -> list[Expectation]:
    missing = {resolve_input_index(name, model.names) for name in _as_list(entry.get("missing", []))}
    if "missing" in entry and not missing:
        raise InputError(f"'missing' names no input. Choices: {', '.join(model.names)}.")
    return [RmseExpectation(tuple(sorted(missing)), _parse_range(entry, "rmse"))]


# An entry is of the first kind whose name is among its keys. Each kind has its allowed keys, and its parser.
_KINDS = {
    "trend": (("input", "trend", "between"), _parse_trend),
    "input": (("input", *INDEX_KINDS), _parse_indices),
    "term": (("term", "share"), _parse_term_share),
    "case": (("case", "prediction"), _parse_case),
    "prediction": (("prediction",), _parse_bound),
    "missing": (("missing", "rmse"), _parse_rmse),
    "rmse": (("rmse",), _parse_rmse),
}


def _parse_share_range(entry: Entry, key: str, model: Model) -> AllowedRange:
    model.require_terms()
    return _parse_range(entry, key, is_share=True)


def _parse_range(entry: Entry, key: str, *, is_share: bool = False) -> AllowedRange:
    limits = _require(entry, key)
    if not (isinstance(limits, Mapping) and limits):
        raise InputError(f"{key!r} takes min, max or both, as in {key}: {{max: 0.5}}.")
    _reject_unknown_keys(limits, AllowedRange._fields)
    allowed = AllowedRange(**{end: _parse_number(value, is_share=is_share) for end, value in limits.items()})
    if allowed.min > allowed.max:
        raise InputError("Its min is above its max, so nothing can meet it.")
    return allowed


def _parse_number(value: Any, *, is_share: bool) -> float:
    text = str(value).strip()
    try:
        number = float(text[:-1]) / 100 if is_share and text.endswith("%") else float(text)
    except ValueError:
        number = np.nan
    if not np.isfinite(number):
        raise InputError(
            f"{reprlib.repr(value)} is not a number. Write it as in 0.5 or 1e-3, without a unit."
        )
    if is_share and not 0 <= number <= 1:
        raise InputError(f"{text} is no share. Give one from 0 to 1, or a percentage such as 5%.")
    return number


def _require(entry: Entry, key: str) -> Any:
    if key not in entry:
        raise InputError(f"It needs {key!r} too.")
    return entry[key]


def _reject_unknown_keys(mapping: Mapping[Any, Any], keys: Collection[str]) -> None:
    """The hints are for two slips that YAML reads as keys: `{max:1}`, and the 5 in `{max: 0,5}`."""
    if unknown := [str(key) for key in mapping if key not in keys]:
        error = unknown_choice_error("key", unknown[0], keys)
        if ":" in unknown[0]:
            raise InputError(f"{error} Put a space after a colon.")
        if unknown[0].isdigit():
            raise InputError(f"{error} Write 0.5, and not 0,5.")
        raise error


def _as_list(value: Any) -> list[Any]:
    return list(value) if isinstance(value, list | tuple | set | np.ndarray) else [value]
