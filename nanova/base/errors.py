"""The failures that the command line reports as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """Something the user gave cannot work. The message says what arrived and what to do."""


class DataError(InputError):
    """A dataset's file cannot be had, or cannot be read."""


class RunError(RuntimeError):
    """The input was valid, but the run did not deliver every result."""


def unknown_choice_error(kind: str, name: str, choices: Iterable[str]) -> InputError:
    by_spelling = {choice.lower(): choice for choice in sorted(choices)}
    close = get_close_matches(name.lower(), by_spelling, n=1, cutoff=0.7)
    guess = f" Did you mean {by_spelling[close[0]]!r}?" if close else ""
    return InputError(
        f"Unknown {kind} {name!r}.{guess} Choices: {', '.join(by_spelling.values()) or 'none'}."
    )
