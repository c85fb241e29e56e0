"""The user's own functions and objects in a configuration: how they are named, imported and trusted.

A setting gives one in any of three ways:

- its importable name, such as "my_module.bump";
- a call that makes it, written as Hydra does: {"_target_": "optax.adamw", "learning_rate": 0.01};
- in Python, the object itself.

Reading or comparing settings imports nothing. Only `build` does, and a file's names must pass `from_file`.
"""

import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from pkgutil import resolve_name
from typing import Annotated, Any

from pydantic import AfterValidator, PlainSerializer

from nanova.base.errors import InputError, RunError

TRUSTED_VARIABLE = "NANOVA_TRUSTED"


class CodeError(InputError):
    """A file needs code that is not trusted, is not at hand, or has changed."""


@dataclass(frozen=True)
class Function:
    """A `callable` of the user's, with the `description` from which a file builds it again."""

    callable: Callable[..., Any]
    description: Any = field(compare=False)

    @classmethod
    def build(cls, code: Any) -> "Function":
        """Build what a setting stands for, which must be callable."""
        function = cls(build(code), describe(code))
        if not callable(function.callable):
            raise InputError(f"{function} is not a function.")
        return function

    @property
    def is_named(self) -> bool:
        """Whether it can be built again from its description."""
        return not any(name.startswith("<") for name in names_in(self.description))

    @property
    def as_setting(self) -> Any:
        """The form in which to pass it on: its description if that will do, and else the object."""
        return self.description if self.is_named else self.callable

    def __hash__(self) -> int:
        return hash(str(self))  # Some callables, such as a dataclass, have no hash.

    def __str__(self) -> str:
        return ", ".join(names_in(self.description))


def describe(code: Any) -> Any:
    """Return the form that settings and files record. An object that no name leads to is shown in <>."""
    if isinstance(code, Mapping):
        return {key: (describe if key == "_target_" else _describe_argument)(code[key]) for key in code}
    if isinstance(code, str | int | float | None):
        return code
    if isinstance(code, partial):
        return describe({"_target_": code.func, "_partial_": True, "_args_": code.args, **code.keywords})
    module = getattr(code, "__module__", "")
    name = getattr(code, "__qualname__", type(code).__name__)
    is_importable = getattr(sys.modules.get(module), name, None) is code
    return f"{module}.{name}" if is_importable else f"<{name.strip('<>')}>"


def _describe_argument(value: Any) -> Any:
    """Among arguments, text stays text. So any other object is written as a call that gives it back."""
    if isinstance(value, list) or type(value) is tuple:
        return list(map(_describe_argument, value))
    if isinstance(value, Mapping | partial | str | int | float | None):
        return describe(value)
    return {"_target_": describe(value), "_partial_": True}


def _check_form(code: Any) -> Any:
    is_call = isinstance(code, Mapping) and "_target_" in code
    is_optimizer = hasattr(code, "init") and hasattr(code, "update")
    if not (isinstance(code, str) or is_call or callable(code) or is_optimizer):
        raise ValueError("it should be a name such as my_module.function, or have a _target_")
    return code


UserCode = Annotated[Any, AfterValidator(_check_form), PlainSerializer(describe)]


def build(code: Any) -> Any:
    """Return the object that a setting stands for, importing and calling what it names."""
    return import_name(code) if isinstance(code, str) else _instantiate(code)


def _instantiate(value: Any) -> Any:
    """Hydra's `instantiate` would also resolve ${…}, which a file must not be able to ask for."""
    if isinstance(value, list):
        return list(map(_instantiate, value))
    if not isinstance(value, Mapping):
        return value
    keywords = {key: _instantiate(item) for key, item in value.items() if key != "_target_"}
    if "_target_" not in value:
        return keywords
    target = value["_target_"]
    if not (isinstance(target, str) or callable(target)):  # Or a call's result could name what to import.
        raise InputError(f"_target_ must be a name, and not {target!r}.")
    is_partial = keywords.pop("_partial_", False)
    with blame(f"Calling {describe(target)}, as a _target_ without _partial_=true asks,"):
        call = partial(build(target), *keywords.pop("_args_", ()), **keywords)
        return call if is_partial else call()


def import_name(name: str) -> Any:
    """Import "module.attribute", from what is installed or else from the working folder."""
    if "<" in name:
        raise InputError(f"{name} stands for an object that was not saved. Pass the object itself again.")
    if not re.search(r"\w[.:]\w", name):
        raise InputError(f"{name!r} names no module. Write it as in my_module.{name}.")
    with _working_folder_on_path(), blame(f"Importing {name}"):
        return resolve_name(name)


@contextmanager
def blame(subject: str) -> Iterator[None]:
    """Report any failure of the user's code in the block as an `InputError` that starts with `subject`."""
    try:
        yield
    except (InputError, RunError, MemoryError):
        raise
    except Exception as error:
        reason = str(error).strip().partition("\n")[0]
        raise InputError(f"{subject} failed. {type(error).__name__}: {reason}") from error


def names_in(code: Any) -> list[str]:
    """List the names that building this code, or its description, would import."""

    def targets(value: Any) -> Iterator[str]:
        if isinstance(value, Mapping):
            if "_target_" in value:
                yield from names_in(value["_target_"])
            value = list(value.values())
        for item in value if isinstance(value, list) else ():
            yield from targets(item)

    description = describe(code)
    return [description] if isinstance(description, str) else list(targets(description))


def from_file(description: Any, trusted: Iterable[Any]) -> Function:
    """Build what a file describes, if the caller trusts every name in it.

    Parameters
    ----------
    description
        As `describe` wrote it.
    trusted
        Names, or the objects themselves. The names in $NANOVA_TRUSTED count too.
    """
    allowed = os.environ.get(TRUSTED_VARIABLE, "").replace(",", " ").split()
    for code in trusted:
        if callable(code) and describe(code) == description:
            return Function(code, description)
        allowed += names_in(code)
    if untrusted := [name for name in names_in(description) if name not in allowed]:
        raise CodeError(
            f"It needs the code {', '.join(map(repr, untrusted))}, which would run on this machine. If you "
            f"trust that, name it: with --trust NAME, load(path, trusted=[NAME]) or {TRUSTED_VARIABLE}=NAME."
        )
    try:
        return Function.build(description)
    except InputError as error:
        raise CodeError(str(error)) from error


def source_files(code: Any) -> list[Path]:
    """List the files of the modules that this code names."""
    files = []
    with _working_folder_on_path():
        for name in names_in(code):
            parts = name.replace(":", ".").split(".")
            for n_parts in range(1, len(parts)):  # Any of the last parts may be a class, and no module.
                with suppress(ImportError, ValueError):
                    spec = find_spec(".".join(parts[:n_parts]))
                    files += [Path(spec.origin)] if spec and spec.origin and spec.has_location else []
    return files


@contextmanager
def _working_folder_on_path() -> Iterator[None]:
    """It comes last, so that it hides no package, and only for a moment, so that no library looks there."""
    folder = str(Path.cwd())
    sys.path.append(folder)
    try:
        yield
    finally:
        del sys.path[len(sys.path) - 1 - sys.path[::-1].index(folder)]
