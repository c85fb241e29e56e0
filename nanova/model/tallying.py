"""What a model makes of rows, in the form in which its training rows and new ones are summed."""

import numpy as np

from nanova.base.protocols import Points
from nanova.model.baseline import Level
from nanova.model.curve import Curve
from nanova.model.fitted import FittedModel
from nanova.product.network import ProductNetwork


def level_of(model: FittedModel | Curve, x: Points) -> Level:
    """A curve's is that of the mean over its samples."""
    if isinstance(model, FittedModel):
        return Level.of(model.linear(x), model.shap(x) if isinstance(model.network, ProductNetwork) else None)
    shares = model.loadings.mean(axis=1)
    linear = model.means.mean() + shares @ [part.linear(x) for part in model.parts]
    return Level.of(linear, np.tensordot(shares, [part.shap(x) for part in model.parts], 1))


def without_blanks(model: FittedModel, x: Points) -> Points:
    """The rows, with NaN again where a value beyond a number's range stands for its blank."""
    return np.where(x == np.array([entry.blank_value for entry in model.inputs], float), np.nan, x)
