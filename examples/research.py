"""Parts of one's own for the paper's network: a function to learn, an activation and a penalty.

docs/guides/paper.md uses them by name, as in activation=examples.research.bump.
"""

import jax.numpy as jnp
import numpy as np


def simulator(x):
    """A function of the columns a, b and c, in which c interacts with both of the others."""
    a, b, c = x.T
    return np.sin(2 * a) + a * c + b * c


def bump(z):
    """An activation. It works entry by entry, and JAX takes its derivatives."""
    return jnp.exp(-(z**2) / 2)


def forbid(net, params, inputs=("a", "c"), weight=100.0):
    """A penalty on the variance of one interaction, which leaves about 1 / (1 + weight) of that term."""
    return weight * net.variance(params, inputs)
