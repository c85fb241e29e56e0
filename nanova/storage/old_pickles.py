"""Open the pickles that nanova 0.1 made, which name that release's internal classes.

Stand-ins for those classes collect a pickle's values, which are then read as a model file of version 1. Four
of the classes need none, as long as they can be imported where they were: `data.dataset.Column`,
`data.encoding.Range`, `anova.hooker.Hooker` and `anova.indices.Indices`.
"""

from collections import namedtuple
from dataclasses import is_dataclass
from importlib.abc import Loader, MetaPathFinder
from importlib.machinery import ModuleSpec
from types import ModuleType, SimpleNamespace
from typing import Any

from nanova.anova import hooker
from nanova.model.model import Model
from nanova.storage.codec import decode_model
from nanova.storage.migrations import migrate
from nanova.storage.schema import Document

_CLASSES = (
    "Surrogate Input Sigmoid Swish RectifiedPower Axis Legendre Polyline AmongIdle Coordinate Joint Mixture "
    "MixedNetwork Perceptron AdditiveNetwork ProductNetwork Uncertainty Bases Features"
)
_NAMED_TUPLES = {
    "Dense": "weight bias",
    "Rule": "nodes masses",
    "Weights": "offset additive constant varying",
}
_NETWORK_KINDS = {"MixedNetwork": "mixed", "Perceptron": "mlp", "AmongIdle": "among idle"}


class StandInImporter(MetaPathFinder, Loader):
    """An entry for `sys.meta_path` that makes up the modules of nanova 0.1 when a pickle asks for them."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Claim `nanova.surrogate`, `nanova.networks` and the modules in that."""
        is_old = name in ("nanova.surrogate", "nanova.networks") or name.startswith("nanova.networks.")
        return ModuleSpec(name, self, is_package=True) if is_old else None

    def exec_module(self, module: ModuleType) -> None:
        """Fill a module with all the stand-ins, and add the two that `anova.hooker` lacks."""
        vars(module).update({name: type(name, (SimpleNamespace,), {}) for name in _CLASSES.split()})
        vars(module).update({name: namedtuple(name, fields) for name, fields in _NAMED_TUPLES.items()})
        vars(hooker).update(Bases=module.Bases, Features=module.Features)


def convert_surrogate(surrogate: Any) -> Model:
    """Build a model from the unpickled `_surrogate` attribute of an estimator of nanova 0.1."""
    old = _to_document(surrogate)
    inputs = [entry | entry["column"] for entry in old["inputs"]]
    target = old["target"] | {"scale": old["target_scale"]}
    return decode_model(migrate(old | {"version": 1, "inputs": inputs, "target": target}))


def _to_document(value: Any) -> Any:
    """Convert objects to dicts, with a network in the form that version 1 gives it."""
    if hasattr(value, "_asdict"):
        fields = value._asdict()
    elif isinstance(value, SimpleNamespace) or is_dataclass(value):
        fields = vars(value)
    else:
        return [_to_document(item) for item in value] if isinstance(value, tuple | list) else value
    entry: Document = {name: _to_document(field) for name, field in fields.items()}
    match type(value).__name__:
        case "Axis":
            return entry | entry["rule"]
        case "ProductNetwork":
            return entry | entry["weights"] | {"kind": "product"}
        case "AdditiveNetwork":
            return entry["parts"] | {"kind": "nam"}
        case "Sigmoid" | "Swish" | "RectifiedPower" as name:
            return entry | {"name": name.lower()}
        case name if name in _NETWORK_KINDS:
            return entry | {"kind": _NETWORK_KINDS[name]}
    return entry
