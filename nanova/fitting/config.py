"""A model with the way that it is trained: all that a fit needs besides the rows.

A default stands in its settings' class, or in `DEFAULTS` if it depends on the model. The library,
`nanova fit` and Hydra's config groups all take it from there.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.settings import Settings
from nanova.mixed.settings import ActivationName, Adam, Bfgs, LevenbergMarquardt, Mixed, Mlp, Nam
from nanova.trainers.settings import (
    LEAST_SQUARES,
    AutoSettings,
    KernelSettings,
    ProductSettings,
    WaveSettings,
)


class ModelDefaults(NamedTuple):
    """The default settings of a `model`, of the `optimizers` that can train it, and its `activation`."""

    model: Settings
    optimizers: tuple[Settings, ...]
    activation: ActivationName = "sigmoid"

    def optimizer(self, name: str | None = None) -> dict[str, Any]:
        """Return the settings of the optimizer with this name, or else of the first one."""
        by_name = {settings["name"]: settings for settings in map(Settings.model_dump, self.optimizers)}
        if name is not None and name not in by_name:
            raise unknown_choice_error(f"optimizer of model={self.model.model_dump()['name']}", name, by_name)
        return by_name[name or next(iter(by_name))]


_NAM_L2 = 1e-6
DEFAULTS = {
    "product": ModelDefaults(
        ProductSettings(), (AutoSettings(), LEAST_SQUARES, KernelSettings(), WaveSettings())
    ),
    "mixed": ModelDefaults(Mixed(), (LevenbergMarquardt(), Bfgs(), Adam())),
    "mlp": ModelDefaults(Mlp(), (LevenbergMarquardt(), Bfgs(), Adam())),
    # A network per input makes too many parameters for the other optimizers' full matrices.
    "nam": ModelDefaults(Nam(), (Adam(l2=_NAM_L2), LevenbergMarquardt(l2=_NAM_L2), Bfgs(l2=_NAM_L2)), "relu"),
}


class FitConfig(Settings):
    """All that a fit needs besides the rows: a `model`, its `activation` and its `optimizer`."""

    model: Annotated[Mixed | ProductSettings | Mlp | Nam, Field(discriminator="name")]
    activation: ActivationName
    optimizer: Annotated[
        LevenbergMarquardt | Bfgs | Adam | KernelSettings | WaveSettings | AutoSettings,
        Field(discriminator="name"),
    ]

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        """Check nested settings, and put any fault into plain words."""
        try:
            return cls.model_validate(config)
        except ValidationError as error:
            raise InputError(" ".join(map(_explain, error.errors()))) from error

    @classmethod
    def with_options(cls, model: str, options: Mapping[str, Any]) -> Self:
        """Make the config of a model from its defaults, changed by `options` as in `with_defaults`."""
        return cls.parse(with_defaults(model, options))


def with_defaults(model: str, options: Mapping[str, Any], **others: Any) -> dict[str, Any]:
    """Return the settings for a user's table, nested and unchecked.

    Parameters
    ----------
    model
        The model's name, whose defaults are taken.
    options
        Changes to those. They are named as on the command line, such as optimizer.max_steps, or are nested.
    others
        The defaults of further settings.
    """
    if model not in DEFAULTS:
        raise unknown_choice_error("model", str(model), DEFAULTS)
    defaults = DEFAULTS[model]
    flat = _flatten(options)
    name = flat.pop("optimizer", None) or flat.pop("optimizer.name", None)
    optimizer = defaults.optimizer(name and str(name))
    activation = flat.pop("activation", None)
    settings = {"model": defaults.model.model_dump(), "optimizer": optimizer, **others}
    known = [key for key in _flatten(settings) if not key.endswith(".name")]
    for key, value in flat.items():
        if key not in known:
            raise unknown_choice_error("setting", key, ["activation", "optimizer", *known])
        group, _, setting = key.rpartition(".")
        (settings[group] if group else settings)[setting] = value
    # rep is the paper's choice for one hidden layer. With sigmoids, that fits a noisy table far worse.
    shallow = model == "mixed" and settings["model"]["hidden_layers"] == 1
    return settings | {"activation": activation or ("rep" if shallow else defaults.activation)}


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        flat |= (
            _flatten(value, f"{prefix}{key}.") if isinstance(value, Mapping) else {f"{prefix}{key}": value}
        )
    return flat


def _explain(error: ErrorDetails) -> str:
    path = list(map(str, error["loc"])) or ["the config"]
    if path[0] in ("dataset", "model", "optimizer"):
        del path[1:2]  # The tag of the union's member.
    key = ".".join(path)
    if error["type"] == "extra_forbidden":
        return f"There is no setting {key!r}. `nanova train --cfg job` lists the settings."
    if error["type"] == "missing":
        return f"{key} needs a value."
    if error["type"].startswith("union_tag"):
        return f"Choose the {key} as a whole, as in {key}=NAME, without changing its name."
    return f"{key}={error['input']!r} is not valid: {error['msg'].replace('Input should', 'it should')}."
