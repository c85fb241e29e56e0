"""Whether the parts of a model that was read from a file belong together.

The schema checks each entry alone. Here the arrays' shapes and the places of inputs are held against each
other, and a trial prediction has the last word. Any fault is a `ValueError`.
"""

from collections.abc import Iterable, Sized
from typing import Any, get_args

import numpy as np
import pandas as pd

from nanova.anova.hooker import Hooker
from nanova.anova.naming import split_term_name
from nanova.base.protocols import Points
from nanova.data.dataset import SplitKind
from nanova.data.marginals import Atoms, Quantiles
from nanova.data.regions import Region
from nanova.inference.conformal import Calibration
from nanova.inference.posterior import LEVEL, SummedUncertainty, Uncertainty
from nanova.model.component import Component
from nanova.model.curve import CurveInfo
from nanova.model.drift.reference import DriftReference
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.product.bases import Polyline, QuadratureRule
from nanova.product.gp_draws import GPDraws
from nanova.product.input_mixture import InputMixture
from nanova.product.network import ProductNetwork


def validate(model: Model) -> None:
    _require(model.components and model.targets, "it has no target")
    _check_shape("loadings", model.loadings, len(model.targets), len(model.components))
    _require(
        {"activation", "optimizer"} <= {*model.settings} and "name" in model.settings["model"],
        "its settings lack a key",
    )
    for places in (*model.removed, *model.options.input_groups.values()):
        _check_places(places, model.inputs)
    if model.curve:
        _check_curve(model.curve, model)
    else:
        is_identity = np.array_equal(model.loadings, np.eye(len(model.spaces)))
        _require(is_identity, "its targets have not one network each")
    for part in model.parts:
        _require(part.names == model.names, "its targets have different inputs")
        _check_part(part)
    with np.errstate(all="ignore"):
        trial = model.interval(np.array([_trial_rows(part) for part in model.parts]), LEVEL)
    _require(np.isfinite(trial).all(), "its predictions are not finite")


def _trial_rows(model: Model) -> Points:
    lows, highs = model.space.ranges
    return np.array([lows, highs, np.where(np.arange(lows.size) % 2, lows, np.nan)])


def _check_part(model: Model) -> None:
    _require(
        model.space.n_rows and (model.removed or model.assessment.rmse >= 0), "it has no rows or no error"
    )
    for entry in model.inputs:
        _check_input(entry, model)
    for region in model.space.failures:
        _check_region(region, model)
    for component in model.components:
        _check_component(component, model)
    for target in model.targets:
        _require(target.link == model.link, "targets that were fitted together have different links")
        _require(
            len(target.column.levels) == 2 * (target.link.name == "logit"), "its classes do not suit its link"
        )
        _check_shape("losses", target.assessment.losses, len(model.inputs))
        _check_calibration(target.calibration)
    _check_findings(model)


def _check_curve(curve: CurveInfo, model: Model) -> None:
    sizes = len(model.spaces), len(curve.samples), len(curve.rules), len(curve.assessment.losses)
    _require(sizes == (1, len(model.targets), len(model.inputs), len(model.inputs)), "its curve lacks a part")
    _require(all(component.posterior for component in model.components), "its curve has no draws")
    _require(all(sample.n_rows for sample in curve.samples), "a sample has no rows")
    for rule in curve.rules:
        _check_rule(rule)


def _check_input(entry: Input, model: Model) -> None:
    law, spread, n_levels = entry.distribution, entry.marginal, len(entry.column.levels)
    _require(
        entry.low <= entry.high and law.low <= law.high, f"the range of {entry.column.name!r} is reversed"
    )
    for distribution in (entry.scale, law.table):
        if isinstance(distribution, Atoms | Quantiles):
            _check_alike("a distribution's arrays", *vars(distribution).values())
    for grid in (spread.fine, spread.coarse):
        _check_alike("a marginal's arrays", *grid)
    if spread.rows is not None:
        _check_alike("a marginal's counts", spread.rows, spread.fine.values)
    _check_shape("steps", entry.steps, None)
    _check_shape("choices", law.choices, None)
    if n_levels:
        places = np.r_[entry.low, entry.high, law.choices, law.table.values, spread.fine.values]
        _require(np.isin(places, range(n_levels)).all(), f"{entry.column.name!r} lacks a category")
    if entry.blank:
        _check_region(entry.blank.region, model)
        _require(not n_levels or entry.blank.value in range(n_levels), "a blank is no category")


def _check_component(fit: Component, model: Model) -> None:
    n_inputs = getattr(fit.network, "n_inputs", len(model.inputs))
    _require(
        len(set(model.names)) == len(model.inputs) == n_inputs,
        f"it names {len(set(model.names))} inputs, and its network has {n_inputs}",
    )
    _require(set(fit.monotone.values()) <= {-1, 1}, "a monotone input has no direction")
    _check_places(fit.monotone, model.inputs)
    if fit.hooker:
        _check_hooker(fit.hooker.value, model)
    if not isinstance(fit.network, ProductNetwork):
        _require(not (fit.posterior or fit.input_mixture), "only a product network has draws or mixtures")
        return
    _check_network(fit.network, model)
    _require(fit.posterior, "its product network has no draws")
    assert fit.posterior
    _check_uncertainty(fit.posterior, model)
    if fit.input_mixture:
        _check_joint(fit.input_mixture, fit.network, model)


def _check_network(network: ProductNetwork, model: Model) -> None:
    offset, additive, constant, varying = network.weights
    _check_shape("offset", offset, None)
    _check_places(network.interacting, model.inputs)
    _check_shape("constant", constant, len(network.interacting), len(offset), None)
    _require(len(network.axes) == len(additive) == len(model.inputs), "a network lacks an input")
    _require(len(varying) == len(network.interacting), "a network lacks a factor")
    _require(1 <= network.fit_order <= len(model.inputs), "fit_order is out of range")
    for axis, curve in zip(network.axes, additive, strict=True):
        if isinstance(axis.basis, Polyline):
            _check_shape("knots", axis.basis.knots, None)
        _require(
            len(axis.basis.breaks) > 1 and (np.diff(axis.basis.breaks) > 0).all(), "knots are out of order"
        )
        _check_rule(axis.rule)
        _check_shape("shapes", axis.feature_coefficients, axis.basis.size, None)
        _check_shape("additive", curve, axis.basis.size, len(offset) if curve.any() else None)
    for k, factors in zip(network.interacting, varying, strict=True):
        _check_shape("varying", factors, network.axes[k].feature_coefficients.shape[1], *constant.shape[1:])


def _check_uncertainty(uncertainty: Uncertainty[Any], model: Model) -> None:
    if isinstance(uncertainty, SummedUncertainty):
        _check_shape("shares", uncertainty.shares, len(uncertainty.parts))
        for part in uncertainty.parts:
            _check_uncertainty(part, model)
        return
    _require(uncertainty.draws, "it has no draws")
    for networks in (draws.networks for draws in uncertainty.draws):
        if isinstance(networks, GPDraws):
            _check_network(networks.additive, model)
            _check_network(networks.units, model)
            _check_shape("amplitudes", networks.amplitudes, networks.units.n_draws, networks.n_draws)
        else:
            _check_network(networks, model)
    for term in (term for chain in uncertainty.aliased for term in chain):
        _check_places(term, model.inputs)


def _check_joint(joint: InputMixture, network: ProductNetwork, model: Model) -> None:
    _check_places(joint.inputs, model.inputs)
    for mixture in joint.mixtures:
        _check_shape("log_weights", mixture.log_weights, None)
        n_components = len(mixture.log_weights)
        _require(mixture.coordinates and mixture.n_fine < n_components, "a mixture is empty")
        for one in mixture.coordinates:
            n_statistics = 3 if one.knots.size else len(model.columns[one.index].levels)
            _check_shape("positions", one.positions, one.knots.size)
            _check_shape("knots", one.knots, None)
            _check_shape("density", one.density, n_statistics, n_components)
            _check_shape(
                "features",
                one.feature_means,
                n_components,
                network.basis_coefficients[one.index].shape[1] - 1,
            )
            _check_alike("a mixture's arrays", mixture.log_weights, one.additive_mean, one.variance)


def _check_calibration(calibration: Calibration) -> None:
    _check_alike("scores", calibration.scores)
    _check_alike("the noise's arrays", calibration.noise_scale.predictions, calibration.noise_scale.sizes)
    _check_shape("shape", calibration.quantile_table, 2, None)
    _require(abs(calibration.skew) < 1, "lean is out of range")


def _check_findings(model: Model) -> None:
    """What the report and the checks are made from."""
    for counts in model.space.pair_counts:
        _check_places(counts.pair, model.inputs)
        _require(len(counts.pair) == 2, "a pair has not two inputs")
        shape = (model.inputs[k].map_axis.blocks(counts.width).max() + 1 for k in counts.pair)
        _check_shape("counts", counts.counts, *shape)
    evaluation, duplicates = model.assessment.evaluation, model.components[0].duplicates
    missing = evaluation and evaluation.missing
    tables = (model.space.dependence, duplicates and duplicates.value, missing and missing.value)
    for table in (table for table in tables if isinstance(table, pd.DataFrame)):
        named = {
            name
            for term in table.filter(["pair", "group", "missing"]).iloc[:, 0]
            for name in split_term_name(term)
        }
        _require(named <= set(model.names), "a table names an input that the model lacks")
    if model.space.dependence is not None:
        _require(
            all(len(split_term_name(pair)) == 2 for pair in model.space.dependence.pair),
            "a pair has not two inputs",
        )
    if evaluation:
        scores = {"log_loss", "constant_log_loss", "auc"} if model.response.levels else set()
        _require(scores <= {*evaluation.scores}, "a score is absent")
        _require({"train", "validation", "test"} <= {*evaluation.n_rows}, "n_rows lacks a split")
        _require(evaluation.split_kind in get_args(SplitKind), "novelty is of no known kind")
    if reference := model.assessment.drift_reference:
        for baseline in filter(None, [reference.value, reference.value.weighted]):
            _check_baseline(baseline, len(model.inputs))


def _check_hooker(hooker: Hooker, model: Model) -> None:
    bases = hooker.bases
    _require(len(bases.features) == len(model.inputs), "Hooker's terms lack an input")
    for features in bases.features:
        _check_alike("knots", features.knots)
        _check_shape("degrees", features.degrees, None)
        _check_shape("shapes", features.coefficients, len(features.knots), len(features.degrees))
    for pair in bases.pairs:
        _check_places(pair, model.inputs)
        _require(len(pair) == 2, "a pair has not two inputs")
    _require(len(hooker.coefficients) == len(bases.subsets), "Hooker's terms lack coefficients")
    _check_shape("shares", hooker.shares, len(bases.subsets))
    _check_shape("structural", hooker.structural, len(bases.subsets))
    _check_shape("left", hooker.residual_shares, 2)


def _check_baseline(baseline: DriftReference, n_inputs: int) -> None:
    _require(len(baseline.bins) == len(baseline.counts) == n_inputs, "the baseline lacks an input")
    for bins, counts in zip(baseline.bins, baseline.counts, strict=True):
        _check_shape("edges", bins.edges, None)
        _check_shape("tails", bins.tails, 2)
        _check_shape("counts", counts, bins.size)
    if errors := baseline.errors:
        _check_shape("powers", errors.powers, 4)
        _require(
            errors.powers[0] >= 1 and len(errors.by_bin) == len(errors.by_fault) == n_inputs,
            "errors lack sums",
        )
        for bins, by_bin, by_fault in zip(baseline.bins, errors.by_bin, errors.by_fault, strict=True):
            _check_shape("by_bin", by_bin, 3, bins.size)
            _check_shape("by_fault", by_fault, None, 3, 3)
    if level := baseline.moments:
        _require(level.n_rows, "the level has no rows")
        if level.mean_shap is not None:
            _check_shape("parts", level.mean_shap, n_inputs)


def _check_region(region: Region, model: Model) -> None:
    for cut in region.cuts:
        _check_places([cut.input_index], model.inputs)
        _check_places(cut.levels, model.columns[cut.input_index].levels)


def _check_rule(rule: QuadratureRule) -> None:
    _check_alike("a rule's arrays", *rule)
    _require(abs(rule.masses.sum() - 1) < 1e-6, "a rule's masses do not sum to 1")


def _check_places(places: Iterable[int], among: Sized) -> None:
    listed = list(places)
    _require(
        len(set(listed)) == len(listed) and all(k < len(among) for k in listed),
        f"the places {listed} are out of range",
    )


def _check_alike(name: str, first: np.ndarray, *others: np.ndarray) -> None:
    """Vectors of one length, which is not zero."""
    _require(
        first.ndim == 1 and first.size and all(one.shape == first.shape for one in others),
        f"{name} have the wrong shape",
    )


def _check_shape(name: str, array: np.ndarray, *shape: int | None) -> None:
    """None stands for any size."""
    fits = array.ndim == len(shape) and all(
        size in (None, own) for size, own in zip(shape, array.shape, strict=True)
    )
    _require(fits, f"{name} has the wrong shape, {array.shape}")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
