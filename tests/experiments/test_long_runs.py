"""Runs that are killed and resumed, sweeps that are repeated, and the device that they run on."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import TINY, assert_close, experiment, in_new_process, random_network

from nanova.data.rows import Rows
from nanova.experiments import launch
from nanova.mixed import blocks, checkpoints, objective
from nanova.mixed.objective import Objective, flatten
from nanova.runs.tracking import MlflowClient, TrackedRun

pytestmark = pytest.mark.usefixtures("blank_figures")

RUN = ("train", "model.width=5", "dataset.n_samples=1500", "decompose=false")
NOISY_SGD = ("+optimizer.transform._target_=optax.noisy_sgd", "+optimizer.transform.learning_rate=0.01")


@pytest.fixture
def interrupt_at(monkeypatch):
    """Returns the steps that are taken from then on. Every step is saved and uploaded."""
    monkeypatch.setattr(checkpoints, "_SECONDS_BETWEEN_SAVES", 0)
    monkeypatch.setattr("nanova.runs.tracking._SECONDS_BETWEEN_UPLOADS", 0)
    save = checkpoints.Checkpoints.save

    def arm(n_saves):
        steps = []

        def save_and_interrupt(self, path, progress):
            save(self, path, progress)
            steps.append(progress.latest.step)
            if len(steps) == n_saves:
                raise KeyboardInterrupt

        monkeypatch.setattr(checkpoints.Checkpoints, "save", save_and_interrupt)
        return steps

    return arm


@pytest.mark.parametrize(
    ("overrides", "n_saves"),
    [
        (("optimizer.max_steps=12", "optimizer.first_rows=30"), 7),
        (("optimizer=bfgs", "optimizer.max_steps=60"), 3),
        (("optimizer=adam", "optimizer.max_steps=500"), 2),
        (("optimizer=optax", *NOISY_SGD, "+optimizer.transform.key=0", "optimizer.max_steps=300"), 2),
        (("activation=sin", "model.hidden_layers=1", "model.n_starts=2", "optimizer.max_steps=4"), 10),
        (("n_seeds=2", "optimizer.max_steps=4"), 6),
    ],
)
def test_a_resumed_run_ends_as_if_it_had_not_been_stopped(nanova, interrupt_at, overrides, n_saves):
    whole = interrupt_at(None)
    nanova(*RUN, *overrides, "output_dir=whole")
    interrupt_at(n_saves)
    assert nanova(*RUN, *overrides, "output_dir=run")[0] == 130
    rest = interrupt_at(None)
    assert nanova(*RUN, *overrides, "output_dir=run", "resume=true")[0] == 0

    assert rest == whole[n_saves:]
    for name in ("model.nanova", "rmse.csv"):
        assert Path("run", name).read_bytes() == Path("whole", name).read_bytes()
    assert not Path("run/checkpoints").exists()


def test_other_settings_do_not_resume_and_a_finished_run_is_not_repeated(nanova, interrupt_at):
    command = (*RUN, "optimizer.max_steps=4", "output_dir=run", "resume=true")
    interrupt_at(2)
    nanova(*command)
    status, _, err = nanova(*command, "activation=tanh")
    assert status == 2
    assert "checkpoints of a run with other settings" in err

    steps = interrupt_at(None)
    nanova(*command)
    status, out, _ = nanova(*command)
    assert steps == [3, 4]
    assert status == 0
    assert "It had finished already" in out


def test_the_curve_reaches_mlflow_before_the_training_ends(nanova, interrupt_at, shared_store):
    interrupt_at(3)
    nanova(*RUN, "tracking.experiment=live")
    client = MlflowClient(shared_store)
    (run,) = client.search_runs([client.get_experiment_by_name("live").experiment_id])
    assert [point.step for point in client.get_metric_history(run.info.run_id, "curve/train_rmse")] == [
        0,
        1,
        2,
        3,
    ]


def test_a_sweep_repeats_only_the_jobs_whose_settings_or_table_have_changed(
    nanova, made_up_table, monkeypatch
):
    names = []
    run_experiment = launch.run_experiment
    monkeypatch.setattr(
        launch, "run_experiment", lambda *a, **k: names.append(a[2]) or run_experiment(*a, **k)
    )

    def jobs_of(*overrides):
        names.clear()
        table = ("dataset=file", "dataset.path=t.csv", "dataset.target=PE", "decompose=false")
        assert nanova("train", "-m", *table, *TINY, "output_dir=sweep", *overrides)[0] == 0
        return names

    made_up_table("ccpp", 300).to_csv("t.csv", index=False)
    assert jobs_of("seed=0,1") == ["mixed on t.csv: seed=0", "mixed on t.csv: seed=1"]
    assert jobs_of("seed=0,1,2") == ["mixed on t.csv: seed=2"]
    assert pd.read_csv("sweep/sweep.csv").test_rmse.count() == 3
    assert Path("sweep/sweep.png").read_bytes().startswith(b"\x89PNG")
    assert len(jobs_of("seed=0,1", "resume=false")) == 2
    made_up_table("ccpp", 301).to_csv("t.csv", index=False)
    assert len(jobs_of("seed=0,1")) == 2


def test_compilation_is_not_in_a_jobs_time():
    """The clock is a fake, which compilation alone moves."""
    program = """
import time, jax, numpy, nanova.mixed.blocks
from nanova.base.stopwatch import Stopwatch
now = [0.0]
time.time = lambda: now[0]
def slow_to_trace(x):
    now[0] += 100
    return x
stopwatch = Stopwatch()
jax.jit(slow_to_trace)(numpy.ones(1))
now[0] += 1
print(stopwatch.seconds)
"""
    assert float(in_new_process(program)) == 1


def test_slurm_jobs_leave_a_sqlite_store_to_the_launching_process(nanova, monkeypatch, shared_store):
    monkeypatch.setattr(launch, "_is_remote", lambda _: True)
    monkeypatch.setattr(
        TrackedRun, "log_point", lambda run, _: None if run.tracker.failed else pytest.fail("live")
    )
    nanova("train", "-m", *TINY, "n_seeds=2", "output_dir=sweep", "tracking.experiment=slurm")
    client = MlflowClient(shared_store)
    runs = client.search_runs([client.get_experiment_by_name("slurm").experiment_id])
    by_seed = {run.data.tags["seed"]: run for run in runs}
    assert by_seed.keys() == {"0", "1", "0 to 1"}
    assert by_seed["0 to 1"].data.metrics["test_rmse"] == pytest.approx(
        pd.read_csv("sweep/sweep.csv").test_rmse[0]
    )
    assert len(client.get_metric_history(by_seed["1"].info.run_id, "curve/train_rmse")) == 5
    assert "model" in {item.path for item in client.list_artifacts(by_seed["1"].info.run_id)}


def test_a_store_follows_its_renamed_folder_and_outlives_a_deleted_experiment(nanova, monkeypatch):
    def train(folder):
        uri = f"sqlite:///{Path(folder).absolute()}/mlflow.db"
        assert "tracking" not in nanova("train", *TINY, "decompose=false", f"tracking.uri='{uri}'")[2]
        client = MlflowClient(uri)
        return client, client.search_runs([client.get_experiment_by_name("mine").experiment_id])

    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", "mine")
    train("old")
    shutil.move("old", "new")
    client, runs = train("new")
    assert not Path("old").exists()
    assert [bool(client.list_artifacts(run.info.run_id)) for run in runs] == [True, True]
    client.delete_experiment(runs[0].info.experiment_id)
    assert len(train("new")[1]) == 1


def test_text_that_looks_like_a_number_stays_text():
    table = (
        "dataset=file",
        "dataset.path=007",
        "dataset.target=1.10",
        "dataset.inputs=[1e3, '2,5',a_1,true]",
    )
    settings = experiment(*table, "output_dir=2024_01", "dataset.n_samples=20", "dataset.weight=null")
    assert settings.dataset.target == "1.10"
    assert settings.dataset.inputs == ["1e3", "2,5", "a_1", "true"]
    assert settings.dataset.weight is None
    assert settings.output_dir == "2024_01"


@pytest.mark.parametrize("depth", [1, 3])
def test_a_gpu_gets_all_the_rows_at_once_and_gives_the_same_numbers(monkeypatch, depth):
    """The CPU stands in for it, with the same arrangement of the work."""
    network, x = random_network(3, depth), np.random.default_rng(0).random((1700, 3))
    problem = Objective(network, Rows.from_arrays(x, x.sum(axis=1)))

    def results():
        linear = problem.linearise(flatten(network))
        gradient = problem.value_and_gradient(flatten(network))[1]
        return network.predict(x), network.integral(x, (1,)), gradient, linear.jacobian, np.triu(linear.gram)

    expected = results()
    for module in (blocks, objective):
        monkeypatch.setattr(module, "on_gpu", lambda: True)
    assert blocks.map_blocks(len, x) == [2000]
    for on_gpu, on_cpu in zip(results(), expected, strict=True):
        assert_close(on_gpu, on_cpu, 1e-5)


def test_an_absent_gpu_is_refused_and_no_process_preallocates(nanova):
    if blocks.on_gpu():
        pytest.skip("There is one.")
    status, _, err = nanova("train", *TINY, "device=gpu")
    assert status == 2
    assert "device=gpu, but JAX finds none" in err
    program = "import os, nanova.experiments.launch; print(os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'])"
    assert (
        in_new_process("import os; del os.environ['XLA_PYTHON_CLIENT_PREALLOCATE'];" + program) == "false\n"
    )
