"""The paper's network on tables: sums of sines, the inputs' own distributions, penalties and teachers."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, ByQuadrature, assert_close, experiment

from nanova import NeuralANOVA, load
from nanova.anova.sine_waves import to_product
from nanova.base.protocols import subsets
from nanova.data.marginals import Range, UniformMarginal
from nanova.mixed.layers import Dense
from nanova.mixed.sine import InputRules, SineNetwork

pytestmark = [
    pytest.mark.usefixtures("blank_figures"),
    pytest.mark.filterwarnings("ignore:The network leaves"),
]

QUICK = {"model.width": 10, "model.n_starts": 2, "optimizer.max_steps": 25}


def random_sines(seed):
    rng = np.random.default_rng(seed)
    layers = Dense.random(rng, 3, 5, gain=30), Dense.random(rng, 5, 1, gain=1)
    return SineNetwork(layers, InputRules.from_marginals([UniformMarginal(Range(0, 1), Range(0, 1))] * 3))


@pytest.mark.usefixtures("float64")
def test_the_closed_forms_of_a_sum_of_sines_equal_quadrature():
    network, x = random_sines(0), np.random.default_rng(0).random((3, 3))
    oracle = ByQuadrature(network.predict, 3, 30)
    for subset in subsets(3):
        assert_close(to_product(network).integral(x, subset), oracle.integral(x, subset), 1e-9)
        assert_close(network.traced_integral(x[:, subset], subset), oracle.integral(x, subset), 1e-9)


def test_the_mean_of_sums_of_sines_is_one_too():
    networks, x = [random_sines(seed) for seed in range(3)], np.random.default_rng(0).random((9, 3))
    assert_close(
        SineNetwork.mean(networks).predict(x), np.mean([each.predict(x) for each in networks], axis=0)
    )


def test_sines_take_many_inputs_and_other_activations_say_so():
    x = np.random.default_rng(0).uniform(-1, 1, (900, 24))
    y = x[:, 0] + 3**0.5 * x[:, 5] * x[:, 20]
    fit = NeuralANOVA("mixed", options=QUICK | {"activation": "sin", "model.hidden_layers": 1}).fit(x, y)
    assert fit.sobol().share[["x1", "x6:x21"]].tolist() == pytest.approx([0.5, 0.5], abs=0.02)
    fit.save("model.nanova")
    np.testing.assert_array_equal(load("model.nanova").predict(x), fit.predict(x))
    with pytest.raises(ValueError, match=r"at most 10.*activation=sin"):
        NeuralANOVA("mixed", options={"activation": "tanh"}).fit(x, y)


def skewed_table(n_rows=600):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"skewed": rng.lognormal(0, 1, n_rows), "switch": (rng.random(n_rows) < 0.2) * 1.0})
    X["twin"] = X.skewed * rng.lognormal(0, 0.3, n_rows)
    return X, np.log(X.skewed) + 2 * X.switch + rng.normal(0, 0.05, n_rows)


def test_a_tables_terms_refer_to_its_own_distributions():
    X, y = skewed_table()
    fit = NeuralANOVA("mixed", options=QUICK).fit(X, y)
    variances = np.array([np.log(X.skewed).var(), 4 * X.switch.var(), 0])
    assert fit.sensitivity().total.tolist() == pytest.approx(variances / variances.sum(), abs=0.03)
    assert fit.score(X, y) > 0.99
    with pytest.raises(ValueError, match="Only model=product has conditional means"):
        fit.predict(X, missing="conditional")


def test_another_activation_warns_of_a_value_that_many_rows_share():
    options = QUICK | {"activation": "sigmoid", "optimizer.l2": 0.0, "model.anchor": 0.1, "model.n_starts": 1}
    with pytest.warns(UserWarning, match="Many rows share one value of 'switch'"):
        NeuralANOVA("mixed", options=options).fit(*skewed_table())


def test_terms_that_are_worse_than_a_constant_are_warned_of():
    rng = np.random.default_rng(0)
    x = rng.lognormal(0, 1, (400, 1)) * rng.lognormal(0, 0.1, (400, 3))
    y = np.log(x[:, 0]) + rng.normal(0, 0.05, 400)
    unpenalised = {"model.measure": "box", "model.anchor": 0.0, "optimizer.l2": 0.0, "activation": "rep"}
    with pytest.warns(UserWarning, match="at order 1.* worse than a constant"):
        NeuralANOVA("mixed", options=QUICK | unpenalised | {"model.hidden_layers": 1}).fit(x, y)


def test_defaults_follow_the_data_and_not_the_name_of_its_config(nanova, made_up_table):
    table = made_up_table("ccpp", 200) ** 3
    Path("cache").mkdir()
    table.to_csv("cache/ccpp.csv", index=False)
    small = ("model.width=4", "model.n_starts=1", "optimizer.max_steps=5", "decompose=false")
    _, _, err = nanova("train", "dataset=ccpp", *small, "output_dir=named")
    nanova(
        "train", "dataset=file", "dataset.path=cache/ccpp.csv", "dataset.target=PE", *small, "output_dir=file"
    )
    assert "has 200 rows, so it is not the published table" in err
    assert Path("named/rmse.csv").read_bytes() == Path("file/rmse.csv").read_bytes()
    assert {"chose_l2", "chose_anchor"} <= set(pd.read_csv("file/runs.csv"))


def test_the_reproduction_keeps_the_papers_network():
    settings = experiment("experiment=accuracy", "dataset=concrete")
    assert settings.activation == "rep"
    assert settings.model.widths == (16,)
    assert settings.model.measure == "box"
    assert settings.optimizer.max_steps == 100


def test_a_teacher_improves_a_fit_to_few_rows(nanova):
    def error(folder, *overrides):
        status, _, err = nanova(
            "train",
            "model.width=12",
            "optimizer.max_steps=50",
            "decompose=false",
            *overrides,
            f"output_dir={folder}",
        )
        assert status == 0
        assert "held-out rows, so" not in err
        return pd.read_csv(f"{folder}/runs.csv").rmse_in_units[0]

    error("teacher", "seed=1", "dataset.n_samples=2000")
    assert (
        error("taught", "dataset.n_samples=60", "teacher=teacher")
        < error("alone", "dataset.n_samples=60") / 5
    )


def test_a_teacher_that_has_seen_the_test_rows_is_named_and_a_foreign_one_refused(nanova, made_up_table):
    made_up_table("ccpp", 300).to_csv("table.csv", index=False)
    command = (
        "train",
        "dataset=file",
        "dataset.path=table.csv",
        "dataset.target=PE",
        *TINY,
        "decompose=false",
    )
    nanova(*command, "n_seeds=2", "output_dir=teacher")
    leak = "may have been fitted to this run's held-out rows"
    assert leak not in nanova(*command, "seed=1", "teacher=teacher")[2]
    assert leak in nanova(*command, "seed=2", "teacher=teacher")[2]
    status, _, err = nanova("train", *TINY, "teacher=teacher")
    assert status == 2
    assert "It must predict Ishigami output" in err
