"""`calibrate`: unknown parameters from measurements."""

import numpy as np
import pandas as pd
import pytest

from nanova import NeuralANOVA, design

RANGES = {"k": (1.0, 3.0), "h": (1.0, 3.0), "offset": (-1.0, 1.0), "t": (0.0, 1.0)}
TIMES = np.linspace(0.05, 0.95, 20)


def fitted(n_runs, f):
    X = design(RANGES, n_runs)
    model = NeuralANOVA(distributions=RANGES, deterministic=True, options={"optimizer": "kernel"})
    return model.fit(X, f(X).rename("y"))


def measured(y, sd=0.05):
    return pd.DataFrame({"t": TIMES, "y": y + np.random.default_rng(0).normal(0, sd, len(TIMES))})


@pytest.fixture(scope="module")
def line():
    return fitted(80, lambda X: (X.k + X.h) * X.t + X.offset)


def test_the_posterior_of_an_exact_line_is_that_of_least_squares(line):
    table = measured(4 * TIMES + 0.2)
    result = line.under({"h": 2}).calibrate(table, ["k", "offset"], noise_sd=0.05)
    best, covariance = np.polyfit(TIMES, table.y - 2 * TIMES, 1, cov="unscaled")
    assert list(result) == ["value", "low", "high"]
    assert result.value.tolist() == pytest.approx(best, abs=0.01)
    assert (result.high - result.low).tolist() == pytest.approx(
        3.29 * 0.05 * covariance.diagonal() ** 0.5, 0.2
    )


def test_a_parameter_may_lie_between_the_rows_values():
    X = design({"k": [1, 2.5, 4.5], "t": (0.0, 1.0)}, 60)
    fit = NeuralANOVA(options={"optimizer": "kernel"}).fit(X, (X.k * X.t).rename("y"))
    assert fit.calibrate(measured(3.3 * TIMES), ["k"], 0.05).value.k == pytest.approx(3.3, abs=0.1)


@pytest.mark.filterwarnings("ignore:.*(say little|cannot separate)")
def test_a_mistyped_measurement_is_named(line):
    table = measured(4 * TIMES + 0.2).assign(h=2)
    table.loc[10, "y"] = 23.5
    with pytest.warns(UserWarning, match="y = 23.5 is far from"):
        line.calibrate(table, ["k", "offset"])


@pytest.mark.filterwarnings("ignore:No values of the parameters fit")
def test_a_parameter_beyond_its_range_is_told_from_one_near_its_end(line):
    table = measured(3.02 * TIMES, 0.001).assign(h=2, offset=0)
    assert not line.calibrate(table, ["k"], 0.001).attrs["warnings"]
    with pytest.warns(UserWarning, match="'k' is at the lower end"):
        line.calibrate(table.assign(h=2.1), ["k"], 0.001)


def test_the_noise_is_estimated(line):
    result = line.calibrate(measured(4 * TIMES + 0.2).assign(h=2), ["k", "offset"])
    assert result.attrs["noise_sd"]["y"] == pytest.approx(0.05, rel=0.3)


def test_parameters_that_stand_in_for_each_other_are_named(line):
    with pytest.warns(UserWarning, match="cannot separate 'k' and 'h':"):
        result = line.calibrate(measured(4 * TIMES + 0.2), ["k", "h", "offset"], 0.05)
    assert (result.high - result.low).tolist() == pytest.approx([1.8, 1.8, 0.08], abs=0.2)


@pytest.mark.filterwarnings("ignore:.*end of its range")
@pytest.mark.parametrize("noise_sd", [0.05, None])
@pytest.mark.parametrize("y", [4 * TIMES**3, 9 * TIMES], ids=["another shape", "out of range"])
def test_measurements_that_nothing_fits_are_said_to(line, y, noise_sd):
    with pytest.warns(UserWarning, match="No values of the parameters fit"):
        line.calibrate(measured(y).assign(h=2), ["k", "offset"], noise_sd)


@pytest.mark.filterwarnings("ignore:.*(rows are few|unexplained|cannot separate|say little)")
def test_a_poor_models_error_widens_the_interval():
    def f(X):
        return np.sin(2 * X.k * X.t) * X.h + X.offset

    table = measured(2 * np.sin(3 * TIMES), 0.001).assign(h=2, offset=0)
    poor, good = (fitted(n_runs, f).calibrate(table, ["k"], 0.001).loc["k"] for n_runs in (30, 100))
    assert poor.low < 1.5 < poor.high
    assert poor.high - poor.low > 10 * (good.high - good.low)


@pytest.mark.parametrize(
    ("parameters", "columns", "message"),
    [
        (["k"], {}, "lack the input 'h'"),
        (["kk"], {}, "'kk'"),
        (["k", "h", "offset"], {"y": np.nan}, "No complete"),
    ],
)
def test_what_is_missing_is_named(line, parameters, columns, message):
    with pytest.raises(ValueError, match=message):
        line.calibrate(measured(TIMES).assign(**columns), parameters)


def test_the_command_reads_a_table_as_people_save_it(nanova, line):
    line.save("model.nanova")
    table = measured(4 * TIMES + 0.2)
    table.to_csv("measured.csv", sep=";", decimal=",", index=False)
    flags = "--parameters", "k", "offset", "--fix", "h=2", "--noise-sd", "0.05", "--out", "result"
    status, out, err = nanova("calibrate", "model.nanova", "measured.csv", *flags)
    expected = line.under({"h": 2}).calibrate(table, ["k", "offset"], 0.05)
    assert (status, err) == (0, "")
    assert "90% interval" in out
    pd.testing.assert_frame_equal(pd.read_csv("result/parameters.csv", index_col=0), expected, atol=0.005)
