"""The exceptions that the command line reports as a message, without a traceback."""

from collections.abc import Iterable
from difflib import get_close_matches


class InputError(ValueError):
    """The user's input is invalid. The message says what arrived and what to do."""


class DataError(InputError):
    """A dataset cannot be fetched, read or used."""


class RunError(RuntimeError):
    """The input was valid, but the run did not produce every result."""


def unknown_choice_error(kind: str, name: str, choices: Iterable[str]) -> InputError:
    """Build the error for a name that is not among the choices, suggesting the closest one.

    Parameters
    ----------
    kind
        What the name should refer to, such as "column".
    name
        The name that the user gave.
    choices
        The valid names.

    Examples
    --------
    >>> print(unknown_choice_error("link", "logt", ["identity", "logit"]))
    Unknown link 'logt'. Did you mean 'logit'? Choices: identity, logit.
    """
    by_lower_case = {choice.lower(): choice for choice in sorted(choices)}
    closest = get_close_matches(name.lower(), by_lower_case, n=1, cutoff=0.7)
    suggestion = f" Did you mean {by_lower_case[closest[0]]!r}?" if closest else ""
    listed = ", ".join(by_lower_case.values()) or "none"
    return InputError(f"Unknown {kind} {name!r}.{suggestion} Choices: {listed}.")
