"""Offer the library's defaults to Hydra under /library. The files in conf/ refer to them, and repeat none.

The base is the paper's network. An optimizer's node has its settings for that network, if it can train it. A
model's node, and its pairing with each optimizer, hold only what that model changes.
"""

from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from nanova.base.settings import Settings
from nanova.data.ingest.from_file import FileTable
from nanova.data.ingest.simulators import OwnFunction, Simulator
from nanova.data.ingest.uci import CATALOGUE, UciTable
from nanova.fitting.config import DEFAULTS, ModelDefaults
from nanova.runs.config import RunSettings

Node = dict[str, Any]

_PAPER = DEFAULTS["mixed"]
_OPTIMIZERS = {
    node["name"]: node
    for defaults in (*DEFAULTS.values(), _PAPER)  # The last one wins.
    for node in map(Settings.model_dump, defaults.optimizers)
}


def register_defaults() -> None:
    """Put the nodes into Hydra's config store."""
    store = ConfigStore.instance().store
    settings: Node = RunSettings.model_construct().model_dump() | {"activation": _PAPER.activation}
    # Launchers save this store to files, so it must not hold the URI itself, which may have a password.
    settings["tracking"]["uri"] = "${oc.env:MLFLOW_TRACKING_URI,null}"
    store("settings", settings, "library")
    store("file", _dataset_node(FileTable), "library/dataset")
    store("function", _dataset_node(OwnFunction), "library/dataset")
    store("uqtestfun", _dataset_node(Simulator), "library/dataset")
    for name in CATALOGUE:
        store(name, _dataset_node(UciTable) | {"name": name}, "library/dataset")
    for name, node in _OPTIMIZERS.items():
        store(name, node, "library/optimizer")
    for name, defaults in DEFAULTS.items():
        store(name, _model_node(defaults), "library/model")
        for node in map(Settings.model_dump, defaults.optimizers):
            store(node["name"], {"optimizer": _changes_from_base(node)}, f"library/pairing/{name}")


def _dataset_node(source: type[Settings]) -> Node:
    return {
        name: MISSING if field.is_required() else field.get_default(call_default_factory=True)
        for name, field in source.model_fields.items()
    }


def _model_node(defaults: ModelDefaults) -> Node:
    optimizer = defaults.optimizer()
    node: Node = {"model": defaults.model.model_dump(), "optimizer": _changes_from_base(optimizer)}
    if defaults.activation != _PAPER.activation:
        node["activation"] = defaults.activation
    if optimizer["name"] != _PAPER.optimizer()["name"]:
        node["defaults"] = [{"override /optimizer": optimizer["name"]}]
    return node


def _changes_from_base(optimizer: Node) -> Node:
    return {key: value for key, value in optimizer.items() if value != _OPTIMIZERS[optimizer["name"]][key]}
