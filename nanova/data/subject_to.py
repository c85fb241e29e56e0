"""Read the constraints that a user states, such as "stress <= 300" or "P(stress > 309) <= 1e-4".

They are parsed by this grammar, and never evaluated as code:

    constraint = sum comparison sum [comparison sum] | "P(" name comparison number ")" comparison number
    sum        = term {("+" | "-") term}
    term       = a product of numbers and at most one name, perhaps divided by numbers
"""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import pairwise
from math import isfinite
from typing import Any, NamedTuple

import numpy as np

from nanova.base.errors import InputError
from nanova.data.column import Column
from nanova.data.conditions import as_list
from nanova.data.constraint import InputConstraint

MIN_PROBABILITY = 1e-8
_MAX_LENGTH = 2000
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?%?"
_SYMBOLS = {"≤": "<=", "≥": ">=", "=": "==", "<": "<=", ">": ">=", "−": "-", "·": "*", "×": "*"}
_COMPARISONS = ("<=", ">=", "==")
_FORMS = "Write a limit such as 'stress <= 300', 'a + 2*b <= 1', 'a + b == 1' or 'P(stress > 309) <= 1e-4'."


class LinearLimit(NamedTuple):
    """The constraint Σ factor · value ≤ bound, or = bound, over inputs and targets.

    Attributes
    ----------
    text
        As the user wrote it.
    factors
        By name.
    bound, is_equation
        The right-hand side, and whether it is to be met exactly.
    """

    text: str
    factors: Mapping[str, float]
    bound: float
    is_equation: bool = False

    @property
    def names(self) -> list[str]:
        """The inputs and targets in it."""
        return list(self.factors)

    def excess(self, values: Mapping[str, Any]) -> Any:
        """Compute by how much the sum passes the bound, from numbers or arrays by name."""
        return sum(factor * values[name] for name, factor in self.factors.items()) - self.bound

    def among(self, columns: Sequence[Column]) -> InputConstraint:
        """Return the equation of its boundary, if all of its names are these inputs."""
        names = [column.name for column in columns]
        factors = np.array(list(self.factors.values()))
        return InputConstraint(tuple(map(names.index, self.factors)), factors, self.bound, is_product=False)


class ChanceLimit(NamedTuple):
    """The constraint that an `event` is rare: its `excess` is positive with at most this `probability`."""

    text: str
    event: LinearLimit
    probability: float

    @property
    def names(self) -> list[str]:
        """The target in it."""
        return self.event.names


Limit = LinearLimit | ChanceLimit


class _Token(NamedTuple):
    kind: str  # "name", "number", or else the symbol itself.
    text: str


def parse_limits(stated: Any, known: Sequence[str], resolve: Callable[[str], str]) -> list[Limit]:
    """Read one constraint, or a list of them.

    Parameters
    ----------
    stated
        The texts.
    known
        Names that are recognised as they stand, even with spaces or signs in them. Any other needs quotes.
    resolve
        Gives the exact name for a typed one, or raises an `InputError`.
    """
    limits: list[Limit] = []
    for text in [] if stated is None else as_list(stated):
        if not isinstance(text, str) or len(text) > _MAX_LENGTH:
            raise InputError(f"A constraint is text of up to {_MAX_LENGTH:,} characters. {_FORMS}")
        try:
            limits += _parse(" ".join(text.split()), _split(text, known, resolve))
        except InputError as error:
            raise InputError(f"Cannot use the constraint {text!r}. {error}") from error
    return limits


def linear_among(limits: Sequence[Limit], names: Collection[str]) -> list[LinearLimit]:
    """Return the linear constraints that have no other names than these."""
    return [each for each in limits if isinstance(each, LinearLimit) and set(each.names).issubset(names)]


def _split(text: str, known: Sequence[str], resolve: Callable[[str], str]) -> list[_Token]:
    # The longest name comes first. One that looks like a number needs quotes.
    names = [name for name in sorted(known, key=len, reverse=True) if not re.fullmatch(_NUMBER, name)]
    name = "|".join([*(re.escape(name) + r"(?!\w)" for name in names if name), r"[^\W\d][\w.]*"])
    pattern = (
        rf"""(?P<P>^\s*P\s*\()|(["'`])(?P<quoted>.+?)\2|(?P<name>{name})|(?P<number>{_NUMBER})|[<>=]=|\S"""
    )
    tokens = []
    for match in re.finditer(pattern, text):
        if match["P"] and not text.lstrip().startswith(tuple(each for each in names if "(" in each)):
            tokens.append(_Token("P(", ""))
        elif match["P"]:  # An input such as "P (bar)".
            own = next(each for each in names if "(" in each and text.lstrip().startswith(each))
            return [_Token("name", own), *_split(text.lstrip().removeprefix(own), known, resolve)]
        elif typed := match["quoted"] or match["name"]:
            tokens.append(_Token("name", resolve(typed)))
        else:
            tokens.append(_Token("number" if match["number"] else _SYMBOLS.get(match[0], match[0]), match[0]))
    return tokens


def _parse(text: str, tokens: list[_Token]) -> Sequence[Limit]:
    kinds = [token.kind for token in tokens]
    if kinds[:1] != ["P("]:
        return _compare(text, tokens)
    if ")" not in kinds:
        raise InputError(_FORMS)
    end = kinds.index(")")
    events = _compare(text, tokens[1:end])
    bounds = _compare(text, [_Token("name", "P"), *tokens[end + 1 :]])
    if any(len(each) > 1 or each[0].is_equation or len(each[0].factors) > 1 for each in (events, bounds)):
        raise InputError(
            "A probability is that of one target above or below a number, as in P(stress > 309)."
        )
    (event,), (bound,) = events, bounds
    ((name, factor),) = event.factors.items()
    # `event` holds where its excess is negative. P(event) ≥ p is the same as P(the opposite) ≤ 1 − p.
    is_upper = bound.factors["P"] > 0
    limit = bound.bound / bound.factors["P"]
    probability, sign = (limit, -1) if is_upper else (1 - limit, 1)
    if not MIN_PROBABILITY * 0.999 <= probability < 1:
        raise InputError(f"A probability must be at least {MIN_PROBABILITY:g} away from 0 and from 1.")
    rare = LinearLimit(text, {name: sign * np.sign(factor)}, sign * event.bound / abs(factor))
    return [ChanceLimit(text, rare, probability)]


def _compare(text: str, tokens: list[_Token]) -> list[LinearLimit]:
    """Move all names to the left of each comparison, and all numbers to the right."""
    cuts = [n for n, token in enumerate(tokens) if token.kind in _COMPARISONS]
    if not 1 <= len(cuts) <= 2:
        raise InputError(_FORMS)
    sums = [_add_up(tokens[start + 1 : end]) for start, end in pairwise([-1, *cuts, len(tokens)])]
    limits = []
    for cut, (left, right) in zip(cuts, pairwise(sums), strict=True):
        sign = -1 if tokens[cut].kind == ">=" else 1
        factors = {name: sign * (left.get(name, 0) - right.get(name, 0)) for name in left | right}
        bound = -factors.pop("", 0)
        factors = {name: factor for name, factor in factors.items() if factor}
        if not factors or not all(map(isfinite, [bound, *factors.values()])):
            raise InputError(f"It must name an input or a target, and have finite numbers. {_FORMS}")
        limits.append(LinearLimit(text, factors, bound, tokens[cut].kind == "=="))
    return limits


def _add_up(tokens: list[_Token]) -> dict[str, float]:
    """Return each name's factor in a sum, with the constant under the empty name."""
    shape = "".join({"name": "n", "number": "1"}.get(token.kind, token.kind[0]) for token in tokens)
    term = r"[-+]?[n1](?:\*?[n1]|/[n1])*"
    if not re.fullmatch(rf"{term}(?:[-+]{term})*", shape) or re.search("11|n[n1]", shape):
        raise InputError(_FORMS)
    factors: dict[str, float] = defaultdict(float)
    for match in re.finditer(r"[-+]*[^-+]+", shape):
        if match[0].count("n") > 1 or "/n" in match[0]:
            raise InputError("It must be linear. Multiply a ratio out, as in 'D <= 48*t'.")
        name, factor = "", (-1.0) ** match[0].count("-")
        for n in range(*match.span()):
            if shape[n] == "n":
                name = tokens[n].text
            elif shape[n] == "1":
                number = float(tokens[n].text.rstrip("%")) / (100 if tokens[n].text.endswith("%") else 1)
                factor *= (1 / number if number else np.nan) if shape[n - 1 : n] == "/" else number
        factors[name] += factor
    return factors
