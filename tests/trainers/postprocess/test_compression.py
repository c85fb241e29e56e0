"""Many draws of a network are compressed into few units."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close, axis, random_product

from nanova.data.marginals import EmpiricalMarginal
from nanova.data.rows import Rows
from nanova.inference.posterior import Draws, Uncertainty
from nanova.product.bases import Legendre
from nanova.trainers.postprocess.compression import compress_network


@pytest.fixture
def draws():
    """Draws that scatter about one network of rank 16, with rows from its inputs' distribution."""
    rng = np.random.default_rng(0)
    x = rng.random((400, 4))
    inputs = [axis(Legendre(0, 1, 9), EmpiricalMarginal(values), rng, n_features=8) for values in x.T]
    network = random_product(inputs, (0, 1, 2, 3), 4, rng, n_draws=40, rank=16)
    *_, constant, varying = network.weights
    varying = tuple(0.3 * block[:, :1] + 0.01 * block for block in varying)
    weights = network.weights._replace(constant=constant[:, :1] + 0.03 * constant, varying=varying)
    return replace(network, weights=weights), Rows.from_arrays(x)


def test_compression_keeps_the_main_effects_and_stays_well_within_the_uncertainty(draws):
    (network, rows), fresh = draws, np.random.default_rng(1).random((2000, 4))
    smaller = compress_network(
        network, Uncertainty((Draws(network),), noise=0.0), rows, np.random.default_rng(0)
    )
    main = [(), (0,), (1,), (2,), (3,)]
    assert smaller.n_draws * smaller.rank <= 256 < network.n_draws * network.rank
    assert_close(smaller.terms(fresh, main), network.terms(fresh, main))
    interactions = network.predict(fresh) - network.terms(fresh, main).sum(axis=1)
    assert np.std(smaller.predict(fresh) - network.predict(fresh)) < 0.01 * interactions.std()


@pytest.mark.parametrize("seed", range(5))
def test_compression_copes_with_more_features_than_an_input_has_values(seed):
    rng = np.random.default_rng(seed)
    x = rng.integers(0, [12, 4], (400, 2)) / 12
    inputs = [axis(Legendre(0, 1, 15), EmpiricalMarginal(values), rng, n_features=13) for values in x.T]
    network = random_product(inputs, (0, 1), 2, rng, n_draws=80, rank=16)
    smaller = compress_network(network, Uncertainty((Draws(network),), noise=0.0), Rows.from_arrays(x), rng)
    assert smaller.n_draws * smaller.rank == 128
    assert np.std(smaller.predict(x) - network.predict(x)) < 1e-3 * network.predict(x).std()


def test_a_network_that_no_smaller_one_matches_stays_as_it_is(draws):
    network, rows = draws
    certain = Uncertainty((Draws(network, 1e-6),), noise=0.0)
    assert compress_network(network, certain, rows, np.random.default_rng(0)) is network
