"""Check that the parts of a model that was read from a file belong together.

The codec checks each entry alone. Here the arrays' shapes and the inputs' indices are compared with each
other, and finally a trial prediction must give finite numbers.
"""

from collections.abc import Collection, Sequence
from typing import Any

import numpy as np
import pandas as pd

from nanova.anova.hooker import Hooker
from nanova.anova.naming import split_term_name
from nanova.base.protocols import Points
from nanova.data.column import Column
from nanova.data.marginals import Atoms, Quantiles
from nanova.data.regions import Region
from nanova.inference.conformal import Calibration
from nanova.inference.log_additive import LogAdditiveModel
from nanova.inference.posterior import LEVEL, SummedUncertainty, Uncertainty
from nanova.joint.distribution import JointDistribution
from nanova.joint.inputs import JointInputs
from nanova.model.component import Component
from nanova.model.curve import CurveInfo
from nanova.model.drift.reference import DriftReference
from nanova.model.input_space import InputSpace
from nanova.model.inputs import Input
from nanova.model.model import Model
from nanova.model.target import Target
from nanova.product.bases import Polyline, QuadratureRule
from nanova.product.input_mixture import GroupMixture
from nanova.product.network import ProductNetwork
from nanova.product.shared_draws import SharedUnitDraws


def validate(model: Model) -> None:
    """Raise a `ValueError` that names the first inconsistency in a model, if there is any."""
    _require(model.components and model.targets, "it has no target")
    _check_shape("loadings", model.loadings, len(model.targets), len(model.components))
    has_settings = {"activation", "optimizer"} <= set(model.settings) and "name" in model.settings["model"]
    _require(has_settings, "its settings lack a key")
    for subset in (*model.removed, *model.options.input_groups.values()):
        _check_indices(subset, len(model.inputs))
    for pair in model.options.correlation or ():
        _check_pair(pair, len(model.inputs))
    if model.curve:
        _check_curve(model.curve, model)
    else:
        is_identity = np.array_equal(model.loadings, np.eye(len(model.spaces)))
        _require(is_identity, "its targets have not one network each")
    for part in model.parts:
        _require(part.names == model.names, "its targets have different inputs")
        for component in part.components:
            _check_component(component)
        _check_space(part.space)
        for target in part.targets:
            _check_target(target, part)
        _check_assessment(part)
    with np.errstate(all="ignore"):
        trial = model.interval(np.array([_trial_rows(part.space) for part in model.parts]), LEVEL)
    _require(np.isfinite(trial).all(), "its predictions are not finite")


def _trial_rows(space: InputSpace) -> Points:
    """Both ends of the training ranges, and a row in which every other input is missing."""
    lows, highs = space.ranges
    return np.array([lows, highs, np.where(np.arange(lows.size) % 2, lows, np.nan)])


# The inputs.


def _check_space(space: InputSpace) -> None:
    _require(space.n_rows, "it has no rows")
    for entry in space.inputs:
        _check_input(entry)
    for region in (*space.failures, *(entry.blank.region for entry in space.inputs if entry.blank)):
        _check_region(region, space.columns)
    for counts in space.pair_counts:
        _check_pair(counts.pair, len(space.inputs))
        shape = (space.inputs[k].map_axis.blocks(counts.width).max() + 1 for k in counts.pair)
        _check_shape("counts", counts.counts, *shape)
    if space.dependence is not None:
        _check_term_names(space.dependence.pair, space)
        for pair in space.dependence.pair:
            _require(len(split_term_name(pair)) == 2, "a pair has not two inputs")
    _check_joint_inputs(space.joint, space.columns)
    if crashes := space.crashes:
        _check_indices(set(crashes.inputs.tolist()), len(space.inputs))
        _check_vectors("the features of crashes", crashes.inputs, crashes.levels)
        _check_shape("offsets", crashes.offsets, crashes.risks.size, None, None)
        _check_shape("weights", crashes.weights, *crashes.offsets.shape, len(crashes.inputs))


def _check_joint_inputs(inputs: JointInputs, columns: Sequence[Column]) -> None:
    for joint in inputs.stated:
        _check_joint(joint, columns)
    if inputs.learned:
        _check_joint(inputs.learned.joint, columns)
        _require(inputs.learned.usual_anomaly < inputs.learned.max_anomaly, "max_anomaly is too low")
    for constraint in inputs.constraints:
        _check_indices(constraint.inputs, len(columns))
        _check_vectors("a constraint's terms", constraint.factors, np.array(constraint.inputs))


def _check_joint(joint: JointDistribution, columns: Sequence[Column]) -> None:
    mixture, size = joint.mixture, len(joint.inputs)
    _check_indices(joint.inputs, len(columns))
    _require(size and len(joint.maps) == size, "a joint distribution lacks an input")
    for k, scores in zip(joint.inputs, joint.maps, strict=True):
        _check_vectors("the scores' arrays", scores.values, scores.low, scores.high)
        levels = range(len(columns[k].levels))
        _require(not levels or np.isin(scores.values, levels).all(), "a score is of no category")
    _check_vectors("a mixture's weights", mixture.weights)
    _check_shape("means", mixture.means, len(mixture.weights), size)
    _check_shape("covariances", mixture.covariances, len(mixture.weights), size, size)
    is_valid = (mixture.weights > 0).all() and (np.linalg.eigvalsh(mixture.covariances) > 0).all()
    _require(is_valid, "a mixture is no distribution")


def _check_input(entry: Input) -> None:
    name = entry.column.name
    distribution = entry.distribution
    marginal = entry.marginal
    _require(entry.low <= entry.high, f"the range of {name!r} is reversed")
    _require(distribution.low <= distribution.high, f"the range of {name!r} is reversed")
    for table in (entry.scale, distribution.table):
        if isinstance(table, Atoms | Quantiles):
            _check_vectors("a distribution's arrays", *vars(table).values())
    for grid in (marginal.fine, marginal.coarse):
        _check_vectors("a marginal's arrays", *grid)
    if marginal.rows is not None:
        _check_vectors("a marginal's counts", marginal.rows, marginal.fine.values)
    _check_shape("steps", entry.steps, None)
    _require(bool(np.all(np.diff(entry.steps) > 0)), f"the steps of {name!r} do not increase")
    _check_shape("choices", distribution.choices, None)
    if categories := range(len(entry.column.levels)):
        ends = [entry.low, entry.high]
        for values in (ends, distribution.choices, distribution.table.values, marginal.fine.values):
            _require(np.isin(values, categories).all(), f"{name!r} lacks a category")
        _require(not entry.blank or entry.blank.value in categories, "a blank is no category")


def _check_region(region: Region, columns: Sequence[Column]) -> None:
    for cut in region.cuts:
        _check_indices([cut.input_index], len(columns))
        _check_indices(cut.levels, len(columns[cut.input_index].levels))


# The networks.


def _check_component(component: Component) -> None:
    space = component.space
    network = component.network
    n_names = len(set(space.names))
    n_inputs = getattr(network, "n_inputs", len(space.inputs))
    fault = f"it names {n_names} inputs, and its network has {n_inputs}"
    _require(n_names == len(space.inputs) == n_inputs, fault)
    _check_indices(component.monotone, n_inputs)
    if component.prediction_map:
        _check_vectors("the arrays of prediction_map", *component.prediction_map)
    if component.hooker:
        _check_hooker(component.hooker.value, n_inputs)
    if component.duplicates:
        _check_term_names(component.duplicates.value.group, space)
    if not isinstance(network, ProductNetwork):
        _require(not component.posterior, "only a product network has draws")
        _require(not component.input_mixture, "only a product network has mixtures")
        return
    _check_network(network, n_inputs)
    if not component.posterior:
        raise ValueError("its product network has no draws")
    _check_posterior(component.posterior, n_inputs)
    if component.pending is not None:
        _check_shape(
            "pending", component.pending, None, component.posterior_deviations(space.ranges).shape[1]
        )
    if component.input_mixture:
        _check_indices(component.input_mixture.inputs, n_inputs)
        for mixture in component.input_mixture.mixtures:
            _check_mixture(mixture, network, space.columns)


def _check_network(network: ProductNetwork, n_inputs: int) -> None:
    offset, additive, constant, varying = network.weights
    _check_shape("offset", offset, None)
    _check_indices(network.interacting, n_inputs)
    _check_shape("constant", constant, len(network.interacting), len(offset), None)
    _require(len(network.axes) == len(additive) == n_inputs, "a network lacks an input")
    _require(len(varying) == len(network.interacting), "a network lacks a factor")
    _require(1 <= network.fit_order <= n_inputs, "fit_order is out of range")
    for axis, coefficients in zip(network.axes, additive, strict=True):
        basis = axis.basis
        if isinstance(basis, Polyline):
            _check_shape("knots", basis.knots, None)
        _require(len(basis.breaks) > 1 and (np.diff(basis.breaks) > 0).all(), "knots are out of order")
        _check_rule(axis.rule)
        _check_shape("feature_coefficients", axis.feature_coefficients, basis.size, None)
        _check_shape("additive", coefficients, basis.size, len(offset) if coefficients.any() else None)
    for k, factors in zip(network.interacting, varying, strict=True):
        _check_shape("varying", factors, network.axes[k].feature_coefficients.shape[1], *constant.shape[1:])
        _require(factors.dtype == constant.dtype, "only some factors are complex")


def _check_posterior(posterior: Uncertainty[Any], n_inputs: int) -> None:
    if isinstance(posterior, SummedUncertainty):
        _require(not (posterior.draws or posterior.aliased), "a sum has draws or aliases of its own")
        _check_shape("shares", posterior.shares, len(posterior.parts))
        for part in posterior.parts:
            _check_posterior(part, n_inputs)
        return
    _require(posterior.draws, "it has no draws")
    if misfit := posterior.misfit:
        _check_shape("steps", misfit.steps, None, n_inputs)
        _check_vectors("a factor's arrays", misfit.factor.knots, misfit.factor.log_factors)
    for networks in (draws.networks for draws in posterior.draws):
        if isinstance(networks, SharedUnitDraws):
            _check_network(networks.additive, n_inputs)
            _check_network(networks.units, n_inputs)
            _check_shape("amplitudes", networks.amplitudes, networks.units.n_draws, networks.n_draws)
        else:
            _check_network(networks, n_inputs)
    for terms in posterior.aliased:
        for term in terms:
            _check_indices(term, n_inputs)


def _check_mixture(mixture: GroupMixture, network: ProductNetwork, columns: Sequence[Column]) -> None:
    _check_shape("log_weights", mixture.log_weights, None)
    n_components = len(mixture.log_weights)
    _require(mixture.coordinates and mixture.n_fine < n_components, "a mixture is empty")
    for coordinate in mixture.coordinates:
        # A number's log density has coefficients for 1, u and u². A category has one for each level.
        n_statistics = 3 if coordinate.knots.size else len(columns[coordinate.index].levels)
        n_features = network.basis_coefficients[coordinate.index].shape[1] - 1
        _check_shape("knots", coordinate.knots, None)
        _check_shape("positions", coordinate.positions, coordinate.knots.size)
        _check_shape("density", coordinate.density, n_statistics, n_components)
        _check_shape("feature_means", coordinate.feature_means, n_components, n_features)
        _check_shape("additive_mean", coordinate.additive_mean, n_components)
        _check_shape("variance", coordinate.variance, n_components)


def _check_hooker(hooker: Hooker, n_inputs: int) -> None:
    bases = hooker.bases
    _require(len(bases.features) == n_inputs, "Hooker's terms lack an input")
    for features in bases.features:
        _check_vectors("knots", features.knots)
        _check_shape("degrees", features.degrees, None)
        _check_shape("coefficients", features.coefficients, len(features.knots), len(features.degrees))
    for pair in bases.pairs:
        _check_pair(pair, n_inputs)
    _require(len(hooker.coefficients) == len(bases.subsets), "Hooker's terms lack coefficients")
    _check_shape("shares", hooker.shares, len(bases.subsets))
    _check_shape("structural", hooker.structural, len(bases.subsets))
    _check_shape("residual_shares", hooker.residual_shares, 2)


# The targets, and what the fit measured.


def _check_target(target: Target, part: Model) -> None:
    _require(target.link == part.link, "targets that were fitted together have different links")
    n_classes = 2 if target.link.name == "logit" else 0
    _require(len(target.column.levels) == n_classes, "its classes do not suit its link")
    _check_shape("losses", target.assessment.losses, len(part.inputs))
    _check_calibration(target.calibration, len(part.inputs))
    if target.outcome_map:
        _check_vectors("the arrays of outcome_map", *target.outcome_map)
    if hurdle := target.hurdle:
        _check_calibration(hurdle.errors, len(part.inputs))
        _check_log_additive(hurdle.odds, len(part.inputs))
        _check_log_additive(hurdle.ratio, len(part.inputs))


def _check_calibration(calibration: Calibration, n_inputs: int) -> None:
    _check_vectors("scores", calibration.scores)
    _check_log_additive(calibration.noise_scale, n_inputs)
    _check_shape("quantile_table", calibration.quantile_table, 2, None)
    _require(abs(calibration.skew) < 1, "skew is out of range")


def _check_log_additive(function: LogAdditiveModel, n_inputs: int) -> None:
    _check_vectors("the noise's arrays", function.predictions, function.sizes)
    for factor in function.factors:
        _check_indices([factor.input_index], n_inputs)
        _check_vectors("a factor's arrays", factor.knots, factor.log_factors)


def _check_curve(curve: CurveInfo, model: Model) -> None:
    _require(len(model.spaces) == 1, "the components of its curve have different inputs")
    _require(len(curve.samples) == len(model.targets), "its curve lacks a sample")
    _require(len(curve.rules) == len(model.inputs), "its curve lacks a rule")
    _check_shape("losses", curve.assessment.losses, len(model.inputs))
    _require(all(component.posterior for component in model.components), "its curve has no draws")
    _require(all(sample.n_rows for sample in curve.samples), "a sample has no rows")
    for rule in curve.rules:
        _check_rule(rule)


def _check_assessment(part: Model) -> None:
    assessment = part.assessment
    _require(part.removed or assessment.rmse >= 0, "it has no error")
    if evaluation := assessment.evaluation:
        if evaluation.missing:
            _check_term_names(evaluation.missing.value.missing, part.space)
        if part.response.levels:
            _require({"log_loss", "constant_log_loss", "auc"} <= set(evaluation.scores), "a score is absent")
        _require({"train", "validation", "test"} <= set(evaluation.n_rows), "n_rows lacks a split")
    if assessment.drift_reference:
        _check_drift_reference(assessment.drift_reference.value, len(part.inputs))


def _check_drift_reference(reference: DriftReference, n_inputs: int) -> None:
    _require(len(reference.bins) == len(reference.counts) == n_inputs, "the drift reference lacks an input")
    for bins, counts in zip(reference.bins, reference.counts, strict=True):
        _check_shape("edges", bins.edges, None)
        _check_shape("tails", bins.tails, 2)
        _check_shape("counts", counts, bins.size)
    if errors := reference.errors:
        _check_shape("powers", errors.powers, 4)
        _require(errors.powers[0] >= 1, "the errors have no rows")
        _require(len(errors.by_bin) == len(errors.by_fault) == n_inputs, "the errors lack an input")
        for bins, by_bin, by_fault in zip(reference.bins, errors.by_bin, errors.by_fault, strict=True):
            _check_shape("by_bin", by_bin, 3, bins.size)
            _check_shape("by_fault", by_fault, None, 3, 3)
    if moments := reference.moments:
        _require(moments.n_rows, "the predictions' moments have no rows")
        if moments.mean_shap is not None:
            _check_shape("mean_shap", moments.mean_shap, n_inputs)
    if relations := reference.relations:
        n_features = len(relations.features)
        _require(n_features > 0, "the relations have no features")
        for feature in relations.features:
            _require(feature.input < n_inputs, "a feature is of no input")
            _require(feature.level < reference.bins[feature.input].size - 1, "a feature is of no category")
        for name in ("n_rows", "correlations", "variances"):
            _check_shape(name, getattr(relations, name), n_features, n_features)
        _require(bool(np.all(np.abs(relations.correlations) <= 1)), "a correlation is beyond 1")
    if reference.autocorrelation_times is not None:
        _check_shape("autocorrelation_times", reference.autocorrelation_times, n_inputs + 1)
    if reference.weighted:
        has_times = reference.weighted.autocorrelation_times is not None
        _require(
            has_times == (reference.autocorrelation_times is not None), "autocorrelation_times is absent"
        )
        _check_drift_reference(reference.weighted, n_inputs)


# Checks that recur.


def _check_rule(rule: QuadratureRule) -> None:
    _check_vectors("a rule's arrays", *rule)
    _require(abs(rule.masses.sum() - 1) < 1e-6, "a rule's masses do not sum to 1")


def _check_term_names(terms: pd.Series, space: InputSpace) -> None:
    names = {name for term in terms for name in split_term_name(term)}
    _require(names <= set(space.names), "a table names an input that the model lacks")


def _check_pair(pair: Collection[int], n_inputs: int) -> None:
    _check_indices(pair, n_inputs)
    _require(len(pair) == 2, "a pair has not two inputs")


def _check_indices(indices: Collection[int], size: int) -> None:
    """They must be distinct, and below `size`. The codec has refused negative ones."""
    is_valid = len(set(indices)) == len(indices) and all(k < size for k in indices)
    _require(is_valid, f"the indices {list(indices)} are out of range")


def _check_vectors(name: str, first: np.ndarray, *others: np.ndarray) -> None:
    """They must be vectors of one length, which is not zero."""
    is_valid = first.ndim == 1 and first.size and all(other.shape == first.shape for other in others)
    _require(is_valid, f"{name} have the wrong shape")


def _check_shape(name: str, array: np.ndarray, *shape: int | None) -> None:
    """None stands for any size."""
    sizes_match = all(expected in (None, size) for expected, size in zip(shape, array.shape, strict=False))
    _require(array.ndim == len(shape) and sizes_match, f"{name} has the wrong shape, {array.shape}")


def _require(condition: object, fault: str) -> None:
    if not condition:
        raise ValueError(fault)
