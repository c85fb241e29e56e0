"""The library's defaults, offered to Hydra under /library. conf/ refers to them, and repeats none."""

from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from nanova.base.settings import Settings
from nanova.data.ingest.from_file import FileTable
from nanova.data.ingest.simulators import Simulator
from nanova.data.ingest.uci import CATALOGUE, UciTable
from nanova.fitting.config import DEFAULTS, ModelDefaults
from nanova.runs.config import run_defaults

Node = dict[str, Any]


_PAPER = DEFAULTS["mixed"]
# An optimizer's own node has its settings for the paper's network, if it trains that. A model's node and its
# pairings hold what that model changes.
_OPTIMIZERS = {
    node["name"]: node
    for defaults in (*DEFAULTS.values(), _PAPER)
    for node in map(Settings.model_dump, defaults.optimizers)
}


def register_defaults() -> None:
    store = ConfigStore.instance().store
    settings: Node = run_defaults() | {"activation": _PAPER.activation}
    settings["tracking"]["uri"] = "${oc.env:MLFLOW_TRACKING_URI,null}"  # Launchers save this store to files.
    store("settings", settings, "library")
    tables = {name: _fields(UciTable) | {"name": name} for name in CATALOGUE}
    for name, node in (tables | {"file": _fields(FileTable), "uqtestfun": _fields(Simulator)}).items():
        store(name, node, "library/dataset")
    for name, node in _OPTIMIZERS.items():
        store(name, node, "library/optimizer")
    for name, defaults in DEFAULTS.items():
        store(name, _model(defaults), "library/model")
        for node in map(Settings.model_dump, defaults.optimizers):
            store(node["name"], {"optimizer": _changed(node)}, f"library/pairing/{name}")


def _model(defaults: ModelDefaults) -> Node:
    optimizer = defaults.optimizer()
    node: Node = {"model": defaults.model.model_dump(), "optimizer": _changed(optimizer)}
    if defaults.activation != _PAPER.activation:
        node["activation"] = defaults.activation
    if optimizer["name"] != _PAPER.optimizer()["name"]:
        node["defaults"] = [{"override /optimizer": optimizer["name"]}]
    return node


def _fields(settings: type[Settings]) -> Node:
    fields = settings.model_fields.items()
    return {
        name: MISSING if field.is_required() else field.get_default(call_default_factory=True)
        for name, field in fields
    }


def _changed(optimizer: Node) -> Node:
    return {key: value for key, value in optimizer.items() if value != _OPTIMIZERS[optimizer["name"]][key]}
