"""What a study runs: a program, or a Python function. Each is called with a run's inputs and its folder."""

import json
import os
import pickle
import re
import shlex
import shutil
import sys
import threading
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from hashlib import sha256
from pathlib import Path
from types import CodeType
from typing import Any, Protocol, Self

import cloudpickle

from nanova.base.errors import InputError, unknown_choice_error
from nanova.studies import outputs
from nanova.studies.processes import run_process

Inputs = Mapping[str, Any]

_TEMPLATE_SUFFIXES = (".template", ".tmpl", ".tpl")
_FIELD = re.compile(r"\{([^{}]+)\}")
_MAX_TEMPLATE_BYTES = 100_000_000


class Simulator(Protocol):
    """It returns the outputs by name, or raises `RunFailed`. It ends early once `stop` is set."""

    @property
    def identity(self) -> str:
        """What tells it from a simulator whose results must not be mixed with its own."""

    def __call__(self, inputs: Inputs, folder: Path, stop: threading.Event) -> dict[str, float]: ...


@dataclass(frozen=True)
class Program:
    """A command, which runs in the run's folder and never meets a shell.

    Attributes
    ----------
    words
        The program and its arguments. {name} stands for an input's value.
    files
        By name, the contents of a file for the run's folder, with such fields too.
    timeout
        In seconds.
    identity
        The command as it was written, and the checksum of its template.
    """

    words: Sequence[str]
    files: Mapping[str, bytes]
    timeout: float | None
    identity: str

    @classmethod
    def parse(
        cls,
        command: str | Sequence[str],
        template: str | None,
        timeout: float | None,
        home: Path,
        names: Collection[str],
    ) -> Self:
        """Split and check a command.

        Parameters
        ----------
        command, template, timeout
            As the study file has them.
        home
            The study file's folder. The program, a script that follows it, and any path that starts with ./
            or ../ are looked for there.
        names
            Those of the inputs.
        """
        try:
            words = shlex.split(command, posix=os.name != "nt") if isinstance(command, str) else list(command)
        except ValueError as error:
            raise InputError(f"Cannot split the command {command!r}: {error}.") from error
        _check_words(words, names)
        files = {} if template is None else _read_template(home / template)
        identity = " ".join([shlex.join(words), *(sha256(content).hexdigest() for content in files.values())])

        script = next((n for n, word in enumerate(words) if n and not word.startswith("-")), 0)
        for n, word in enumerate(words):
            may_be_ours = word.startswith(("./", "../")) or (n in (0, script) and (home / word).is_file())
            if may_be_ours and os.path.exists(home / word) and word.removeprefix("./") not in files:  # noqa: PTH110
                words[n] = str(home.resolve() / word)
        if not shutil.which(words[0]):
            raise InputError(f"The simulator's program {words[0]!r} was not found, or may not be executed.")
        return cls(words, files, timeout, identity)

    def unused(self, names: Collection[str]) -> list[str]:
        """List the inputs that neither the command nor its template has a field for."""
        texts = [*(word.encode() for word in self.words), *self.files.values()]
        return [name for name in names if not any(f"{{{name}}}".encode() in text for text in texts)]

    def __call__(self, inputs: Inputs, folder: Path, stop: threading.Event) -> dict[str, float]:
        texts = {
            name: value if isinstance(value, str) else json.dumps(value) for name, value in inputs.items()
        }

        def fill(text: str) -> str:
            return _FIELD.sub(lambda match: texts.get(match[1], match[0]), text)

        for name, content in self.files.items():  # Bytes that are no UTF-8 pass as they are.
            (folder / name).write_bytes(
                fill(content.decode(errors="surrogateescape")).encode(errors="surrogateescape")
            )
        return outputs.from_printed(
            run_process(list(map(fill, self.words)), folder, folder, self.timeout, stop)
        )


def _check_words(words: Sequence[str], names: Collection[str]) -> None:
    if not words or _FIELD.search(words[0]):
        raise InputError("A command starts with the program, which no input's value may choose.")
    for word in words:
        if re.fullmatch(r"\d?[|&;<>]+(&\d)?", word):
            raise InputError(f"The command has {word!r}, but no shell runs it. Put such steps in a script.")
        for name in re.findall(r"(?<!\$)\{(\w+)\}", word):
            if name not in names:
                raise unknown_choice_error("input in the command:", name, names)


def _read_template(path: Path) -> dict[str, bytes]:
    if not path.is_file() or path.stat().st_size > _MAX_TEMPLATE_BYTES:
        raise InputError(f"The template {path} is no file, or has over {_MAX_TEMPLATE_BYTES:,} bytes.")
    return {path.stem if path.suffix in _TEMPLATE_SUFFIXES else path.name: path.read_bytes()}


@dataclass(frozen=True)
class FunctionInProcess:
    """A function that is called here, with the inputs as keywords. Any exception is a failed run."""

    function: Callable[..., Any]

    @property
    def identity(self) -> str:
        """Its name."""
        return _name_function(self.function)

    def __call__(self, inputs: Inputs, folder: Path, stop: threading.Event) -> dict[str, float]:
        try:
            returned = self.function(**inputs)
        except Exception as error:
            raise outputs.RunFailed(f"raised {type(error).__name__}: {error}") from error
        return outputs.from_returned(returned)


@dataclass(frozen=True)
class FunctionInChild:
    """A function that gets a new process for each run, which can be timed out, and may crash.

    Attributes
    ----------
    function
        The function, or its importable name. A named one runs in the run's folder, as a program does.
    timeout
        In seconds.
    paths
        Where the process looks for modules.
    """

    function: Callable[..., Any] | str
    timeout: float | None
    paths: Sequence[str] = field(default_factory=lambda: [str(Path(path).resolve()) for path in sys.path])

    @property
    def identity(self) -> str:
        """Its name."""
        return self.function if isinstance(self.function, str) else _name_function(self.function)

    def __call__(self, inputs: Inputs, folder: Path, stop: threading.Event) -> dict[str, float]:
        message = pickle.dumps((self.paths, cloudpickle.dumps(self.function), inputs))
        words = [sys.executable, "-P", outputs.__file__]
        where = folder if isinstance(self.function, str) else Path.cwd()
        return outputs.from_printed(run_process(words, folder, where, self.timeout, stop, message))


def _name_function(function: Callable[..., Any]) -> str:
    """A lambda has no name, so its code stands for one."""
    function = function.func if isinstance(function, partial) else function
    name = getattr(function, "__name__", type(function).__name__)
    if name != "<lambda>":
        return name
    code = function.__code__
    constants = [each for each in code.co_consts if not isinstance(each, CodeType)]
    return f"{name} {sha256(repr((code.co_code, code.co_names, constants)).encode()).hexdigest()[:8]}"
