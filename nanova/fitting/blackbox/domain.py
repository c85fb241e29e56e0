"""The points at which a black box is evaluated: from the columns of a table, or from distributions."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pandas as pd
from pandas.api import types
from scipy import sparse
from scipy.stats import qmc

from nanova.base.errors import InputError
from nanova.data.dataset import Blank, fill_blanks
from nanova.data.distributions import ScipyDistribution
from nanova.data.marginals import EmpiricalMarginal
from nanova.data.parsing import cells
from nanova.data.parsing.dataframes import as_pandas
from nanova.data.parsing.id_columns import holds_bytes_or_lists
from nanova.data.rows import Rows
from nanova.fitting.splits import Splits
from nanova.io.names import default_input_names, resolve_name

_REAL = 0.25  # At most this share of the points are rows of X.
_PER_LEVEL = 10


@dataclass(frozen=True)
class SamplingDomain:
    names: list[str]
    rows: pd.DataFrame | None
    declared: dict[str, Any]
    with_blanks: bool = True  # Whether points have empty cells as often as the rows do.

    @classmethod
    def from_arguments(cls, X: Any, distributions: Mapping[str, Any] | None, taken: Any) -> Self:
        """`taken` are the names of the black box's inputs, if it knows them."""
        if not isinstance(distributions, Mapping | None):
            raise InputError("distributions must be a dict, such as {'x1': scipy.stats.norm(20, 3)}.")
        if X is None and not distributions:
            raise InputError("Give X or distributions, to say where f is to be explained.")
        declared = {str(name): frozen for name, frozen in (distributions or {}).items()}
        if X is not None:
            names = list(rows := _table(as_pandas(X)))
            return cls(names, rows, {resolve_name(name, names): frozen for name, frozen in declared.items()})
        by_place = default_input_names(len(declared))
        names = list(taken if taken is not None else by_place if set(by_place) == set(declared) else declared)
        if undeclared := [name for name in names if name not in declared]:
            raise InputError(f"The model takes {undeclared[0]!r}, which has no distribution.")
        return cls(
            names, None, {resolve_name(name, names, "input"): frozen for name, frozen in declared.items()}
        )

    @cached_property
    def categorical(self) -> list[str]:
        columns = {} if self.rows is None else self.rows.infer_objects()
        return [
            name
            for name, values in columns.items()
            if name not in self.declared
            and (types.is_bool_dtype(values) or not types.is_numeric_dtype(values))
        ]

    @cached_property
    def gappy(self) -> list[str]:
        """The inputs that are drawn with empty cells."""
        rows = self.rows if self.with_blanks and self.rows is not None else {}
        return [name for name, values in rows.items() if name not in self.declared and values.isna().any()]

    @cached_property
    def real(self) -> pd.DataFrame:
        """The rows of X that can serve as points. None can if some distribution is declared."""
        if self.rows is None or self.declared:
            return pd.DataFrame()
        return self.rows if self.with_blanks else self.rows.dropna()

    def with_each_blank(self) -> pd.DataFrame:
        """A few rows of X, among which every input that can be empty is."""
        assert self.rows is not None
        firsts = np.unique([self.rows[name].isna().argmax() for name in self.gappy])
        return self._at(np.full((len(firsts), len(self.names)), 0.5)).assign(
            **{name: self.rows[name].iloc[firsts].array for name in self.names if name not in self.declared}
        )

    def draw(self, n_points: int, rng: np.random.Generator) -> pd.DataFrame:
        return self._at(rng.random((n_points, len(self.names))))

    def design(self, n_points: int, real: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
        """A Latin hypercube, and the first `real` rows, which show how the inputs depend on each other."""
        real = real.iloc[: int(_REAL * n_points)]
        u = qmc.LatinHypercube(len(self.names), rng=rng).random(n_points - len(real))
        for name, shares in zip(self.names, u.T, strict=True):
            if name in self.categorical:  # A rare level needs a few points too.
                places = (np.flatnonzero(~self._sorted(name).duplicated()) + 0.5) / len(self._sorted(name))
                places = np.tile(places, np.clip(len(shares) // (3 * len(places)), 1, _PER_LEVEL))[
                    : len(shares)
                ]
                shares[rng.choice(len(shares), len(places), replace=False)] = places
            elif name not in self.declared:
                n_known = self._sorted(name).count()
                shares[[shares.argmin(), shares.argmax()]] = 0, (n_known - 0.5) / len(self._sorted(name))
                if name in self.gappy:  # And so does a rare blank.
                    shares[rng.choice(len(shares), min(_PER_LEVEL, len(shares) // 10), replace=False)] = 1
        return pd.concat([self._at(u), real][: 1 + bool(len(real))]).sample(frac=1, random_state=rng)

    def referred(self, splits: Splits, blanks: Mapping[int, Blank]) -> tuple[Splits, Rows | None]:
        """The splits with the marginals of X itself in place of the sample's, and the rows of X, scaled.

        In those, a column with a declared distribution keeps only its ranks.
        """
        if self.rows is None:
            return splits, None
        rows, encoding = self.rows.copy(), splits.encoding
        for name, frozen in self.declared.items():
            rows[name] = ScipyDistribution.from_frozen(name, frozen).icdf(
                (rows[name].rank().to_numpy(float) - 0.5) / rows[name].count()
            )
        x = cells.to_matrix([rows[name] for name in self.names], encoding.inputs)
        x = encoding.to_unit_box(fill_blanks(x, [blanks.get(k) for k in range(len(self.names))]))
        x[np.isinf(x)] = np.nan  # A level at which every evaluation failed.
        marginals = tuple(
            replace(marginal, values=values[~np.isnan(values)])
            if isinstance(marginal, EmpiricalMarginal)
            else marginal
            for marginal, values in zip(encoding.marginals, x.T, strict=True)
        )
        return replace(splits, encoding=replace(encoding, marginals=marginals)), Rows.from_arrays(x)

    def _sorted(self, name: str) -> pd.Series:
        """Any empty cells come last."""
        assert self.rows is not None
        values = self.rows[name] if name in self.gappy else self.rows[name].dropna()
        return values.sort_values(key=cells.to_labels if name in self.categorical else None)

    def _at(self, u: np.ndarray) -> pd.DataFrame:
        """The inputs' quantiles at these probabilities. A column keeps its type."""

        def column(name: str, u: np.ndarray) -> Any:
            if name in self.declared:
                return ScipyDistribution.from_frozen(name, self.declared[name]).icdf(u)
            values = self._sorted(name).array
            return values[np.minimum(u * len(values), len(values) - 1).astype(int)]

        return pd.DataFrame(
            {name: column(name, shares) for name, shares in zip(self.names, u.T, strict=True)}
        )


def _table(X: Any) -> pd.DataFrame:
    if sparse.issparse(X) or np.ndim(X) != 2 or not np.size(X):
        raise InputError(
            f"X must be a table, dense and with a column for each input. Its shape is {np.shape(X)}."
        )
    rows = pd.DataFrame(X)
    rows = rows.rename(columns=(lambda k: f"x{k + 1}") if list(rows) == list(range(rows.shape[1])) else str)
    for name in rows:
        values = cells.with_default_dtype(rows[resolve_name(name, list(rows))])
        if types.infer_dtype(values) == "decimal":
            rows[name] = values.astype(float)
        faults = {
            "is empty": values.isna().all(),
            "holds dates or times": values.dtype.kind in "mM",
            "holds bytes or lists": holds_bytes_or_lists(values),
            "holds an infinite value": values.dtype.kind == "f" and np.isinf(values).any(),
        }
        if fault := next(filter(faults.get, faults), None):
            raise InputError(f"Column {name!r} of X {fault}, so it cannot be an input.")
    return rows
