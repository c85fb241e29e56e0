"""The library's defaults, offered to Hydra as config groups, so that none is written twice."""

from typing import Any

from hydra.core.config_store import ConfigStore
from omegaconf import MISSING

from nanova.base.settings import Settings
from nanova.data.file import FileTable
from nanova.experiments.config import run_defaults
from nanova.experiments.simulators import Simulator
from nanova.experiments.uci import CATALOGUE, UciTable
from nanova.fitting.recipe import DEFAULTS

Node = dict[str, Any]


def register_defaults() -> None:
    """An optimizer's group has its settings for the paper's network. Other models hold what they change."""
    store, paper = ConfigStore.instance().store, DEFAULTS["mixed"]
    store("settings", run_defaults() | {"activation": paper.activation}, package="_global_")
    datasets = {"file": _fields(FileTable), "uqtestfun": _fields(Simulator)}
    for name, node in (datasets | {name: UciTable(name=name).model_dump() for name in CATALOGUE}).items():  # type: ignore[arg-type]
        store(name, node, "dataset")
    general: dict[str, Node] = {}
    for model, defaults in ({"mixed": paper} | DEFAULTS).items():
        default, *others = map(Settings.model_dump, defaults.optimizers)
        for settings in (default, *others):
            general.setdefault(settings["name"], settings)
        node = {
            "model": defaults.model.model_dump(),
            "optimizer": _changed(default, general[default["name"]]),
        }
        if defaults.activation != paper.activation:
            node["activation"] = defaults.activation
        if default["name"] != paper.optimizer()["name"]:
            node["defaults"] = [{"override /optimizer": default["name"]}]
        store(model, node, "model", package="_global_")
        for settings in others:
            changes = {"optimizer": _changed(settings, general[settings["name"]])}
            store(settings["name"], changes, f"pairing/{model}", package="_global_")
    for name, node in general.items():
        store(name, node, "optimizer")


def _fields(settings: type[Settings]) -> Node:
    fields = settings.model_fields.items()
    return {
        name: MISSING if field.is_required() else field.get_default(call_default_factory=True)
        for name, field in fields
    }


def _changed(settings: Node, general: Node) -> Node:
    return {name: value for name, value in settings.items() if value != general[name]}
