"""Hydra's grammar for KEY=VALUE, with its errors put into plain words. Nothing here composes a config."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, cast

from hydra.core.config_loader import ConfigLoader
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.core.utils import setup_globals
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from omegaconf import OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)
from yaml import YAMLError

from nanova.base.errors import InputError, unknown_choice_error


def parse(
    overrides: Sequence[str], loader: ConfigLoader | None = None, *, sweep: bool = False
) -> list[Override]:
    with plain_errors():
        parsed = OverridesParser.create(loader).parse_overrides(list(overrides))
    if not sweep and (swept := [override for override in parsed if override.is_sweep_override()]):
        raise InputError(f"{swept[0].input_line} lists several values. To sweep, use nanova train -m.")
    return parsed


def values_of(overrides: Sequence[str]) -> dict[str, Any]:
    """The value that each key is given. To delete a key, as ~KEY does, leaves it its default."""
    return {
        override.key_or_group: override.value() for override in parse(overrides) if not override.is_delete()
    }


def interpolated(settings: dict[str, Any]) -> dict[str, Any]:
    """The settings with each ${…} replaced, such as ${seed} or ${now:%Y}."""
    setup_globals()
    # All that ${hydra:…} can mean without a job.
    job = {"runtime.cwd": str(Path.cwd()), "job.name": "nanova"}
    OmegaConf.register_new_resolver("hydra", job.__getitem__, replace=True)
    with plain_errors():
        return cast(
            dict[str, Any],
            OmegaConf.to_container(OmegaConf.create(settings), resolve=True, throw_on_missing=True),
        )


def literal(value: str | list[str]) -> str:
    """Text, or a list of texts, as an override's value that means nothing else."""
    if isinstance(value, list):
        return f"[{','.join(map(literal, value))}]"
    return QuotedString(value.replace("${", r"\${"), Quote.single).with_quotes()


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except OverrideParseException as error:
        raise InputError(
            f"Cannot read the override {error.override!r}. Write key=value, and quote a value that has "
            """punctuation or letters beyond ASCII twice, as in "output_dir='runs (new)'"."""
        ) from error
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise unknown_choice_error(group or "config", name, error.options or []) from error
    except MissingMandatoryValue as error:
        raise InputError(
            f"{error.full_key} needs a value. Add {error.full_key}=... to the command."
        ) from error
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = error.__cause__
        if isinstance(cause, ConfigAttributeError | ConfigKeyError) and cause.parent_node is not None:
            raise _unknown_key(cause) from error
        raise InputError(re.split(r"\n\s*full_key:", str(error))[0]) from error


def _unknown_key(cause: ConfigAttributeError | ConfigKeyError) -> InputError:
    prefix = str(cause.full_key).removesuffix(str(cause.key))
    choices = [prefix + key for key in cause.parent_node if key != "hydra"]
    hint = f" To add one, write +{cause.full_key}=..." if prefix == "dataset.parameters." else ""
    return InputError(f"{unknown_choice_error('setting', str(cause.full_key), choices)}{hint}")
