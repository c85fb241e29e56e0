"""An expert's expectations, read from YAML or from dicts, with the names of one model."""

import re
import reprlib
import textwrap
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from math import isfinite
from typing import Any, NamedTuple

import numpy as np
import yaml

from nanova.anova.indices import INDEX_KINDS
from nanova.anova.naming import parse_term
from nanova.base.defaults import DIRECTIONS
from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.protocols import Subset
from nanova.checks.result import Limit
from nanova.io.names import resolve_input_index, resolve_pattern
from nanova.model.model import Model
from nanova.questions.parse_conditions import parse_values

_EXAMPLE = "- {rmse: {max: 1.2}}"
MOST_BYTES, _MOST_VALUES = 1_000_000, 100_000  # In a file of expectations.
_QUOTED = 200  # Characters of an entry, in a message.
_NOTHING = ("", "~", "null")


class Trend(NamedTuple):
    place: int
    sign: int
    between: tuple[float, float] | None


class Index(NamedTuple):
    place: int
    kind: str
    limit: Limit


class Share(NamedTuple):
    subset: Subset
    limit: Limit


class Bound(NamedTuple):
    limit: Limit


class Case(NamedTuple):
    point: np.ndarray  # NaN for each input that is not given, and for a blank.
    given: Subset
    limit: Limit


class Error(NamedTuple):
    lost: Subset
    limit: Limit


Expectation = Trend | Index | Share | Bound | Case | Error


def entries_in(content: bytes) -> Any:
    """Every value stays text, so that a category such as `no` or `1.10` is what it says."""
    if len(content) > MOST_BYTES:
        raise InputError(f"It has over {MOST_BYTES:,} bytes, which is the limit. Is it the right file?")
    try:
        return yaml.load(content, _Loader)
    except yaml.reader.ReaderError as error:
        raise InputError("It is not text in UTF-8. Save it in that encoding.") from error
    except (yaml.MarkedYAMLError, RecursionError) as error:
        mark = getattr(error, "context_mark", None) or getattr(error, "problem_mark", None)
        raise InputError(
            f"{f'Line {mark.line + 1}' if mark else 'It'} is not valid YAML: "
            f"{getattr(error, 'problem', error)}. An entry looks like `{_EXAMPLE}`. Put quotes around a name "
            f"with any of , : [ ] {{ }} #."
        ) from error


def expectations_in(entries: Any, model: Model) -> list[tuple[str, Expectation]]:
    """Each with the name of its target."""
    if not entries:
        raise InputError(
            f"There are no expectations, so nothing can pass. Add an entry, such as `{_EXAMPLE}`."
        )
    if not isinstance(entries, list | tuple):
        raise InputError(
            f"The expectations must be a list. Start each entry with a dash, as in `{_EXAMPLE}`."
        )
    found = list[tuple[str, Expectation]]()
    for number, entry in enumerate(entries, 1):
        try:
            found += _of_entry(entry, model)
        except InputError as error:
            raise InputError(f"Entry {number}, {_as_written(entry)}: {error}") from error
    return found


class _Loader(yaml.BaseLoader):
    """It reads no type into a value, and knows the merge key, <<."""

    flatten_mapping = yaml.SafeLoader.flatten_mapping

    def construct_document(self, node: yaml.Node) -> Any:
        if _size(node, {}) > _MOST_VALUES:
            raise InputError(f"With its aliases written out, it has over {_MOST_VALUES:,} values. Use fewer.")
        return super().construct_document(node)

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)  # type: ignore[misc]
        return super().construct_mapping(node, deep)


_Loader.add_implicit_resolver("tag:yaml.org,2002:merge", re.compile("<<$"), ["<"])


def _size(node: yaml.Node, known: dict[yaml.Node, int]) -> int:
    """The number of values that a node stands for. An alias repeats a node, whose size is then `known`.

    This also refuses two equal keys, of which PyYAML would keep only the last, and so lose a limit.
    """
    if node not in known:
        children = node.value if isinstance(node, yaml.SequenceNode) else []
        if isinstance(node, yaml.MappingNode):
            keys = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
            if repeated := [key for key, count in keys.items() if count > 1]:
                raise yaml.MarkedYAMLError(
                    problem=f"{repeated[0]!r} is given twice", problem_mark=node.start_mark
                )
            children = [child for pair in node.value for child in pair]
        known[node] = 1 + sum(_size(child, known) for child in children)
    return known[node]


def _of_entry(entry: Any, whole: Model) -> Iterator[tuple[str, Expectation]]:
    if not isinstance(entry, Mapping):
        raise InputError(f"It must have keys and values, as in `{_EXAMPLE}`, with a space after each colon.")
    _only(entry, {"target", *(key for keys, _ in _READERS.values() for key in keys)})
    kind = next((kind for kind in _READERS if kind in entry), None)
    if not kind:
        raise InputError(f"It must have one of the keys {', '.join(_READERS)}.")
    keys, read = _READERS[kind]
    if strays := [key for key in entry if key not in (*keys, "target")]:
        raise InputError(f"{strays[0]!r} does not go with {kind!r}. Choices: {', '.join(keys)}, target.")
    for name in _targets(entry, whole):
        yield from ((name, expectation) for expectation in read(entry, whole.select(name)))


def _targets(entry: Mapping[str, Any], model: Model) -> list[str]:
    names = model.target_names
    if "target" in entry:
        return resolve_pattern(str(entry["target"]), names, "target")
    if names[1:]:
        raise InputError(
            f"The model has {len(names)} targets. Add one, as in `target: {names[0]}`, or a pattern."
        )
    return names


def _trend(entry: Mapping[str, Any], model: Model) -> Iterator[Expectation]:
    column = model.columns[k := resolve_input_index(_needed(entry, "input"), model.names)]
    if column.levels and column.levels != ("false", "true"):
        raise InputError(f"{column.name!r} is categorical, so it has no order in which to have a trend.")
    if (direction := str(entry["trend"]).lower()) not in DIRECTIONS:
        raise unknown_choice_error("trend", str(entry["trend"]), DIRECTIONS)
    if "between" not in entry:
        yield Trend(k, DIRECTIONS[direction], None)
        return
    ends = parse_values(column, _listed(entry["between"]))
    if len(ends) != 2 or not ends[0] < ends[1]:
        raise InputError("'between' takes a lower and a higher value, as in [20, 100].")
    yield Trend(k, DIRECTIONS[direction], (float(ends[0]), float(ends[1])))


def _indices(entry: Mapping[str, Any], model: Model) -> Iterator[Expectation]:
    k, kinds = (
        resolve_input_index(entry["input"], model.names),
        [kind for kind in INDEX_KINDS if kind in entry],
    )
    if not kinds:
        raise InputError(f"'input' needs one of {', '.join(INDEX_KINDS)}, trend.")
    _ = model.decomposition  # It raises if the network has no terms.
    return (Index(k, kind, _limit(entry, kind, of_a_share=True)) for kind in kinds)


def _share(entry: Mapping[str, Any], model: Model) -> Iterator[Expectation]:
    _ = model.decomposition  # It raises if the network has no terms.
    yield Share(parse_term(entry["term"], model.names), _limit(entry, "share", of_a_share=True))


def _case(entry: Mapping[str, Any], model: Model) -> Iterator[Expectation]:
    if not (isinstance(given := entry["case"], Mapping) and given):
        raise InputError(f"'case' takes inputs and their values, as in {{{model.names[0]}: …}}.")
    point, places = (
        np.full(len(model.inputs), np.nan),
        [resolve_input_index(name, model.names) for name in given],
    )
    for k, value in zip(places, given.values(), strict=True):
        if places.count(k) > 1:
            raise InputError(f"{model.names[k]!r} is given twice.")
        is_empty = (
            value is None
            or (isinstance(value, str) and value in _NOTHING)
            or str(value) in model.columns[k].codes
        )
        if is_empty and not model.inputs[k].blank:
            raise InputError(
                f"{model.names[k]!r} has no value. Give it one, or leave it out to have it missing."
            )
        point[k] = np.nan if is_empty else parse_values(model.columns[k], [value])[0]
    for name, blank, value in zip(model.names, (one.blank for one in model.inputs), point, strict=True):
        if blank and not blank.informative and blank.region.contains(point[None])[0] and not np.isnan(value):
            raise InputError(
                f"{name!r} does not apply where {blank.region.describe(model.columns)}. Make it null."
            )
    yield Case(point, tuple(sorted(places)), _limit(entry, "prediction"))


def _bound(entry: Mapping[str, Any], _: Model) -> Iterator[Expectation]:
    yield Bound(_limit(entry, "prediction"))


def _error(entry: Mapping[str, Any], model: Model) -> Iterator[Expectation]:
    lost = {resolve_input_index(name, model.names) for name in _listed(entry.get("missing", []))}
    if "missing" in entry and not lost:
        raise InputError(f"'missing' names no input. Choices: {', '.join(model.names)}.")
    yield Error(tuple(sorted(lost)), _limit(entry, "rmse"))


# By the key that tells the kind, in the order of trying: the keys that it takes, and its reader.
_READERS: dict[str, tuple[Sequence[str], Callable[[Mapping[str, Any], Model], Iterator[Expectation]]]] = {
    "trend": (("input", "trend", "between"), _trend),
    "input": (("input", *INDEX_KINDS), _indices),
    "term": (("term", "share"), _share),
    "case": (("case", "prediction"), _case),
    "prediction": (("prediction",), _bound),
    "missing": (("missing", "rmse"), _error),
    "rmse": (("rmse",), _error),
}


def _limit(entry: Mapping[str, Any], key: str, *, of_a_share: bool = False) -> Limit:
    if not (isinstance(given := _needed(entry, key), Mapping) and given):
        raise InputError(f"{key!r} takes min, max or both, as in {key}: {{max: 0.5}}.")
    _only(given, ("min", "max"))
    ends = {name: _number(value, of_a_share=of_a_share) for name, value in given.items()}
    if (limit := Limit(ends.get("min", -np.inf), ends.get("max", np.inf))).least > limit.most:
        raise InputError("Its min is above its max, so nothing can meet it.")
    return limit


def _number(given: Any, *, of_a_share: bool) -> float:
    text = str(given).strip()
    is_percentage = of_a_share and text.endswith("%")
    try:
        value = float(text[:-1]) / 100 if is_percentage else float(text)
    except ValueError:
        value = np.nan
    if not isfinite(value):
        raise InputError(
            f"{reprlib.repr(given)} is not a number. Write it as in 0.5 or 1e-3, without a unit."
        )
    if of_a_share and not 0 <= value <= 1:
        raise InputError(f"{text} is no share. Give one from 0 to 1, or a percentage such as 5%.")
    return value


def _needed(entry: Mapping[str, Any], key: str) -> Any:
    if key not in entry:
        raise InputError(f"It needs {key!r} too.")
    return entry[key]


def _only(given: Mapping[Any, Any], keys: Collection[str]) -> None:
    if strays := [str(key) for key in given if key not in keys]:
        hint = (
            " Put a space after a colon." * (":" in strays[0])
            + " Write 0.5, and not 0,5." * strays[0].isdigit()
        )
        raise InputError(f"{unknown_choice_error('key', strays[0], keys)}{hint}")


def _listed(given: Any) -> list[Any]:
    return list(given) if isinstance(given, list | tuple | set | np.ndarray) else [given]


def _as_written(entry: Any) -> str:
    text = re.sub(r"(?<=[{\[ ])'([^',]*)'(?=[:,}\]])", r"\1", repr(entry))
    return textwrap.shorten(text, _QUOTED, placeholder=" …")
