"""A joint distribution of some inputs in their own units."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from jaxtyping import Bool, Float

from nanova.base.protocols import PerRow, Points, Subset
from nanova.data.correlation import correlation_matrix
from nanova.data.marginals import Atoms, Quantiles
from nanova.joint.mixture import GaussianMixture, Scores
from nanova.joint.scores import ScoreMap, normal_scores

Tables = Mapping[int, Atoms | Quantiles]  # Marginal distributions, by input.

_CHUNK_ROWS = 2048
_FEW_VALUES = 12
_MIN_EXPLAINED = 0.2
_MAX_NAMED = 4  # Inputs, of a row that is unlike the others.
# The limit of the anomaly score is its 99% quantile. As few rows show that poorly, it is held to so many
# times the distance from the median to the 95% quantile,
_TAIL_FACTORS = (1.5, 2.5)
_MIN_ANOMALY_MARGIN = 6  # and to at least this much above the median.


@dataclass(frozen=True, eq=False)
class JointDistribution:
    """The distribution under which the scores of some inputs follow a mixture of Gaussians.

    Attributes
    ----------
    inputs, maps
        The inputs' indices, and the map from each one's values to its score.
    mixture
        The distribution of the scores.
    n_rows
        The number of rows that it was learned from. It is 0 if it was declared.
    """

    inputs: Subset
    maps: tuple[ScoreMap, ...]
    mixture: GaussianMixture
    n_rows: int = 0

    @classmethod
    def gaussian_copula(cls, tables: Tables, correlation: Mapping[Subset, float], n_rows: int = 0) -> Self:
        """Join marginal distributions, by the correlations of their normal scores. Other pairs have none."""
        inputs = tuple(tables)
        maps = tuple(map(ScoreMap.normal, tables.values()))
        return cls(inputs, maps, GaussianMixture.centred(correlation_matrix(inputs, correlation)), n_rows)

    @property
    def is_independent(self) -> bool:
        """Whether no input depends on another."""
        return np.array_equal(self.mixture.covariances, np.eye(len(self.inputs))[None])

    def with_independent(self, tables: Tables) -> Self:
        """Return the distribution of all these inputs, in which those that it lacks are independent."""
        others = [k for k in tables if k not in self.inputs]
        padding = (0, len(others))
        covariances = np.pad(self.mixture.covariances, ((0, 0), padding, padding))
        covariances += np.diag(np.arange(len(tables)) >= len(self.inputs))
        mixture = GaussianMixture(
            self.mixture.weights, np.pad(self.mixture.means, ((0, 0), padding)), covariances
        )
        maps = [*self.maps, *(ScoreMap.normal(tables[k]) for k in others)]
        order = np.argsort([*self.inputs, *others])
        return type(self)(
            tuple(sorted(tables)), tuple(maps[n] for n in order), mixture.marginal(order), self.n_rows
        )

    def marginal(self, kept: Collection[int]) -> Self:
        """Return the distribution of those of its inputs that are kept."""
        positions = [n for n, k in enumerate(self.inputs) if k in kept]
        inputs = tuple(self.inputs[n] for n in positions)
        maps = tuple(self.maps[n] for n in positions)
        return replace(self, inputs=inputs, maps=maps, mixture=self.mixture.marginal(positions))

    def to_values(self, z: Scores) -> Float[np.ndarray, "rows coordinates"]:
        """Map scores to the inputs' values."""
        return np.transpose([each.to_values(z[:, n]) for n, each in enumerate(self.maps)])

    def draw(self, x: Points, probabilities: Points, known: Sequence[int] = ()) -> Points:
        """Return the rows `x` with this distribution's inputs drawn, given those among them that are `known`.

        The result is a function of each row's `probabilities`, which are uniform and one for each input.
        """
        order = sorted(range(len(self.inputs)), key=lambda n: self.inputs[n] not in known)
        inputs = [self.inputs[n] for n in order]
        n_known = len(set(inputs) & set(known))
        mixture = self.mixture.marginal(order)
        x = x.copy()
        for start in range(0, len(x), _CHUNK_ROWS):
            rows, p = x[start : start + _CHUNK_ROWS], probabilities[start : start + _CHUNK_ROWS, inputs]
            z = np.zeros(p.shape)
            for j in range(n_known):
                z[:, j] = self.maps[order[j]].to_scores(rows[:, inputs[j]], _last_digits(p[:, j]))
            z = mixture.redraw(z, [n_known], normal_scores(p), _last_digits(np.sqrt(p).sum(axis=1)))[0]
            for j in range(n_known, len(inputs)):
                rows[:, inputs[j]] = self.maps[order[j]].to_values(z[:, j])
        return x

    def anomaly_score(self, x: Points, known: Sequence[int] = ()) -> PerRow:
        """Compute how rarely the inputs combine as in each row, as minus a logarithm.

        How the `known` inputs combine among themselves does not count. A row that lacks an input gets NaN.
        """
        given = [n for n, k in enumerate(self.inputs) if k in known]
        if len(x) > _CHUNK_ROWS:
            chunks = np.split(x, range(_CHUNK_ROWS, len(x), _CHUNK_ROWS))
            return np.concatenate([self.anomaly_score(chunk, known) for chunk in chunks])
        z = self.typical_scores(x)
        score = self.mixture.anomaly_score(z)
        return score - self.mixture.marginal(given).anomaly_score(z[:, given]) if given else score

    def largest_residual(self, x: Points, known: Sequence[int] = ()) -> PerRow:
        """Compute how far each row's worst input is from what the others suggest, in standard deviations.

        An input does not count if it is `known`, has few values, or hardly depends on the others.
        """
        is_smooth = [len(each.values) > _FEW_VALUES or (each.low == each.high).all() for each in self.maps]
        counts = ~np.isin(self.inputs, known) & is_smooth & (self.mixture.explained > _MIN_EXPLAINED)
        return np.abs(self.mixture.residuals(self.typical_scores(x)))[:, counts].max(axis=1, initial=0)

    def least_fitting(self, x: Points) -> Bool[np.ndarray, "rows coordinates"]:
        """Mark the few inputs of each complete row that lie furthest from what the others suggest."""
        sizes = np.abs(self.mixture.residuals(self.typical_scores(x)))
        ranks = np.argsort(np.argsort(-sizes, axis=1), axis=1)
        return (ranks < 2) | ((ranks < _MAX_NAMED) & (sizes > sizes.max(axis=1, keepdims=True) / 2))

    def typical_scores(self, x: Points) -> Scores:
        """Map whole rows to the scores of this distribution's inputs, with none drawn at random."""
        return np.array(
            [each.to_typical_scores(x[:, k]) for k, each in zip(self.inputs, self.maps, strict=True)]
        ).T


@dataclass(frozen=True, eq=False)
class LearnedDistribution:
    """The distribution of a table's dependent inputs, and how well it describes the rows.

    Attributes
    ----------
    joint
        The distribution.
    usual_anomaly, max_anomaly
        The median `anomaly_score` of held-out rows, and that beyond which a row is unlike them.
    mismatch
        How far the draws' predictions are distributed from the rows', in standard deviations of those, and
        beyond what chance accounts for.
    """

    joint: JointDistribution
    usual_anomaly: float
    max_anomaly: float
    mismatch: float

    @classmethod
    def calibrate(cls, joint: JointDistribution, anomaly_scores: PerRow, mismatch: float) -> Self:
        """Set the limit by held-out rows' scores. Without a complete row, there is none."""
        anomaly_scores = anomaly_scores[~np.isnan(anomaly_scores)]
        if not len(anomaly_scores):
            return cls(joint, 0.0, np.inf, mismatch)
        median, high, highest = np.quantile(anomaly_scores, [0.5, 0.95, 0.99]).tolist()
        least, most = (factor * (high - median) for factor in _TAIL_FACTORS)
        margin = max(min(highest - median, most), least, _MIN_ANOMALY_MARGIN)
        return cls(joint, median, median + margin, mismatch)

    def unlikeness(self, x: Points) -> PerRow:
        """Rescale each row's anomaly score, so that a usual row has 0, and one beyond 1 is unlike them.

        A row that lacks one of the inputs gets 0.
        """
        score = self.joint.anomaly_score(x)
        return np.nan_to_num((score - self.usual_anomaly) / (self.max_anomaly - self.usual_anomaly))


def _last_digits(values: PerRow) -> PerRow:
    """Uniform numbers that are as good as independent of the values, and yet the same whenever those are."""
    return values * 1e6 * np.pi % 1
