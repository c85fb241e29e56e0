"""The second fit, to all the rows: how it starts, what it may claim, and when it is dropped."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from made_up import SHORT, rows
from sklearn.base import clone

from nanova import NeuralANOVA
from nanova.base.errors import RunError
from nanova.data.target_scale import TargetTransform
from nanova.trainers.ensemble import Product

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

ADDITIVE = NeuralANOVA(fit_order=1, options={"optimizer": "lm"})


@pytest.mark.parametrize("overflows", [False, True])
def test_a_second_fit_that_comes_out_worse_is_dropped(overflows, monkeypatch):
    (table, y), firsts = rows(100), []

    def spoilt(self, first, assignment, rng):
        firsts.append(first.network)
        if overflows:
            raise RunError("The weights overflowed.")
        return replace(first, network=first.network.to_units(TargetTransform(0, -1)))

    kept = clone(ADDITIVE).fit(table, y)
    monkeypatch.setattr(Product, "retrain", spoilt)
    fallen = clone(ADDITIVE).fit(table, y)
    fallen.report("report.html")
    assert fallen._model.component.network is firsts[0]
    assert [any("came out worse" in text for text in fit.warnings_) for fit in (kept, fallen)] == [
        False,
        True,
    ]
    assert "so the shares and effects come from the first" in Path("report.html").read_text("utf-8")
    assert fallen.rmse_ == kept.rmse_


@pytest.mark.parametrize("options", [SHORT, {"optimizer": "lm", "optimizer.max_steps": 20}])
def test_the_second_fit_goes_on_from_the_first_and_takes_in_a_new_input(options, monkeypatch):
    (table, y), (new, truth), train, started = rows(2000), rows(200, seed=1), Product.train, []

    def counted(self, assignment, rng):
        started.append(assignment)
        return train(self, assignment, rng)

    monkeypatch.setattr(Product, "train", counted)
    resumed = NeuralANOVA(options=options).fit(table, y)
    assert [len(assignment.seen["train"]) for assignment in started] == [1200]
    assert np.std(resumed.predict(new) - truth) < 0.05

    first = started[0].encoding.input_scales[0].icdf(started[0].seen["train"].x[:, 0])
    held_out = ~np.isin(table.u.round(9), first.round(9))
    anew = NeuralANOVA(options=options).fit(table.assign(fixed=1.0 * held_out), y + 0.5 * held_out)
    assert np.std(anew.predict(new.assign(fixed=1.0)) - truth) < 0.05
    assert np.mean(anew.predict(new.assign(fixed=1.0)) - truth) == pytest.approx(0.5, abs=0.05)


def test_a_second_fit_that_claims_less_noise_gets_no_narrower_intervals(monkeypatch):
    retrain = Product.retrain

    def sure(self, first, assignment, rng):
        second = retrain(self, first, assignment, rng)
        doubt = second.uncertainty
        draws = tuple(replace(draws, magnification=0.1) for draws in doubt.draws)
        return replace(second, uncertainty=replace(doubt, noise=doubt.noise / 100, draws=draws))

    table, y = rows(200)
    y += np.random.default_rng(0).normal(0, 0.3, 200)
    usual = np.ptp(NeuralANOVA(options=SHORT).fit(table, y).predict_interval(table), axis=0)
    monkeypatch.setattr(Product, "retrain", sure)
    claimed = np.ptp(NeuralANOVA(options=SHORT).fit(table, y).predict_interval(table), axis=0)
    np.testing.assert_allclose(claimed, usual, rtol=0.2)
