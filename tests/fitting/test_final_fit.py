"""The final fit, to all the rows: how it starts, what it may claim, and when it is dropped."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from helpers import codes, train_on
from made_up import SHORT, noisy_and_fresh, rows, smooth
from sklearn.base import clone
from sklearn.model_selection import PredefinedSplit

from nanova import NeuralANOVA
from nanova.base.errors import RunError
from nanova.data.target_scale import TargetTransform
from nanova.trainers.gp.trainer import GPTrainer
from nanova.trainers.least_squares.trainer import LeastSquaresTrainer
from nanova.trainers.waves.trainer import WaveTrainer

pytestmark = pytest.mark.filterwarnings("ignore:'fixed' is constant")

ADDITIVE = NeuralANOVA(fit_order=1, options={"optimizer": "lm"})


def change_final_fit(monkeypatch, trainer, n_rows, change):
    """Pass the result of each fit to all `n_rows` through `change`."""
    fit = trainer.fit

    def changed(self, problem, *arguments):
        result = fit(self, problem, *arguments)
        return change(result) if len(problem.rows) == n_rows else result

    monkeypatch.setattr(trainer, "fit", changed)


@pytest.mark.filterwarnings("ignore:.*unexplained")
@pytest.mark.parametrize("overflows", [False, True])
def test_a_final_fit_that_comes_out_worse_is_dropped(overflows, monkeypatch):
    def spoil(result):
        if overflows:
            raise RunError("The weights overflowed.")
        return replace(result, network=result.network.to_units(TargetTransform(0, -1)))

    x, y = rows(100)
    kept = clone(ADDITIVE).fit(x, y)
    change_final_fit(monkeypatch, LeastSquaresTrainer, 100, spoil)
    with pytest.warns(UserWarning, match="came out worse, so the model is the one fitted to 90%"):
        fallen = clone(ADDITIVE).fit(x, y)
    fallen.report("report.html")
    assert "final_fit_worse" not in codes(kept)
    assert "so the shares and effects come from a fold's fit" in Path("report.html").read_text("utf-8")
    pd.testing.assert_frame_equal(*(fit._model.assessment.evaluation.errors for fit in (fallen, kept)))

    trained = train_on(noisy_and_fresh(smooth)[0].sample(100), {"optimizer": "lm", "model.fit_order": 1})
    assert trained.result.network is trained.out_of_fold.fits[0].result.network


@pytest.mark.parametrize(
    ("trainer", "options"),
    [
        (WaveTrainer, {"optimizer": "waves"}),
        (LeastSquaresTrainer, {"optimizer": "lm", "optimizer.max_steps": 20}),
    ],
    ids=["waves", "lm"],
)
@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_the_final_fit_goes_on_from_the_hold_outs_and_takes_in_a_new_input(trainer, options, monkeypatch):
    x, y = rows(2000)
    new, truth = rows(200, seed=1)
    fit = trainer.fit
    calls = []

    def recorded(self, problem, budget, rng, warm_starts=()):
        calls.append((problem, len(warm_starts)))
        return fit(self, problem, budget, rng, warm_starts)

    monkeypatch.setattr(trainer, "fit", recorded)
    resumed = NeuralANOVA(options=options).fit(x, y)
    assert {(len(problem.rows), n_starts) for problem, n_starts in calls} == {(1200, 0), (2000, 1)}
    assert np.std(resumed.predict(new) - truth) < 0.05

    is_held_out = np.arange(2000) >= 1600  # Only in these rows does `fixed` vary.
    validation = PredefinedSplit(np.where(is_held_out, 0, -1))
    calls.clear()
    anew = NeuralANOVA(options=options, validation=validation)
    anew.fit(x.assign(fixed=1.0 * is_held_out), y + 0.5 * is_held_out)
    assert [len(problem.inputs) for problem, _ in (calls[0], calls[-1])] == [4, 5]
    shifts = anew.predict(new.assign(fixed=1.0)) - truth
    assert np.std(shifts) < 0.05
    assert np.mean(shifts) == pytest.approx(0.5, abs=0.05)


@pytest.mark.filterwarnings("ignore:.*unexplained")
def test_a_final_fit_that_claims_less_noise_gets_no_narrower_intervals(monkeypatch):
    def overconfident(result):
        posterior = result.uncertainty
        draws = tuple(replace(draws, magnification=0.1) for draws in posterior.draws)
        return replace(result, uncertainty=replace(posterior, noise=posterior.noise / 100, draws=draws))

    x, y = rows(200)
    y += np.random.default_rng(0).normal(0, 0.3, 200)
    usual = np.ptp(NeuralANOVA(options=SHORT).fit(x, y).predict_interval(x), axis=0)
    change_final_fit(monkeypatch, GPTrainer, 200, overconfident)
    claimed = np.ptp(NeuralANOVA(options=SHORT).fit(x, y).predict_interval(x), axis=0)
    assert not np.array_equal(claimed, usual)
    np.testing.assert_allclose(claimed, usual, rtol=0.2)
