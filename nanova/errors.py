"""The failures that the command line reports as a message, without a traceback."""


class InputError(ValueError):
    """Something the user gave cannot work. The message says what arrived and what to do."""


class RunError(RuntimeError):
    """The input was valid, but the run did not deliver every result."""
