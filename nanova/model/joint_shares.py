"""The indices of a model's inputs under their joint distribution."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
from jaxtyping import Float

from nanova.base.protocols import Points
from nanova.inference.posterior import thin_draws
from nanova.joint.distribution import JointDistribution
from nanova.model.component import Component

if TYPE_CHECKING:
    from nanova.anova.joint_indices import JointIndices


def estimate_joint_indices(
    components: Sequence[Component], weights: Float[np.ndarray, "components targets"], *, with_sum: bool
) -> "JointIndices":
    """Set up the indices of some weighted sums of components, and perhaps those of them all as a whole."""
    from nanova.anova.joint_indices import JointIndices, Outputs  # A prediction must not wait for SciPy.

    space = components[0].space

    def evaluate(x: Points) -> np.ndarray:
        x = space.hold_inapplicable(x)
        return np.transpose([component.evaluate_matched(x) for component in components]) @ weights

    def deviations(x: Points) -> np.ndarray:
        x = space.hold_inapplicable(x)
        draws = [thin_draws(component.posterior_deviations(x)) for component in components]
        return np.einsum("crd,ct->rtd", draws, weights)

    tables = {k: entry.distribution.table for k, entry in enumerate(space.inputs)}
    joint = space.joint.as_one(space.sample, space.columns, components[0].evaluate)
    joint = joint.with_independent(tables) if joint else JointDistribution.gaussian_copula(tables, {})
    return JointIndices(joint, Outputs(evaluate, deviations, with_sum), space.joint.mismatch)
