"""The report's profiler: a product network, tabulated at the steps of the page's sliders for profiler.js."""

from base64 import b64encode
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from matplotlib.ticker import MaxNLocator

from nanova.base.protocols import Points
from nanova.data.links import IDENTITY, LogLink
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.product.network import ProductNetwork
from nanova.reporting.text.numbers import resolved

_MAX_BYTES = 1_500_000  # Of the weights. In the page they take a third more.
_STEPS = 160  # The most of a slider.
_SKEWED = 20  # A positive input gets a logarithmic slider if its range is this many medians.
_TRIALS = 1000
_TOLERANCE, _EXACT = 0.006, 1e-5  # Of the target's range. Other settings than the trials' may be further off.
_RANKS = (128, 256, 512)


class Control(NamedTuple):
    label: str
    values: np.ndarray
    texts: list[str]
    start: int
    is_menu: bool
    track: tuple[str, str, str]  # A slider's min, max and step: in the input's units, if its steps are even.

    @classmethod
    def of(cls, entry: Input) -> Self:
        values, levels = _settings(entry), entry.column.levels
        texts = [levels[int(value)] if levels else f"{value:z.12g}" for value in values]
        typical = entry.distribution.table.icdf(np.linspace(0, 1, 201)[1::2])
        start = np.abs(
            values - (np.bincount(typical.astype(int)).argmax() if levels else typical[50])
        ).argmin()
        steps, track = np.diff(values), ("0", str(len(values) - 1), "1")
        if steps.size and not levels and np.allclose(steps, steps[0], 1e-6, 0):
            track = texts[0], texts[-1], f"{steps[0]:.6g}"
        return cls(entry.column.label, values, texts, int(start), bool(levels), track)


@dataclass(frozen=True)
class Profiler:
    model: Model

    def values(self) -> dict[str, Any]:
        """For the template. `data` is None if no network that fits the page is close enough."""
        model = self.model
        for network, kind, is_whole in self._candidates():
            error = np.abs(self._predicted(_stored(network, kind)) - self._truth).max() / self._range
            if error <= (_EXACT if is_whole and kind == "<f4" and self._fits(network, "<f8") else _TOLERANCE):
                break
        else:
            return {"data": None}
        start = model.predict(np.array([[control.values[control.start] for control in self._controls]]))[0, 0]
        span = float(np.ptp(self._truth)) or abs(start) or 1.0
        order = np.argsort(-model.overall_indices(model.options.max_order).total, kind="stable")
        return {
            "controls": [(k, self._controls[k]) for k in order.tolist()],
            "prediction": resolved(start, span / 10),
            "error": None if error <= _EXACT else error,
            "n_trials": _TRIALS,
            "data": self._data(network, kind)
            | {"span": span, "view": np.quantile(self._truth, [0.1, 0.9]).tolist()},
        }

    def _candidates(self) -> Iterator[tuple[ProductNetwork, str, bool]]:
        """With the type of their numbers. Units that cancel each other need more digits."""
        from nanova.trainers.postprocess.compression import compress_to_rank

        whole = self.model.component.network
        assert isinstance(whole, ProductNetwork)
        yield from ((whole, kind, True) for kind in ("<f4", "<f8") if self._fits(whole, kind))
        most = min(_MAX_BYTES // 4 // _unit_size(whole), whole.n_draws * whole.rank - 1)
        for rank in sorted({min(rank, most) for rank in _RANKS if most > 0}):
            yield compress_to_rank(whole, rank, np.random.default_rng(0)), "<f4", False

    def _fits(self, network: ProductNetwork, kind: str) -> bool:
        return network.n_draws * network.rank * _unit_size(network) * np.dtype(kind).itemsize <= _MAX_BYTES

    def _data(self, network: ProductNetwork, kind: str) -> dict[str, Any]:
        model, (offset, _, constant, varying) = self.model, network.weights

        def packed(array: np.ndarray) -> str:
            return b64encode(array.astype(kind).tobytes()).decode()

        def of_input(k: int, control: Control) -> dict[str, Any]:
            curves = network.axes[k].evaluate(
                model.component.scaled_grid(k, control.values), network.basis_coefficients[k]
            )
            own = {"texts": control.texts, "curves": packed(curves)}
            if k not in network.interacting:
                return own
            n = network.interacting.index(k)
            return own | {"constant": packed(constant[n]), "varying": packed(varying[n])}

        return {
            "bytes": np.dtype(kind).itemsize,
            "inputs": [of_input(k, control) for k, control in enumerate(self._controls)],
            "offset": offset.mean(),
            "members": network.n_draws,
            "order": network.fit_order,
            "link": model.link.name,
            "floor": model.target.floor,
            **vars(model.target.transform),
        }

    def _predicted(self, network: ProductNetwork) -> np.ndarray:
        return self.model.target.to_predictions(network.predict(self.model.component.to_scaled(self._trials)))

    @cached_property
    def _controls(self) -> list[Control]:
        return list(map(Control.of, self.model.inputs))

    @cached_property
    def _trials(self) -> Points:
        """Settings at random, with a slider often at an end."""
        shares = np.random.default_rng(0).uniform(-0.15, 1.15, (len(self._controls), _TRIALS)).clip(0, 1)
        both = zip(self._controls, shares, strict=True)
        return np.transpose(
            [one.values[(own * (len(one.values) - 1)).round().astype(int)] for one, own in both]
        )

    @cached_property
    def _truth(self) -> np.ndarray:
        return self.model.predict(self._trials)[:, 0]

    @property
    def _range(self) -> float:
        link = self.model.link
        return (
            self.model.target.transform.scale
            if link == IDENTITY
            else link.max_target
            if isinstance(link, LogLink)
            else 1.0
        )


def _settings(entry: Input) -> np.ndarray:
    """Round numbers within the input's range."""
    law = entry.distribution
    if entry.column.levels or 0 < len(law.choices) <= _STEPS:
        return law.choices
    if law.low > 0 and law.high > _SKEWED * law.table.icdf(np.array(0.5)):
        values = np.array([float(f"{value:.2g}") for value in np.geomspace(law.low, law.high, _STEPS)])
    else:
        values = np.array(MaxNLocator(_STEPS, steps=[1, 2, 5, 10]).tick_values(law.low, law.high))
    values = np.unique([float(f"{value:.12g}") for value in values])
    values = values[(law.low <= values) & (values <= law.high)]
    return values if len(values) > 1 else np.unique([law.low, law.high])


def _unit_size(network: ProductNetwork) -> int:
    return sum((1 + len(weights) for weights in network.weights.varying), 1)


def _stored(network: ProductNetwork, kind: str) -> ProductNetwork:
    """The network as the page has it, with its numbers rounded to this type."""

    def rounded(array: np.ndarray) -> np.ndarray:
        return array.astype(kind).astype(float)

    _, _, constant, varying = weights = network.weights
    return replace(
        network, weights=weights._replace(constant=rounded(constant), varying=tuple(map(rounded, varying)))
    )
