"""The input along which the errors on new rows run, if there is one.

The errors are regressed on one *contrast* at a time. For any input, contrasts are polynomials of its rank, or
its categories. For a number, they are also what a faulty sensor would add to the prediction f:

    a reading that is too high by δ:  δ · ∂f/∂x        one that is too high by the share δ:  δ · x · ∂f/∂x

Those tell a sensor from its neighbours, and find it even if its effect levels off or acts through others.
"""

from collections.abc import Collection
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from jaxtyping import Float
from numpy.polynomial.legendre import legvander
from scipy import stats

from nanova.checks.accumulate import Tally
from nanova.checks.result import Finding
from nanova.model.drift.reference import ErrorSums
from nanova.model.model import Model

_DEGREE = 3
_NOTABLE = 0.05  # Of the errors' variance. Many rows show a smaller pattern in any model.
_AS_GOOD, _AS_SUSPECT = 0.9, 0.5  # Of the best input's share of the errors' variance. A suspect needs less.
_ALIKE = 0.98  # Two faults that account for as much as this of each other's share are both named.
_MOST_FAULT = 2  # As a factor, or in ranges.
_STRAYED = 0.4  # Of the rows.
_AFTER_AN_ALARM = 0.02  # The risk of naming an input by chance.

Moments = Float[np.ndarray, "contrasts 3 3"]  # [c, i, j] = Σ contrast^i · error^j


class _Regression(NamedTuple):
    slopes: np.ndarray
    variances: np.ndarray  # White's, which hold for uneven noise.
    spreads: np.ndarray  # The contrasts' sums of squares about their means.
    shares: np.ndarray  # Of the errors' variance.

    @classmethod
    def of(cls, moments: Moments) -> "_Regression":
        def centring(means: np.ndarray) -> np.ndarray:
            """Takes the powers 0, 1 and 2 of a variable to those of its deviation."""
            one, zero = np.ones_like(means), np.zeros_like(means)
            return np.transpose(
                [[one, zero, zero], [-means, one, zero], [means**2, -2 * means, one]], (2, 0, 1)
            )

        n_rows = moments[:, 0, 0]
        central = centring(moments[:, 1, 0] / n_rows) @ moments @ centring(moments[:, 0, 1] / n_rows).mT
        spreads = np.where(central[:, 2, 0] > 1e-9 * moments[:, 2, 0], central[:, 2, 0], np.inf)
        slopes = central[:, 1, 1] / spreads
        shares = slopes * central[:, 1, 1] / central[:, 0, 2].clip(1e-300)
        return cls(slopes, central[:, 2, 2].clip(0) / spreads / spreads, spreads, shares)


@dataclass(frozen=True)
class Patterns:
    tally: Tally
    old: ErrorSums
    new: ErrorSums
    floor: float  # An error that is too small to count.
    suspects: Collection[int]  # The inputs that have drifted or left their range.

    @property
    def model(self) -> Model:
        return self.tally.model

    def after_an_alarm(self) -> Finding:
        """The errors have grown, so naming a cause adds no false alarm. An input that matters and has strayed
        comes first: the model is flat out there, so the errors would follow its partners and not itself."""
        model = self.model
        matters = [k for k in self.suspects if model.assessment.losses[k] > model.typical_error / 2]
        if not (strayed := [k for k in matters if self.tally.strayed(k) >= _STRAYED]):
            return self.finding(_AFTER_AN_ALARM)
        k = max(strayed, key=lambda k: self.tally.strayed(k) * model.assessment.losses[k] ** 2)
        is_stuck = self.tally.lowest[k] == self.tally.highest[k]
        how = (
            "has the same value in every row"
            if is_stuck
            else f"is outside its range in {self.tally.strayed(k):.0%} of the rows"
        )
        detail = f"This input {how}, so the model cannot follow its effect. Check its sensor and its unit."
        return Finding(f"errors along {model.names[k]}", "fail", np.nan, detail)

    def finding(self, risk: float) -> Finding:
        """Inputs that move together, or that multiply, share a pattern. The one that accounts for most of it
        is named. Among equals, that is a suspect."""
        names, suspects = self.model.names, self.suspects
        chances, shares = np.transpose(list(map(self._pattern, range(len(names)))))
        if np.all((chances >= risk / len(chances)) | (shares < _NOTABLE)):
            return Finding(
                "errors along an input", "pass", shares.max(), "The errors follow no input, beyond chance."
            )
        shares = np.where(chances < risk, shares, -1)
        needed = np.where(np.isin(range(len(names)), list(suspects)), _AS_SUSPECT, _AS_GOOD)
        equals = np.flatnonzero(shares >= needed * shares.max()).tolist()
        k, *rivals = sorted(equals, key=lambda k: (k not in suspects, -shares[k]))
        detail = (
            f"This input accounts for {shares[k]:.0%} of the errors' variance. {self._in_words(k, shares[k])}"
        )
        if others := [j for j in rivals if j in suspects] if k in suspects else sorted({*rivals, *suspects}):
            detail += f" The cause could also lie in {' or '.join(names[j] for j in others)}."
        if any(k in subset for subset in self.model.removed):
            detail += " It is in a term that was taken out, which may be the cause."
        return Finding(f"errors along {names[k]}", "fail", shares[k], detail)

    def _pattern(self, k: int) -> tuple[float, float]:
        """The chance of so clear a pattern, and its share of the variance. It counts only if it differs both
        from none, and from the one that the held-out errors had."""
        old, new = self.old, self.new
        now = _Regression.of(self._moments(k, new))
        # The held-out rows' own scatter says little where they were few, so it is at least the usual one.
        earlier, doubt = 0 * now.slopes, old.rmse**2 / now.spreads * new.n_rows / old.n_rows
        if old.by_bin:
            before = _Regression.of(self._moments(k, old))
            earlier, doubt = before.slopes, np.maximum(doubt, before.variances)
        plausible = (
            np.abs(now.slopes) <= np.r_[np.full(len(now.slopes) - len(most := self._most(k)), np.inf), most]
        )
        gaps = np.minimum(np.abs(now.slopes), np.abs(now.slopes - earlier)) * plausible
        variances = (
            new.design_effect * now.variances
            + old.design_effect * doubt
            + self.floor**2 * new.n_rows / now.spreads
        )
        chance = 2 * len(gaps) * stats.norm.sf(np.max(gaps / np.sqrt(variances + 1e-300)))
        return chance, max(np.max(now.shares * plausible), _between_bins(new.by_bin[k]))

    def _most(self, k: int) -> np.ndarray:
        """The largest δ of each fault. An input that hardly matters would need a vast one to explain
        anything."""
        entry = self.model.inputs[k]
        has_faults = self.new.by_fault[k].size and not entry.column.levels
        return _MOST_FAULT * np.array([1, 1, entry.high - entry.low]) if has_faults else np.zeros(0)

    def _moments(self, k: int, errors: ErrorSums) -> Moments:
        rows = self.new.by_bin[k][0]
        if self.model.columns[k].levels:
            return np.eye(len(rows))[:, None] ** np.arange(3)[:, None] @ errors.by_bin[k].T
        ranks = 2 * (rows[:-1].cumsum() - rows[:-1] / 2) / max(rows[:-1].sum(), 1) - 1
        contrasts = np.pad(legvander(ranks, _DEGREE).T[1:], ((0, 0), (0, 1)))
        by_bins = contrasts[:, None] ** np.arange(3)[:, None] @ errors.by_bin[k].T
        return np.concatenate([by_bins, errors.by_fault[k]])

    def _in_words(self, k: int, share: float) -> str:
        (rows, sums, _), levels = self.new.by_bin[k][:, :-1], self.model.columns[k].levels
        if self._most(k).size:
            (gain, _, offset), _, _, shares = _Regression.of(self.new.by_fault[k])
            if shares[[0, 2]].max() >= _AS_GOOD * share and abs(gain) < 1 / 2:
                faults = {f"{1 / (1 - gain) - 1:+.1%}": shares[0], f"{offset:+.3g}": shares[2]}
                likely = [size for size, own in faults.items() if own >= _ALIKE * max(faults.values())]
                return (
                    f"They are as if its readings were off by about {' or by '.join(likely)}. Check its "
                    "sensor."
                )
        if levels:
            means = sums / np.maximum(rows, 1)
            ends = [f"{means[n]:+.3g} for {levels[n]!r}" for n in (means.argmin(), means.argmax())]
        else:
            thirds = np.minimum(3 * (rows.cumsum() - rows / 2) // max(rows.sum(), 1), 2)
            ends = [
                f"{sums[thirds == third].sum() / rows[thirds == third].sum():+.3g} at its {word} values"
                for third, word in enumerate(("low", "middle", "high"))
                if rows[thirds == third].any()
            ]
        return (
            f"The mean of prediction − target is {', and '.join(ends)}. Check its sensor and its unit, or "
            "whether its effect has changed."
        )


def _between_bins(sums: Float[np.ndarray, "3 bins"]) -> float:
    """The share of the errors' variance between the bins, less what chance puts there (ω²)."""
    rows, first, second = sums[:, sums[0] > 0]
    total = second.sum() - first.sum() ** 2 / rows.sum()
    if total <= 0 or rows.sum() < 2 * len(rows):
        return 0.0
    within = (second - first**2 / rows).sum() / (rows.sum() - len(rows))
    return float(max(1 - within * (rows.sum() - 1) / total, 0))
