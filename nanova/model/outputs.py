"""A model of several targets. They have the same inputs, and each can be had as a model of its own."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self, TypeVar

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.diagnostics import Diagnostic
from nanova.base.protocols import Points, Subset
from nanova.data.column import Column
from nanova.io.names import resolve_name
from nanova.model.fitted import FittedModel

Read = Callable[[FittedModel], Points]  # New rows, as a model takes them. What a blank means is its own.

Remark = TypeVar("Remark", Diagnostic, str)


class Outputs(ABC):
    @property
    @abstractmethod
    def targets(self) -> Sequence[Column]: ...

    @property
    @abstractmethod
    def first(self) -> FittedModel:
        """A model that stands for all in what concerns the inputs and the settings."""

    @abstractmethod
    def target(self, place: int) -> FittedModel: ...

    @abstractmethod
    def with_rule(self, missing: str) -> Self: ...

    @property
    @abstractmethod
    def diagnostics(self) -> Sequence[Diagnostic]: ...

    @property
    @abstractmethod
    def errors(self) -> pd.DataFrame:
        """By target: rmse, r2 and any further scores, on held-out rows."""

    @property
    def names(self) -> list[str]:
        return self.first.names

    def each(self) -> Iterator[FittedModel]:
        return map(self.target, range(len(self.targets)))

    def predict(self, read: Read, max_order: int | None = None) -> Float[np.ndarray, "rows targets"]:
        return np.stack([model.predict(read(model), max_order) for model in self.each()], axis=-1)

    def interval(self, read: Read, level: float) -> Float[np.ndarray, "3 rows targets"]:
        return np.stack([model.interval(read(model), level) for model in self.each()], axis=-1)

    def table(self, of: Callable[[FittedModel], pd.DataFrame]) -> pd.DataFrame:
        return by_target((model.target.name, of(model)) for model in self.each())

    def sensitivity(self, groups: Mapping[str, Subset] | None = None) -> pd.DataFrame:
        return self.table(lambda model: model.sensitivity(groups))

    def sobol(self, max_order: int | None) -> pd.DataFrame:
        return self.table(lambda model: model.sobol(max_order))

    def importances(self) -> pd.Series:
        """One Shapley effect for each input."""
        return self.sensitivity().groupby("input").shapley.mean()


@dataclass(frozen=True, eq=False)
class Several(Outputs):
    """Targets that were each fitted as if alone."""

    models: tuple[FittedModel, ...]

    @property
    def targets(self) -> list[Column]:
        return [model.target for model in self.models]

    @property
    def first(self) -> FittedModel:
        return self.models[0]

    def target(self, place: int) -> FittedModel:
        return self.models[place]

    def with_rule(self, missing: str) -> Self:
        return replace(self, models=tuple(model.with_rule(missing) for model in self.models))

    @property
    def diagnostics(self) -> list[Diagnostic]:
        return gathered([(model.target.name, model.diagnostics) for model in self.models])

    @property
    def errors(self) -> pd.DataFrame:
        scores = (model.evaluation.scores if model.evaluation else {} for model in self.models)
        rows = [{"rmse": one.rmse, "r2": one.r2, **own} for one, own in zip(self.models, scores, strict=True)]
        return pd.DataFrame(rows, pd.Index([column.name for column in self.targets], name="target"))


Model = FittedModel | Outputs


def first_of(model: Model) -> FittedModel:
    """The model that knows the inputs and the settings."""
    return model.first if isinstance(model, Outputs) else model


def fits_of(model: Model) -> Sequence[FittedModel]:
    """Each of several targets has a fit of its own, and a curve has one for all its samples."""
    return model.models if isinstance(model, Several) else [first_of(model)]


def targets_of(model: Model) -> Sequence[Column]:
    return model.targets if isinstance(model, Outputs) else [model.target]


def chosen(model: Model, name: str) -> FittedModel:
    """The model of the target with this name."""
    names = [column.name for column in targets_of(model)]
    place = names.index(resolve_name(name, names, "target"))
    return model.target(place) if isinstance(model, Outputs) else model


def by_target(tables: Iterable[tuple[str, pd.DataFrame]]) -> pd.DataFrame:
    """The tables below each other, with the target's name in front. Another column of that name is quoted."""
    named = {name: table.rename(columns={"target": "`target`"}) for name, table in tables}
    return pd.concat(named, names=["target"]).reset_index(level=0).reset_index(drop=True)


def gathered(by_target: Sequence[tuple[str, Sequence[Remark]]]) -> list[Remark]:
    """Each of the targets' warnings or remarks once. One that does not concern them all says whom it does."""
    concerned: dict[Remark, list[str]] = {}
    for name, remarks in by_target:
        for remark in remarks:
            concerned.setdefault(remark, []).append(name)
    return [
        remark if len(names) == len(by_target) else _for(names, remark) for remark, names in concerned.items()
    ]


def _for(names: Sequence[str], remark: Remark) -> Remark:
    whom = f"For {', '.join(map(repr, names))}"
    if isinstance(remark, Diagnostic):
        return remark.prefixed(whom)
    return f"{whom}: {remark}"
