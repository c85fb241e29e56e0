"""The problems of the benchmark, and what is known about them."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import uqtestfuns
from scipy.special import roots_sh_legendre

from nanova.data.column import Column
from nanova.data.dataset import Dataset
from nanova.data.encoding import Measure
from nanova.data.marginals import Range
from nanova.data.rows import Rows
from nanova.experiments.compose import Composer, experiment_of
from nanova.fitting.splits import Splits, Splitter
from nanova.runs.config import RunSettings

Function = Callable[[np.ndarray], np.ndarray]
Noise = Callable[[np.random.Generator, int], np.ndarray]

_FRESH_ROWS = 2000


def experiment(*overrides: str) -> RunSettings:
    with Composer.open() as composer:
        return experiment_of(composer.compose(overrides))


@dataclass(frozen=True)
class Configured:
    """A dataset of `nanova train`, with the splits that it has there."""

    overrides: tuple[str, ...]

    def splits(self, rng: np.random.Generator, measure: Measure | None) -> Splits:
        settings = experiment(*self.overrides)
        return settings.splitter.split(settings.dataset.load(rng), rng, measure)

    def indices(self) -> np.ndarray | None:
        source = experiment(*self.overrides).dataset
        if source.source != "simulator":
            return None
        function = (
            uqtestfuns.create(source.name, parameters=uqtestfuns.Parameters(source.parameters))
            if source.parameters
            else uqtestfuns.create(source.name)
        )
        marginals = function.prob_input.marginals
        return indices_on_grid(
            lambda u: function(
                np.column_stack([m.icdf(column) for m, column in zip(marginals, u.T, strict=True)])
            ),
            len(marginals),
        )


def normal(scale: float) -> Noise:
    return lambda rng, n_rows: rng.normal(scale=scale, size=n_rows)


@dataclass(frozen=True)
class Generated:
    """A function of uniform inputs. Its test rows are many, fresh, and free of noise unless `noisy_test`."""

    function: Function
    n_inputs: int
    n_rows: int
    noise: Noise = normal(1.0)  # noqa: RUF009
    exact: Callable[[], np.ndarray] | None = None
    mixing: Function = np.asarray  # Makes inputs dependent. With any, their distributions are not declared.
    noisy_test: bool = False
    overrides = ()

    def splits(self, rng: np.random.Generator, measure: Measure | None) -> Splits:
        x, fresh = (self.mixing(rng.random((n, self.n_inputs))) for n in (self.n_rows, _FRESH_ROWS))
        declared = _Uniform(0.0, 1.0) if self.exact else None
        inputs = tuple(Column(f"x{k + 1}", None, declared) for k in range(self.n_inputs))
        dataset = Dataset(
            inputs, Column("y"), Rows.from_arrays(x, self.function(x) + self.noise(rng, len(x)))
        )
        splits = Splitter().split(dataset, rng, measure)
        y = self.function(fresh) + (self.noise(rng, len(fresh)) if self.noisy_test else 0)
        return replace(
            splits,
            folds=(splits.folds[0]._replace(test=splits.encoding.scale_rows(Rows.from_arrays(fresh, y))),),
        )

    def indices(self) -> np.ndarray | None:
        return self.exact() if self.exact else None


class _Uniform(Range):
    def cdf(self, values: np.ndarray, /) -> np.ndarray:
        return np.clip(values, 0, 1)


Case = Configured | Generated


def indices_on_grid(function: Function, n_inputs: int, n_idle: int = 0) -> np.ndarray:
    """First-order and total indices under uniform inputs, on a Gauss–Legendre grid of 5 million points."""
    nodes, weights = roots_sh_legendre(min(40, int(5e6 ** (1 / n_inputs))))
    grid = np.stack(np.meshgrid(*[nodes] * n_inputs, indexing="ij"), axis=-1)
    values = function(grid.reshape(-1, n_inputs)).reshape(grid.shape[:-1])

    def mean(array: np.ndarray, kept: int = 0) -> np.ndarray:
        return array if array.ndim == kept else mean(array @ weights, kept)

    values = values - mean(values)
    first = [mean(mean(np.moveaxis(values, k, 0), 1) ** 2) for k in range(n_inputs)]
    others = [mean((np.moveaxis(values, k, -1) @ weights) ** 2) for k in range(n_inputs)]
    variance = mean(values**2)
    return np.pad([first / variance, 1 - others / variance], ((0, 0), (0, n_idle)))


def friedman(x: np.ndarray) -> np.ndarray:
    return 10 * np.sin(np.pi * x[:, 0] * x[:, 1]) + 20 * (x[:, 2] - 0.5) ** 2 + 10 * x[:, 3] + 5 * x[:, 4]


def ishigami(x: np.ndarray) -> np.ndarray:
    a, b, c = (np.pi * (2 * x - 1)).T
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def linear(x: np.ndarray) -> np.ndarray:
    return x @ np.random.default_rng(0).normal(size=x.shape[1])


def steps(x: np.ndarray) -> np.ndarray:
    return 2.0 * (x[:, 0] > 0.5) + (x[:, 1] > 0.3) - 1.5 * (x[:, 2] > 0.7)


def corner(x: np.ndarray) -> np.ndarray:
    return 3.0 * (x[:, 0] > 0.4) * (x[:, 1] > 0.6) + x[:, 2]


_G_WEIGHTS = np.r_[0, 1, 4.5, 9, [99] * 96]


def sobol_g(x: np.ndarray) -> np.ndarray:
    return ((np.abs(4 * x - 2) + _G_WEIGHTS) / (1 + _G_WEIGHTS)).prod(axis=1)


def _sobol_g_indices() -> np.ndarray:
    parts = 1 / (3 * (1 + _G_WEIGHTS) ** 2)
    return np.array([parts, parts * (1 + parts).prod() / (1 + parts)]) / ((1 + parts).prod() - 1)


def _one_outlier(rng: np.random.Generator, n_rows: int) -> np.ndarray:
    return rng.normal(size=n_rows) + 500 * (np.arange(n_rows) == 0)


def _twins(x: np.ndarray) -> np.ndarray:
    return np.column_stack([x[:, :-1], x[:, 3] + 0.04 * (x[:, -1] - 0.5)])


TABLES = {name.lower(): Configured((f"dataset={name.lower()}",)) for name in ("Airfoil", "Concrete", "CCPP")}
SIMULATORS: dict[str, Case] = {
    **{name: Configured((f"dataset={name}",)) for name in ("ishigami", "otl", "piston")},
    **{
        f"{name}, 200 rows": Configured((f"dataset={name}", "dataset.n_samples=333"))
        for name in ("ishigami", "piston")
    },
    "Sobol G, 100 inputs": Generated(sobol_g, 100, 3000, normal(0), _sobol_g_indices),
}
AWKWARD = {
    "Friedman 1, 30 inputs": Generated(friedman, 30, 1000),
    "Friedman 1, 100 inputs": Generated(friedman, 100, 1000),
    "Friedman 1, 60 rows": Generated(friedman, 5, 60),
    "Friedman 1, 30 rows": Generated(friedman, 5, 30),
    "linear, 50 inputs": Generated(linear, 50, 500, normal(0.3)),
    "linear, 40 rows": Generated(linear, 5, 40, normal(0.3)),
    "steps": Generated(steps, 5, 1000, normal(0.2)),
    "steps that interact": Generated(corner, 5, 1000, normal(0.2)),
    "heavy-tailed noise": Generated(friedman, 10, 1000, lambda rng, n_rows: rng.standard_t(2, n_rows)),
    "one wild outlier": Generated(friedman, 10, 1000, _one_outlier),
    "near-duplicate inputs": Generated(friedman, 6, 1000, mixing=_twins),
    "pure noise": Generated(lambda x: 0 * x[:, 0], 10, 500, noisy_test=True),
}
NOISY = {
    "Ishigami, 500 rows": Generated(
        ishigami, 3, 500, normal(0.5), lambda: indices_on_grid(ishigami, 3), noisy_test=True
    ),
    "Friedman 1, 8 inputs, 500 rows": Generated(
        friedman, 8, 500, normal(1), lambda: indices_on_grid(friedman, 5, 3), noisy_test=True
    ),
}
LARGE = {
    f"{n_rows:,} × {n_inputs}": Generated(friedman, n_inputs, n_rows)
    for n_rows, n_inputs in [
        (1000, 10),
        (10_000, 10),
        (100_000, 10),
        (10_000, 30),
        (10_000, 100),
        (10_000, 300),
    ]
}
