"""From Hydra's overrides to experiments."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import product
from pathlib import Path
from typing import Any, Self, cast

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf

from nanova.base.errors import InputError
from nanova.experiments.defaults import register_defaults
from nanova.experiments.overrides import literal, parse, plain_errors
from nanova.runs.config import RunSettings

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
        self._search_path = (
            [f"hydra.searchpath={literal([f'file://{config_dir.resolve()}'])}"] if config_dir else []
        )

    @classmethod
    @contextmanager
    def open(cls, config_dir: Path | None = None) -> Iterator[Self]:
        if config_dir and not config_dir.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder.")
        register_defaults()
        with hydra.initialize_config_module("nanova.conf", job_name="nanova", version_base="1.3"):
            yield cls(GlobalHydra.instance().config_loader(), config_dir)

    def compose(self, overrides: Sequence[str], *, sweep: bool = False) -> DictConfig:
        """The config. With `sweep`, overrides that list several values are left out."""
        parse(overrides, self.loader, sweep=sweep)
        with plain_errors():
            mode = RunMode.MULTIRUN if sweep else RunMode.RUN
            return self.loader.load_configuration("train", [*self._search_path, *overrides], mode)

    def expand(self, config: DictConfig) -> list[list[str]]:
        """The overrides of each job in a sweep: the config's own `hydra.sweeper.params`, then the user's."""
        given = cast(list[str], OmegaConf.to_container(config.hydra.overrides.task))
        listed = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
        choices = {}
        for override in parse([*listed, *given], self.loader, sweep=True):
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


def resolved(config: DictConfig) -> dict[str, Any]:
    """The settings, without Hydra's own."""
    HydraConfig.instance().set_config(config.copy())
    with plain_errors():
        settings = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        OmegaConf.copy_cache(config, settings)
        values = OmegaConf.to_container(settings, resolve=True, throw_on_missing=True)
        OmegaConf.copy_cache(settings, config)
    return cast(dict[str, Any], values)


def parse_settings(config: DictConfig) -> RunSettings:
    return RunSettings.parse(resolved(config))
