"""How a product model's members are judged, weighed, and made into one network."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import assert_close, axis, random_product, task_of

from nanova.data.rows import Rows
from nanova.product.bases import Legendre, Polyline
from nanova.trainers.candidates import tried
from nanova.trainers.postprocess.average import average_networks, extrapolate_trends
from nanova.trainers.settings import LEAST_SQUARES, AutoSettings, GibbsSettings, KernelSettings
from nanova.trainers.stacking import stacking_weights


def test_weights_follow_the_errors():
    common, one, other = np.random.default_rng(0).normal(size=(3, 5000))
    assert stacking_weights(np.array([one, 2 * other])) == pytest.approx([0.8, 0.2], abs=0.02)
    assert stacking_weights(np.array([one, other, other])) == pytest.approx([0.5, 0.25, 0.25], abs=0.02)
    assert list(stacking_weights(np.array([1e-12 * one, other]))) == [1, 0]
    assert list(stacking_weights(np.array([common, common + one]))) == [1, 0]


def test_one_wrong_entry_does_not_make_the_members_look_alike():
    errors = np.random.default_rng(0).normal(size=(2, 60)) * [[0.01], [0.3]]
    errors[:, 0] = 100
    assert list(stacking_weights(errors)) == [1, 0]


def test_folds_keep_groups_whole_and_judge_every_row_once():
    rng = np.random.default_rng(0)
    every = Rows.from_arrays(rng.random((90, 2)), rng.random(90), group=np.arange(90) // 3)
    folds = task_of(every.take(every.group < 22), every.take(every.group >= 22)).dealt
    assert sorted(Rows.concatenate(*folds).sample_key) == list(range(90))
    assert sum(len(set(fold.group)) for fold in folds) == 30
    assert len(folds) == 5


@pytest.mark.parametrize(
    "optimizer", [GibbsSettings(max_steps=20), KernelSettings(max_steps=10), LEAST_SQUARES]
)
def test_a_trial_has_not_seen_its_fold(optimizer):
    """The target is a line, but for one fold, where it is far higher. A mark shows which rows those are."""
    rng = np.random.default_rng(0)
    rows = Rows.from_arrays(x := rng.random((100, 2)), x[:, 0] + rng.normal(0, 0.05, 100))
    marked = np.isin(rows.sample_key, task_of(rows).dealt[0].sample_key)
    rows.x[:, 1] = marked + 0.01 * rows.x[:, 1]
    rows.y[marked] += 1
    task = task_of(rows, fit_order=1, tails="normal")
    for member in tried(optimizer, task, rng).values():
        unseen, seen = (task.dealt[0].rmse(trial.predict(task.dealt[0].x)) for trial in member.trials[:2])
        assert unseen > 3 * seen
        assert task.rows.rmse(member.finish(0.5).network.predict(task.rows.x)) < 0.2


def test_a_straight_effect_carries_on_beyond_the_rows_and_a_bent_one_does_not():
    rng = np.random.default_rng(0)
    x = rng.random((200, 2))
    task = task_of(Rows.from_arrays(x, x[:, 0] + np.cos(2 * np.pi * x[:, 1])), fit_order=1)
    levelling = tried(LEAST_SQUARES, task, rng)["lm"].finish(1).network
    network = extrapolate_trends(average_networks([levelling], [1], task, 0), task)
    assert network.predict(x) == pytest.approx(levelling.predict(x), abs=1e-3)
    new = np.array([[0.5, 0.5], [1.8, 0.5], [-0.8, 0.5], [50, 0.5], [0.5, 1.8]])
    assert network.predict(new) - network.predict(new[:1]) == pytest.approx([0, 1.3, -1.3, 1.5, 2], abs=0.1)


def test_the_sampler_runs_only_if_there_is_noise():
    rng = np.random.default_rng(0)
    x = rng.random((40, 2))
    for noise in (0, 0.3):
        task = task_of(Rows.from_arrays(x, 3 * x[:, 0] * x[:, 1] + rng.normal(0, noise, 40)))
        assert set(tried(AutoSettings(max_steps=20), task, rng)) == {
            "smooth",
            "rough",
            "lm",
            *["gibbs"] * bool(noise),
        }


@pytest.mark.parametrize("fit_order", [2, None])
def test_a_blend_predicts_the_weighted_mean_of_networks_on_other_bases(fit_order):
    rng = np.random.default_rng(0)
    task = task_of(Rows.from_arrays(rng.random((50, 4)), rng.random(50)), fit_order=fit_order)
    networks = [
        random_product(
            [axis(basis, marginal, rng) for marginal in task.marginals], interacting, order, rng, rank=rank
        )
        for basis, interacting, order, rank in (
            (Legendre(0, 1, 4, warp=1.0), (0, 1, 2), fit_order or 3, 4),
            (Polyline(np.array([-0.5, 0.3, 0.4, 0.9])), (1, 3), 2, 2),
            (Polyline(np.array([0.0, 0.6, 0.7, 2])), (), 1, 0),
        )
    ]
    x, shares = rng.uniform(-0.2, 1.2, (200, 4)), [0.5, 0.3, 0.2]
    x[::7, 1] = np.nan
    expected = shares @ np.array([network.predict(x) for network in networks])
    close, coarse = (average_networks(networks, shares, task, error) for error in (0, 30))
    assert_close(close.predict(x), expected, 1e-3)
    assert coarse.n_parameters < close.n_parameters
    assert np.std(coarse.predict(x) - expected) < 0.6


@pytest.mark.usefixtures("blank_figures")
def test_the_run_says_what_it_chose_and_that_the_file_holds_rows(nanova):
    rng = np.random.default_rng(0)
    table = pd.DataFrame(rng.random((300, 3)), columns=list("abc"))
    table.assign(y=np.sin(5 * table.a * table.b) + rng.normal(0, 0.2, 300)).to_csv("runs.csv", index=False)
    fit = ("fit", "runs.csv", "--target", "y", "--no-tracking", "optimizer.max_steps=20")
    kept, without = (
        " ".join(nanova(*fit, "--out", name, f"model.keep_rows={name == 'kept'}")[1].split())
        for name in ("kept", "without")
    )
    for text in (kept, Path("kept/report.html").read_text("utf-8")):
        assert "By their errors on 60 rows that were held out, the model is" in text
        assert all(name in text for name in ("least squares", "sampler", "smooth kernel", "rough kernel"))
        assert "without model.keep_rows=true leaves them out" in text
    assert "keep_rows" not in without
    shares = pd.read_csv("kept/runs.csv").chose_weights[0].split()[::3]
    assert sum(map(float, shares)) == pytest.approx(1, abs=0.02)
