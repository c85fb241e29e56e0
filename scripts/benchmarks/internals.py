"""All that the benchmarks need of nanova beyond its public interface.

Each function imports what it uses. So a timed case imports nothing early, and a change to an internal breaks
only the suites that need it.
"""

from collections.abc import Callable, Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd

_QUADRATURE_POINTS = 2**12
_BOX_EDGE = 1e-4  # The width over which a planted box rises.


def warning_codes(fit: Any) -> set[str]:
    """Return the codes of a fitted estimator's warnings."""
    return {diagnostic.code for diagnostic in fit._model.diagnostics}


def largest_held_out_target(fit: Any) -> float:
    """Return the largest target among the rows behind the reported error."""
    return fit._model.assessment.evaluation.scatter.observed.max()


def n_components(fit: Any) -> int:
    """Return the number of components of a fitted curve."""
    return len(fit._model.components)


def read_uci_table(name: str) -> pd.DataFrame:
    """Read one of the paper's tables from the cache, or download it. The target is the last column."""
    from nanova.data.ingest.uci import UciTable

    dataset = UciTable(name=name).load(np.random.default_rng(0))
    names = [column.name for column in (*dataset.inputs, dataset.target)]
    return pd.DataFrame(np.column_stack([dataset.rows.x, dataset.rows.y]), columns=names)


def table_reader(target: str) -> Callable[[Path], object]:
    """Return a function that reads and checks a file as `nanova fit` does, without fitting it."""
    from nanova.data.ingest.from_file import FileTable

    return lambda path: FileTable(path=str(path), target=target).load(np.random.default_rng(0))


def with_a_box(fit: Any, box: dict[int, tuple[float, float]], height: float, *, ramp: bool) -> Any:
    """Return a fitted estimator whose predictions are higher by `height` within a box.

    `box` has an interval of the scaled input for some inputs' indices. With `ramp`, the first input's factor
    climbs across its interval, and stays up.
    """
    from nanova.estimator.loading import as_regressor
    from nanova.product.bases import Axis, Polyline, QuadratureRule
    from nanova.product.network import ProductNetwork, Weights
    from nanova.product.weighted_sum import sum_networks

    model = fit._model
    axes = []
    means = []
    for k, old in enumerate(model.component.network.axes):
        start, end = box.get(k, (0, 1))
        corners = [start, start + _BOX_EDGE, end - _BOX_EDGE, end]
        knots = np.union1d(np.r_[np.linspace(0, 1, 129), old.basis.breaks], corners)
        factor = np.interp(knots, corners, [0, 0, 1, 1] if ramp and k == 0 else [0, 1, 1, 0])[:, None]
        axes.append(Axis.from_distribution(QuadratureRule(*old.positive_rule), Polyline(knots), factor))
        if k in box:
            means.append(axes[-1].mean(factor))
    sizes = np.r_[height / model.target.transform.scale, np.ones(len(box) - 1)]
    weights = Weights(
        np.zeros(1),
        tuple(np.zeros((axis.basis.size, 1)) for axis in axes),
        (sizes[:, None] * means)[..., None],
        tuple(np.full((1, 1, 1), size) for size in sizes),
    )
    networks = [model.component.network, ProductNetwork(tuple(axes), tuple(sorted(box)), len(box), weights)]
    total = sum_networks(networks, [1, 1], [axis.basis.knots for axis in axes], [axis.rule for axis in axes])
    component = replace(model.component, network=total, input_mixture=None)
    return as_regressor(replace(model, components=(component,)))


def loss_and_gradient(x: np.ndarray, y: np.ndarray, rng: np.random.Generator) -> tuple[Callable, Callable]:
    """Return two functions that give a new mixed network's loss and gradient: by jets, and by `jax.grad`."""
    import jax

    from nanova.data.rows import Rows
    from nanova.mixed.initialisation import Architecture, initialise_mixed
    from nanova.mixed.nested import nested_derivative
    from nanova.mixed.objective import Objective, flatten

    rows = Rows.from_arrays(x, y)
    network = initialise_mixed(Architecture((32, 32), "sigmoid"), rows, rng)

    @jax.jit
    @jax.value_and_grad
    def loss(network: Any, x: jax.Array, y: jax.Array) -> jax.Array:
        return ((jax.vmap(partial(nested_derivative, network))(x) - y) ** 2).mean()

    def nested() -> tuple[float, np.ndarray]:
        value, gradient = loss(network, x, y)
        return float(value), flatten(gradient)

    return partial(Objective(network, rows).value_and_gradient, flatten(network)), nested


@dataclass(frozen=True)
class Holdout:
    """The scaled 60/20/20 split of `nanova train`, with the settings of the network to be trained on it."""

    settings: Any
    splits: Any

    @classmethod
    def from_config(cls, overrides: Sequence[str], rng: np.random.Generator) -> Self:
        """Split the dataset that these overrides of `nanova train` name."""
        settings = _compose(overrides)
        return cls(settings, settings.splitter.split(settings.dataset.load(rng), rng, settings.scaling))

    @classmethod
    def from_rows(
        cls,
        overrides: Sequence[str],
        x: np.ndarray,
        y: np.ndarray,
        rng: np.random.Generator,
        *,
        uniform: bool,
    ) -> Self:
        """Split these rows. With `uniform`, the inputs are declared to be uniform from 0 to 1."""
        from nanova.data.column import Column
        from nanova.data.dataset import Dataset
        from nanova.data.rows import Rows

        settings = _compose(overrides)
        inputs = tuple(Column(f"x{k + 1}", None, _Uniform() if uniform else None) for k in range(x.shape[1]))
        dataset = Dataset(inputs, Column("y"), Rows.from_arrays(x, y))
        return cls(settings, settings.splitter.split(dataset, rng, settings.scaling))

    def with_test_rows(self, x: np.ndarray, y: np.ndarray) -> Self:
        """Return a copy with other test rows, which are given in the data's units."""
        from nanova.data.rows import Rows

        fold = self.splits.holdout._replace(test=self.splits.encoding.scale_rows(Rows.from_arrays(x, y)))
        return replace(self, splits=replace(self.splits, holdout=fold))

    def rows(self, part: str) -> tuple[np.ndarray, np.ndarray]:
        """Return the scaled inputs and targets of "train", "validation" or "test", in a random order."""
        rows = getattr(self.splits.holdout, part)
        return rows.x, rows.y

    def bounds(self) -> np.ndarray:
        """Return a row with the least and the greatest value of each scaled input."""
        return np.array(
            [marginal.quantiles(np.array([0.0, 1.0])) for marginal in self.splits.encoding.marginals]
        )

    @property
    def target_range(self) -> float:
        """The unit of the scaled targets, in the data's units."""
        return self.splits.encoding.transform.difference_to_units(1.0)


class Network:
    """A network that is trained on a `Holdout`'s training rows. It works in the scaled units."""

    def __init__(self, holdout: Holdout, rng: np.random.Generator) -> None:
        from nanova.fitting.training import train

        self._splits = holdout.splits
        self._trained = train(holdout.splits, holdout.settings, rng)
        self._network = self._trained.result.network
        self.predict = self._network.predict

    def first_order_indices(self) -> np.ndarray:
        """Return each input's first-order index."""
        from nanova.anova.dispatch import build_scaled_model

        means = self._splits.final.x.mean(axis=0)
        return build_scaled_model(self._network, means, _QUADRATURE_POINTS).indices(None).first

    def index_bounds(self) -> dict[str, np.ndarray]:
        """Return the (low, high) 90% bounds of the "first" and the "total" indices."""
        from nanova.anova.exact_indices import exact_indices

        return exact_indices(self._network, self._trained.result.uncertainty, None).bounds

    def interval_coverage(self) -> float:
        """Return the share of the test targets in their 90% prediction intervals."""
        from nanova.fitting.calibration import interval_coverage

        return interval_coverage(self._trained)[0]

    def fit_conditional_means(self) -> Callable[[np.ndarray], np.ndarray]:
        """Return a function that predicts the mean given the inputs that are not NaN."""
        from nanova.data.screening.dependence import Dependence
        from nanova.product.conditional import ConditionalMeans
        from nanova.trainers.missing.fit_mixture import fit_input_mixture

        rows = self._splits.final
        columns = self._splits.encoding.inputs
        groups = Dependence.estimate(rows, columns).groups
        mixture = fit_input_mixture(self._network, rows, columns, groups, np.random.default_rng(0))
        conditional = ConditionalMeans(self._network, mixture)
        return lambda x: conditional.moments(x)[0]


class _Uniform:
    def cdf(self, values: np.ndarray) -> np.ndarray:
        return np.clip(values, 0, 1)

    def icdf(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities


def run_errors(overrides: Sequence[str], folder: str | None = None) -> dict[str, float]:
    """Return the test errors of `nanova train` at all orders, 1 and 2. Its model goes to any `folder`."""
    from nanova.experiments.run import run_seed
    from nanova.trainers.interface import RunContext

    result = run_seed(_compose(overrides), RunContext())
    if folder:
        Path(folder, "model.nanova").write_bytes(result.model_file)
    errors = result.errors[result.errors.split == "test"].set_index("max_order").rmse
    return errors.filter(["all", "1", "2"]).to_dict()


def _compose(overrides: Sequence[str]) -> Any:
    from nanova.experiments.compose import Composer, parse_settings

    with Composer.open() as composer:
        return parse_settings(composer.compose(overrides))


def predictions_without_each_member(
    members: Mapping[str, Callable[[str], bool]],
    x: pd.DataFrame,
    y: pd.Series,
    x_test: pd.DataFrame,
    **options: Any,
) -> dict[str, np.ndarray]:
    """Predict by the default stack of trainers, under the key "all", and by that stack without each member.

    They share one cross-validation. `members` tells, for each member, whether a trainer's name belongs to it.
    The `options` are those of `build_dataset`.
    """
    from nanova.data.encoding import Scaling
    from nanova.data.ingest.from_frame import build_dataset
    from nanova.data.parsing.cells import to_matrix
    from nanova.fitting import training
    from nanova.fitting.config import FitConfig
    from nanova.fitting.splits import Splitter

    rng = np.random.default_rng(0)

    splits = Splitter(refit=True).split(build_dataset(x, y, **options), rng, Scaling("auto"))
    encoding, budget = splits.encoding, training.FULL_BUDGET
    points = encoding.to_unit_box(to_matrix([x_test[name] for name in encoding.names], encoding.inputs))
    points[np.isinf(points)] = np.nan  # A category that the training rows lack.
    whole = training.cross_validate(splits, FitConfig.with_options("product", {}), budget, rng, "", False)

    def predict(dropped: list[str]) -> np.ndarray:
        cv = copy(whole)
        cv.trainers, cv.fits, cv.errors = dict(cv.trainers), dict(cv.fits), dict(cv.errors)
        cv.drop(*dropped)
        rng = np.random.default_rng(1)
        tested, _ = training.average_folds(cv, splits.folds[:1], rng)
        result, _ = training.fit_final(cv, cv.stack(), splits.final, tested[0], budget, rng)
        return encoding.link.inverse(encoding.transform.to_units(result.network.predict(points)))

    predictions = {"all": predict([])}
    for member, belongs in members.items():
        dropped = list(filter(belongs, whole.trainers))
        if not any(map(belongs, whole.stack())):
            predictions[member] = predictions["all"]
        elif len(dropped) < len(whole.trainers):
            predictions[member] = predict(dropped)
        else:  # It has ousted the others, so they are run anew.
            predictions[member] = _predict_by_kernels(x, y, x_test, **options)
    return predictions


def _predict_by_kernels(x: pd.DataFrame, y: pd.Series, x_test: pd.DataFrame, **options: Any) -> np.ndarray:
    from nanova import NeuralANOVA

    return (
        NeuralANOVA(options={"optimizer": "kernel", "model.tails": "normal"}, **options)
        .fit(x, y)
        .predict(x_test)
    )
