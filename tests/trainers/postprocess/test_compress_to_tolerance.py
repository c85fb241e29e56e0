"""Compressing a network only as far as a tolerance allows."""

import numpy as np
from helpers import axis, random_product

from nanova.data.marginals import EmpiricalMarginal
from nanova.data.rows import Rows
from nanova.product.bases import Polyline
from nanova.trainers.postprocess.compression import compress_to_tolerance


def test_a_component_that_cannot_be_compressed_is_kept():
    rng = np.random.default_rng(0)
    axes = [
        axis(Polyline(np.linspace(0, 1, 12)), EmpiricalMarginal(rng.random(50)), rng, 8) for _ in range(4)
    ]
    network = random_product(axes, (0, 1, 2, 3), 4, rng, rank=60)
    rows = Rows.from_arrays(rng.random((100, 4)))
    assert compress_to_tolerance(network, rows, 1e-9, rng) is network
    assert compress_to_tolerance(network, rows, np.inf, rng).rank == 16
