"""From a trained network to what is delivered. The command line and the library both come this way."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np
from threadpoolctl import threadpool_limits

from nanova.anova.hooker import hooker
from nanova.base.protocols import Decomposable, Predictor
from nanova.data.dependence import Dependence
from nanova.data.encoding import Quantiles, Range
from nanova.data.splits import Rows, Splits
from nanova.fitting import stages as fitting
from nanova.fitting.recipe import Recipe
from nanova.fitting.refit import refit
from nanova.mixed.loop import Training
from nanova.model.fitted import Input, Surrogate, without_missing
from nanova.product.joint import Joint
from nanova.product.network import ProductNetwork
from nanova.product.trainers.joint import learn_joint
from nanova.training.uncertainty import scores_of

_ROWS_FOR_LOSSES = 200


@dataclass(frozen=True)
class Delivery:
    recipe: Recipe
    splits: Splits
    first: Training  # Fitted to the training rows.
    final: Training  # The same, or else fitted to all the rows.
    refitted: bool
    # The rows that stand for the inputs' distribution, if they are not those that the network was fitted to.
    reference: np.ndarray | None = None

    @classmethod
    def of(
        cls,
        recipe: Recipe,
        splits: Splits,
        rng: np.random.Generator,
        label: str = "",
        *,
        refitted: bool = True,
        watched: Rows | None = None,
    ) -> Self:
        fitting.check(recipe.model, recipe.optimizer, splits.train)
        first_rng, second_rng = rng.spawn(2)
        first = fitting.fit(
            recipe.model, recipe.activation, recipe.optimizer, splits, first_rng, label, watched
        )
        final = refit(recipe, first, splits, second_rng, label) if refitted else first
        return cls(recipe, splits, first, final, refitted)

    @cached_property
    def x(self) -> np.ndarray:
        """In random order, so that the first ones are a sample. The splits have their wild rows first."""
        own = self.splits.all if self.refitted else self.splits.train
        return np.random.default_rng(0).permutation(own.x if self.reference is None else self.reference)

    @cached_property
    def dependence(self) -> Dependence:
        return Dependence.of(self.x, self.splits.encoding.inputs)

    @cached_property
    def first_joint(self) -> Joint | None:
        """That of the first fit, which has not seen the test rows."""
        return (
            self._joint(self.first.network, np.random.default_rng(0).permutation(self.splits.train.x))
            if self.refitted
            else self.joint
        )

    @cached_property
    def joint(self) -> Joint | None:
        return self._joint(self.final.network, self.x)

    def first_prediction(self, x: np.ndarray) -> np.ndarray:
        """With empty cells treated as the delivered model treats them."""
        network = self.first.network
        if np.isnan(x).any() and isinstance(network, ProductNetwork) and self.first_joint:
            return self.first_joint.moments(network, x)[0]
        return network.predict(x)

    @cached_property
    def surrogate(self) -> Surrogate:
        splits, encoding, network = self.splits, self.splits.encoding, self.final.network
        seen, unseen = (splits.all, splits.held_out) if self.refitted else (splits.train, splits.validation)
        errors = self.first_prediction(unseen.x) - unseen.y
        mse = float(np.mean(errors**2))
        with threadpool_limits(1):
            decomposable = isinstance(network, Decomposable) and not network.obstacle
            dependent = (
                hooker(network, self.x, encoding.inputs, np.random.default_rng(0)) if decomposable else None
            )
        surrogate = Surrogate(
            tuple(self._input(k, values) for k, values in enumerate(seen.x.T)),
            encoding.target,
            encoding.target_scale,
            network,
            self.final.uncertainty,
            self.joint,
            dependent,
            scores_of(errors, unseen.x),
            rmse=encoding.target_scale.width * mse**0.5,
            r2=1 - mse / float(unseen.y.var() or seen.y.var()),
            n_rows=len(seen.y),
            measure=encoding.measure,
            settings=self.recipe.model_dump(include=set(Recipe.model_fields)),
        )
        losses = _losses(surrogate, self.x[:_ROWS_FOR_LOSSES]).tolist()
        return replace(
            surrogate,
            inputs=tuple(replace(own, loss=loss) for own, loss in zip(surrogate.inputs, losses, strict=True)),
        )

    def _input(self, k: int, values: np.ndarray) -> Input:
        column, scale = self.splits.encoding.inputs[k], self.splits.encoding.input_scales[k]
        known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
        low, high = scale.icdf(np.array([known.min(), known.max()])).tolist()
        kept = scale if isinstance(scale, Range) else Quantiles.of(scale)
        return Input(replace(column, distribution=None), kept, low, high, float(known.mean()))

    def _joint(self, network: Predictor, x: np.ndarray) -> Joint | None:
        columns = self.splits.encoding.inputs
        groups = (self.dependence if x is self.x else Dependence.of(x, columns)).groups
        if not (isinstance(network, ProductNetwork) and groups):
            return None
        return learn_joint(network, x, columns, groups, np.random.default_rng(0))


def _losses(surrogate: Surrogate, x: np.ndarray) -> np.ndarray:
    """The RMS change of a prediction without each input. Over posterior draws, it includes their doubt."""
    if surrogate.uncertainty:
        draws = surrogate.uncertainty.draws
        some = (draws.members(slice(m, m + 1)) for m in range(0, draws.n_members, -(-draws.n_members // 8)))
        squares = np.mean([own.total_effects(x) ** 2 for own in some], axis=0)
    else:
        network, means = surrogate.network, [own.mean for own in surrogate.inputs]
        predictions = [without_missing(network, np.where(k, np.nan, x), means) for k in np.eye(len(means))]
        squares = (np.transpose(predictions) - network.predict(x)[:, None]) ** 2
    return np.sqrt(squares.sum(axis=0) / np.maximum((~np.isnan(x)).sum(axis=0), 1))
