"""The settings of `nanova train`: defaults, overrides, and refusals before any training."""

from pathlib import Path

import pytest
import yaml
from helpers import experiment


@pytest.mark.parametrize(
    ("dataset", "expected"),
    [
        *((name, (32, 2, "sigmoid", False)) for name in ("ishigami", "otl", "piston")),
        *((name, (16, 1, "rep", True)) for name in ("airfoil", "ccpp", "concrete")),
    ],
)
def test_the_protocol_gives_each_dataset_the_papers_architecture(dataset, expected):
    settings = experiment(f"dataset={dataset}", "protocol=paper")
    model = settings.model
    assert (model.width, model.hidden_layers, settings.activation, settings.optimizer.l2 > 0) == expected


def test_piston_has_the_papers_number_of_parameters():
    assert experiment("dataset=piston").model.n_parameters(7) == 1345


def test_an_override_wins_over_the_papers_settings():
    settings = experiment(
        "activation=swish",
        "model.width=5",
        "optimizer=adam",
        "optimizer.l2=0",
        "dataset=ccpp",
        "protocol=paper",
    )
    assert settings.activation == "swish"
    assert settings.model.width == 5
    assert settings.optimizer.l2 == 0


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ("dataset=pistn", "Did you mean 'piston'? Choices: airfoil, ccpp, concrete, file, function"),
        ("optimizer=sgd", "Choices: adam, auto, bfgs, kernel, lm, optax, waves"),
        ("optimizer=waves", "trains only model=product"),
        ("model=product optimizer=adam", "optimizer=auto, kernel, lm or waves"),
        ("model=product model.fit_order=0", "model.fit_order=0 is not valid"),
        ("activation=tahn", "Did you mean 'tanh'?"),
        ("model.widht=8", "Did you mean 'model.width'?"),
        ("sede=1", "Did you mean 'seed'?"),
        ("+colour=red", "no setting 'colour'"),
        ("model.width=0", "model.width=0 is not valid"),
        ("model.width=2.5", "valid integer"),
        ("model.width=4000", "Use a smaller model.width"),
        ("n_seeds=0", "n_seeds=0 is not valid"),
        ("seed=-1", "seed=-1 is not valid"),
        ("dataset.noise=nan", "finite"),
        ("dataset.n_samples=3", "greater than or equal to 10"),
        ("model.width=8,16", "nanova train -m"),
        ("-m activation=sigmoid,tahn", "With activation=tahn: Unknown activation"),
        ("piston", "Write key=value"),
        ("output_dir=a(b)", "a(b)"),
        ("dataset=uqtestfun", "dataset.name needs a value"),
        ("dataset=uqtestfun dataset.name=borehole", "Did you mean 'Borehole'?"),
        ("dataset=uqtestfun dataset.name=SobolG", "dataset.dimension="),
        ("dataset=uqtestfun dataset.name=SobolG dataset.dimension=11", "at most 10"),
        ("+dataset.parameters.c=1", "Choices: a, b"),
        ("dataset=airfoil", "airfoil.csv"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(nanova, overrides, message):
    status, out, err = nanova("train", *overrides.split())
    assert status == 2
    assert out == ""
    assert err.count("error:") == 1
    assert message in err
    assert not list(Path().iterdir())


def test_an_output_folder_that_cannot_be_made_is_refused(nanova):
    Path("taken").write_text("mine")
    status, _, err = nanova("train", "output_dir=taken")
    assert status == 2
    assert Path("taken").read_text() == "mine"
    assert "Cannot write to output_dir=taken" in err


def test_a_users_own_config_is_found(nanova):
    Path(mine := "Bob's (new), é", "dataset").mkdir(parents=True)
    Path(mine, "dataset/borehole.yaml").write_text("defaults: [uqtestfun, _self_]\nname: Borehole\n")
    status, out, _ = nanova("train", "dataset=borehole", "--config-dir", mine, "--cfg", "job")
    assert status == 0
    assert yaml.safe_load(out)["dataset"]["name"] == "Borehole"


def test_a_users_config_can_extend_ours_but_not_shadow_it(nanova, recwarn):
    for name, text in {
        "model/wide": "defaults: [mixed, _self_]\nwidth: 64",
        "optimizer/lm": "max_steps: 3",
    }.items():
        Path("mine", name).parent.mkdir(parents=True)
        Path("mine", f"{name}.yaml").write_text(text)
    _, out, _ = nanova("train", "model=wide", "--config-dir", "mine", "--cfg", "job")
    model, optimizer = (yaml.safe_load(out)[group] for group in ("model", "optimizer"))
    assert model["name"] == "mixed"
    assert model["width"] == 64
    assert optimizer["max_steps"] == 80
    assert not recwarn.list
