"""Warnings as records. Code acts on their `code` and `severity`, and only people read their `message`."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Literal, Self

Severity = Literal["warning", "severe"]
# The held-out error, the shares, predictions at any setting, and the trends that a monotone fit guarantees.
Subject = Literal["error", "shares", "effects", "guarantees"]
ESTIMATES: tuple[Subject, ...] = ("error", "shares", "effects")


@dataclass(frozen=True)
class Diagnostic:
    """Something that was left out or guessed, or a reason to distrust a result.

    Parameters
    ----------
    code
        The kind of warning, such as "near_duplicate_inputs". Model files store these, so a released code must
        keep its spelling.
    message
        The cause and the next step, in words for the user.
    severity
        A "severe" warning makes some findings unreliable, however small the errors are.
    bears_on
        The subjects whose checks cannot pass, if it is severe.
    """

    code: str
    message: str
    severity: Severity = "warning"
    bears_on: tuple[Subject, ...] = ()

    @classmethod
    def severe(cls, code: str, message: str, bears_on: Iterable[Subject] = ESTIMATES) -> Self:
        """Make a severe warning. By default it bears on everything that is estimated from the rows."""
        return cls(code, message, "severe", tuple(bears_on))

    @property
    def is_severe(self) -> bool:
        """Whether it limits the verdict, and the checks that it bears on."""
        return self.severity == "severe"

    def prefixed(self, prefix: str) -> Self:
        """Return a copy whose message starts with what it concerns, such as a file's name."""
        return replace(self, message=f"{prefix}: {self.message}")

    def __str__(self) -> str:
        return self.message


def messages(diagnostics: Iterable[Diagnostic]) -> list[str]:
    """Return the sentences, for showing to the user."""
    return [diagnostic.message for diagnostic in diagnostics]
