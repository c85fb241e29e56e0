"""An exact line carries on beyond the rows with a tight interval, and nothing else does."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.special import expit

from nanova import NeuralANOVA, NeuralANOVAClassifier, design, load

pytestmark = pytest.mark.filterwarnings("ignore:Outside the training range", "ignore:30 rows are few")

BEYOND = pd.DataFrame({"a": [-0.7, 1.3, 1.7], "b": [0.2, 0.5, 0.9]})
NORMAL = dict.fromkeys("abc", stats.norm(10, 2))


def rows(n_rows=60):
    return pd.DataFrame(np.random.default_rng(0).random((n_rows, 2)), columns=["a", "b"])


def line(x):
    return 2 * x.a + x.b


def verdict(fit, **more):
    return fit.check([{"input": "a", "trend": "increasing", **more}]).verdict[0]


@pytest.fixture(scope="module")
def straight():
    return NeuralANOVA().fit(rows(), line(rows()))


@pytest.mark.parametrize("function", [line, lambda x: x.a * x.b, lambda x: x.a * np.exp(x.b)])
def test_an_exact_line_carries_on_with_a_tight_interval(function):
    NeuralANOVA(options={"optimizer": "lm"}).fit(rows(), function(rows())).save("model.nanova")
    fit = load("model.nanova")
    low, high = fit.predict_interval(BEYOND)
    np.testing.assert_allclose(fit.predict(rows()), function(rows()), atol=1e-8)
    assert function(BEYOND).between(low, high).all()
    assert (high - low).max() < 1e-4


def test_the_interval_widens_where_the_line_levels_off(straight):
    far = pd.DataFrame({"a": [-50, -1.2, 2.05, 2.5, 2.9, 3.5, 50], "b": 0.5})
    assert (np.abs(straight.predict(far) - line(far)) > 0.05).all()
    assert line(far).between(*straight.predict_interval(far)).all()


@pytest.mark.parametrize(
    "change",
    [
        lambda x: 0.3 * x.a**2,
        lambda x: -3 * (x.a - 0.93).clip(0),
        lambda x: -0.2 * np.logaddexp(0, 10 * (x.a - 1.3)),
        lambda x: 4 * (x.a - 0.5) ** 2 * (x.b - 0.5),  # The main effect is a line.
        lambda x: np.random.default_rng(1).normal(0, 0.03, len(x)),
    ],
    ids=["curved", "kinked", "bends beyond the rows", "curved interaction", "noisy"],
)
def test_any_other_effect_keeps_a_wide_interval(change):
    fit = NeuralANOVA().fit(rows(), line(rows()) + change(rows()))
    low, high = fit.predict_interval(BEYOND)
    assert (line(BEYOND) + change(BEYOND)).between(low, high).all()
    assert (high - low)[-1] > 5


@pytest.mark.parametrize("jitter", [0, 1e-9])
def test_three_levels_do_not_show_that_an_effect_is_a_line(jitter):
    x = rows().assign(a=np.arange(60) % 3 - 1 + jitter * rows().a)
    fit = NeuralANOVA(options={"optimizer": "kernel"}).fit(x, x.a**3 + x.b)
    low, high = fit.predict_interval(pd.DataFrame({"a": [2.0], "b": [0.5]}))
    assert high - low > 4


def test_a_classifier_is_never_taken_for_exact():
    x = rows(400)
    labels = np.random.default_rng(1).random(400) < expit(8 * x.a - 4)
    model = NeuralANOVAClassifier(options={"optimizer": "lm"}).fit(x, labels)._model
    beyond = BEYOND.to_numpy()
    of_any_effect = model.assessment.losses[0] ** 2 * model.space.extrapolation_factors(beyond)[0]
    np.testing.assert_allclose(model.extrapolation_variances(beyond)[0], of_any_effect)


def test_a_line_keeps_its_mean_and_indices_where_a_long_tail_is_carried_on():
    distributions = {"a": stats.gumbel_r(), "b": stats.uniform(1, 1)}
    x = design(distributions, 200)
    fit = NeuralANOVA(distributions=distributions, options={"optimizer": "lm"}).fit(x, x.a * x.b + x.a)
    np.testing.assert_allclose(fit.predict(x), x.a * x.b + x.a, atol=1e-9)
    assert fit._model.component.network.means.mean() == pytest.approx(
        fit._model.target.transform.to_scaled(2.5 * np.euler_gamma), abs=1e-6
    )


def test_a_linear_simulator_gives_a_rare_event_a_tight_interval():
    x = design(NORMAL, 30)
    fit = NeuralANOVA(distributions=NORMAL).fit(x, x.a + 2 * x.b - x.c)
    _, low, high = fit.probability(above=stats.norm(20, 24**0.5).isf(1e-4))
    assert 5e-5 < low < 1e-4 < high < 2e-4
    assert verdict(fit) == "pass"


def test_a_curved_trend_passes_although_the_tails_pass_the_runs():
    x = design(NORMAL, 30)
    fit = NeuralANOVA(distributions=NORMAL).fit(x, x.a**2 + x.b - x.c)
    result = fit.check([{"input": "a", "trend": "increasing"}])
    assert result.verdict[0] == "pass"
    assert "far tails the model guesses" in result.detail[0]
    assert verdict(fit, between=[10, 18]) == "undecided"


def test_a_trend_that_turns_in_a_tail_does_not_pass():
    x = design(NORMAL, 30)
    assert verdict(NeuralANOVA(distributions=NORMAL).fit(x, x.b - (x.a - 15) ** 2)) != "pass"


def test_the_trend_of_a_line_passes_as_far_as_it_is_carried(straight):
    assert verdict(straight, between=[-0.5, 1.8]) == "pass"
    assert verdict(straight, between=[0, 3]) == "undecided"
