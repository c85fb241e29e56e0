"""Draw the points at which a black box is evaluated, from the columns of a table or from distributions."""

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
from nanova.base.protocols import PerRow, Points
from nanova.data.dataset import Blank, fill_blanks
from nanova.data.distributions import ScipyDistribution
from nanova.data.marginals import EmpiricalMarginal
from nanova.data.parsing import cells
from nanova.data.parsing.dataframes import as_pandas
from nanova.data.parsing.id_columns import holds_bytes_or_lists
from nanova.data.rows import Rows
from nanova.fitting.splits import Splits
from nanova.io.names import default_input_names, resolve_name

_POINTS_PER_LEVEL = 10  # That a design gives every category and blank, however rare, if it has room.


@dataclass(frozen=True)
class SamplingDomain:
    """Independent inputs, each with a declared distribution or with that of its column in the user's `X`.

    Attributes
    ----------
    names
        The inputs, in the order in which the black box takes them.
    rows
        `X` as a table. It is empty if there is none.
    declared
        Frozen SciPy distributions, by input name.
    with_blanks
        Whether points have empty cells, as often as the rows do.
    """

    names: list[str]
    rows: pd.DataFrame
    declared: dict[str, Any]
    with_blanks: bool = True

    @classmethod
    def from_arguments(cls, X: Any, distributions: Mapping[str, Any] | None, feature_names: Any) -> Self:
        """Validate the arguments of `decompose`.

        Parameters
        ----------
        X, distributions
            As the user gave them. Either may be None.
        feature_names
            The names of the black box's inputs, if it knows them. Otherwise None.
        """
        if not isinstance(distributions, Mapping | None):
            raise InputError("distributions must be a dict, such as {'x1': scipy.stats.norm(20, 3)}.")
        declared = {str(name): frozen for name, frozen in (distributions or {}).items()}
        rows = pd.DataFrame()
        if X is not None:
            rows = _to_table(as_pandas(X))
            names = list(rows)
        elif not declared:
            raise InputError("Give X or distributions, to say where f is to be explained.")
        elif feature_names is not None:
            names = list(feature_names)
            if undeclared := [name for name in names if name not in declared]:
                raise InputError(f"The model takes {undeclared[0]!r}, which has no distribution.")
        else:
            numbered = default_input_names(len(declared))  # x1, x2, ... go by number, in any dict.
            names = list(numbered if set(numbered) == set(declared) else declared)
        kind = "input" if X is None else "column"
        return cls(names, rows, {resolve_name(name, names, kind): declared[name] for name in declared})

    @cached_property
    def categorical(self) -> list[str]:
        """The inputs that are drawn from a column of words or of booleans."""
        dtypes = self.rows.drop(columns=list(self.declared), errors="ignore").infer_objects().dtypes
        return [name for name, t in dtypes.items() if types.is_bool_dtype(t) or not types.is_numeric_dtype(t)]

    @cached_property
    def incomplete(self) -> list[str]:
        """The inputs that are drawn with empty cells."""
        return [name for name, values in self._sorted_columns.items() if values.hasnans]

    @cached_property
    def usable_rows(self) -> pd.DataFrame:
        """The rows of X that can serve as points. None can if any distribution is declared."""
        if self.declared:
            return pd.DataFrame()
        return self.rows if self.with_blanks else self.rows.dropna()

    def blank_examples(self) -> pd.DataFrame:
        """Return a few rows of X, which between them have an empty cell in each incomplete input."""
        indices = np.unique([self.rows[name].isna().argmax() for name in self.incomplete])
        medians = self._at_quantiles(np.full((len(indices), len(self.names)), 0.5))
        return medians.assign(**{name: self.rows[name].array[indices] for name in self._sorted_columns})

    def sample(self, n_points: int, rng: np.random.Generator) -> pd.DataFrame:
        """Draw independent random points."""
        return self._at_quantiles(rng.random((n_points, len(self.names))))

    def latin_hypercube(self, n_points: int, rng: np.random.Generator) -> pd.DataFrame:
        """Draw a Latin hypercube, adjusted to cover each column's extremes, rare categories and blanks."""
        cube = qmc.LatinHypercube(len(self.names), rng=rng).random(n_points)
        for name, values in self._sorted_columns.items():
            u = cube[:, self.names.index(name)]  # A view.
            if name in self.categorical:
                levels = (np.flatnonzero(~values.duplicated()) + 0.5) / len(values)
                n_each = np.clip(n_points // (3 * len(levels)), 1, _POINTS_PER_LEVEL)
                forced = np.tile(levels, n_each)[:n_points]
                u[rng.choice(n_points, len(forced), replace=False)] = forced
            else:
                u[[u.argmin(), u.argmax()]] = 0, (values.count() - 0.5) / len(values)
                if values.hasnans:
                    u[rng.choice(n_points, min(_POINTS_PER_LEVEL, n_points // 10), replace=False)] = 1
        return self._at_quantiles(cube)

    def refer_to_rows(self, splits: Splits, blanks: Mapping[int, Blank]) -> tuple[Splits, Rows | None]:
        """Make a fit refer to the marginals of X itself, in place of those of the evaluated points.

        Parameters
        ----------
        splits
            Of the evaluated points.
        blanks
            What an empty cell is read as, by input index.

        Returns
        -------
        splits
            With the marginals replaced.
        rows
            X on the network's scale, if there is one. A column with a declared distribution keeps only its
            ranks.
        """
        if self.rows.empty:
            return splits, None
        rows = self.rows.copy()
        for name in self.declared:
            probabilities = (rows[name].rank().to_numpy(float) - 0.5) / rows[name].count()
            rows[name] = self._quantiles(name, probabilities)
        encoding = splits.encoding
        x = cells.to_matrix([rows[name] for name in self.names], encoding.inputs)
        x = encoding.to_unit_box(fill_blanks(x, [blanks.get(k) for k in range(len(self.names))]))
        x[np.isinf(x)] = np.nan  # A category at which every evaluation failed.
        marginals = list(encoding.marginals)
        for k, marginal in enumerate(marginals):
            if isinstance(marginal, EmpiricalMarginal):
                marginals[k] = replace(marginal, values=x[~np.isnan(x[:, k]), k])
        return replace(splits, encoding=replace(encoding, marginals=tuple(marginals))), Rows.from_arrays(x)

    @cached_property
    def _sorted_columns(self) -> dict[str, pd.Series]:
        """The columns that are drawn from, each in ascending order with any empty cells last."""
        columns = {}
        for name in self.names:
            if name not in self.declared:
                values = self.rows[name] if self.with_blanks else self.rows[name].dropna()
                columns[name] = values.sort_values(key=cells.to_labels if name in self.categorical else None)
        return columns

    def _at_quantiles(self, probabilities: Points) -> pd.DataFrame:
        columns = zip(self.names, probabilities.T, strict=True)
        return pd.DataFrame({name: self._quantiles(name, u) for name, u in columns})

    def _quantiles(self, name: str, probabilities: PerRow) -> Any:
        """Return an input's quantiles. Those of a column are among its values, and keep its type."""
        if name in self.declared:
            return ScipyDistribution.from_frozen(name, self.declared[name]).icdf(probabilities)
        values = self._sorted_columns[name].array
        return values[np.minimum(probabilities * len(values), len(values) - 1).astype(int)]


def _to_table(X: Any) -> pd.DataFrame:
    """Return X as a table whose columns have distinct names, and can all be inputs."""
    if sparse.issparse(X) or np.ndim(X) != 2 or not np.size(X):
        raise InputError(
            f"X must be a table, dense and with a column for each input. Its shape is {np.shape(X)}."
        )
    rows = pd.DataFrame(X)
    is_unnamed = list(rows) == list(range(rows.shape[1]))
    rows = rows.rename(columns=dict(enumerate(default_input_names(rows.shape[1]))) if is_unnamed else str)
    for name in rows:
        values = cells.with_default_dtype(rows[resolve_name(name, list(rows))])  # It rejects a repeated name.
        if types.infer_dtype(values) == "decimal":
            rows[name] = values.astype(float)
        faults = {
            "is empty": values.isna().all(),
            "holds dates or times": values.dtype.kind in "mM",
            "holds bytes or lists": holds_bytes_or_lists(values),
            "holds an infinite value": values.dtype.kind == "f" and np.isinf(values).any(),
        }
        for fault, applies in faults.items():
            if applies:
                raise InputError(f"Column {name!r} of X {fault}, so it cannot be an input.")
    return rows
