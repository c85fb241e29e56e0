"""Whether an input's or a term's share of the variance keeps within limits."""

import numpy as np

from nanova.anova.naming import split_term_name, term_name
from nanova.base.protocols import Subset
from nanova.checks.expectations import Index, Share
from nanova.checks.mean_interval import Doubt
from nanova.checks.result import Finding, Limit
from nanova.model.model import Model

_ROUNDING = 1e-12
_KINDS = {"first": "first-order index", "total": "total index", "shapley": "Shapley effect"}


def check_index(model: Model, index: Index) -> Finding:
    row, kind = model.sensitivity().iloc[index.place], index.kind
    found = row[[kind, f"{kind}_low", f"{kind}_high"]].to_numpy(float)
    return _finding(model, f"{_KINDS[kind]} of {row.input}", (index.place,), found, index.limit)


def check_share(model: Model, share: Share) -> Finding:
    found = model.decomposition.term_share(share.subset)
    return _finding(
        model, f"share of {term_name(share.subset, model.names)}", share.subset, found, share.limit
    )


def _finding(model: Model, name: str, inputs: Subset, found: np.ndarray, limit: Limit) -> Finding:
    (value, low, high), doubt, remarks = np.where(found < _ROUNDING, 0, found), Doubt(model), ""
    if not model.assessment.has_indices and model.removed:
        value = low = high = 0.0  # No term is left.
    elif model.surrogate or np.isnan(low):
        # What the model misses could all belong to this share. Standard deviations then add, at worst.
        missed = model.typical_error / (doubt.spread or 1)
        low = min(np.fmin(low, value), max(value**0.5 - missed, 0) ** 2)
        high = max(np.fmax(high, value), min(value**0.5 + missed, 1) ** 2)
    for group in [] if model.component.duplicates is None else model.component.duplicates.value.itertuples():
        if set(twins := split_term_name(group.group)) & {model.names[k] for k in inputs}:
            low, high = 0.0, np.fmax(high, np.fmax(group.total, group.total_high))
            remarks += (
                f" The rows cannot tell {' and '.join(twins)} apart, so either may hold the share of both."
            )
    if model.assessment.evaluation and not model.assessment.evaluation.beats_constant:
        low, high, remarks = 0.0, 1.0, " The fit has found nothing to explain, so its shares mean nothing."
    scale = f" on the {model.link.scale_name} scale" * bool(model.link.scale_name)
    detail = (
        f"The share{scale} is {value:.3g}, with an interval from {low:.3g} to "
        f"{high:.3g}.{remarks}{doubt.remark}"
    )
    return Finding(f"{name} {limit}", limit.verdict(low, high), value, detail).unless_warned(model, "shares")
