"""`nanova reproduce`: the paper's protocol, its tables and its figures."""

import shutil
from collections import Counter
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import SMALL, ByQuadrature

from nanova.anova.quadrature import compute_integrals
from nanova.experiments import run
from nanova.experiments.compose import Composer
from nanova.experiments.launch import JobResult
from nanova.experiments.paper import figures, tables
from nanova.experiments.paper.jobs import PaperResults, plan_jobs
from nanova.experiments.paper.reproduce import PARTS
from nanova.runs.tracking import MlflowClient

pytestmark = pytest.mark.slow


def planned(studies, *overrides):
    with Composer.open() as composer:
        return plan_jobs(composer, studies, overrides)


def test_the_plan_follows_the_papers_protocol():
    jobs = planned(PARTS["paper"].studies, "optimizer=bfgs")
    assert Counter(job.study for job in jobs) == {
        "indices": 10,
        "accuracy": 120,
        "additive": 60,
        "optimizers": 9,
        "product": 70,
    }
    assert len({job.experiment.folder for job in jobs}) == len(jobs)
    assert {(job.study, job.experiment.optimizer.name) for job in jobs} == {
        *(("optimizers", name) for name in ("adam", "bfgs", "lm")),
        *(("indices", "bfgs"), ("accuracy", "bfgs"), ("additive", "adam"), ("product", "auto")),
    }
    jobs = [job for job in jobs if job.study != "product"]
    assert {job.experiment.optimizer.tolerance for job in jobs} == {0}
    b = {job.study: job.experiment.dataset.parameters["b"] for job in jobs if "ishigami" in job.dataset}
    assert b == {"indices": 0.1, "accuracy": 0.05, "additive": 0.05, "optimizers": 0.1}


def test_a_study_cannot_be_pointed_at_another_dataset(nanova):
    status, _, err = nanova("reproduce", "dataset=otl")
    assert status == 2
    assert "dataset=otl cannot be set here" in err


def test_a_reproduction_survives_missing_data_a_failure_and_a_kill(nanova, monkeypatch, shared_store):
    started = []
    run_seed = run.run_seed
    broken = {"nam on OTLCircuit"}

    def watched(experiment, *others):
        started.append(experiment.title)
        if experiment.title in broken:
            raise RuntimeError("the disk fell off")
        return run_seed(experiment, *others)

    monkeypatch.setattr(run, "run_seed", watched)

    status, out, err = nanova("reproduce", *SMALL)
    table = pd.read_csv("out/table5.csv", index_col=["row", "column"])
    of_run = pd.read_csv("out/runs/accuracy/piston-mixed/seed-0/rmse.csv", index_col=["split", "max_order"])
    assert status == 1
    assert len(started) == 17
    assert "additive otl nam adam, seed 0: failed: RuntimeError: the disk fell off" in err
    assert "accuracy concrete mlp, seed 0: no concrete data" in err
    assert table.measured["Piston", "order 1"] == pytest.approx(of_run.rmse["test", "1"])
    assert table.paper["Piston", "order 1"] == 3.94e-2
    assert np.isfinite(table.measured["Piston", "product†"])
    assert table.measured["Airfoil"].isna().all()
    assert "missing [0.044 ± 0.002]" in out
    assert "Neural-ANOVA by lm (up to 2 steps)" in Path("out/table1.tex").read_text()
    assert Path("out/figure2.pdf").read_bytes().startswith(b"%PDF")
    assert not Path("out/figure3.png").exists()
    client = MlflowClient(shared_store)
    experiment_id = client.get_experiment_by_name("small").experiment_id
    (summary,) = client.search_runs([experiment_id], "attributes.run_name = 'reproduce: paper'")
    assert {"table5.md", "optimizers.png"} <= {
        item.path for item in client.list_artifacts(summary.info.run_id)
    }

    started.clear()
    broken.clear()
    Path("out/runs/accuracy/otl-mlp/seed-0/runs.csv").unlink()  # As a kill among the last writes leaves it.
    shutil.rmtree("out/runs/additive/piston-nam-adam")
    config = Path("out/runs/accuracy/piston-mlp/seed-0/config.yaml")
    config.write_text(config.read_text().replace("width: 3", "width: 4"))

    _, _, err = nanova("reproduce", *SMALL)
    again = pd.read_csv("out/table5.csv", index_col=["row", "column"])
    assert sorted(started) == ["mlp on OTLCircuit", "mlp on Piston", "nam on OTLCircuit", "nam on Piston"]
    assert "[4/4]" in err
    assert np.isfinite(again.measured["OTL", "NAM"])
    pd.testing.assert_series_equal(again.measured.drop(("OTL", "NAM")), table.measured.drop(("OTL", "NAM")))


def invented(jobs, rmse):
    """Results without training. `rmse` gives a job's error, or None for one that diverged."""

    def result(job):
        error = rmse(job.experiment)
        errors = pd.DataFrame({"split": ["train", "test"], "max_order": "all", "rmse": error})
        return JobResult("diverged" if error is None else "ok", {"rmse": errors})

    return PaperResults(jobs, list(map(result, jobs)))


def test_a_cell_is_the_mean_of_its_seeds_and_says_when_some_are_lost():
    jobs = planned(PARTS["paper"].studies, "n_seeds=3")
    files = tables.render_tables(
        invented(jobs, lambda experiment: [0.1, 0.3, None][experiment.seed]), "QUICK. "
    )
    assert "0.2000 ± 0.1000, 2 of 3 seeds [5.2e-5 ± 8e-6]" in files["table5.md"].decode()
    assert r"0.2000 $\pm$ 0.1000" in files["table5.tex"].decode()
    assert len(files) == 15
    assert all(b"QUICK" in content for content in files.values())


def test_figure_4_has_a_point_for_every_setting():
    jobs = planned(PARTS["ablations"].studies, "budget=quick", "optimizer.max_steps=77")
    measured = invented(jobs, lambda experiment: experiment.dataset.noise + 1 / experiment.model.width)
    ((_, points, figure),) = figures.draw_ablation_figures(measured, "")
    assert Counter(points.study) == {"widths": 2 * 4 * 4 * 2, "noise": 2 * 4 * 9}
    np.testing.assert_allclose(points.rmse, points.noise + 1 / points.width)
    assert "77 steps, one seed" in figure.get_suptitle()


def test_the_exact_values_of_table_4_follow_from_the_function():
    def ishigami(x):
        x1, x2, x3 = (np.pi * (2 * x - 1)).T
        return np.sin(x1) * (1 + 0.05 * x3**4) + 7 * np.sin(x2) ** 2

    x = np.random.default_rng(0).random((6000, 3))
    spread = 7 + 2 * (1 + 0.05 * np.pi**4)
    means = compute_integrals(ByQuadrature(ishigami, 3, n_nodes=10), x)
    for cell in tables.read_published().query("table == 4 and exact != ''").itertuples():
        observed = tuple(k for k in range(3) if f"X{k + 1}" not in cell.row)
        assert np.std(means[observed] - ishigami(x)) / spread == pytest.approx(float(cell.exact), rel=0.06)
