"""Signs that the rows are not independent, so that random folds flatter the fit."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Int
from scipy.special import ndtr, ndtri

from nanova.base.diagnostics import Diagnostic
from nanova.data.dataset import Dataset, SplitRule
from nanova.data.links import IDENTITY
from nanova.data.parsing import cells
from nanova.data.parsing.id_columns import is_id_name
from nanova.data.rows import Rows
from nanova.data.screening.ridge import AdditiveRidge, max_ridge_rows
from nanova.data.screening.row_groups import intraclass_correlation
from nanova.fitting.out_of_fold import OutOfFold

_SIGNIFICANCE = 1e-3  # Of each test, over all the columns.
_MIN_CORRELATION = 0.15  # Of two errors of one cluster, or of neighbouring rows.
_NEGLIGIBLE = 0.005  # A share of the target's variance. Errors below it are misfit, and smooth.
_MIN_CLUSTERS = 8  # Of an input. With fewer values, it is a factor that was set.
_MIN_CLUSTER_SIZE = 2.5
_MIN_HELD_OUT = 5  # Clusters.
_SORTED = 0.95  # A rank correlation of the target with the row's number.
_PERIODS = 10
_MAX_DEGREE = 5  # Of the smooth function that may account for the clusters' levels.
_HELD_OUT = "So whole clusters were held out, and the errors and prediction intervals are those of a new one."


class Clusters(NamedTuple):
    """What was found of dependence between the rows.

    Attributes
    ----------
    finding
        A sentence about the clusters, or else about the rows' order.
    labels
        By `Rows.index`: the column that tells the clusters apart.
    in_order
        Whether the errors follow the rows' order.
    rmse_within
        If whole clusters have since been held out: the RMSE in random folds, in the target's units.
    """

    finding: str | None = None
    labels: pd.Series | None = None
    in_order: bool = False
    rmse_within: float | None = None

    @property
    def name(self) -> str:
        """That of the column with the labels."""
        return "" if self.labels is None else str(self.labels.name)

    def diagnostics(self) -> list[Diagnostic]:
        """Return the warning, if there is one."""
        if not self.finding:
            return []
        if self.labels is None:
            return [Diagnostic.severe("errors_follow_order", self.finding, bears_on=["error", "shares"])]
        advice = f'For a fit that allows for them, add --split-by "{self.name}" (in Python, groups=).'
        if self.rmse_within is None:
            message = f"{self.finding} The error may be far larger on new clusters. {advice}"
            return [Diagnostic.severe("clustered_errors", message)]
        within = f"On more rows of these clusters, the RMSE is {self.rmse_within:.3g}."
        message = f"{self.finding} {_HELD_OUT} {within} {advice}"
        return [Diagnostic.severe("clusters_held_out", message, bears_on=["shares", "effects"])]

    def number_rows(self, rows: Rows) -> Int[np.ndarray, " rows"] | None:
        """Return each row's cluster, if they are enough to be held out in turn. Repeats stay together."""
        if self.labels is None:
            return None
        codes = pd.Series(pd.factorize(self.labels, use_na_sentinel=False)[0])
        numbers = codes.groupby(rows.group).transform("first").to_numpy()
        sizes = np.unique(numbers, return_counts=True)[1]
        return numbers if len(sizes) >= _MIN_HELD_OUT and sizes.max() <= len(rows) / 2 else None

    def declare_in(self, dataset: Dataset, numbers: Int[np.ndarray, " rows"]) -> Dataset:
        """Return the dataset as if the user had named these clusters as its groups."""
        notice = Diagnostic(
            "refitted_by_cluster",
            f'{self.finding} {_HELD_OUT} The fit was made anew, as with --split-by "{self.name}" (in Python, '
            f"groups=). If you only need more rows of these same clusters, --split-rows (validation='rows') "
            f"gives a fit whose RMSE on those is {self.rmse_within:.3g}.",
        )
        rule = SplitRule("groups", self.name, cells.to_labels(self.labels))
        rows = replace(dataset.rows, group=numbers)
        return replace(dataset, rows=rows, split_rule=rule, diagnostics=(*dataset.diagnostics, notice))


def find_clusters(dataset: Dataset, oof: OutOfFold) -> Clusters:
    """Look for clusters in a user's table, unless the user has said what a new row is."""
    rule = dataset.split_rule
    if dataset.table_positions is None or rule.ignore_clusters or rule.kind not in ("rows", "repeats"):
        return Clusters()
    columns = dataset.unused_columns.reset_index(drop=True)
    unused = {str(name): cells.to_labels(column) for name, column in columns.items()}
    errors = _error_scores(oof)
    drift = _find_drift(errors, dataset.rows.y)
    found = next(_memorised_clusters(dataset, unused, oof), None) or next(
        _error_clusters(errors, unused), None
    )
    return (found or Clusters(drift))._replace(in_order=bool(drift))


def _error_scores(oof: OutOfFold) -> pd.Series:
    """The errors' normal scores, by `Rows.index`, of one row in each group. None if they hardly matter."""
    link = oof.encoding.link
    first = np.unique(oof.rows.group, return_index=True)[1]
    errors = (np.sqrt(oof.rows.weight) * oof.predictions.errors)[first]
    if link == IDENTITY:
        scores = ndtri(pd.Series(errors).rank().to_numpy() / (len(first) + 1))
    else:  # The errors' median follows the prediction, so their ranks would cluster as the inputs do.
        scores = errors / np.sqrt(link.inverse_derivative(oof.predictions.predicted[first]))
    if 1 - oof.r2 < _NEGLIGIBLE or len(first) < _PERIODS or not scores.any():
        return pd.Series()
    return pd.Series(scores, oof.rows.index[first]).sort_index()


def _error_clusters(errors: pd.Series, unused: Mapping[str, pd.Series]) -> Iterator[Clusters]:
    """The columns that are no inputs, and within whose values the errors are alike."""
    if errors.empty:
        return
    for name, labels in unused.items():
        codes = pd.factorize(labels.iloc[errors.index])[0]
        share, p_value = intraclass_correlation(errors.to_numpy()[codes >= 0], codes[codes >= 0])
        if share >= _MIN_CORRELATION and p_value < _SIGNIFICANCE / len(unused):
            finding = (
                f"The errors cluster by {name!r}, which is no input: it accounts for {share:.0%} of their "
                "variance. So the rows are not independent, and the intervals on the shares are too narrow. "
                "If it is a cause, use it as an input."
            )
            yield Clusters(finding, labels.rename(name))


def _find_drift(errors: pd.Series, y: np.ndarray) -> str | None:
    """Whether nearby rows err alike. A table that is sorted by its target says nothing about time."""
    # With ties, as of two classes, even sorted targets have a correlation under 1.
    rising, if_sorted = pd.DataFrame(np.c_[range(len(y)), y, np.sort(y)]).corr("spearman").iloc[0, 1:]
    if errors.empty or abs(rising) > _SORTED * if_sorted:
        return None
    values = errors.to_numpy()
    autocorrelation = values[1:] @ values[:-1] / (values @ values)
    tests = [
        (autocorrelation, ndtr(-autocorrelation * len(values) ** 0.5)),
        intraclass_correlation(values, np.arange(len(values)) * _PERIODS // len(values)),
    ]
    sizes = [size for size, p_value in tests if size >= _MIN_CORRELATION and p_value < _SIGNIFICANCE]
    if not sizes:
        return None
    return (
        "The errors cluster along the rows' order: those of nearby rows have a correlation of "
        f"{max(sizes):.2f}. That suggests a drift, or batches, and the error on later rows may be larger. To "
        "measure it, add --split-time or --split-by with a column that says so (in Python, validation='time' "
        "or groups=)."
    )


def _memorised_clusters(
    dataset: Dataset, unused: Mapping[str, pd.Series], oof: OutOfFold
) -> Iterator[Clusters]:
    """Clusters that the inputs give away, and whose levels no smooth function accounts for.

    The fit can learn those by heart, and its held-out errors then show nothing.
    """
    rows = dataset.rows.sample(max_ridge_rows(dataset.inputs, _MAX_DEGREE))
    rows = rows.take(np.unique(rows.group, return_index=True)[1])
    rmse = oof.encoding.transform.difference_to_units(oof.rmse)
    min_variance = max(rmse**2 / 2, _NEGLIGIBLE * rows.variance)
    for labels, codes, markers in _recognisable_clusters(dataset, unused, rows):
        others = [
            k for k, column in enumerate(dataset.inputs) if column.name != labels.name or not column.levels
        ]
        if not others:
            continue
        x, columns = rows.x[:, others], [dataset.inputs[k] for k in others]
        degree = int(np.clip((codes.max() + 1) // (4 * max(len(markers), 1)), 1, _MAX_DEGREE))
        residuals = rows.y - AdditiveRidge.fit(x, rows.y, columns, degree).predict(x)
        share, p_value = intraclass_correlation(residuals, codes)
        if p_value < _SIGNIFICANCE / len(columns) and share * residuals.var() > min_variance:
            fixed = f", each with its own {' and '.join(map(repr, markers[:3]))}" if markers else ""
            finding = (
                f"The rows come in {labels.nunique()} clusters by {labels.name!r}{fixed}. The fit can learn "
                "each cluster's level by heart."
            )
            yield Clusters(finding, labels)


def _recognisable_clusters(
    dataset: Dataset, unused: Mapping[str, pd.Series], rows: Rows
) -> Iterator[tuple[pd.Series, np.ndarray, list[str]]]:
    """The columns with repeated values that a fit could tell from the inputs.

    Each comes with its codes in `rows`, and the names of the other numbers that are fixed within its
    clusters. A number that only rises or falls with another is the same factor on another scale, and marks no
    cluster: a designed input often comes with its setting.
    """
    candidates = [(labels.rename(name), False) for name, labels in unused.items()]
    for k in sorted(range(len(dataset.inputs)), key=lambda k: not is_id_name(dataset.inputs[k].name)):
        column = dataset.inputs[k]
        labels = pd.Series(dataset.rows.x[:, k], name=column.name)
        identifies = is_id_name(column.name) or (not column.levels and _look_measured(labels.to_numpy()))
        candidates.append(
            (labels.map(dict(enumerate(column.levels))) if column.levels else labels, identifies)
        )
    numbers = pd.DataFrame({c.name: rows.x[:, k] for k, c in enumerate(dataset.inputs) if not c.levels})
    n_values = numbers.nunique()
    for labels, identifies in candidates:
        codes, levels = pd.factorize(labels.iloc[rows.index], use_na_sentinel=False)
        if (
            not _MIN_CLUSTERS <= len(levels) <= len(rows) / _MIN_CLUSTER_SIZE
            or np.bincount(codes).max() > len(rows) / 4
        ):
            continue
        varied = numbers.loc[
            :, n_values.between(len(levels) / 2, len(levels)) & (numbers.columns != labels.name)
        ]
        markers = [name for name, values in varied.items() if values.groupby(codes).nunique().max() <= 1]
        if labels.name in numbers and not identifies:
            markers = [name for name in markers if not _are_monotone(numbers[labels.name], numbers[name])]
        if markers or identifies:
            yield labels, codes, markers


def _are_monotone(first: pd.Series, second: pd.Series) -> bool:
    """Whether the second input never falls, or never rises, from each value of the first to the next."""
    levels = second.groupby(first).first().dropna()
    return levels.is_monotonic_increasing or levels.is_monotonic_decreasing


def _look_measured(values: np.ndarray) -> bool:
    """Whether the gaps between the values are as uneven as by chance. Those of a plan are not."""
    gaps = np.diff(np.unique(values[~np.isnan(values)]))
    return len(gaps) > 2 and bool(np.median(np.abs(np.diff(np.log(gaps)))) > 0.75)
