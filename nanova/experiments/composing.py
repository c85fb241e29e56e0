"""From Hydra's overrides to experiments, with Hydra's errors put into plain words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, Self, cast

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import (
    ConfigAttributeError,
    ConfigKeyError,
    MissingMandatoryValue,
    OmegaConfBaseException,
)
from yaml import YAMLError

from nanova.base.errors import InputError, unknown
from nanova.experiments.config import RunSettings

# ${choose:key,{key: value, …}}, with an optional default.
OmegaConf.register_new_resolver(
    "choose",
    lambda key, options, *default: options.get(key, *default) if default else options[key],
    replace=True,
)


class Composer:
    """Composes configs from the packaged ones, and from those in `config_dir`."""

    def __init__(self, loader: ConfigLoader, config_dir: Path | None) -> None:
        self.loader = loader
        self._search_path = [f"hydra.searchpath=['file://{config_dir.resolve()}']"] if config_dir else []

    @classmethod
    @contextmanager
    def open(cls, config_dir: Path | None = None) -> Iterator[Self]:
        if config_dir and not config_dir.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder.")
        with hydra.initialize_config_module("nanova.conf", job_name="nanova", version_base="1.3"):
            yield cls(GlobalHydra.instance().config_loader(), config_dir)

    def compose(self, overrides: Sequence[str], *, sweep: bool = False) -> DictConfig:
        """With `sweep`, overrides that list several values are left out."""
        for override in self._parse(overrides):
            if override.is_sweep_override() and not sweep:
                raise InputError(
                    f"{override.input_line} lists several values. To sweep, use nanova train -m."
                )
        with _plain_errors():
            mode = RunMode.MULTIRUN if sweep else RunMode.RUN
            return self.loader.load_configuration("train", [*self._search_path, *overrides], mode)

    def expand(self, config: DictConfig) -> list[list[str]]:
        """The overrides of each job in a sweep: the config's own `hydra.sweeper.params`, then the user's."""
        own = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
        choices = {}
        for override in self._parse([*own, *OmegaConf.to_container(config.hydra.overrides.task)]):  # type: ignore[misc]
            key = override.get_key_element()
            if not override.is_sweep_override():
                choices[key] = [str(override.input_line)]
            elif override.is_discrete_sweep() and (values := list(override.sweep_string_iterator())):
                choices[key] = [f"{key}={value}" for value in values]
            else:
                raise InputError(
                    f"{override.input_line} is not a list of values. Write {key}=A,B or range(A,B)."
                )
        return [list(job) for job in product(*choices.values())]

    def _parse(self, overrides: Sequence[str]) -> list[Override]:
        with _plain_errors():
            return OverridesParser.create(self.loader).parse_overrides(list(overrides))


def key_of(override: str) -> str:
    return override.partition("=")[0].lstrip("+~")


def resolved(config: DictConfig) -> dict[str, Any]:
    """The settings, without Hydra's own."""
    HydraConfig.instance().set_config(config.copy())
    with _plain_errors():
        settings = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        OmegaConf.copy_cache(config, settings)
        values = OmegaConf.to_container(settings, resolve=True, throw_on_missing=True)
        OmegaConf.copy_cache(settings, config)
    return cast(dict[str, Any], values)


def experiment_of(config: DictConfig) -> RunSettings:
    return RunSettings.parse(resolved(config))


@contextmanager
def _plain_errors() -> Iterator[None]:
    try:
        yield
    except OverrideParseException as error:
        raise InputError(
            f"Cannot read the override {error.override!r}. Write key=value, and quote a value that has "
            """punctuation or letters beyond ASCII twice, as in "output_dir='runs (new)'"."""
        ) from error
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        raise unknown(group or "config", name, error.options or []) from error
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
    return InputError(f"{unknown('setting', str(cause.full_key), choices)}{hint}")
