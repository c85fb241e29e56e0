"""The activation functions and their derivatives."""

import math

import jax
import numpy as np
import pytest
from helpers import assert_close

from nanova.mixed.activations import make_activation

pytestmark = pytest.mark.usefixtures("float64")

SMOOTH = ("sigmoid", "swish", "rep")


@pytest.mark.parametrize("name", SMOOTH)
def test_activation_derivatives_equal_autodiff(name):
    activation, z = make_activation(name, 4), np.linspace(-6, 6, 14)
    derivative = activation
    for actual in activation.derivatives(z, range(6)):
        assert_close(actual, jax.jit(jax.vmap(derivative))(z), 1e-12)
        derivative = jax.grad(derivative)


def test_rep_has_degree_one_above_the_number_of_inputs():
    assert_close(make_activation("rep", 3)(np.array([-1.0, 2.0])), [0, 2**4 / math.factorial(4)])
