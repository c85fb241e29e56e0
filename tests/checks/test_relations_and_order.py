"""`check` with new rows: relations between inputs, and rows that follow each other in time."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from nanova import NeuralANOVA, load
from nanova.model.drift.relations import Feature, Relations, sum_powers
from nanova.model.drift.serial import autocorrelation_time, is_sorted

pytestmark = pytest.mark.filterwarnings("ignore:Outside the training range", "ignore:.*unexplained")


def saved_fit(x, y, folder, **settings):
    NeuralANOVA(options={"optimizer": "kernel"}, **settings).fit(x, y).save(folder / "model.nanova")
    return load(folder / "model.nanova")


def failing(result):
    return set(result.check[result.verdict != "pass"])


# Relations.


def related(n_rows, seed, correlation=0.9):
    rng = np.random.default_rng(seed)
    a, b, c, d, e = rng.normal(size=(5, n_rows))
    x = pd.DataFrame({"a": a, "b": correlation * a + np.sqrt(1 - correlation**2) * b, "c": c, "d": d})
    x["kind"] = np.array(["p", "q", "r"])[np.digitize(e, [-0.5, 0.5])]
    return x, x.a + x.b / 2 + x.c + x.d + (x.kind == "q") + rng.normal(0, 0.2, n_rows)


def ordered_like(values, key):
    """The same values, in the order of the key."""
    return np.sort(values)[key.argsort().argsort()]


@pytest.fixture(scope="module")
def fit(tmp_path_factory):
    return saved_fit(*related(400, 0), tmp_path_factory.mktemp("related"))


@pytest.mark.parametrize(
    ("change", "pair"),
    [
        (lambda x: x.assign(b=-x.b), "a and b"),
        (lambda x: x.assign(b=x.b.to_numpy()[::-1]), "a and b"),
        (lambda x: x.assign(d=(x.c + x.d) / np.sqrt(2)), "c and d"),
        (lambda x: x.assign(d=ordered_like(x.d, x.c.abs())), "c and d"),
        (lambda x: x.assign(kind=ordered_like(x.kind, x.c)), "c and kind"),
    ],
    ids=["reversed", "vanished", "appeared", "u-shaped", "category"],
)
def test_a_changed_relation_is_named(fit, change, pair):
    assert failing(fit.check(X=change(related(200, 1)[0]))) == {f"relation of {pair}"}


def test_unchanged_relations_seldom_raise_an_alarm(fit):
    tables = [related(n_rows, seed)[0] for seed in range(1, 21) for n_rows in (10, 40, 1000)]
    assert sum(any("relation" in name for name in failing(fit.check(X=x))) for x in tables) <= 1


def test_correlations_and_their_variances_are_those_of_normal_values():
    rng = np.random.default_rng(0)
    scores = rng.multivariate_normal([1, -2], [[1, 1.2], [1.2, 4]], 100_000)
    scores[::3, 0] = np.nan
    relations = Relations.from_sums([Feature(0, "rank"), Feature(1, "rank")], sum_powers(scores))
    np.testing.assert_allclose(relations.correlations, pd.DataFrame(scores).corr())
    assert relations.variances[0, 1] == pytest.approx((1 - 0.6**2) ** 2, rel=0.05)


def test_a_wide_table_keeps_few_correlations_and_among_them_the_strong_ones(tmp_path, monkeypatch):
    def wide(seed, sign):
        rng = np.random.default_rng(seed)
        x = pd.DataFrame(rng.normal(size=(200, 10))).add_prefix("x")
        x["x9"] = 0.8 * sign * x.x8 + 0.6 * x.x9
        return x, x.iloc[:, :8].sum(axis=1) + rng.normal(0, 0.1, 200)

    monkeypatch.setattr("nanova.fitting.drift_reference._MAX_FEATURES", 6)
    fit = saved_fit(*wide(0, 1), tmp_path)
    assert len(fit._model.assessment.drift_reference.value.relations.features) == 6
    assert failing(fit.check(X=wide(1, -1)[0])) == {"relation of x8 and x9"}


# Order.


def autoregressive(rng, n_rows, rho):
    return lfilter([np.sqrt(1 - rho**2)], [1, -rho], rng.normal(size=n_rows + 300))[300:]


def log(n_rows, seed, rho=0.93, error_rho=0.0, cycle=0.0):
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({name: autoregressive(rng, n_rows, rho) for name in "abc"})
    x["a"] += cycle * np.sin(2 * np.pi * (np.arange(n_rows) / 24 + rng.random()))
    return x, x.a + x.b / 2 + x.c / 9 + 0.3 * autoregressive(rng, n_rows, error_rho)


@pytest.fixture(scope="module")
def serial_fit(tmp_path_factory):
    return saved_fit(*log(900, 0), tmp_path_factory.mktemp("serial"))


@pytest.mark.parametrize("rho", [0, 0.5, 0.9])
@pytest.mark.parametrize("known", [1, 0.3])
def test_the_autocorrelation_time_is_that_of_an_autoregression(rho, known):
    rng = np.random.default_rng(0)
    series = [np.where(rng.random(5000) < known, autoregressive(rng, 5000, rho), np.nan) for _ in range(9)]
    assert 0.9 < np.median(list(map(autocorrelation_time, series))) * (1 - rho) / (1 + rho) < 2


@pytest.mark.filterwarnings("ignore:.*cluster")
@pytest.mark.parametrize(
    ("process", "validation"),
    [({}, "auto"), ({"cycle": 1.5}, "auto"), ({"rho": 0, "error_rho": 0.9}, "auto"), ({}, "time")],
)
def test_fresh_stretches_of_a_log_seldom_raise_an_alarm(process, validation, tmp_path):
    fit = saved_fit(*log(900, 0, **process), tmp_path, validation=validation)
    assert sum(bool(failing(fit.check(None, *log(100, seed, **process)))) for seed in range(1, 21)) <= 1


def test_a_large_shift_in_a_short_stretch_of_a_log_is_named(serial_fit):
    x = log(100, 1)[0]
    assert "drift of c" in failing(serial_fit.check(X=x.assign(c=x.c - x.c.mean() + 3)))


def test_rows_that_are_not_serial_count_in_full(serial_fit):
    x = log(300, 1, rho=0)[0]
    assert "drift of c" in failing(serial_fit.check(X=x.assign(c=x.c + 0.7)))


def test_a_log_gives_the_same_result_in_parts(serial_fit, monkeypatch):
    x, y = log(1200, 2)
    x = x.assign(b=x.a)
    whole = serial_fit.check(None, x, y)
    assert "relation of a and b" in failing(whole)
    monkeypatch.setattr("nanova.checks.checker.rows_per_chunk", lambda _: 70)
    pd.testing.assert_frame_equal(serial_fit.check(None, x, y), whole)


def test_sorted_tables_count_in_full(tmp_path):
    def by_a(seed):
        x, y = related(300, seed)
        return x.sort_values("a"), y[x.sort_values("a").index]

    x = by_a(1)[0]
    result = saved_fit(*by_a(0), tmp_path).check(X=x.assign(a=x.a + 0.5, b=x.b + 0.5))
    assert {"drift of a", "drift of b"} <= failing(result)


def test_grids_and_sorted_targets_are_told_from_a_log():
    x, y = (part.to_numpy() for part in log(120, 0))
    grid = np.array(list(product([2, 0, 1], range(4), range(5))) * 2, float)
    assert is_sorted(grid, y)
    assert is_sorted(x, np.sort(y))
    assert not is_sorted(x, y)
    assert not is_sorted(np.c_[x, np.arange(120) % 24, np.arange(120) == 0], y)
