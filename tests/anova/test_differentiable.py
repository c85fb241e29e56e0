"""The paper's network as JAX functions, and penalties on them."""

from functools import cache, partial

import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import assert_close
from scipy import stats

from nanova import NeuralANOVA

pytestmark = pytest.mark.filterwarnings("ignore:The network leaves", "ignore:40 rows are few")

SMALL = {"model.width": 8, "optimizer.max_steps": 40}
RNG = np.random.default_rng(0)
X = pd.DataFrame({"a": RNG.uniform(-1, 1, 400), "b": RNG.uniform(-1, 1, 400), "c": RNG.uniform(-1, 1, 400)})
Y = X.a + X.a * X.c + X.b * X.c
SKEWED = X.assign(a=np.exp(2 * X.a), b=20 + 3 * stats.norm.ppf((X.b + 1) / 2))
ROWS = SKEWED.to_numpy()[:7]


@cache
def fitted(activation):
    options = SMALL | {
        "activation": activation,
        "model.n_starts": 1,
        "optimizer.l2": 1e-8,
        "model.anchor": 0.0,
    }
    return NeuralANOVA("mixed", distributions={"b": stats.norm(20, 3)}, options=options).fit(
        SKEWED, 50 + 9 * Y
    )


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("activation", ["sigmoid", "sin"])
def test_it_agrees_with_the_fitted_model_in_the_datas_units(activation):
    fit = fitted(activation)
    net = fit.differentiable()
    terms = fit.terms(SKEWED[:7], max_order=3)
    assert_close(net.predict(net.params, ROWS), fit.predict(SKEWED[:7]), 1e-9)
    assert_close(net.term(net.params, ROWS, []), terms.iloc[:, 0], 1e-9)
    assert_close(net.term(net.params, ROWS, ["c", "a"]), terms["a:c"], 1e-8)
    shares = fit.sobol(max_order=3).share.drop("rest", errors="ignore")
    variances = np.array([net.variance(net.params, term.split(":")) for term in shares.index])
    np.testing.assert_allclose(variances / variances.sum(), shares, atol=2e-4)


@pytest.mark.usefixtures("float64")
@pytest.mark.parametrize("activation", ["sigmoid", "sin"])
def test_gradients_equal_finite_differences(activation):
    net = fitted(activation).differentiable()

    def total(params, x):
        return (
            net.predict(params, x).sum() + net.term(params, x, ["a"]).sum() + net.variance(params, ["a", "c"])
        )

    point = (net.params, ROWS + 1e-3)
    direction = jax.tree.map(lambda leaf: np.random.default_rng(1).normal(size=leaf.shape), point)
    gradient = jax.jit(jax.grad(total, (0, 1)))(*point)
    for n in range(2):
        moved = [
            jax.tree.map(lambda leaf, d, h=h: leaf + h * d, point[n], direction[n]) for h in (1e-6, -1e-6)
        ]
        ahead, behind = (total(*point[:n], each, *point[n + 1 :]) for each in moved)
        slope = optax.tree.vdot(gradient[n], direction[n])
        assert float(slope) == pytest.approx(float(ahead - behind) / 2e-6, rel=1e-4)


@pytest.mark.parametrize("activation", ["sigmoid", "sin"])
def test_it_works_under_jit_grad_and_vmap_while_jax_is_in_float32(activation):
    net = fitted(activation).differentiable()

    def results():
        of_row = jax.jit(lambda params, row: net.term(params, row[None], ["a", "c"])[0])
        slopes = jax.jit(jax.vmap(jax.grad(of_row, 1), (None, 0)))(net.params, ROWS)
        slopes += jax.grad(lambda x: jax.grad(of_row, 1)(net.params, x)[0])(ROWS[0])
        stacked = jax.tree.map(lambda leaf: leaf[None], net.params)
        variance = jax.vmap(jax.jit(partial(net.variance, inputs=["a", "c"])))(stacked)
        return (
            net.predict(net.params, ROWS),
            slopes,
            variance,
            jax.grad(net.variance)(net.params, ["a"])[0].weight,
        )

    in_float32 = results()
    with jax.enable_x64(True):
        for actual, expected in zip(in_float32, results(), strict=True):
            assert actual.dtype == np.float32
            assert_close(actual, expected, 1e-3)


@pytest.mark.usefixtures("float64")
def test_second_derivatives_include_the_curvature_of_a_declared_distribution():
    net = fitted("sigmoid").differentiable()

    def along_b(b):
        return net.predict(net.params, jnp.array([[1.0, b, 0.5]]))[0]

    expected = (along_b(23.1) - 2 * along_b(23.0) + along_b(22.9)) / 0.1**2
    assert float(jax.hessian(along_b)(23.0)) == pytest.approx(float(expected), rel=0.02)


def forbid(net, params):
    return 100 * net.variance(params, ["a", "c"])


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"optimizer": "bfgs", "optimizer.max_steps": 400},
        {"activation": jax.nn.gelu, "optimizer": optax.adamw(1e-2), "optimizer.max_steps": 4000},
        {"activation": "sin", "model.hidden_layers": 1, "model.n_starts": 2, "model.frequency": 3},
    ],
)
def test_a_penalty_removes_one_interaction_and_leaves_the_other(options):
    """Without it, a has 3/5 of the variance, and each pair 1/5."""
    shares = NeuralANOVA("mixed", options=SMALL | options | {"penalty": forbid}).fit(X, Y).sobol().share
    assert shares["a:c"] < 0.003
    assert shares["b:c"] == pytest.approx(1 / 4, abs=0.05)


def test_a_hinge_on_the_slopes_does_not_stall_the_default_optimizer():
    points = np.random.default_rng(1).uniform(-1, 1, (64, 3))

    def increasing_in_a(net, params):
        slopes = jax.grad(lambda x: net.predict(params, x).sum())(points)[:, 0]
        return 100 * jnp.mean(jnp.minimum(slopes, 0) ** 2)

    fit = NeuralANOVA("mixed", options=SMALL | {"penalty": increasing_in_a}).fit(X, X.a**3 + X.b * X.c)
    assert fit.r2_ > 0.95


def test_the_slope_at_the_end_of_a_range_is_the_one_from_inside():
    fit = NeuralANOVA("mixed", distributions=dict.fromkeys(X, (-1, 1)), options=SMALL).fit(X, Y)
    net = fit.differentiable()
    slopes = jax.vmap(jax.grad(partial(net.predict, net.params)))(
        jnp.array([[-1.0, 1, 1], [1, -1, -1], [2, 0, 0]])
    )
    np.testing.assert_allclose(slopes[:, 0], [2, 0, 0], atol=0.1)
    np.testing.assert_allclose(slopes[:2, 1], [1, -1], atol=0.1)


def test_a_penalty_of_weight_one_halves_a_term_in_any_unit():
    options = SMALL | {"penalty": lambda net, _: net.variance(net.params, ["a", "c"])}
    for unit, anchor in ((1e-3, 0.0), (1e3, 1e-4)):
        options["model.anchor"] = anchor
        net = NeuralANOVA("mixed", options=options).fit(X, unit * Y).differentiable()
        assert net.variance(net.params, ["a", "c"]) / unit**2 == pytest.approx(1 / 9 / 4, rel=0.3)


@pytest.mark.parametrize(
    ("penalty", "message"),
    [
        (lambda net, params: net.variance(params, ["z"]), "Unknown input 'z'"),
        (lambda net, params: net.predict(params, X[:2]), "must return one number"),
        (lambda net, params: jnp.sqrt(0 * net.variance(params, ["a"])), "derivatives are not finite"),
        (lambda params: 0, "The penalty <lambda> failed. TypeError"),
    ],
)
def test_a_faulty_penalty_is_named(penalty, message):
    with pytest.raises(ValueError, match=message):
        NeuralANOVA("mixed", options=SMALL | {"penalty": penalty}).fit(X, Y)


def test_the_product_network_takes_no_penalty_and_is_not_differentiable():
    with pytest.raises(ValueError, match="model=mixed"):
        NeuralANOVA(options={"penalty": forbid}).fit(X, Y)
    with pytest.raises(ValueError, match="Only the paper's network"):
        NeuralANOVA(options={"optimizer": "kernel", "optimizer.max_steps": 2}).fit(
            X[:40], Y[:40]
        ).differentiable()
