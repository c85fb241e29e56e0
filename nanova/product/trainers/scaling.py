"""How a first fit's targets are put on the scale for which the trainers' priors are set."""

from dataclasses import replace
from typing import NamedTuple, Self

from nanova.data.links import IDENTITY
from nanova.data.rows import Rows
from nanova.data.transform import TargetTransform
from nanova.training.assignment import Assignment
from nanova.training.likelihood import NORMAL, Likelihood
from nanova.training.linked import Pilot


class Scaling(NamedTuple):
    """Without a link, the targets are standardised. With one they stay as they are, and a pilot fit sets
    the scale."""

    transform: TargetTransform
    pilot: Pilot | None = None

    @classmethod
    def of(cls, assignment: Assignment) -> Self:
        rows, encoding = assignment.seen["train"], assignment.encoding
        if encoding.link == IDENTITY:
            return cls(TargetTransform.standardising(rows.y, rows.weight))
        pilot = Pilot.of(encoding.link, rows, list(encoding.inputs))
        return cls(pilot.likelihood.transform, pilot)

    @property
    def likelihood(self) -> Likelihood:
        return self.pilot.likelihood if self.pilot else NORMAL

    def applied(self, rows: Rows) -> Rows:
        if self.pilot:
            return replace(rows, guess=self.pilot.predict(rows.x))
        return replace(rows, y=self.transform.scaled(rows.y))
