"""Calibration: how often a parameter's 90% interval holds its true value, which is drawn from its prior."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import pandas as pd

from nanova import NeuralANOVA, design
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import by_group

_REPEATS = 10  # For each seed's fit.
_N_MEASUREMENTS = 12


class Experiment(NamedTuple):
    """A `function` of a table, with its parameters' and its settings' ranges, its runs, and the noise."""

    function: Callable[[pd.DataFrame], pd.Series]
    parameters: dict[str, tuple[float, float]]
    settings: dict[str, tuple[float, float]]
    n_runs: int
    noise_sd: float


def _cooling(x: pd.DataFrame) -> pd.Series:
    return x.room + (90 - x.room) * np.exp(-x.rate * x.time)


def _reaction(x: pd.DataFrame) -> pd.Series:
    return 1 - np.exp(-x.rate * np.exp(x.energy * (1 / 350 - 1 / x.temperature)) * x.time)


def _vibration(x: pd.DataFrame) -> pd.Series:
    return np.exp(-x.damping * x.time) * np.cos(x.frequency * x.time)


def _fall(x: pd.DataFrame) -> pd.Series:
    speed = np.sqrt(x.gravity / x.drag)
    return np.log(np.cosh(x.gravity * x.time / speed)) / x.drag


def _fin(x: pd.DataFrame) -> pd.Series:
    m = np.sqrt(400 * x.transfer / x.conductivity)
    return x.base * np.cosh(m * (0.1 - x.position)) / np.cosh(m * 0.1)


def _resonance(x: pd.DataFrame) -> pd.Series:
    ratio = x.frequency / x.natural
    return x.force / np.hypot(1 - ratio**2, 2 * x.damping * ratio)


# The last of each half has too few runs for a good fit.
HALVES = {
    "tuning": {
        "cooling": Experiment(_cooling, {"rate": (0.02, 0.2), "room": (10, 30)}, {"time": (1, 40)}, 40, 0.5),
        "reaction": Experiment(
            _reaction,
            {"rate": (0.01, 0.1), "energy": (2000, 6000)},
            {"temperature": (320, 380), "time": (5, 40)},
            40,
            0.003,
        ),
        "vibration": Experiment(
            _vibration, {"damping": (0.1, 0.6), "frequency": (1, 3)}, {"time": (0, 4)}, 25, 0.01
        ),
    },
    "reporting": {
        "fall": Experiment(_fall, {"gravity": (8, 12), "drag": (0.01, 0.1)}, {"time": (0.5, 5)}, 40, 0.3),
        "fin": Experiment(
            _fin,
            {"transfer": (10, 100), "base": (50, 100)},
            {"position": (0, 0.1), "conductivity": (20, 200)},
            50,
            0.2,
        ),
        "resonance": Experiment(
            _resonance,
            {"natural": (0.8, 1.4), "damping": (0.1, 0.3)},
            {"frequency": (0.3, 2), "force": (1, 2)},
            40,
            0.03,
        ),
    },
}


def measure(model: str, seed: int) -> Measures:
    """Fit once, and calibrate against new measurements each time. Every other time, no noise is given."""
    experiment = (HALVES["tuning"] | HALVES["reporting"])[model]
    ranges = experiment.parameters | experiment.settings
    runs = design(ranges, experiment.n_runs, seed)
    fit = NeuralANOVA(distributions=ranges, deterministic=True).fit(
        runs, experiment.function(runs).rename("y")
    )
    rng = np.random.default_rng(seed)
    repeats = []
    for repeat in range(_REPEATS):
        truth = pd.Series({name: rng.uniform(*ends) for name, ends in experiment.parameters.items()})
        table = design(experiment.settings, _N_MEASUREMENTS, int(rng.integers(2**31)))
        table["y"] = experiment.function(table.assign(**truth)) + rng.normal(
            0, experiment.noise_sd, len(table)
        )
        result = fit.calibrate(table, list(truth.index), experiment.noise_sd if repeat % 2 else None)
        repeats.append(
            {
                "covered": truth.between(result.low, result.high).mean(),
                "width": np.mean(
                    (result.high - result.low) / np.ptp(list(experiment.parameters.values()), axis=1)
                ),
                "no fit": "no_values_fit" in result.attrs["warnings"],
            }
        )
    return {"r2": fit.r2_} | pd.DataFrame(repeats).mean().to_dict()


def summarise(runs: pd.DataFrame) -> Tables:
    """Tabulate means. A width is a share of the prior's range, and "no fit" is the share of false alarms."""
    return {
        "90% intervals": by_group(runs, "model", dict.fromkeys(["r2", "covered", "width", "no fit"], "mean"))
    }


SUITES = {
    f"calibration-{half}": Suite(grid(model=models), measure, summarise, n_seeds=10)
    for half, models in HALVES.items()
}
