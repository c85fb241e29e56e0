"""From a trained network to the fitted model. Everything that needs the rows is worked out here, once."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
from threadpoolctl import threadpool_limits

from nanova.anova.decomposition import Decomposition, ScaledModel
from nanova.anova.dispatch import build_scaled_model
from nanova.anova.hooker import fit_hooker
from nanova.anova.naming import term_name
from nanova.anova.quadrature import Quadrature
from nanova.anova.tables import groups_table
from nanova.base.deferred import Deferred
from nanova.base.diagnostics import Diagnostic
from nanova.base.progress import working_on
from nanova.base.protocols import Subset
from nanova.data.dataset import Dataset
from nanova.data.distributions import identify_family
from nanova.data.rows import Rows
from nanova.data.screening.aliases import Aliases, find_aliases
from nanova.data.screening.constraints import find_constraints
from nanova.data.screening.dependence import Dependence
from nanova.data.target_scale import TargetSupport
from nanova.fitting.calibration import calibrate, expected_rmse
from nanova.fitting.config import FitConfig
from nanova.fitting.describe_inputs import describe_inputs, observed_values, with_constraints, with_pairs
from nanova.fitting.diagnostics import fit_warnings
from nanova.fitting.diagnostics.monotone_cost import check_monotone
from nanova.fitting.diagnostics.residual_clusters import Clusters
from nanova.fitting.drift_reference import build_drift_reference
from nanova.fitting.error_tables import evaluate
from nanova.fitting.joint_inputs import describe_joint_inputs, is_planned
from nanova.fitting.noise import DETERMINISTIC_NOTICE, classify_errors, fit_hurdle, with_outcome_map
from nanova.fitting.out_of_fold import fit_mixture
from nanova.fitting.training import Trained
from nanova.model.component import Component
from nanova.model.drift.reference import DriftReference
from nanova.model.evaluation import ReportOptions
from nanova.model.model import Model
from nanova.model.target import Assessment, Target

_ROWS_FOR_LOSSES = 200
_ROWS_FOR_VARIATION = 1000  # That show whether the predictions vary.
_ROWS_FOR_CONSTRAINTS = 1000


@threadpool_limits.wrap(1)
@working_on("analysis")
def build_model(
    dataset: Dataset,
    trained: Trained,
    options: ReportOptions,
    clusters: Clusters | None = None,
    *,
    reference: Rows | None = None,
    explained: float | None = None,
) -> Model:
    """Measure a trained network, look for reasons to distrust it, and keep the results in summary.

    Parameters
    ----------
    dataset, trained, options
        The rows, the fit to them, and what is to be reported.
    clusters
        What was found of dependence between the rows.
    reference
        Rows that stand for the inputs' distribution, in place of the fitted ones.
    explained
        The R² of a whole curve, if this is its strongest component.
    """
    encoding = trained.splits.encoding
    clusters = clusters or Clusters()
    # The splitter put extreme targets first, so a sample would overrepresent them.
    reference = (reference or trained.rows).reshuffled()
    dependence = Dependence.estimate(reference, encoding.inputs)
    aliases = find_aliases(trained.rows, encoding.inputs)
    # A design's shape still says something of a missing input, but nothing of how the inputs vary.
    varying = Dependence(0 * dependence.strength) if is_planned(dataset, reference) else dependence
    trained, is_deterministic = classify_errors(dataset, trained, varying)
    result, oof = trained.result, trained.out_of_fold
    final = final_model(trained, reference, dependence, aliases)
    x = reference.sample(_ROWS_FOR_LOSSES).x
    losses = np.sqrt(final.squared_total_effects(x).sum(axis=0) / (~np.isnan(x)).sum(axis=0).clip(1))

    monotone_scores, monotone_warnings = check_monotone(oof)
    diagnostics = [*dataset.diagnostics, *result.warnings, *clusters.diagnostics(), *monotone_warnings]
    diagnostics += [DETERMINISTIC_NOTICE] if is_deterministic and not dataset.is_deterministic else []
    has_indices, duplicates, constraints = False, None, []
    if options.decompose and isinstance(final, Decomposition):
        groups = final.near_duplicates(trained.splits.all, encoding.inputs)
        in_units = Rows.from_arrays(encoding.from_unit_box(reference.sample(_ROWS_FOR_CONSTRAINTS).x))
        constraints = find_constraints(in_units, encoding.inputs, [k for group in groups for k in group])
        diagnostics += fit_warnings.check_accuracy(oof, oof.explained() if explained is None else explained)
        diagnostics += fit_warnings.check_row_groups(trained.splits)
        diagnostics += fit_warnings.check_tied_inputs(encoding, groups, constraints)
        diagnostics += fit_warnings.check_aliases(aliases, encoding.names)
        has_indices, objections = _check_terms(final, trained.first.train)
        diagnostics += objections
        if groups:
            duplicates = Deferred(partial(_tied_indices, final, groups, trained.first.train, encoding.names))
    elif final.obstacle:
        diagnostics.append(Diagnostic("no_terms", final.obstacle))
    diagnostics += fit_warnings.check_link(dataset, oof)

    evaluation = evaluate(trained, clusters, dataset.blanks, options, has_indices=has_indices)
    evaluation = replace(evaluation, scores={**evaluation.scores, **monotone_scores})
    if not final.posterior:  # The product network's low orders are for independent inputs, and say so.
        diagnostics += fit_warnings.check_low_orders(evaluation.errors, oof.variance**0.5)
    if isinstance(final, Quadrature):
        diagnostics += fit_warnings.check_repeated_values(encoding)
    calibration = calibrate(trained, final)
    rmse = expected_rmse(trained, final, losses)

    def drift_reference() -> DriftReference:
        errors = encoding.transform.difference_to_units(oof.predictions.errors)[:, None]
        covered = oof.unfloored.is_covered(calibration, encoding.link)[:, None]
        return build_drift_reference(model, encoding, reference, oof.rows, errors, covered)

    hooker = (
        Deferred(partial(fit_hooker, final, reference, encoding.inputs))
        if isinstance(final, Decomposition)
        else None
    )
    space = describe_inputs(dataset, encoding, trained.rows, reference)
    space = with_pairs(space, reference, varying, losses)
    space = with_constraints(space, constraints)
    prediction_map = None
    if final.posterior:  # The paper's networks keep its independent inputs.
        joint, prediction_map = describe_joint_inputs(
            dataset, trained.splits, space, reference, varying, final
        )
        space = replace(space, joint=joint)
        diagnostics += fit_warnings.check_joint(joint)
    choices = {name: str(choice) for name, choice in result.choices.items()}
    component = Component(
        space,
        result.network,
        final.posterior,
        final.input_mixture,
        choices,
        result.holds_rows,
        encoding.monotone,
        trained.stacking,
        hooker,
        duplicates,
        prediction_map,
    )
    if final.posterior and dataset.pending is not None and not dataset.curve:
        component = component.with_pending(dataset.pending)
    r2 = 1 - rmse**2 / oof.variance
    rmse = encoding.transform.difference_to_units(rmse)
    assessment = Assessment(
        rmse, r2, losses, has_indices, tuple(diagnostics), evaluation, Deferred(drift_reference)
    )
    support = TargetSupport.from_values(dataset.rows.y)
    target = Target(
        encoding.target,
        encoding.transform,
        calibration,
        assessment,
        encoding.link,
        encoding.floor,
        support,
        dataset.classes,
        hurdle=None if is_deterministic else fit_hurdle(oof),
        is_deterministic=is_deterministic,
    )
    settings = trained.config.model_dump(include=set(FitConfig.model_fields) - {"device"})
    model = Model((component,), (target,), np.eye(1), settings, options)
    is_sample = (
        space.measure_is_observed and varying is dependence and not (space.joint.stated or space.failures)
    )
    if is_sample and dataset.table_positions is not None and not (dataset.curve or reference.is_weighted):
        model = with_outcome_map(model, reference)
    return model


def final_model(trained: Trained, reference: Rows, dependence: Dependence, aliases: Aliases) -> ScaledModel:
    """Return the final network with its posterior, and with the mixture of the `reference` rows' inputs."""
    network, posterior = trained.result.network, trained.result.uncertainty
    if posterior:
        # If it claims less noise than the folds' fits, no held-out row bears that out.
        folds = [fit.result.uncertainty for fit in trained.out_of_fold.fits]
        noise = max(posterior.noise, float(np.median([each.noise for each in folds if each])))
        posterior = replace(posterior, noise=noise, aliased=aliases.low_order_chains)
    means = np.array([observed_values(trained.rows, k).mean() for k in range(trained.rows.x.shape[1])])
    mixture = fit_mixture(network, reference, trained.splits.encoding, dependence)
    return build_scaled_model(network, means, len(trained.rows), posterior, mixture)


def options_for(dataset: Dataset, options: ReportOptions) -> ReportOptions:
    """Add to the options what the dataset says of itself."""
    families = {column.name: identify_family(column.distribution) for column in dataset.inputs}
    known = {name: family for name, family in families.items() if family}
    return replace(
        options,
        families=known,
        weighted_by=dataset.weight_name,
        input_groups=dataset.input_groups,
        layout=dataset.layout,
        correlation=dataset.correlation,
    )


def _check_terms(final: Decomposition, rows: Rows) -> tuple[bool, list[Diagnostic]]:
    """Whether the terms are sound enough to be reported, and the warnings about them."""
    error = final.integral_error() / (rows.y.std() or 1)
    diagnostics = list(fit_warnings.check_cancellation(error))
    if np.ptp(final.predict(rows.sample(_ROWS_FOR_VARIATION).x)) == 0:
        return False, [*diagnostics, fit_warnings.CONSTANT_PREDICTION]
    return bool(error <= fit_warnings.MAX_CANCELLATION), diagnostics


def _tied_indices(
    final: Decomposition, groups: Sequence[Subset], rows: Rows, names: list[str]
) -> pd.DataFrame:
    return groups_table(final.tied_indices(groups, rows), [term_name(group, names) for group in groups])
