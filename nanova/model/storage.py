"""The model file: a zip of one JSON document and the NumPy arrays that it names. See docs/formats.md."""

import io
import json
import zipfile
import zlib
from collections.abc import Callable
from dataclasses import asdict
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from nanova.anova.hooker import Bases, Features, Hooker
from nanova.base.errors import InputError
from nanova.data.dataset import Column
from nanova.data.encoding import Quantiles, Range
from nanova.mixed.idle import AmongIdle
from nanova.model.fitted import Input, Surrogate
from nanova.product.bases import Axis, Legendre, Polyline, Rule
from nanova.product.joint import Coordinate, Joint, Mixture
from nanova.product.network import ProductNetwork, Weights
from nanova.training.uncertainty import Uncertainty

FORMAT_VERSION = 1
_DOCUMENT = "nanova.json"
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, LookupError, RuntimeError, TypeError, ValueError)
_AS_THEY_ARE = ("errors", "rmse", "r2", "n_rows", "measure", "settings")

Document = dict[str, Any]


def to_bytes(surrogate: Surrogate) -> bytes:
    arrays: dict[int, tuple[str, np.ndarray]] = {}

    def reference(array: np.ndarray) -> Document:
        return {"array": arrays.setdefault(id(array), (f"{len(arrays)}.npy", array))[0]}

    heading = {"format": "nanova", "version": FORMAT_VERSION, "written_by": version("nanova")}
    document = json.dumps(heading | _describe(surrogate), default=reference, indent=1)
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr(zipfile.ZipInfo(_DOCUMENT), document)
        for name, array in arrays.values():
            np.save(content := io.BytesIO(), array, allow_pickle=False)
            archive.writestr(zipfile.ZipInfo(name), content.getvalue())
    return buffer.getvalue()


def located(path: Path) -> Path:
    """A run folder stands for its model."""
    return path / "model.nanova" if path.is_dir() else path


def read(path: Path) -> Surrogate:
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from error
    if _DOCUMENT.encode() not in content[:64]:
        raise InputError(f"{path} is not a nanova model file. `nanova fit` writes one, as model.nanova.")
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            heading = json.loads(archive.read(_DOCUMENT))
            if heading["version"] <= FORMAT_VERSION:
                return _surrogate(json.loads(archive.read(_DOCUMENT), object_hook=_arrays_of(archive)))
    except _DAMAGE as error:
        raise InputError(f"{path} is truncated or damaged ({error}). Copy it again.") from error
    raise InputError(
        f"{path} is newer than this nanova: it has format version {heading['version']}, and nanova "
        f"{version('nanova')} reads up to {FORMAT_VERSION}. Upgrade nanova."
    )


def _arrays_of(archive: zipfile.ZipFile) -> Callable[[Document], Any]:
    @cache
    def array(name: str) -> np.ndarray:
        return np.load(io.BytesIO(archive.read(name)), allow_pickle=False)

    return lambda entry: array(entry["array"]) if "array" in entry else entry


def _describe(surrogate: Surrogate) -> Document:
    uncertainty = surrogate.uncertainty
    return {
        "inputs": [
            {
                "name": own.column.name,
                "unit": own.column.unit,
                "levels": own.column.levels,
                "scale": vars(own.scale),
            }
            | {"low": own.low, "high": own.high, "mean": own.mean, "loss": own.loss}
            for own in surrogate.inputs
        ],
        "target": {
            "name": surrogate.target.name,
            "unit": surrogate.target.unit,
            "scale": vars(surrogate.target_scale),
        },
        "network": _describe_network(surrogate.network),
        "uncertainty": uncertainty and vars(uncertainty) | {"draws": _describe_network(uncertainty.draws)},
        "joint": surrogate.joint and asdict(surrogate.joint),
        "hooker": surrogate.hooker and asdict(surrogate.hooker),
        **{key: getattr(surrogate, key) for key in _AS_THEY_ARE},
    }


def _surrogate(document: Document) -> Surrogate:
    inputs = tuple(
        Input(
            Column(own["name"], own["unit"], levels=tuple(own["levels"])),
            (Range if "width" in own["scale"] else Quantiles)(**own["scale"]),
            *(own[key] for key in ("low", "high", "mean", "loss")),
        )
        for own in document["inputs"]
    )
    target, uncertainty = document["target"], document["uncertainty"]
    return Surrogate(
        inputs,
        Column(target["name"], target["unit"]),
        Range(**target["scale"]),
        _network(document["network"]),
        uncertainty and Uncertainty(**uncertainty | {"draws": _network(uncertainty["draws"])}),
        document["joint"] and _joint(**document["joint"]),
        document["hooker"] and _hooker(**document["hooker"]),
        **{key: document[key] for key in _AS_THEY_ARE},
    )


def _joint(mixtures: list[Document]) -> Joint:
    def mixture(log_weights: np.ndarray, coordinates: list[Document], n_fine: int) -> Mixture:
        return Mixture(log_weights, tuple(Coordinate(**own) for own in coordinates), n_fine)

    return Joint(tuple(mixture(**own) for own in mixtures))


def _hooker(bases: Document, coefficients: list[np.ndarray], **others: Any) -> Hooker:
    features, pairs = tuple(Features(**own) for own in bases["features"]), tuple(map(tuple, bases["pairs"]))
    return Hooker(Bases(features, bases["pair_degree"], pairs), coefficients=tuple(coefficients), **others)


def _describe_network(network: Any) -> Document:
    if isinstance(network, ProductNetwork):
        axes = [
            {"basis": vars(axis.basis), **axis.rule._asdict(), "shapes": axis.shapes} for axis in network.axes
        ]
        structure = {"axes": axes, "interacting": network.interacting, "fit_order": network.fit_order}
        return {"kind": "product", **structure, **network.weights._asdict()}
    if isinstance(network, AmongIdle):
        return {"kind": "among idle", **vars(network), "network": _describe_network(network.network)}
    kind = next(kind for kind, own in _layered().items() if type(network) is own)
    layered = network.parts if kind == "nam" else network
    return {
        "kind": kind,
        "layers": [
            {name: np.asarray(array) for name, array in layer._asdict().items()} for layer in layered.layers
        ],
        "activation": {"name": type(layered.activation).__name__.lower(), **asdict(layered.activation)},
    }


def _network(document: Document) -> Any:
    if (kind := document["kind"]) == "product":
        axes = tuple(
            Axis(
                (Polyline if "knots" in own["basis"] else Legendre)(**own["basis"]),
                Rule(own["nodes"], own["masses"]),
                own["shapes"],
            )
            for own in document["axes"]
        )
        weights = Weights(
            document["offset"], tuple(document["additive"]), document["constant"], tuple(document["varying"])
        )
        return ProductNetwork(axes, tuple(document["interacting"]), document["fit_order"], weights)
    if kind == "among idle":
        return AmongIdle(_network(document["network"]), tuple(document["used"]), document["n_inputs"])
    from nanova.mixed.activations import RectifiedPower, Sigmoid, Swish
    from nanova.mixed.layers import Dense

    activations = {"sigmoid": Sigmoid, "swish": Swish, "rectifiedpower": RectifiedPower}
    activation = activations[document["activation"].pop("name")](**document["activation"])
    layers, kinds = tuple(Dense(**layer) for layer in document["layers"]), _layered()
    return (
        kinds["nam"](kinds["mlp"](layers, activation)) if kind == "nam" else kinds[kind](layers, activation)
    )


def _layered() -> dict[str, type]:
    """These networks import JAX, which a product network can do without."""
    from nanova.mixed.mlp import Perceptron
    from nanova.mixed.nam import AdditiveNetwork
    from nanova.mixed.network import MixedNetwork

    return {"mixed": MixedNetwork, "mlp": Perceptron, "nam": AdditiveNetwork}
