"""The one place that asks what kind a network is, to choose how it is decomposed."""

from typing import Any, cast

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
    posterior: Uncertainty[Any] | None = None,
    input_mixture: InputMixture | None = None,
) -> ScaledModel:
    """Wrap a trained network in the richest `ScaledModel` that it supports.

    Parameters
    ----------
    network
        Any trained network.
    means, n_rows
        The mean of each input in the training rows, and the number of those rows.
    posterior, input_mixture
        As in `ScaledModel`. Only a product network uses them.

    Returns
    -------
    A `Decomposition` if the network has ANOVA terms, and otherwise a model that only predicts.
    """
    if hasattr(network, "rules"):  # A sum of sines. Naming its class would import JAX for every model.
        from nanova.anova.sine_waves import SineWaves, to_product

        return SineWaves(to_product(cast(Any, network)), means)
    match network:
        case ProductNetwork():
            return ClosedForm(network, means, posterior, input_mixture)
        case Integrable(obstacle=None):
            from nanova.anova.quadrature import Quadrature  # SciPy would slow a product model's start.

            return Quadrature(network, means, max_points=n_rows)
        case Integrable(obstacle=obstacle):
            return ScaledModel(network, means, obstacle=obstacle)
    return ScaledModel(network, means)
