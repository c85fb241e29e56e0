"""What holds for any trainer: the order of interactions, seeds, units, weights and cores."""

from dataclasses import replace

import numpy as np
import pytest
from helpers import assert_close, in_new_process, train_on
from made_up import noisy_and_fresh, smooth

from nanova.anova.exact_indices import exact_indices

WAVES = {"optimizer": "waves"}
LM = {"optimizer": "lm", "optimizer.max_steps": 25, "model.rank": 4}


@pytest.mark.parametrize("options", [WAVES, LM], ids=["waves", "lm"])
@pytest.mark.parametrize(("order", "bound"), [(1, 0.6), (2, 0.09)])
def test_fit_order_caps_the_interactions(options, order, bound):
    rows, fresh = noisy_and_fresh(smooth, noise=0.01)
    result = train_on(rows, options | {"model.fit_order": order}).result
    shares = exact_indices(result.network, None, None).by_order
    assert len(shares) == order
    assert shares[-1] > 0.05
    assert fresh.rmse(result.network.predict(fresh.x)) < bound
    assert bool(result.choices["rank"]) == (order > 1)


def test_the_same_seed_gives_the_same_fit_and_units_do_not_matter():
    rows, fresh = noisy_and_fresh(smooth, noise=0.2)

    def predictions(rows, seed=0):
        return train_on(rows, WAVES, seed).result.network.predict(fresh.x)

    first = predictions(rows)
    np.testing.assert_array_equal(predictions(rows), first)
    assert_close(predictions(replace(rows, y=64 * rows.y)), 64 * first)
    assert not np.allclose(predictions(rows, seed=1), first)


@pytest.mark.parametrize("options", [WAVES, LM], ids=["waves", "lm"])
def test_weights_count_and_the_order_of_the_rows_does_not(options):
    rows, fresh = noisy_and_fresh(smooth, noise=0.1)
    is_noisy = np.arange(300) % 2 == 0
    noise = np.random.default_rng(1).normal(size=300)
    rows = replace(rows, y=rows.y + is_noisy * noise, weight=np.where(is_noisy, 0.1**2, 1))

    def predictions(rows):
        return train_on(rows, options | {"model.tails": "normal"}).result.network.predict(fresh.x)

    weighted = predictions(rows)
    assert fresh.rmse(weighted) < fresh.rmse(predictions(replace(rows, weight=np.ones(300)))) / 2
    np.testing.assert_array_equal(predictions(rows.take(np.argsort(rows.y))), weighted)


def test_the_learning_curve_ends_at_the_first_folds_error():
    trained = train_on(noisy_and_fresh(smooth)[0], {"optimizer": "lm"})
    first = trained.first
    assert trained.result.validation_rmse == pytest.approx(
        first.test.rmse(first.predict(first.test.x)), rel=1e-3
    )


def test_one_thread_and_two_write_the_same_model_file():
    program = """if True:
        import hashlib, numpy, nanova
        x = numpy.random.default_rng(0).random((1200, 4)) @ (numpy.eye(4) + numpy.eye(4, k=1))
        x[::9, 1] = numpy.nan
        for options in ({"model.rank": 8}, {"optimizer": "waves"}, {"optimizer": "lm", "model.rank": 2}):
            fit = nanova.NeuralANOVA(options=options | {"optimizer.max_steps": 24})
            fit.fit(x[:, :3], x[:, 0] * x[:, 2] + 0.1 * x[:, 3]).save("model")
            print(hashlib.sha256(open("model", "rb").read()).hexdigest(), fit.sobol().to_csv())
    """
    one, two = (in_new_process(program, OMP_NUM_THREADS=count) for count in "12")
    assert one.count("x1:x3") == 3
    assert one == two
