"""Compose an experiment's settings from conf/ and Hydra's overrides, with any fault put into plain words."""

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import product
from pathlib import Path
from typing import Any, Self, cast

import hydra
from hydra.core.config_loader import ConfigLoader
from hydra.core.global_hydra import GlobalHydra
from hydra.core.hydra_config import HydraConfig
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException, MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, MissingMandatoryValue, OmegaConf
from omegaconf.errors import ConfigAttributeError, ConfigKeyError, OmegaConfBaseException
from yaml import YAMLError

from nanova.base.errors import InputError, unknown_choice_error
from nanova.experiments.defaults import register_defaults
from nanova.runs.config import TEXT_SETTINGS, RunSettings

_OPTAX_HINT = " For one of optax's, write optimizer=optax optimizer.transform=NAME."
# A quoted text, or else an item that Hydra would read as a number or a boolean.
_QUOTED_OR_LITERAL = re.compile(
    r"""(["']).*?(?<!\\)\1|(?:^|(?<=[\[,]))\s*([-+]?(?:[\d.][\w.+-]*|inf)|nan|true|false)\s*(?=$|[\],])""",
    re.IGNORECASE,
)


def _choose(key: Any, options: DictConfig, *default: Any) -> Any:
    """Resolve ${choose:key,{key: value, …}} in a config. A default may follow the options."""
    return options.get(key, *default) if default else options[key]


OmegaConf.register_new_resolver("choose", _choose, replace=True)


@dataclass(frozen=True)
class Composer:
    """Composes configs from the packaged ones and the user's.

    Attributes
    ----------
    loader
        Hydra's loader, which works only within the block of `open`.
    search_path
        The override that adds the user's folder of configs, if there is one.

    Examples
    --------
    >>> with Composer.open() as composer:
    ...     settings = parse_settings(composer.compose(["dataset=piston", "model.width=8"]))
    """

    loader: ConfigLoader
    search_path: Sequence[str]

    @classmethod
    @contextmanager
    def open(cls, config_dir: Path | None = None) -> Iterator[Self]:
        """Initialise Hydra for a block. `config_dir` is a folder of further configs, laid out like conf/."""
        if config_dir and not config_dir.is_dir():
            raise InputError(f"--config-dir {config_dir} is not a folder.")
        search_path = [f"hydra.searchpath=[{quote(f'file://{config_dir.resolve()}')}]"] if config_dir else []
        register_defaults()
        with hydra.initialize_config_module("nanova.conf", job_name="nanova", version_base="1.3"):
            yield cls(GlobalHydra.instance().config_loader(), search_path)

    def compose(self, overrides: Sequence[str], *, sweep: bool = False) -> DictConfig:
        """Compose a config. Overrides that list several values need `sweep`, and are left to `expand`."""
        swept = [override for override in self._parse(overrides) if override.is_sweep_override()]
        if swept and not sweep:
            raise InputError(f"{swept[0].input_line} lists several values. To sweep, use nanova train -m.")
        mode = RunMode.MULTIRUN if sweep else RunMode.RUN
        with _plain_errors():
            return self.loader.load_configuration(
                "train", [*self.search_path, *map(_keep_text, overrides)], mode
            )

    def expand(self, config: DictConfig) -> list[list[str]]:
        """Return the overrides of each job in a sweep, which is the product of all lists of values.

        Those come from the config's `hydra.sweeper.params`, and from the user's overrides, which win.
        """
        in_config = [f"{key}={value}" for key, value in (config.hydra.sweeper.params or {}).items()]
        choices = {}
        for override in self._parse([*in_config, *user_overrides(config)]):
            key = override.get_key_element()
            line = str(override.input_line)
            if not override.is_sweep_override():
                choices[key] = [line]
            elif override.is_discrete_sweep() and (values := list(override.sweep_string_iterator())):
                choices[key] = [f"{key}={value}" for value in values]
            else:
                raise InputError(f"{line} is not a list of values. Write {key}=A,B or range(A,B).")
        return [list(job) for job in product(*choices.values())]

    def _parse(self, overrides: Sequence[str]) -> list[Override]:
        with _plain_errors():
            return OverridesParser.create(self.loader).parse_overrides(list(map(_keep_text, overrides)))


def parse_settings(config: DictConfig) -> RunSettings:
    """Resolve each ${…} in a config, and validate all but Hydra's own settings."""
    HydraConfig.instance().set_config(config.copy())  # For ${hydra:…}.
    with _plain_errors():
        settings = OmegaConf.masked_copy(config, [str(key) for key in config if key != "hydra"])
        OmegaConf.copy_cache(config, settings)  # The cache keeps ${now:…} the same from one call to the next.
        values = OmegaConf.to_container(settings, resolve=True, throw_on_missing=True)
        OmegaConf.copy_cache(settings, config)
    return RunSettings.parse(cast(dict[str, Any], values))


def user_overrides(config: DictConfig) -> list[str]:
    """Return the overrides that a config was composed with, unresolved, and without those of Hydra itself."""
    return cast(list[str], OmegaConf.to_container(config.hydra.overrides.task))


def _keep_text(override: str) -> str:
    """Quote what looks like a number in a setting that is text. Hydra would turn 1.10 into 1.1."""
    key, sign, value = override.partition("=")
    if key.lstrip("+") not in TEXT_SETTINGS or re.match(r"\w+\(", value) or "${" in value:
        return override
    return key + sign + _QUOTED_OR_LITERAL.sub(lambda match: quote(match[2]) if match[2] else match[0], value)


def quote(value: str | list[str]) -> str:
    """Write text, or a list of texts, as an override's value that Hydra takes literally."""
    if isinstance(value, list):
        return f"[{','.join(map(quote, value))}]"
    return QuotedString(value.replace("${", r"\${"), Quote.single).with_quotes()


@contextmanager
def _plain_errors() -> Iterator[None]:
    """Turn the errors of Hydra, OmegaConf and YAML into an `InputError` that says what to do."""
    try:
        yield
    except OverrideParseException as error:
        raise InputError(
            f"Cannot read the override {error.override!r}. Write key=value, and quote a value that has "
            """punctuation or letters beyond ASCII twice, as in "output_dir='runs (new)'"."""
        ) from error
    except MissingConfigException as error:
        group, _, name = str(error.missing_cfg_file).rpartition("/")
        hint = _OPTAX_HINT if group == "optimizer" else ""
        raise InputError(
            f"{unknown_choice_error(group or 'config', name, error.options or [])}{hint}"
        ) from error
    except MissingMandatoryValue as error:
        key = error.full_key
        raise InputError(f"{key} needs a value. Add {key}=... to the command.") from error
    except (HydraException, OmegaConfBaseException, YAMLError) as error:
        cause = error.__cause__
        if isinstance(cause, ConfigAttributeError | ConfigKeyError) and cause.parent_node is not None:
            key = str(cause.full_key)
            prefix = key.removesuffix(str(cause.key))
            choices = [prefix + sibling for sibling in cause.parent_node if sibling != "hydra"]
            hint = f" To add one, write +{key}=..." if prefix == "dataset.parameters." else ""
            hint += _OPTAX_HINT if key == "optimizer.transform" else ""
            raise InputError(f"{unknown_choice_error('setting', key, choices)}{hint}") from error
        raise InputError(re.split(r"\n\s*full_key:", str(error))[0]) from error
