"""Whether the inputs of new rows go together as those of the training rows did."""

from collections.abc import Collection

import numpy as np
from scipy import stats

from nanova.checks.finding import Finding
from nanova.checks.row_summary import RowSummary
from nanova.data.conditions import format_value
from nanova.model.drift.relations import ByPair, Feature, Relations
from nanova.model.model import Model

_MIN_ROWS = 8  # Independent ones, in each table.
_SHRINKAGE_ROWS = 2
_MAX_LISTED = 5


def check_relations(summary: RowSummary, suspects: Collection[int], alpha: float) -> Finding | None:
    """Test each pair of inputs for a change of its correlation, and name the clearest.

    Parameters
    ----------
    summary
        The new rows.
    suspects
        The inputs that have drifted or left their range. That alone changes their correlations, so their
        pairs are left out.
    alpha
        The significance level for all pairs together (Bonferroni).

    Returns
    -------
    Finding or None
        Its value is the change of that correlation. It is None if the model knows no correlations.
    """
    reference = summary.choose_reference()
    if not reference or not reference.relations:
        return None
    model = summary.model
    old = reference.relations
    new = Relations.from_sums(old.features, summary.relation_sums)
    inputs = np.array([feature.input for feature in old.features])
    # The product of two features is at most as alike from row to row as either of them.
    design_effects = np.array([reference.bins[k].design_effect for k in inputs])
    design_effects = np.minimum.outer(design_effects, design_effects)
    n_old = old.n_rows / design_effects
    n_new = new.n_rows / design_effects
    is_sound = ~np.isin(inputs, list(suspects))
    is_tested = np.less.outer(inputs, inputs) & np.outer(is_sound, is_sound)
    is_tested &= np.minimum(n_old, n_new) >= _MIN_ROWS
    if not is_tested.any():
        detail = "No pair is compared: the independent rows are too few, or its inputs have drifted."
        return Finding("relations between inputs", "pass", np.nan, detail)

    p_values = _compare_correlations(old, new, n_old.clip(_MIN_ROWS), n_new.clip(_MIN_ROWS))
    changed = np.argwhere(is_tested & (p_values < alpha / is_tested.sum())).tolist()
    changes = new.correlations - old.correlations
    if not changed:
        detail = "No correlation between two inputs has changed, beyond chance."
        return Finding("relations between inputs", "pass", np.nan, detail)

    changed.sort(key=lambda pair: (p_values[*pair], -abs(changes[*pair])))
    names = [f"{model.names[inputs[a]]} and {model.names[inputs[b]]}" for a, b in changed]
    clearest, *others = dict.fromkeys(names)
    a, b = changed[0]
    subject = " with ".join(_describe(model, old.features[n]) for n in (a, b))
    detail = f"The rank correlation of {subject} is {old.correlations[a, b]:z.2f} in the training rows"
    detail += f", and {new.correlations[a, b]:z.2f} in these."
    if others:
        more = f"; and {len(others) - _MAX_LISTED} more" if others[_MAX_LISTED:] else ""
        detail += f" Other pairs have changed too: {'; '.join(others[:_MAX_LISTED])}{more}."
    return Finding(f"relation of {clearest}", "fail", changes[a, b], detail)


def _compare_correlations(old: Relations, new: Relations, n_old: ByPair, n_new: ByPair) -> ByPair:
    """The p-values of a two-sample test of Fisher's z = atanh r, given the numbers of independent rows.

    Few rows of tied values can agree perfectly by chance, so both correlations are first shrunk alike. The
    variance of z is c / (n − 3), where c is 1 for normal values, or more if either table shows that.
    A change counts only as far as one of the two correlations also differs from zero, so that a chance
    correlation in the training rows is not held against every new table.
    """
    shrinkage = 1 / (1 + _SHRINKAGE_ROWS / np.minimum(n_old, n_new))
    r = shrinkage * np.array([old.correlations, new.correlations])
    c = np.max([old.variances, new.variances] / (1 - r**2) ** 2, axis=0).clip(1)
    z = np.arctanh(r)
    variances = c / (np.array([n_old, n_new]) - 3)
    change = np.abs(z[1] - z[0]) / np.sqrt(variances.sum(axis=0))
    from_zero = np.max(np.abs(z) / np.sqrt(variances), axis=0)
    return 2 * stats.norm.sf(np.minimum(change, from_zero))


def _describe(model: Model, feature: Feature) -> str:
    column = model.columns[feature.input]
    if feature.kind == "category":
        return f"{column.name} = {format_value(column, feature.level)}"
    return column.name if feature.kind == "rank" else f"the distance of {column.name} from its median"
