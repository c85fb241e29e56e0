"""How far the findings can be trusted, and why. The console, the page and a notebook all say it from here."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan
from typing import Literal, Self

from nanova.model.evaluation import FAIR_R2, GOOD_R2
from nanova.model.model import Model
from nanova.questions.extrapolation import severe_warnings
from nanova.reporting.text.numbers import significant

_FEWEST = 10  # Independent rows, to judge by.
_LISTED = 6
_AUCS = (0.7, 0.9)  # The least of a fair fit, and of a good one.

Grade = Literal["good", "fair", "poor"]

_HELD_OUT = {
    "rows": "The rows were dealt out at random.",
    "repeats": "Rows with the same or nearly the same inputs were held out together.",
    "blocks": "The rows form the blocks of a Saltelli or Morris design, and each block was held out whole.",
    "groups": "Each group{of} was held out whole, so the errors are those of a new one.",
    "time": "Later rows were predicted from earlier ones{by}.",
    "table": "They are those of the test table {name}, which the model was not fitted to.",
    "splitter": "The splits were the ones that you gave.",
}


@dataclass(frozen=True)
class Verdict:
    r2: float
    rmse: float  # In the target's units.
    linear_r2: float | None
    n_independent: int  # The rows behind those.
    explains: bool
    has_severe_warning: bool
    ranked: bool
    scores: Mapping[str, float]  # As in `Evaluation`.

    @classmethod
    def from_model(cls, model: Model) -> Self:
        evaluation = model.assessment.evaluation
        return cls(
            model.assessment.r2,
            model.assessment.rmse,
            evaluation.linear_r2 if evaluation else None,
            model.n_independent,
            not evaluation or evaluation.beats_constant,
            bool(model.removed or severe_warnings(model)),
            model.assessment.has_indices,
            evaluation.scores if evaluation else {},
        )

    @property
    def is_measured(self) -> bool:
        """Not once terms are taken out."""
        return not isnan(self.rmse)

    @property
    def auc(self) -> float | None:
        return self.scores.get("auc")

    @property
    def closeness(self) -> Grade:
        """Two classes are graded by how well they are told apart: chance alone keeps their R² low."""
        value, fair, good = (
            (1 - self.unexplained, FAIR_R2, GOOD_R2) if self.auc is None else (self.auc, *_AUCS)
        )
        return "good" if value >= good else "fair" if value >= fair else "poor"

    @property
    def grade(self) -> Grade:
        if not self.is_measured:
            return "fair"
        if self.n_independent < _FEWEST or not self.explains:
            return "poor"
        return "fair" if self.closeness == "good" and self.has_severe_warning else self.closeness

    @property
    def headline(self) -> str:
        if not self.is_measured:
            return "Terms were taken out of this model, so its errors are no longer measured."
        if not self.explains:
            return "The fit is poor: it has found nothing to explain, so do not rely on these findings."
        if self.n_independent < _FEWEST:
            rows = "independent rows" if self.auc is None else "rows of the rarer class"
            return f"Only {self.n_independent} {rows} tested the fit, which is too few to judge it."
        if self.grade == "poor":
            return "The fit is poor: do not rely on these findings."
        if self.has_severe_warning:
            closeness = "close" if self.closeness == "good" else "fair"
            return f"The fit is {closeness}, but a warning limits what these findings mean."
        if self.grade == "fair":
            return "The fit is fair: trust the large effects, and not the small ones."
        return f"The fit is good enough to trust {'these findings' if self.ranked else 'its predictions'}."

    @property
    def unexplained(self) -> float:
        return min(1 - self.scores.get("explained", self.r2), 1)

    @property
    def accuracy(self) -> str:
        """R², with enough digits to tell it from 1, beside that of a linear model."""
        if not self.is_measured:
            return "not measured"
        if self.auc is not None:
            loss, constant = (significant(self.scores[name]) for name in ("log_loss", "constant_log_loss"))
            return f"log loss {loss} (a constant: {constant}), " + (
                "no AUC" if isnan(self.auc) else f"AUC {self.auc:.3f}"
            )
        own, linear, linked = (
            None if r2 is None else f"{r2:z.{4 if r2 > 0.99 else 2}f}"
            for r2 in (self.r2, self.linear_r2, self.scores.get("explained"))
        )
        return (
            f"R² {own}"
            + f" (a linear model: {linear})" * bool(linear)
            + f" (of the deviance: {linked})" * bool(linked)
        )


def how_judged(model: Model) -> str:
    if not (evaluation := model.assessment.evaluation):
        return ""
    name, n_rows, n_folds = evaluation.split_by, f"{evaluation.n_held_out:,}", evaluation.n_folds
    rows = (
        f"The errors are from {n_rows} rows in {n_folds} folds, each predicted by a fit that was made and "
        "chosen without it."
        if n_folds > 1
        else f"The errors are from {n_rows} rows that had no part in the fit which predicted them."
    )
    names = {"name": name, "of": f" of {name!r}" if name else "", "by": f", by {name!r}" if name else ""}
    text = f"{rows} {_HELD_OUT[evaluation.split_kind].format(**names)}"
    # Whole numbers may well be all that there is.
    if few := [repr(entry.column.name) for entry in model.inputs if (entry.steps % 1).any()]:
        listed = ", ".join(few[:_LISTED]) + " and others" * (len(few) > _LISTED)
        text += f" They hold at the few levels of {listed} in the table, and not between them."
    return text


def advice(model: Model) -> str | None:
    """What to do about a weak fit."""
    verdict = Verdict.from_model(model)
    is_good = verdict.closeness == "good" and verdict.grade != "poor"
    if is_good or model.surrogate or model.removed or not model.components[0].posterior:
        return None
    return (
        "The fit could be closer. If you can make more runs, `nanova suggest` (in Python, `suggest`) "
        "proposes those that would teach it most. They cannot remove noise."
    )
