"""Upgrade the document of an earlier model file, one version at a time.

The steps work on documents and know no class, so each one speaks in the keys of its two versions. A step need
not delete what the next version does not use, since reading ignores unknown keys.
"""

import re
from itertools import zip_longest
from typing import Any

import numpy as np

from nanova.storage.schema import VERSION, Document

_VERSION_1_WARNING = (
    "This model comes from a file of format version 1. It predicts as it did, but it "
    "lacks the warnings of its fit, its held-out predictions, its errors with inputs missing, which inputs "
    "depend on each other, and where its rows lie. Fit it again to get those."
)
# The keys of version 2 that version 3 renames, by the key of the record or list that holds them.
RENAMED_IN_VERSION_3 = {
    "inputs": {"law": "distribution"},
    "law": {"distribution": "table", "count": "is_count"},
    "blank": {"where": "region"},
    "cuts": {"place": "input_index"},
    "axes": {"shapes": "feature_coefficients"},
    "coordinates": {"place": "index", "features": "feature_means", "curve": "additive_mean"},
    "hooker": {"left": "residual_shares"},
    "features": {"shapes": "coefficients"},
    "weighing": {"members": "scores"},
    "link": {"largest": "max_target"},
    "grain": {"whole": "is_integer", "least": "lower", "most": "upper"},
    "calibration": {
        "law": "noise_scale",
        "lean": "skew",
        "shape": "quantile_table",
        "unmodelled": "unmodelled_variance",
    },
    "samples": {"noise": "residual_variance", "omitted": "omitted_variance"},
    "evaluation": {
        "novelty": "split_kind",
        "n_judged": "n_held_out",
        "explains": "beats_constant",
        "curve": "history",
    },
    "baseline": {"level": "moments"},
    "bins": {"alike": "design_effect"},
    "errors": {"alike": "design_effect"},
    "level": {"parts": "mean_shap"},
    "request": {"groups": "input_groups"},
    "cloning": {"n_fresh": "n_test_points"},
}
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


def migrate(document: Document) -> Document:
    """Bring a document of any released version up to the current one."""
    steps = {1: _from_version_1, 2: _from_version_2}
    for version in range(document["version"], VERSION):
        document = steps[version](document)
    return document


# From version 1 to version 2.


def _from_version_1(old: Document) -> Document:
    """Version 1 has one network and one target, and little of what the fit measured."""
    n_observed = old["n_rows"] if "training values" in old["measure"] else 0
    inputs = zip_longest(old["inputs"], old["network"].get("axes", ()))
    target = old["target"]
    posterior = old["uncertainty"]
    if posterior:
        draws = posterior | {"networks": _network(posterior["draws"])}
        posterior = posterior | {"kind": "draws", "draws": [draws], "aliased": []}
    absent = ("floor", "weighing", "evaluation", "dependence", "duplicates", "baseline", "cloning")
    unknown_options = dict.fromkeys(("source", "checksum", "max_order", "weighted_by", "layout"))
    return old | {
        "kind": "one",
        "inputs": [_input(entry, axis, n_observed) for entry, axis in inputs],
        "target": {"name": target["name"], "unit": target["unit"], "levels": [], "codes": []},
        "transform": {"shift": target["scale"]["low"], "scale": target["scale"]["width"]},
        "link": {"kind": "identity"},
        "grain": {"whole": False, "least": None, "most": None},
        "network": _network(old["network"]),
        "uncertainty": posterior,
        "calibration": _calibration(posterior["scores"] if posterior else old["errors"]),
        "request": unknown_options | {"groups": [], "decompose": True, "classes": []},
        "ranked": old["hooker"] is not None,
        "warnings": [_VERSION_1_WARNING],
        "reserved": False,
        "holds_rows": False,
        **{key: [] for key in ("monotone", "choices", "pair_counts", "failures", "removed")},
        **dict.fromkeys(absent),
    }


def _calibration(scores: np.ndarray) -> Document:
    """The scores have no signs, so the noise is taken as normal, and of one size for all predictions."""
    quantile_table = np.outer([1, np.sqrt(np.mean(scores**2))], [-8.0, 8.0])
    noise_scale = {"predictions": np.zeros(1), "sizes": np.ones(1)}
    return {"scores": scores, "law": noise_scale, "lean": 0.0, "shape": quantile_table, "unmodelled": 0.0}


def _input(old: Document, axis: Document | None, n_observed: int) -> Document:
    return old | {
        "column": old | {"codes": []},
        "scale": old["scale"] | {"kind": "range" if "width" in old["scale"] else "quantiles"},
        "marginal": {"fine": _even_grid(old, 200), "coarse": _even_grid(old, 48), "rows": None},
        "steps": np.zeros(0),
        "blank": None,
        "law": _input_distribution(old, axis) | {"count": False, "n_rows": n_observed},
        "condition": None,
    }


def _input_distribution(old: Document, axis: Document | None) -> Document:
    """A product network's quadrature rule shows it. For the other networks, the scaled input is uniform."""
    scale = old["scale"]
    choices = np.arange(float(len(old["levels"])))
    if "width" not in scale:
        table = scale | {"kind": "quantiles"}
    elif not axis:
        ends = np.array([old["low"], old["high"]])
        table = {"kind": "quantiles", "probabilities": np.arange(2.0), "values": ends}
    else:
        cdf = np.maximum.accumulate(axis["masses"].cumsum()).clip(0, 1)
        masses = np.diff(cdf, prepend=0)
        if choices.size:
            table = {"kind": "atoms", "values": choices, "masses": masses[::2]}
        else:
            values = scale["low"] + scale["width"] * axis["nodes"]
            table = {"kind": "quantiles", "probabilities": cdf - masses / 2, "values": values}
    return {"distribution": table, "low": old["low"], "high": old["high"], "choices": choices}


def _even_grid(old: Document, n_points: int) -> Document:
    """Version 1 has no quantiles of the rows, so effects are shown at even steps over the training range."""
    scale = old["scale"]
    n_levels = len(old["levels"])
    values = np.arange(float(n_levels)) if n_levels else np.linspace(old["low"], old["high"], n_points)
    if "width" in scale:
        return {"scaled": (values - scale["low"]) / scale["width"], "values": values}
    return {"scaled": np.interp(values, scale["values"], scale["probabilities"]), "values": values}


def _network(old: Document) -> Document:
    if old["kind"] == "product":
        weights = {key: old[key] for key in ("offset", "additive", "constant", "varying")}
        return old | {"axes": [_axis(axis) for axis in old["axes"]], "weights": weights}
    if old["kind"] == "among idle":
        constant_inputs = [k for k in range(old["n_inputs"]) if k not in old["used"]]
        return _network(old["network"]) | {"idle": constant_inputs}
    name = old["activation"]["name"]
    activation = old["activation"] | {"kind": "rectified_power" if name == "rectifiedpower" else name}
    layered: Document = old | {"activation": activation, "idle": []}
    return {"kind": "nam", "parts": layered} if old["kind"] == "nam" else layered


def _axis(old: Document) -> Document:
    basis = old["basis"] | {"kind": "polyline" if "knots" in old["basis"] else "legendre"}
    return {"basis": basis, "rule": {"nodes": old["nodes"], "masses": old["masses"]}, "shapes": old["shapes"]}


# From version 2 to version 3.


def _from_version_2(document: Document) -> Document:
    """Version 2 has one flat record for each target's fit. A curve has a single one, as its `outline`."""
    old = _rename_keys(document)
    fits = old["models"] if old["kind"] == "several" else [old["outline"] if old["kind"] == "curve" else old]
    first = fits[0]
    layout = first["request"]["layout"]
    later_options: Document = {"families": [], "correlation": None, "dependent": False}
    model = {
        "spaces": [_space(fit) for fit in fits],
        "components": [_component(fit) for fit in fits],
        "targets": [_target(fit) for fit in fits],
        "loadings": np.eye(len(fits)),
        "settings": _settings(first["settings"]),
        "options": first["request"] | {"layout": layout and layout | {"encoding": "utf-8"}, **later_options},
        "curve": None,
        "surrogate": first["cloning"],
        "removed": first["removed"],
    }
    return model | _curve(old) if old["kind"] == "curve" else model


def _rename_keys(entry: Any, parent: str = "") -> Any:
    if isinstance(entry, list):
        return [_rename_keys(item, parent) for item in entry]
    if isinstance(entry, dict):
        renamed = RENAMED_IN_VERSION_3.get(parent, {})
        return {renamed.get(key, key): _rename_keys(value, key) for key, value in entry.items()}
    return entry


def _space(fit: Document) -> Document:
    is_observed = "training values" in fit["measure"] and "declared" not in fit["measure"]
    return fit | {
        "checksum": fit["request"]["checksum"],
        "measure_is_observed": is_observed,
        "joint": {"learned": None, "stated": [], "constraints": []},
        "stated_correlations": [],
        "crashes": None,
        "inputs": [
            entry | {"distribution": entry["distribution"] | {"is_whole": False}} for entry in fit["inputs"]
        ],
    }


def _settings(old: Document) -> Document:
    """The paper's network had what are now options, and a refit must not take today's defaults for them."""
    if old["model"]["name"] != "mixed":
        return old
    return old | {"model": {"anchor": 0.0, "anchor_order": 1, "measure": "box"} | old["model"]}


def _component(fit: Document) -> Document:
    return fit | {
        "posterior": fit["uncertainty"] and _posterior(fit["uncertainty"]),
        "input_mixture": fit["joint"],
        "stacking": fit["weighing"],
        "prediction_map": None,
        "pending": None,
    }


def _posterior(old: Document) -> Document:
    """One of the kind "sum" has neither draws nor aliases of its own."""
    return (
        {"draws": [], "aliased": [], "misfit": None}
        | old
        | {"parts": list(map(_posterior, old.get("parts", ())))}
    )


def _noise(old: Document) -> Document:
    """In version 2 the noise follows no input, and every target has some."""
    noise_scale = old["calibration"]["noise_scale"] | {"factors": []}
    calibration = old["calibration"] | {"noise_scale": noise_scale, "lower_limit": old["floor"]}
    return {"calibration": calibration, "hurdle": None, "is_deterministic": False, "outcome_map": None}


def _target(fit: Document) -> Document:
    """The floor of version 2 held only for intervals, and predictions must stay as they were."""
    return fit | {
        "column": fit["target"],
        **_noise(fit),
        "assessment": _assessment(fit),
        "floor": None,
        "support": fit["grain"],
        "classes": fit["request"]["classes"],
        "residual_variance": 0.0,
    }


def _assessment(fit: Document) -> Document:
    not_summed = {"relations": None, "autocorrelation_times": None, "weighted": None, "is_thinned": False}
    return fit | {
        "losses": np.array([entry["loss"] for entry in fit["inputs"]]),
        "has_indices": fit["ranked"],
        "diagnostics": [_diagnostic(text, fit["reserved"]) for text in fit["warnings"]],
        "drift_reference": fit["baseline"] and fit["baseline"] | not_summed,
    }


def _curve(old: Document) -> Document:
    outline = old["outline"]
    return {
        "components": [_curve_component(outline | component) for component in old["components"]],
        "targets": [_sample_as_target(sample) for sample in old["samples"]],
        "loadings": np.array([sample["loadings"] for sample in old["samples"]]),
        "curve": {
            "column": outline["target"],
            "assessment": _assessment(outline),
            "samples": old["samples"],
            "rules": old["rules"],
            "unmodelled_variance": outline["calibration"]["unmodelled_variance"],
        },
    }


def _curve_component(fit: Document) -> Document:
    """Those of version 2 do not name their kinds, which are always the same."""
    network = fit["network"] | {"kind": "product"}
    return _component(fit | {"network": network, "uncertainty": fit["uncertainty"] | {"kind": "draws"}})


def _sample_as_target(sample: Document) -> Document:
    unassessed = {"has_indices": False, "diagnostics": [], "evaluation": None, "drift_reference": None}
    return sample | {
        **_noise(sample),
        "assessment": sample | unassessed,
        "link": {"kind": "identity"},
        "floor": None,
        "support": {"is_integer": False, "lower": None, "upper": None},
        "classes": [],
    }


def _diagnostic(text: str, some_are_severe: bool) -> Document:
    matches = (kind for pattern, kind in _WARNINGS_OF_VERSION_2.items() if re.search(pattern, text))
    code, subjects = next(matches, ("legacy", ""))
    bears_on = subjects.split() if some_are_severe else []
    severity = "severe" if bears_on else "warning"
    return {"code": code, "severity": severity, "message": text, "bears_on": bears_on}
