"""Activations, optimizers and functions of the user's own: in a fit, in a run, and in a saved model."""

import importlib
import json
import pickle
import sys
from contextlib import suppress
from functools import partial
from pathlib import Path
from zipfile import ZipFile

import cloudpickle
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pandas as pd
import pytest
from helpers import TINY, assert_close
from sklearn.base import clone

from nanova import NeuralANOVA, load
from nanova.mixed.activations import make_activation

pytestmark = [
    pytest.mark.usefixtures("blank_figures", "my_module"),
    pytest.mark.filterwarnings("ignore:The network (leaves|found)"),
]

MODULE = """
import jax.numpy as jnp

def bump(z, width=1.0):
    return jnp.exp(-((z / width) ** 2))

def f(x):
    return x[:, 0] + 2 * x[:, 1]

def column_sums(x):
    return x.sum(axis=0)

def nothing(net, params):
    return 0.0
"""


def halved(z, inner):
    return inner(z) / 2


X = np.random.default_rng(0).random((200, 2))
Y = X[:, 0] + X.prod(axis=1)
SMALL = {"model.width": [6, 4], "optimizer.max_steps": 20}
ADAM = ("+optimizer.transform._target_=optax.adam", "+optimizer.transform.learning_rate=0.01")
FUNCTION = ("dataset=function", 'dataset.distributions=["a=uniform(0, 1)", "b=normal(0, 1)"]')


@pytest.fixture
def my_module():
    Path("my_module.py").write_text(MODULE)
    importlib.invalidate_caches()
    yield
    sys.modules.pop("my_module", None)


def fit(**options):
    return NeuralANOVA("mixed", options=SMALL | options).fit(X, Y)


@pytest.mark.parametrize(
    "activation",
    [
        "tanh",
        jax.nn.gelu,
        "my_module.bump",
        {"_target_": "my_module.bump", "_partial_": True, "width": 2.0},
        partial(jax.nn.gelu, approximate=False),
        partial(halved, inner=jax.nn.gelu),
    ],
)
def test_any_smooth_activation_fits_and_comes_back_from_a_file_and_a_pickle(activation):
    fitted = fit(activation=activation)
    assert fitted.r2_ > 0.99
    assert fitted.sobol().share["x1:x2"] == pytest.approx(1 / 31, abs=0.01)
    assert [layer.bias.size for layer in fitted.differentiable().params] == [6, 4, 1]
    fitted.save("model.nanova")
    own = [activation] if isinstance(activation, partial) else ["my_module.bump"]
    for again in (load("model.nanova", trusted=own), pickle.loads(pickle.dumps(fitted))):
        np.testing.assert_array_equal(again.predict(X), fitted.predict(X))


def test_a_file_imports_no_name_that_is_not_trusted(nanova, monkeypatch):
    fit(activation="my_module.bump", penalty="my_module.nothing").save("model.nanova")
    pd.DataFrame(X, columns=["x1", "x2"]).to_csv("rows.csv", index=False)
    del sys.modules["my_module"]

    with pytest.raises(ValueError, match=r"needs the code 'my_module\.bump'"):
        load("model.nanova", trusted=["my_module.other"])
    status, _, err = nanova("predict", "model.nanova", "rows.csv")
    assert status == 2
    assert "--trust NAME" in err
    assert "my_module" not in sys.modules

    assert nanova("predict", "model.nanova", "rows.csv", "--trust", "my_module.bump")[0] == 0
    monkeypatch.setenv("NANOVA_TRUSTED", "other.name,my_module.bump")
    with pytest.raises(ValueError, match=r"<my_module\.nothing> stands for an object that was not saved"):
        clone(load("model.nanova")).fit(X, Y)


@pytest.mark.parametrize("where", ["activation", "optimizer"])
def test_an_edited_file_cannot_turn_other_settings_or_a_trusted_call_into_an_import(where):
    fit(activation="my_module.bump").save("model.nanova")
    Path("marker.py").write_text("open('imported', 'w').close()")
    with ZipFile("model.nanova") as old, ZipFile("edited.nanova", "w") as new:
        document = json.loads(old.read("nanova.json"))
        if where == "optimizer":
            document["settings"]["optimizer"]["_target_"] = "marker.f"
        else:
            call = {"_target_": {"_target_": "builtins.str", "_args_": ["marker.f"]}}
            document["components"][0]["network"]["activation"]["function"]["code"] = json.dumps(call)
        for name in old.namelist():
            new.writestr(name, json.dumps(document) if name == "nanova.json" else old.read(name))
    with suppress(ValueError):
        load("edited.nanova", trusted=["my_module.bump", "builtins.str"]).fit(X, Y)
    assert not Path("imported").exists()


def test_a_model_is_refused_if_its_activation_has_changed():
    fit(activation="my_module.bump").save("model.nanova")
    sys.modules["my_module"].bump = jnp.cos
    with pytest.raises(ValueError, match="has been changed since"):
        load("model.nanova", trusted=["my_module.bump"])


def test_a_lambda_fits_several_targets_and_pickles_but_has_no_name_for_a_file():
    options = SMALL | {"activation": lambda z: jnp.tanh(2 * z)}
    fitted = NeuralANOVA("mixed", options=options).fit(X, np.c_[Y, -Y])
    assert_close(cloudpickle.loads(cloudpickle.dumps(fitted)).predict(X), np.c_[Y, -Y], 0.02)
    with pytest.raises(ValueError, match="has no name"):
        fitted.save("model.nanova")


@pytest.mark.parametrize(
    ("activation", "message"),
    [
        ("tahn", "Did you mean 'tanh'"),
        ("my_module.lump", "Importing my_module.lump failed"),
        (np.tanh, "must be written with jax.numpy"),
        (jax.nn.softmax, "entry by entry"),
        (3, "it should be a name"),
    ],
)
def test_a_faulty_activation_is_named(activation, message):
    with pytest.raises(ValueError, match=message):
        fit(activation=activation)


def test_a_kink_is_found_at_the_order_that_it_spoils():
    assert make_activation(jax.nn.elu, 1).is_smooth(2)
    assert not make_activation(jax.nn.elu, 1).is_smooth(3)
    assert make_activation("gelu", 1).is_smooth(6)


@pytest.mark.parametrize(
    "options",
    [
        {"optimizer": optax.chain(optax.clip(1.0), optax.adamw(optax.linear_schedule(0.03, 0, 600)))},
        {"optimizer": {"_target_": "optax.lamb", "learning_rate": 0.01}},
        {"optimizer": "optax", "optimizer.transform": "nadam", "optimizer.learning_rate": 0.03},
        {"optimizer": "adam", "optimizer.learning_rate": optax.exponential_decay(0.03, 200, 0.5)},
        {"optimizer": optax.lbfgs()},
    ],
)
def test_any_optax_optimizer_and_schedule_trains(options):
    assert fit(**options, **{"optimizer.max_steps": 600}).r2_ > 0.97


def test_own_parts_go_through_a_sweep(nanova):
    status, _, err = nanova(
        *("train", "-m", *FUNCTION, "dataset.function=my_module.f", "activation=tanh,my_module.bump"),
        *(
            "optimizer=optax",
            "+optimizer.transform._target_=optax.adamw",
            "+optimizer.transform.learning_rate=0.02",
        ),
        *(
            "model.width=[8,4]",
            "dataset.n_samples=500",
            "optimizer.max_steps=1500",
            "dataset.n_reference=20000",
        ),
        "output_dir=sweep",
    )
    assert status == 0, err
    for job in "01":
        assert pd.read_csv(f"sweep/{job}/inputs.csv").total[0] == pytest.approx(1 / 49, abs=0.01)
        assert 0 < pd.read_csv(f"sweep/{job}/runs.csv").index_error_total[0] < 0.03


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ((*FUNCTION, "dataset.function=my_module.column_sums"), "a number for each of its 300 rows"),
        ((*FUNCTION, "dataset.function=my_module.nothing"), "TypeError"),
        (("dataset=function", "dataset.function=my_module.f"), "dataset.distributions needs a value"),
        (("optimizer=optax",), "optimizer.transform=adamw"),
        (("optimizer=optax", "optimizer.transform=adamz"), "adamz"),
        (("penalty=nothing",), "names no module"),
        (("+activation._target_=my_module.bump",), "without _partial_=true"),
        (("optimizer=adamw",), "optimizer=optax optimizer.transform=NAME"),
        (("optimizer=optax", *ADAM, "optimizer.learning_rate=0.1"), "would have no effect"),
    ],
)
def test_faulty_parts_stop_a_run_before_it_starts(nanova, overrides, message):
    status, _, err = nanova("train", *TINY, *overrides, "output_dir=run")
    assert status == 2
    assert message in err
    assert not Path("run").exists()
