"""The one place that asks what kind a network is, to choose how it is decomposed."""

from typing import Any

from nanova.anova.closed_form import ClosedForm
from nanova.anova.decomposition import PerInput, ScaledModel
from nanova.base.protocols import Integrable, Predictor
from nanova.inference.posterior import Uncertainty
from nanova.product.input_mixture import InputMixture
from nanova.product.network import ProductNetwork


def build_scaled_model(
    network: Predictor,
    means: PerInput,
    n_rows: int,
    uncertainty: Uncertainty[Any] | None = None,
    joint: InputMixture | None = None,
) -> ScaledModel:
    """A `Decomposition` if the network has terms. `means` and `n_rows` describe the rows it was fitted to."""
    match network:
        case ProductNetwork():
            return ClosedForm(network, means, uncertainty, joint)
        case Integrable(obstacle=None):
            from nanova.anova.quadrature import Quadrature  # SciPy would slow a product model's start.

            return Quadrature(network, means, max_points=n_rows)
        case Integrable(obstacle=obstacle):
            return ScaledModel(network, means, obstacle=obstacle)
    return ScaledModel(network, means)
