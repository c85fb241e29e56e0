"""The result of one check, the rules for its verdict, and wording that several checks share."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.base.diagnostics import Subject
from nanova.data.dataset import BLANK_LEVEL
from nanova.model.model import Model
from nanova.questions.extrapolation import severe_warnings

CheckVerdict = Literal["pass", "undecided", "fail"]
WORST_FIRST: tuple[CheckVerdict, ...] = ("fail", "undecided", "pass")


class Finding(NamedTuple):
    """The result of one check.

    Attributes
    ----------
    check
        What was checked, such as "rmse at most 1.2".
    verdict
        It is "undecided" if the evidence allows both a pass and a failure.
    value
        The number that the verdict is about, or NaN.
    detail
        The evidence, in sentences.
    counterexample
        Rows of inputs that speak against an expectation, as `predict` takes them.
    profile
        The prediction along a trend's input, through the counterexample.
    is_per_input
        Whether every input has such a check, as for drift and range.
    target
        The target's name. The `Checker` fills it in.
    """

    check: str
    verdict: CheckVerdict
    value: float
    detail: str
    counterexample: pd.DataFrame | None = None
    profile: pd.DataFrame | None = None
    is_per_input: bool = False
    target: str = ""

    def undecided_because(self, reason: str) -> "Finding":
        """Turn a pass into "undecided", and add the reason to the detail. Other verdicts stay."""
        if self.verdict != "pass":
            return self
        return self._replace(verdict="undecided", detail=f"{self.detail} But it cannot pass: {reason}")

    def unless_warned(self, model: Model, subject: Subject) -> "Finding":
        """Turn a pass into "undecided" if the model has a severe warning about the subject it rests on."""
        if self.verdict == "pass":
            for warning in severe_warnings(model):
                if subject in warning.bears_on:
                    return self.undecided_because(f"a warning bears on it. {warning}")
        return self


class AllowedRange(NamedTuple):
    """The values that an expectation allows, from its `min` to its `max`."""

    min: float = -np.inf
    max: float = np.inf

    def verdict(self, low: float, high: float) -> CheckVerdict:
        """Pass an interval that lies wholly within this range, and fail one that lies wholly outside it."""
        if low > self.max or high < self.min:
            return "fail"
        return "pass" if self.min <= low and high <= self.max else "undecided"

    def __str__(self) -> str:
        if self.min == -np.inf:
            return f"at most {self.max:.10g}"
        if self.max == np.inf:
            return f"at least {self.min:.10g}"
        return f"from {self.min:.10g} to {self.max:.10g}"


def worst_finding(findings: Iterable[Finding]) -> Finding:
    """Return the first of the findings that have the worst verdict."""
    return min(findings, key=lambda finding: WORST_FIRST.index(finding.verdict))


def fail_if(is_significant: bool | np.bool) -> CheckVerdict:
    """Give the verdict of a significance test."""
    return "fail" if is_significant else "pass"


def describe_row(model: Model, row: Float[np.ndarray, " inputs"], inputs: Iterable[int] | None = None) -> str:
    """Write out a row, or these inputs of it, as in "load = 0.5, coat = yes"."""
    table = model.space.as_table(np.nan_to_num(row)[None])
    cells = table.astype(object).iloc[0].fillna(BLANK_LEVEL).tolist()
    texts = [f"{cell:.10g}" if isinstance(cell, float) else cell for cell in cells]
    indices = range(len(row)) if inputs is None else inputs
    return ", ".join(f"{model.names[k]} = {texts[k]}" for k in indices)


def describe_scope(model: Model) -> str:
    """Write the end of a detail that holds only under the model's conditions, or only for a surrogate."""
    remark = f" That is under the conditions: {model.space.conditions}." if model.space.conditions else ""
    if model.surrogate and not model.removed:
        fidelity = f"R² {model.assessment.r2:.4f}, RMSE {model.assessment.rmse:.3g}"
        remark += (
            f" That is of the clone. It holds for the original to within the clone's fidelity: {fidelity}."
        )
    return remark
