"""Pickles made by nanova 0.1, which name that release's internal classes.

Stand-ins for those classes collect a pickle's values. The values are then read as a model file of version 1.
"""

import sys
from collections import namedtuple
from dataclasses import is_dataclass
from types import ModuleType, SimpleNamespace
from typing import Any

from nanova.anova import hooker
from nanova.model.model import Model
from nanova.storage import archive
from nanova.storage.codec import Document

_GONE = (
    "",
    "activations",
    "bases",
    "idle",
    "joint",
    "layers",
    "mixed",
    "mlp",
    "nam",
    "product",
    "uncertainty",
)
_TUPLES = {"Dense": "weight bias", "Rule": "nodes masses", "Weights": "offset additive constant varying"}
_KINDS = {"MixedNetwork": "mixed", "Perceptron": "mlp", "AmongIdle": "among idle"}
_CLASSES = (
    "Surrogate Input Sigmoid Swish RectifiedPower Axis Legendre Polyline AmongIdle Coordinate Joint Mixture "
    "MixedNetwork Perceptron AdditiveNetwork ProductNetwork Uncertainty Bases Features"
)


def provide_stand_ins() -> None:
    """Unpickling imports the estimator first, so that is early enough to call this."""
    classes = {name: type(name, (SimpleNamespace,), {}) for name in _CLASSES.split()}
    classes |= {name: namedtuple(name, fields) for name, fields in _TUPLES.items()}
    for name in ("nanova.surrogate", *(f"nanova.networks.{part}".rstrip(".") for part in _GONE)):
        vars(sys.modules.setdefault(name, ModuleType(name))).update(classes)
    vars(hooker).update(Bases=classes["Bases"], Features=classes["Features"])


def model_of(surrogate: Any) -> Model:
    old = _plain(surrogate)
    inputs = [entry | entry["column"] for entry in old["inputs"]]
    target = old["target"] | {"scale": old["target_scale"]}
    return archive.from_document(old | {"version": 1, "inputs": inputs, "target": target})


def _plain(value: Any) -> Any:
    """The value as part of a document, with a network in the form that version 1 gives it."""
    if hasattr(value, "_asdict"):
        parts = value._asdict()
    elif isinstance(value, SimpleNamespace) or is_dataclass(value):
        parts = vars(value)
    else:
        return list(map(_plain, value)) if isinstance(value, tuple | list) else value
    entry: Document = {name: _plain(part) for name, part in parts.items()}
    match type(value).__name__:
        case "Axis":
            return entry | entry["rule"]
        case "ProductNetwork":
            return entry | entry["weights"] | {"kind": "product"}
        case "AdditiveNetwork":
            return entry["parts"] | {"kind": "nam"}
        case "Sigmoid" | "Swish" | "RectifiedPower" as name:
            return entry | {"name": name.lower()}
        case name if name in _KINDS:
            return entry | {"kind": _KINDS[name]}
    return entry
