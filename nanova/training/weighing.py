"""How far each of several fits counts in their mean, by their errors on rows that they have not seen."""

from collections.abc import Mapping
from dataclasses import dataclass


@dataclass(frozen=True)
class Standing:
    rmse: float  # In scaled units.
    weight: float


@dataclass(frozen=True)
class Weighing:
    standings: Mapping[str, Standing]  # By the name of each member that was tried.
    n_rows: int  # That judged them.
    n_folds: int  # One stands for a single hold-out.
