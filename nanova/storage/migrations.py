"""From each released version of the model file to the next. They work on documents, and know no class."""

import re
from collections.abc import Callable
from itertools import zip_longest

import numpy as np

from nanova.storage.codec import Document

_LACKS = (
    "This model comes from a file of format version 1. It predicts as it did, but it "
    "lacks the warnings of its fit, its held-out predictions, its errors with inputs missing, which inputs "
    "depend on each other, and where its rows lie. Fit it again to get those."
)
_ANY_VALUE = {"whole": False, "least": None, "most": None}
_EVEN = {"predictions": np.zeros(1), "sizes": np.ones(1)}  # Noise that does not follow the prediction.
# Version 2 has bare sentences, and says only whether some are severe. These patterns of that release give a
# sentence's code, and what it bears on if it is severe. They cover those that anything depends on.
_WARNINGS_OF_VERSION_2 = {
    "The weights are so uneven": ("uneven_weights", "error shares effects"),
    "The rarer class of": ("rare_class", "error shares effects"),
    "looks like a copy of the target": ("copy_of_target", "error shares effects"),
    "That is fitted as a real value": ("suspected_code", "error shares effects"),
    "The rows form a screening design": ("screening_design", "error shares effects"),
    "To measure the error on new clusters": ("clustered_errors", "error shares effects"),
    "The errors cluster along the rows' order": ("errors_follow_order", "error shares"),
    "are also in the fitted table": ("test_overlap", "error"),
    "The runs failed in a region": ("failed_region", "shares effects"),
    "The inputs are tied by a constraint": ("constrained_inputs", "shares effects"),
    "The curve needs more than the": ("too_few_components", "shares effects"),
    "The rows contradict the constraint": ("monotone_contradicted", "shares effects guarantees"),
    "Holding inputs monotone costs": ("monotone_costly", "shares"),
    "is zero throughout a region": ("zero_region", "shares"),
    "of the samples are fitted poorly": ("poor_samples", "shares"),
    "The conditions take in combinations": ("unseen_combinations", "error shares effects"),
    "of these conditions lies where runs failed": ("conditions_where_runs_failed", "error shares effects"),
    "vary less than the model's typical error": ("little_variation", "shares"),
    "Nothing varies under these conditions": ("nothing_varies", ""),
    "beyond the training rows": ("beyond_training_range", ""),
    "lies between the few values that it has": ("between_levels", ""),
    r" in only \d+ of the rows\.$": ("rare_category", ""),
    "Taken out after the fit": ("terms_removed", ""),
    "comes from a file of format version 1": ("old_format", ""),
}


def _from_version_1(old: Document) -> Document:
    target, uncertainty = old["target"], old["uncertainty"]
    n_observed = old["n_rows"] * ("training values" in old["measure"])
    return old | {
        "inputs": [
            _input(entry, axis, n_observed)
            for entry, axis in zip_longest(old["inputs"], old["network"].get("axes", ()))
        ],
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
            "layout": None,
        },
        "kind": "one",
        "link": {"kind": "identity"},
        "monotone": [],
        "ranked": old["hooker"] is not None,
        "warnings": [_LACKS],
        "reserved": False,
        "calibration": _calibration(uncertainty["scores"] if uncertainty else old["errors"]),
        "choices": [],
        "pair_counts": [],
        "failures": [],
        "removed": [],
        "grain": _ANY_VALUE,
        "holds_rows": False,
        **dict.fromkeys(
            ("floor", "weighing", "evaluation", "dependence", "duplicates", "baseline", "cloning")
        ),
    }


def _calibration(scores: np.ndarray) -> Document:
    """The scores have no signs, so the noise is taken as normal."""
    shape = np.outer([1, np.sqrt(np.mean(scores**2))], [-8.0, 8.0])
    return {"scores": scores, "law": _EVEN, "lean": 0.0, "shape": shape, "unmodelled": 0.0}


def _input(old: Document, axis: Document | None, n_observed: int) -> Document:
    scale = old["scale"] | {"kind": "range" if "width" in old["scale"] else "quantiles"}
    marginal = {"fine": _even_grid(old, 200), "coarse": _even_grid(old, 48), "rows": None}
    column: Document = {key: old[key] for key in ("name", "unit", "levels")} | {"codes": []}
    added = {
        "steps": np.zeros(0),
        "blank": None,
        "law": _law(old, axis) | {"count": False, "n_rows": n_observed},
        "condition": None,
    }
    return old | {"column": column, "scale": scale, "marginal": marginal} | added


def _law(old: Document, axis: Document | None) -> Document:
    """A product network's rule shows its input's distribution. For the others, the scaled one is uniform."""
    scale, choices = old["scale"], np.arange(float(len(old["levels"])))
    if "width" not in scale:
        distribution = scale | {"kind": "quantiles"}
    elif not axis:
        ends = np.array([old["low"], old["high"]])
        distribution = {"kind": "quantiles", "probabilities": np.arange(2.0), "values": ends}
    else:
        reached = np.maximum.accumulate(axis["masses"].cumsum()).clip(0, 1)
        masses, values = np.diff(reached, prepend=0), scale["low"] + scale["width"] * axis["nodes"]
        distribution = {"kind": "quantiles", "probabilities": reached - masses / 2, "values": values}
        if choices.size:
            distribution = {"kind": "atoms", "values": choices, "masses": masses[::2]}
    return {"distribution": distribution, "low": old["low"], "high": old["high"], "choices": choices}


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


def _from_version_2(old: Document) -> Document:
    """Version 2 has a flat record for each target. A curve has one as its `outline`."""
    fits = old["models"] if old["kind"] == "several" else [old["outline"] if old["kind"] == "curve" else old]
    first = fits[0]
    layout = first["request"]["layout"]
    model = {
        "spaces": list(map(_space, fits)),
        "components": list(map(_component, fits)),
        "targets": list(map(_target, fits)),
        "loadings": np.eye(len(fits)),
        "settings": first["settings"],
        "options": first["request"] | {"layout": layout and layout | {"encoding": "utf-8"}, "families": []},
        "curve": None,
        "surrogate": first["cloning"],
        "removed": first["removed"],
    }
    return model | _curve(old) if old["kind"] == "curve" else model


def _space(fit: Document) -> Document:
    is_observed = "training values" in fit["measure"] and "declared" not in fit["measure"]
    return fit | {"checksum": fit["request"]["checksum"], "measure_is_observed": is_observed}


def _component(fit: Document) -> Document:
    return fit | {"posterior": fit["uncertainty"], "input_mixture": fit["joint"], "stacking": fit["weighing"]}


def _target(fit: Document) -> Document:
    """The floor of version 2 never held for a prediction, and predictions must stay as they were."""
    return fit | {
        "column": fit["target"],
        "calibration": fit["calibration"] | {"lowest": fit["floor"]},
        "assessment": _assessment(fit),
        "floor": None,
        "support": fit["grain"],
        "classes": fit["request"]["classes"],
        "residual_variance": 0.0,
    }


def _assessment(fit: Document) -> Document:
    return fit | {
        "losses": np.array([entry["loss"] for entry in fit["inputs"]]),
        "has_indices": fit["ranked"],
        "diagnostics": [_diagnostic(text, fit["reserved"]) for text in fit["warnings"]],
        "drift_reference": fit["baseline"] and fit["baseline"] | {"weighted": None, "thinned": False},
    }


def _curve(old: Document) -> Document:
    outline, samples = old["outline"], old["samples"]
    components = [
        outline
        | part
        | {
            "network": part["network"] | {"kind": "product"},
            "uncertainty": part["uncertainty"] | {"kind": "draws"},
        }
        for part in old["components"]
    ]
    return {
        "components": list(map(_component, components)),
        "targets": list(map(_sample_as_target, samples)),
        "loadings": np.array([sample["loadings"] for sample in samples]),
        "curve": {
            "column": outline["target"],
            "assessment": _assessment(outline),
            "samples": [sample | {"omitted_variance": sample["omitted"]} for sample in samples],
            "rules": old["rules"],
            "unmodelled_variance": outline["calibration"]["unmodelled"],
        },
    }


def _sample_as_target(sample: Document) -> Document:
    unassessed = {"has_indices": False, "diagnostics": [], "evaluation": None, "drift_reference": None}
    return sample | {
        "calibration": sample["calibration"] | {"lowest": sample["floor"]},
        "assessment": sample | unassessed,
        "link": {"kind": "identity"},
        "floor": None,
        "support": _ANY_VALUE,
        "classes": [],
        "residual_variance": sample["noise"],
    }


def _diagnostic(text: str, some_are_severe: bool) -> Document:
    known = (kind for pattern, kind in _WARNINGS_OF_VERSION_2.items() if re.search(pattern, text))
    code, subjects = next(known, ("legacy", ""))
    bears_on = subjects.split() if some_are_severe else []
    severity = "severe" if bears_on else "warning"
    return {"code": code, "severity": severity, "message": text, "bears_on": bears_on}


# By the version that each one reads.
MIGRATIONS: dict[int, Callable[[Document], Document]] = {1: _from_version_1, 2: _from_version_2}
