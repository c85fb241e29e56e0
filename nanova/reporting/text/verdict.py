"""How far a fit's findings can be trusted, and why. The console, the page and a notebook share this text."""

from collections.abc import Mapping
from dataclasses import dataclass
from math import isnan
from typing import Literal, Self

from nanova.model.evaluation import FAIR_R2, GOOD_R2
from nanova.model.model import Model
from nanova.questions.extrapolation import severe_warnings
from nanova.reporting.text.numbers import significant

_MIN_INDEPENDENT_ROWS = 10  # With fewer held-out rows, any fit is graded poor.
_FAIR_AUC = 0.7
_GOOD_AUC = 0.9
_MAX_LISTED_INPUTS = 6
_NOTABLE_CORRECTION = 0.05  # Of the measured RMSE.

Grade = Literal["good", "fair", "poor"]

_SPLIT_DESCRIPTIONS = {
    "rows": "The rows were split at random.",
    "repeats": "Rows with the same or nearly the same inputs were held out together.",
    "blocks": "The rows form the blocks of a Saltelli or Morris design, and each block was held out whole.",
    "groups": "Each group{of} was held out whole, so the errors are those of a new one.",
    "time": "Later rows were predicted from earlier ones{by}.",
    "table": "They are those of the test table {name}, which the model was not fitted to.",
    "splitter": "The splits were the ones that you gave.",
}


@dataclass(frozen=True)
class Verdict:
    """The held-out accuracy of a fit, with a grade and a sentence that sum it up.

    Attributes
    ----------
    r2, rmse
        On held-out rows. The RMSE is in the target's units.
    linear_r2
        The R² of a linear model in the same folds.
    n_independent
        The effective sample size of the held-out rows.
    beats_constant
        Whether the fit is clearly better than a constant.
    has_severe_warning
        Whether a severe warning, or the removal of terms, limits what the findings mean.
    has_indices
        Whether the findings include Sobol indices.
    scores
        Further scores, as in `Evaluation`.
    """

    r2: float
    rmse: float
    linear_r2: float | None
    n_independent: int
    beats_constant: bool
    has_severe_warning: bool
    has_indices: bool
    scores: Mapping[str, float]

    @classmethod
    def from_model(cls, model: Model) -> Self:
        """Assess a model of one target, or a curve as a whole."""
        evaluation = model.assessment.evaluation
        return cls(
            r2=model.assessment.r2,
            rmse=model.assessment.rmse,
            linear_r2=evaluation.linear_r2 if evaluation else None,
            n_independent=model.n_independent,
            beats_constant=not evaluation or evaluation.beats_constant,
            has_severe_warning=bool(model.removed or severe_warnings(model)),
            has_indices=model.assessment.has_indices,
            scores=evaluation.scores if evaluation else {},
        )

    @property
    def is_measured(self) -> bool:
        """Whether the errors are known. They are not once terms have been removed."""
        return not isnan(self.rmse)

    @property
    def auc(self) -> float | None:
        """The area under the ROC curve. It is None unless the target has two classes."""
        return self.scores.get("auc")

    @property
    def unexplained(self) -> float:
        """The share of the variance that the model does not explain. Under a link, of the deviance."""
        return min(1 - self.scores.get("explained", self.r2), 1)

    @property
    def accuracy_grade(self) -> Grade:
        """The grade by accuracy alone. Classes go by their AUC, because chance alone keeps their R² low."""
        score = 1 - self.unexplained if self.auc is None else self.auc
        fair, good = (FAIR_R2, GOOD_R2) if self.auc is None else (_FAIR_AUC, _GOOD_AUC)
        return "good" if score >= good else "fair" if score >= fair else "poor"

    @property
    def grade(self) -> Grade:
        """The overall grade, which also allows for the number of held-out rows and for severe warnings."""
        if not self.is_measured:
            return "fair"
        if self.n_independent < _MIN_INDEPENDENT_ROWS or not self.beats_constant:
            return "poor"
        return "fair" if self.accuracy_grade == "good" and self.has_severe_warning else self.accuracy_grade

    @property
    def headline(self) -> str:
        """One sentence on how far to trust the findings."""
        if not self.is_measured:
            return "Terms were taken out of this model, so its errors are no longer measured."
        if not self.beats_constant:
            return "The fit is poor: it has found nothing to explain, so do not rely on these findings."
        if self.n_independent < _MIN_INDEPENDENT_ROWS:
            rows = "independent rows" if self.auc is None else "rows of the rarer class"
            return f"Only {self.n_independent} {rows} tested the fit, which is too few to judge it."
        if self.grade == "poor":
            return "The fit is poor: do not rely on these findings."
        if self.has_severe_warning:
            quality = "close" if self.accuracy_grade == "good" else "fair"
            return f"The fit is {quality}, but a warning limits what these findings mean."
        if self.grade == "fair":
            return "The fit is fair: trust the large effects, and not the small ones."
        trusted = "these findings" if self.has_indices else "its predictions"
        return f"The fit is good enough to trust {trusted}."

    @property
    def accuracy(self) -> str:
        """The main score beside its baseline's: R² and a linear model's, or log loss and a constant's."""
        if not self.is_measured:
            return "not measured"
        if self.auc is not None:
            loss, constant = (significant(self.scores[name]) for name in ("log_loss", "constant_log_loss"))
            auc = "no AUC" if isnan(self.auc) else f"AUC {self.auc:.3f}"
            return f"log loss {loss} (a constant: {constant}), {auc}"
        text = f"R² {_format_r2(self.r2)}"
        if self.linear_r2 is not None:
            text += f" (a linear model: {_format_r2(self.linear_r2)})"
        if "explained" in self.scores:
            text += f" (of the deviance: {_format_r2(self.scores['explained'])})"
        return text


def _format_r2(r2: float) -> str:
    """Use enough digits to tell it from 1."""
    return f"{r2:z.{4 if r2 > 0.99 else 2}f}"


def describe_validation(model: Model) -> str:
    """Say how the errors were measured. A file of version 1 does not record that, so its text is empty."""
    evaluation = model.assessment.evaluation
    if not evaluation:
        return ""
    rows = f"{evaluation.n_held_out:,} rows"
    if (k := evaluation.n_folds) > 1:
        source = f"{k}-fold cross-validation: each of {rows} was predicted by a fit made without it"
    else:
        source = f"{rows} that were held out of the fit"
    name = evaluation.split_by
    fields = {"name": name, "of": f" of {name!r}" if name else "", "by": f", by {name!r}" if name else ""}
    text = f"The errors are from {source}. {_SPLIT_DESCRIPTIONS[evaluation.split_kind].format(**fields)}"
    measured, reported = model.held_out_rmse, model.assessment.rmse
    if abs(reported - measured) > _NOTABLE_CORRECTION * measured:
        cause = "the rows that a fold lacks" if reported < measured else "the distributions' far tails"
        text += f" The RMSE was measured as {significant(measured)}, and is corrected for {cause}."
    # An input with a few whole numbers may well have no values between them.
    stepped = [repr(entry.column.name) for entry in model.inputs if (entry.steps % 1).any()]
    if stepped:
        more = " and others" if len(stepped) > _MAX_LISTED_INPUTS else ""
        listed = ", ".join(stepped[:_MAX_LISTED_INPUTS]) + more
        text += f" They hold at the few levels of {listed} in the table, and not between them."
    return text


def advise(model: Model) -> str | None:
    """Say what to do about a weak fit, if more runs could help."""
    verdict = Verdict.from_model(model)
    is_good = verdict.accuracy_grade == "good" and verdict.grade != "poor"
    if is_good or model.surrogate or model.removed or not model.components[0].posterior:
        return None
    return (
        "The fit could be closer. If you can make more runs, `nanova suggest` (in Python, `suggest`) "
        "proposes those that would teach it most. They cannot remove noise."
    )
