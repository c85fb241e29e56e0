"""Signs that the rows are not independent, so that random folds flatter the fit."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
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
from nanova.fitting.out_of_fold import Judging, Outcome

_CHANCE = 1e-3  # Of each test, over all the columns.
_NOTABLE = 0.15  # The correlation of two errors of one cluster, or of neighbouring rows.
_NEGLIGIBLE = 0.005  # A share of the target's variance. Errors below it are the fit's own, and smooth.
_LEAST_CLUSTERS, _LEAST_SIZE = 8, 2.5  # For an input. With fewer values, it is a factor that was set.
_FEWEST_HELD_OUT = 5  # Clusters.
_SORTED = 0.95  # A rank correlation of the target with the row's number.
_PERIODS, _DEGREE = 10, 5
_HELD_OUT = "So whole clusters were held out, and the errors and prediction intervals are those of a new one."


class Clusters(NamedTuple):
    finding: str | None = None  # About the clusters, or else about the rows' order.
    labels: pd.Series | None = None  # By `Rows.place`: the column that tells the clusters apart.
    in_order: bool = False  # Whether the errors follow the rows' order.
    # If whole clusters have since been held out: the RMSE in random folds, in the target's units.
    rmse_within: float | None = None

    @property
    def name(self) -> str:
        assert self.labels is not None
        return str(self.labels.name)

    @property
    def warnings(self) -> list[Diagnostic]:
        if not self.finding:
            return []
        if self.labels is None:
            return [Diagnostic.severe("errors_follow_order", self.finding, bears_on=["error", "shares"])]
        advice = f'For a fit that allows for them, add --split-by "{self.name}" (in Python, groups=).'
        if self.rmse_within is None:
            return [
                Diagnostic.severe(
                    "clustered_errors",
                    f"{self.finding} The error may be far larger on new clusters. {advice}",
                )
            ]
        text = (
            f"{self.finding} {_HELD_OUT} On more rows of these clusters, the RMSE is {self.rmse_within:.3g}."
        )
        return [Diagnostic.severe("clusters_held_out", f"{text} {advice}", bears_on=["shares", "effects"])]

    def declared_in(self, dataset: Dataset, numbers: Int[np.ndarray, " rows"]) -> Dataset:
        """The dataset as if the user had named these clusters as its groups."""
        notice = Diagnostic(
            "refitted_by_cluster",
            f'{self.finding} {_HELD_OUT} The fit was made anew, as with --split-by "{self.name}" (in Python, '
            f"groups=). If you only need more rows of these same clusters, --split-rows (validation='rows') "
            f"gives a fit whose RMSE on those is {self.rmse_within:.3g}.",
        )
        return replace(
            dataset,
            rows=replace(dataset.rows, group=numbers),
            split_rule=SplitRule("groups", self.name, cells.to_labels(self.labels)),
            diagnostics=(*dataset.diagnostics, notice),
        )

    def numbers(self, rows: Rows) -> Int[np.ndarray, " rows"] | None:
        """Each row's cluster, if they are enough to be held out in turn. Repeats of a row stay together."""
        if self.labels is None:
            return None
        codes = pd.Series(pd.factorize(self.labels, use_na_sentinel=False)[0])
        numbers = codes.groupby(rows.group).transform("first").to_numpy()
        sizes = np.unique(numbers, return_counts=True)[1]
        return numbers if len(sizes) >= _FEWEST_HELD_OUT and sizes.max() <= len(rows) / 2 else None


def find_clusters(dataset: Dataset, judging: Judging) -> Clusters:
    """A user who has said what is new is not told again. Nor is one whose rows are not a table of theirs."""
    novelty = dataset.split_rule
    if dataset.table_positions is None or novelty.ignore_clusters or novelty.kind not in ("rows", "repeats"):
        return Clusters()
    search = _Search(dataset, judging)
    drift = search.along_the_order()
    finding, labels = next(search.memorised(), None) or next(search.by_unused(), (drift, None))
    return Clusters(finding, labels, bool(drift))


@dataclass(frozen=True)
class _Search:
    dataset: Dataset
    judging: Judging

    def memorised(self) -> Iterator[tuple[str, pd.Series]]:
        """Clusters that the inputs give away, and whose levels no smooth function accounts for. The fit can
        learn those by heart, and its held-out errors then show nothing."""
        rows = _one_of_each_group(self.dataset.rows.sample(max_ridge_rows(self.dataset.inputs, _DEGREE)))
        error = self.judging.stages.splits.encoding.transform.difference_to_units(self.judging.rmse)
        for name, labels, codes, marks in self._recognisable(rows):
            others = [
                k for k, column in enumerate(self.dataset.inputs) if column.name != name or not column.levels
            ]
            if not others:
                continue
            x, columns = rows.x[:, others], [self.dataset.inputs[k] for k in others]
            degree = int(np.clip((codes.max() + 1) // (4 * max(len(marks), 1)), 1, _DEGREE))
            left = rows.y - AdditiveRidge.fit(x, rows.y, columns, degree).predict(x)
            share, chance = intraclass_correlation(left, codes)
            if chance < _CHANCE / len(columns) and share * left.var() > max(
                error**2 / 2, _NEGLIGIBLE * rows.variance
            ):
                fixed = f", each with its own {' and '.join(map(repr, marks[:3]))}" if marks else ""
                yield (
                    f"The rows come in {labels.nunique()} clusters by {name!r}{fixed}. The fit can learn "
                    "each cluster's level by heart.",
                    labels.rename(name),
                )

    def by_unused(self) -> Iterator[tuple[str, pd.Series]]:
        if (errors := self._errors) is None:
            return
        for name, labels in self._unused.items():
            codes = pd.factorize(labels.iloc[errors.index])[0]
            share, chance = intraclass_correlation(errors.to_numpy()[codes >= 0], codes[codes >= 0])
            if share >= _NOTABLE and chance < _CHANCE / len(self._unused):
                yield (
                    f"The errors cluster by {name!r}, which is no input: it accounts for {share:.0%} of "
                    "their variance. So the rows are not independent, and the intervals on the shares are "
                    "too narrow. If it is a cause, use it as an input.",
                    labels.rename(name),
                )

    def along_the_order(self) -> str | None:
        """A table that is sorted by its target says nothing about time."""
        # With ties, as of two classes, even sorted targets have a correlation under 1.
        y = self.dataset.rows.y
        rising, most = pd.DataFrame(np.c_[range(len(y)), y, np.sort(y)]).corr("spearman").iloc[0, 1:]
        if (errors := self._errors) is None or abs(rising) > _SORTED * most:
            return None
        values, n_rows = errors.to_numpy(), len(errors)
        neighbours = values[1:] @ values[:-1] / (values @ values)
        tests = [
            (neighbours, ndtr(-neighbours * n_rows**0.5)),
            intraclass_correlation(values, np.arange(n_rows) * _PERIODS // n_rows),
        ]
        if not (sizes := [size for size, chance in tests if size >= _NOTABLE and chance < _CHANCE]):
            return None
        return (
            "The errors cluster along the rows' order: those of nearby rows have a correlation of "
            f"{max(sizes):.2f}. That suggests a drift, or batches, and the error on later rows may be "
            "larger. To measure it, add --split-time or --split-by with a column that says so (in Python, "
            "validation='time' or groups=)."
        )

    @cached_property
    def _errors(self) -> pd.Series | None:
        """The errors' normal scores, by `Rows.place`, unless they are too small to matter."""
        outcome: Outcome = self.judging.outcome
        first = np.unique(outcome.rows.group, return_index=True)[1]
        if 1 - self.judging.r2 < _NEGLIGIBLE or len(first) < _PERIODS:
            return None
        errors = (np.sqrt(outcome.rows.weight) * outcome.errors)[first]
        if (link := self.judging.link) == IDENTITY:
            scores = ndtri(pd.Series(errors).rank().to_numpy() / (len(first) + 1))
        else:  # The errors' median follows the prediction, so their ranks would cluster as the inputs do.
            scores = errors / np.sqrt(link.inverse_derivative(outcome.predicted[first]))
        return pd.Series(scores, outcome.rows.index[first]).sort_index() if scores.any() else None

    @cached_property
    def _unused(self) -> dict[str, pd.Series]:
        return {
            str(name): cells.to_labels(column).reset_index(drop=True)
            for name, column in self.dataset.unused_columns.items()
        }

    def _recognisable(self, rows: Rows) -> Iterator[tuple[str, pd.Series, np.ndarray, list[str]]]:
        """The columns with repeated values that a fit could tell from the inputs: each one's name, its cells,
        its codes in these rows, and the other numbers that are fixed within its clusters."""
        inputs, x = self.dataset.inputs, self.dataset.rows.x
        candidates = [(name, labels, False) for name, labels in self._unused.items()]
        for column, values in sorted(
            zip(inputs, x.T, strict=True), key=lambda both: not is_id_name(both[0].name)
        ):
            labels = (
                pd.Series(values).map(dict(enumerate(column.levels))) if column.levels else pd.Series(values)
            )
            telltale = is_id_name(column.name) or (not column.levels and _look_measured(values))
            candidates.append((column.name, labels, telltale))
        numbers = pd.DataFrame(
            {
                column.name: values
                for column, values in zip(inputs, rows.x.T, strict=True)
                if not column.levels
            }
        )
        n_values = numbers.nunique()
        for name, labels, telltale in candidates:
            codes, levels = pd.factorize(labels.iloc[rows.index], use_na_sentinel=False)
            if (
                _LEAST_CLUSTERS <= len(levels) <= len(rows) / _LEAST_SIZE
                and np.bincount(codes).max() <= len(rows) / 4
            ):
                varied = numbers.loc[
                    :, n_values.between(len(levels) / 2, len(levels)) & (numbers.columns != name)
                ]
                marks = [
                    other for other, values in varied.items() if values.groupby(codes).nunique().max() <= 1
                ]
                if marks or telltale:
                    yield name, labels, codes, marks


def _look_measured(values: np.ndarray) -> bool:
    """Whether the gaps between the values are as uneven as by chance. Those of a plan are not."""
    gaps = np.diff(np.unique(values[~np.isnan(values)]))
    return len(gaps) > 2 and bool(np.median(np.abs(np.diff(np.log(gaps)))) > 0.75)


def _one_of_each_group(rows: Rows) -> Rows:
    return rows.take(np.unique(rows.group, return_index=True)[1])
