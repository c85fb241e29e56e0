"""A model with the way that it is trained: all that a fit needs besides the rows.

A default stands in its settings' class, or in `DEFAULTS` if it depends on the model. The library,
`nanova fit` and Hydra's config groups all take it from there.
"""

from collections.abc import Mapping
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, ValidationError
from pydantic_core import ErrorDetails

from nanova.base.device import DeviceName
from nanova.base.errors import InputError, unknown_choice_error
from nanova.base.settings import Settings
from nanova.base.user_code import UserCode
from nanova.data.encoding import Encoding, Scaling
from nanova.data.rows import Rows
from nanova.mixed.settings import (
    MAX_INPUTS,
    Adam,
    Bfgs,
    LevenbergMarquardt,
    Mixed,
    Mlp,
    Nam,
    Optax,
    Optimizer,
)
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
    activation: str | None = "sigmoid"

    def optimizer(self, name: str | None = None) -> dict[str, Any]:
        """Return the settings of the optimizer with this name, or else of the first one."""
        by_name = {settings["name"]: settings for settings in map(Settings.model_dump, self.optimizers)}
        if name is not None and name not in by_name:
            raise unknown_choice_error(f"optimizer of model={self.model.model_dump()['name']}", name, by_name)
        return by_name[name or next(iter(by_name))]


def _layered_optimizers(l2: float | None, first: type[Settings] = LevenbergMarquardt) -> tuple[Settings, ...]:
    kinds: list[Any] = [first, LevenbergMarquardt, Bfgs, Adam, Optax]
    return tuple(kind(l2=l2) for kind in dict.fromkeys(kinds))


DEFAULTS = {
    "product": ModelDefaults(
        ProductSettings(), (AutoSettings(), LEAST_SQUARES, KernelSettings(), WaveSettings())
    ),
    "mixed": ModelDefaults(Mixed(), _layered_optimizers(None), None),
    "mlp": ModelDefaults(Mlp(), _layered_optimizers(0.0)),
    # A network per input makes too many parameters for the other optimizers' full matrices.
    "nam": ModelDefaults(Nam(), _layered_optimizers(1e-6, first=Adam), "relu"),
}


class FitConfig(Settings):
    """All that a fit needs besides the rows.

    Attributes
    ----------
    model, activation, optimizer
        The network, and how it is trained.
    penalty
        For the paper's network, a `function(net, params)` that joins the loss.
    device
        Where JAX computes.
    """

    model: Annotated[Mixed | ProductSettings | Mlp | Nam, Field(discriminator="name")]
    activation: UserCode | None
    optimizer: Annotated[
        LevenbergMarquardt | Bfgs | Adam | Optax | KernelSettings | WaveSettings | AutoSettings,
        Field(discriminator="name"),
    ]
    penalty: UserCode | None = None
    device: DeviceName = "auto"

    def settled(self, *, is_design: bool, is_wide: bool = False) -> Self:
        """Fill in what was left open, as `Mixed.settled` says. A design needs no L2 penalty."""
        model, optimizer = self.model, self.optimizer
        activation = self.activation or DEFAULTS[model.name].activation
        if isinstance(model, Mixed):
            model, activation = model.settled(activation, is_design=is_design, is_wide=is_wide)
        if is_design and isinstance(optimizer, Optimizer) and optimizer.l2 is None:
            optimizer = optimizer.model_copy(update={"l2": 0.0})
        return self.model_copy(update={"model": model, "activation": activation, "optimizer": optimizer})

    @property
    def scaling(self) -> Scaling:
        """How the inputs are encoded. A sum of sines is exact under any distribution, unlike the others."""
        if isinstance(self.model, ProductSettings):
            return Scaling(self.model.measure)
        on_table = self.settled(is_design=False)
        is_sine = isinstance(on_table.model, Mixed) and on_table.model.is_sine(on_table.activation)
        return Scaling(self.model.measure, to_uniform=True, takes_normal=is_sine)

    def for_rows(self, encoding: Encoding, rows: Rows) -> Self:
        """Return the settled config for scaled training rows. Raise an `InputError` if it cannot work."""
        n_rows, n_inputs = rows.x.shape
        is_mixed = isinstance(self.model, Mixed)
        config = self.settled(
            is_design=is_mixed and encoding.fills_unit_box(rows), is_wide=n_inputs > MAX_INPUTS
        )
        if isinstance(config.model, Mixed):
            config.model.check_inputs(config.activation, n_inputs)
        elif self.penalty is not None:
            raise InputError(
                f"A penalty needs the paper's network, model=mixed, and not model={self.model.name}."
            )
        config.model.check(config.optimizer, n_rows, n_inputs)
        return config

    @property
    def user_code(self) -> list[Any]:
        """The settings that may hold the user's own code."""
        parts = [
            self.activation,
            self.penalty,
            *(getattr(self.optimizer, name, None) for name in ("transform", "learning_rate")),
        ]
        return [part for part in parts if not isinstance(part, float | None)]

    @classmethod
    def parse(cls, config: Mapping[str, Any]) -> Self:
        """Check nested settings, and put any fault into plain words."""
        try:
            return cls.model_validate(config)
        except ValidationError as error:
            by_key = {message.partition("=")[0]: message for message in map(_explain, error.errors()[::-1])}
            raise InputError(" ".join(reversed(by_key.values()))) from error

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
    is_optax = not isinstance(flat.get("optimizer"), str | int | float | None)  # An object, or a _target_.
    if is_optax:
        flat |= {"optimizer": "optax", "optimizer.transform": flat["optimizer"]}
    name = flat.pop("optimizer", None) or flat.pop("optimizer.name", None)
    optimizer = defaults.optimizer(name and str(name))
    settings = FitConfig.model_construct().model_dump() | others
    settings |= {
        "model": defaults.model.model_dump(),
        "activation": defaults.activation,
        "optimizer": optimizer,
    }
    known = [key for key in _flatten(settings) if not key.endswith(".name")]
    for key, value in flat.items():
        if key not in known:
            raise unknown_choice_error("setting", key, ["optimizer", *known])
        group, _, setting = key.rpartition(".")
        (settings[group] if group else settings)[setting] = value
    return settings


def _flatten(nested: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in nested.items():
        is_group = isinstance(value, Mapping) and "_target_" not in value
        flat |= _flatten(value, f"{prefix}{key}.") if is_group else {f"{prefix}{key}": value}
    return flat


def _explain(error: ErrorDetails) -> str:
    path = list(map(str, error["loc"])) or ["the config"]
    if path[0] in ("dataset", "model", "optimizer"):
        del path[1:2]  # The tag of the union's member.
    # For a union, the path goes on to the type that was tried.
    key = ".".join(part for part in path if part.isidentifier() and part != "float")
    if error["type"] == "extra_forbidden":
        return f"There is no setting {key!r}. `nanova train --cfg job` lists the settings."
    if error["type"] == "missing":
        return f"{key} needs a value."
    if error["type"].startswith("union_tag"):
        return f"Choose the {key} as a whole, as in {key}=NAME, without changing its name."
    reason = error["msg"].replace("Input should", "it should").removeprefix("Value error, ")
    return f"{key}={error['input']!r} is not valid: {reason}."
