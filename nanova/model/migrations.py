"""From each released version of the model file to the next. They work on documents, and know no class."""

from collections.abc import Callable

import numpy as np

from nanova.model.codec import Document

_LACKS = (
    "This model comes from a file of format version 1. It predicts as it did, but it "
    "lacks the warnings of its fit, its held-out predictions, its errors with inputs missing, which inputs "
    "depend on each other, and where its rows lie. Fit it again to get those."
)
_EVEN = {"predictions": np.zeros(1), "sizes": np.ones(1)}  # Noise that does not follow the prediction.


def _from_version_1(old: Document) -> Document:
    target, uncertainty = old["target"], old["uncertainty"]
    return old | {
        "inputs": list(map(_input, old["inputs"])),
        "target": {"name": target["name"], "unit": target["unit"], "levels": [], "codes": []},
        "transform": {"shift": target["scale"]["low"], "scale": target["scale"]["width"]},
        "network": _network(old["network"]),
        "uncertainty": uncertainty
        and uncertainty
        | {
            "draws": [uncertainty | {"networks": _network(uncertainty["draws"])}],
            "aliased": [],
            "kind": "draws",
        },
        "request": {
            "source": None,
            "checksum": None,
            "groups": [],
            "max_order": None,
            "decompose": True,
            "weighted_by": None,
            "classes": [],
        },
        "kind": "one",
        "link": {"kind": "identity"},
        "monotone": [],
        "ranked": old["hooker"] is not None,
        "warnings": [_LACKS],
        "reserved": False,
        "calibration": {
            "scores": uncertainty["scores"] if uncertainty else old["errors"],
            "law": _EVEN,
            "lean": 0.0,
        },
        "choices": [],
        "pair_counts": [],
        "holds_rows": False,
        **dict.fromkeys(("floor", "weighing", "evaluation", "dependence", "duplicates", "cloning")),
    }


def _input(old: Document) -> Document:
    scale = old["scale"] | {"kind": "range" if "width" in old["scale"] else "quantiles"}
    marginal = {"fine": _even_grid(old, 200), "coarse": _even_grid(old, 48), "rows": None}
    column: Document = {key: old[key] for key in ("name", "unit", "levels")} | {"codes": []}
    return old | {"column": column, "scale": scale, "marginal": marginal, "steps": np.zeros(0), "blank": None}


def _even_grid(old: Document, n_points: int) -> Document:
    """Version 1 has no quantiles of the rows, so effects are shown at even steps over the training range."""
    scale, steps = old["scale"], np.linspace(old["low"], old["high"], n_points)
    values = np.arange(float(len(old["levels"]))) if old["levels"] else steps
    if "width" in scale:
        return {"scaled": (values - scale["low"]) / scale["width"], "values": values}
    return {"scaled": np.interp(values, scale["values"], scale["probabilities"]), "values": values}


def _network(old: Document) -> Document:
    if old["kind"] == "product":
        weights = {key: old[key] for key in ("offset", "additive", "constant", "varying")}
        return old | {"axes": list(map(_axis, old["axes"])), "weights": weights}
    if old["kind"] == "among idle":
        return _network(old["network"]) | {
            "idle": [k for k in range(old["n_inputs"]) if k not in old["used"]]
        }
    name = old["activation"]["name"]
    activation = old["activation"] | {"kind": "rectified_power" if name == "rectifiedpower" else name}
    layered: Document = old | {"activation": activation, "idle": []}
    return {"kind": "nam", "parts": layered} if old["kind"] == "nam" else layered


def _axis(old: Document) -> Document:
    basis = old["basis"] | {"kind": "polyline" if "knots" in old["basis"] else "legendre"}
    return {"basis": basis, "rule": {"nodes": old["nodes"], "masses": old["masses"]}, "shapes": old["shapes"]}


# By the version that each one reads.
MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _from_version_1}
