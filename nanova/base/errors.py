"""The failures that the command line reports as a message, without a traceback, and the graver warnings."""

from collections.abc import Iterable
from difflib import get_close_matches
from typing import Literal, Self


class InputError(ValueError):
    """Something the user gave cannot work. The message says what arrived and what to do."""


class DataError(InputError):
    """A dataset's file cannot be had, or cannot be read."""


class RunError(RuntimeError):
    """The input was valid, but the run did not deliver every result."""


# The held-out error, the shares, predictions at any setting, and the trends that a monotone fit guarantees.
Subject = Literal["error", "shares", "effects", "guarantees"]
ESTIMATES: tuple[Subject, ...] = ("error", "shares", "effects")


class SevereWarning(str):
    """A warning that limits what some findings are worth, however small the errors are.

    No check of a subject that it `bears_on` can pass.
    """

    bears_on: tuple[Subject, ...]

    def __new__(cls, text: str, bears_on: Iterable[Subject] = ESTIMATES) -> Self:
        warning = super().__new__(cls, text)
        warning.bears_on = tuple(bears_on)
        return warning

    @property
    def text(self) -> str:
        return str(self)


def severe_among(warnings: Iterable[str]) -> tuple[SevereWarning, ...]:
    return tuple(warning for warning in warnings if isinstance(warning, SevereWarning))


def unknown(kind: str, name: str, choices: Iterable[str]) -> InputError:
    by_spelling = {choice.lower(): choice for choice in sorted(choices)}
    close = get_close_matches(name.lower(), by_spelling, n=1, cutoff=0.7)
    guess = f" Did you mean {by_spelling[close[0]]!r}?" if close else ""
    return InputError(
        f"Unknown {kind} {name!r}.{guess} Choices: {', '.join(by_spelling.values()) or 'none'}."
    )
