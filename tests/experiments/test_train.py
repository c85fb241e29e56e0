"""`nanova train`, from the command to the run folder."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import yaml
from helpers import TINY


def test_a_run_finds_ishigamis_indices_and_effects(nanova):
    status, out, _ = nanova(
        "train", "model.width=16", "dataset.n_samples=2000", "optimizer.max_steps=60", "output_dir=run"
    )
    errors, terms, inputs, missing = (
        pd.read_csv(f"run/{name}.csv") for name in ("rmse", "terms", "inputs", "missing")
    )

    assert status == 0
    assert list(errors)[:4] == ["seed", "split", "max_order", "rmse"]
    assert list(terms)[:5] == ["term", "order", "share", "low", "high"]
    assert list(inputs)[:6] == ["input", "first", "total", "shapley", "first_low", "first_high"]
    test = errors[errors.split == "test"].set_index("max_order").rmse
    assert test["2"] < 5e-3 < test["1"]
    assert test["3"] == pytest.approx(test["all"])
    assert list(terms.term[:3]) == ["X2", "X1", "X1:X3"]
    assert terms.term.iloc[-1] == "rest"
    np.testing.assert_allclose(terms.share, [0.442411, 0.313905, 0.243684, 0, 0, 0, 0, 0], atol=2e-3)
    np.testing.assert_allclose(inputs["first"], [0.313905, 0.442411, 0], atol=2e-3)
    np.testing.assert_allclose(inputs["total"], [0.557589, 0.442411, 0.243684], atol=2e-3)
    np.testing.assert_allclose(missing.rmse[:6], [0.102, 0.091, 0.067, 0.136, 0.102, 0.113], rtol=0.15)
    assert f"{inputs['first'][0]:.6f}" in out
    assert "superposition dimension 2, truncation dimension 3" in out

    effect = pd.read_csv("run/figures/main_effects.csv").query("input == 'X2'")
    np.testing.assert_allclose(effect.effect, 7 * np.sin(effect.value) ** 2 - 3.5, atol=0.1)
    pair = pd.read_csv("run/figures/pairs.csv").query("term == 'X1:X3'")
    np.testing.assert_allclose(pair.effect, 0.1 * np.sin(pair.x) * (pair.y**4 - np.pi**4 / 5), atol=0.5)
    for name in ("main_effects", "pairs", "indices", "learning_curve"):
        assert Path(f"run/figures/{name}.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("blank_figures")
def test_a_seed_gives_the_same_numbers_alone_or_among_others(nanova):
    nanova("train", *TINY, "seed=3", "n_seeds=2", "output_dir=both")
    nanova("train", *TINY, "seed=4", "output_dir=alone")
    for name in ("rmse.csv", "terms.csv", "figures/main_effects.csv"):
        assert Path("alone", name).read_bytes() == Path("both/seeds/4", name).read_bytes()
    each = [pd.read_csv(f"both/seeds/{seed}/inputs.csv").total for seed in (3, 4)]
    both = pd.read_csv("both/inputs.csv")
    np.testing.assert_allclose(both.total, (each[0] + each[1]) / 2)
    np.testing.assert_allclose(both.total_se, abs(each[0] - each[1]) / 2)
    assert both.total_se.min() > 0


@pytest.mark.usefixtures("blank_figures")
def test_max_order_moves_higher_terms_to_rest(nanova):
    nanova("train", *TINY, "max_order=1", "output_dir=run")
    nanova("train", *TINY, "output_dir=whole")
    terms, whole = (pd.read_csv(f"{name}/terms.csv", index_col="term") for name in ("run", "whole"))
    assert sorted(terms.index) == ["X1", "X2", "X3", "rest"]
    assert terms.share["rest"] == pytest.approx(whole.share[whole.order > 1].sum())


def test_a_table_is_reported_in_its_own_names_and_units(nanova, made_up_table):
    Path("cache").mkdir()
    made_up_table("ccpp", 400).to_csv("cache/ccpp.csv", index=False)
    status, out, _ = nanova(
        "train", "dataset=ccpp", "model.n_starts=1", "optimizer.max_steps=30", "output_dir=run"
    )
    effect = pd.read_csv("run/figures/main_effects.csv").query("label == 'AP [mbar]'")
    assert status == 0
    assert "uniform over their training ranges" in out
    np.testing.assert_allclose(effect.effect, effect.value - 2, atol=0.1)


def test_relu_runs_and_explains_why_it_has_no_indices(nanova):
    status, _, err = nanova("train", *TINY, "activation=relu", "output_dir=run")
    assert status == 0
    assert "zero almost everywhere" in err
    assert pd.read_csv("run/rmse.csv").rmse.min() > 0.1
    assert not Path("run/terms.csv").exists()


@pytest.mark.usefixtures("blank_figures")
def test_a_diverged_run_is_listed_and_leaves_no_earlier_result_in_its_place(nanova):
    nanova("train", *TINY, "output_dir=run")
    Path("run/notes.txt").write_text("mine")
    status, out, err = nanova(
        "train", *TINY, "optimizer=adam", "optimizer.learning_rate=1e6", "output_dir=run"
    )
    errors = pd.read_csv("run/rmse.csv")
    assert status == 1
    assert "diverged" in out
    assert "optimizer.learning_rate" in err
    assert set(errors.status) == {"diverged"}
    assert errors.rmse.isna().all()
    assert {path.name for path in Path("run").glob("*.*")} == {
        "config.yaml",
        "report.html",
        "rmse.csv",
        "runs.csv",
        "notes.txt",
    }


@pytest.mark.usefixtures("blank_figures")
def test_a_sweep_ends_with_one_table_of_its_jobs(nanova):
    status, out, _ = nanova("train", "activation=sigmoid,swish", "-m", *TINY, "seed=0,1", "decompose=false")
    (root,) = Path("outputs").glob("*/*/")
    table = pd.read_csv(root / "sweep.csv")
    assert status == 0
    assert [path.name for path in Path().iterdir()] == ["outputs"]
    assert [line.split()[:3] for line in out.splitlines()[2:]] == [
        ["0", "sigmoid", "0"], ["1", "sigmoid", "1"], ["2", "swish", "0"], ["3", "swish", "1"]
    ]  # fmt: skip
    for job in table.itertuples():
        assert yaml.safe_load(Path(job.folder, "config.yaml").read_bytes())["activation"] == job.activation
        assert pd.read_csv(Path(job.folder, "rmse.csv")).rmse[2] == pytest.approx(job.test_rmse)


@pytest.mark.usefixtures("blank_figures")
def test_a_sweep_keeps_a_diverged_job_and_goes_on(nanova):
    rates = "optimizer.learning_rate=1e6,1e-3"
    status, out, _ = nanova("train", "-m", *TINY, "optimizer=adam", rates, "decompose=false", "output_dir=s")
    assert status == 1
    assert [line.split()[-1] for line in out.splitlines()[2:]] == ["diverged", "ok"]


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize("model", ["mixed", "mlp", "nam"])
def test_train_takes_a_file_and_saves_a_model_of_any_kind(model, nanova, made_up_table):
    table = made_up_table("ccpp", 300).assign(fixed=0.3)
    table.to_csv("runs.csv", index=False)
    source = ("dataset=file", "dataset.path=runs.csv", "dataset.target=PE")
    assert nanova("train", *source, *TINY, f"model={model}", "model.n_starts=1", "output_dir=run")[0] == 0
    assert nanova("predict", "run", "runs.csv", "--out", "out.csv")[0] == 0
    by_split = pd.read_csv("run/rmse.csv").query("max_order == 'all'").rmse
    overall = np.sqrt(np.mean((pd.read_csv("out.csv").prediction - table.PE) ** 2)) / np.ptp(table.PE)
    assert overall == pytest.approx(np.sqrt(by_split**2 @ [0.6, 0.2, 0.2]), rel=0.15)
