"""A trained model as the teacher of an experiment's network, and whether it has seen that one's test rows."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError
from nanova.base.protocols import PerRow, Points
from nanova.data.dataset import Dataset
from nanova.data.ingest.simulators import SampledSource
from nanova.model.model import Model
from nanova.runs.config import RunSettings
from nanova.runs.folder import read_settings
from nanova.storage import archive


@dataclass(frozen=True)
class Teacher:
    """A `model`, the dataset's `columns` that are its inputs, and any `diagnostics` about its use."""

    model: Model
    columns: list[int]
    diagnostics: tuple[Diagnostic, ...]

    @classmethod
    def load(cls, settings: RunSettings, dataset: Dataset) -> Self:
        """Open the teacher of one seed.

        Raises
        ------
        InputError
            If it cannot teach this model, or is not one of this dataset's columns.
        """
        assert settings.teacher
        if settings.model.name == "product":
            raise InputError(
                "A teacher is for model=mixed, mlp or nam. To clone a model, use nanova.decompose."
            )
        model = archive.read(settings.teacher_file, [settings.activation] if settings.activation else [])
        names = [column.name for column in dataset.inputs]
        has_categories = any(column.levels for column in model.columns)
        if set(model.names) - set(names) or dataset.target.name not in model.target_names or has_categories:
            raise InputError(
                f"The teacher {settings.teacher} predicts {', '.join(model.target_names)} from "
                f"{', '.join(model.names)}. It must predict {dataset.target.name} from numbers among "
                f"{', '.join(names)}."
            )
        diagnostics = () if _is_blind_to_test_rows(model, settings, dataset) else (_LEAK,)
        return cls(model.select(dataset.target.name), list(map(names.index, model.names)), diagnostics)

    def __call__(self, x: Points) -> PerRow:
        """Predict the target at rows of the dataset's inputs."""
        return self.model.predict(np.ascontiguousarray(x[:, self.columns]))[:, 0]


_LEAK = Diagnostic.severe(
    "teacher_saw_test_rows",
    "The teacher may have been fitted to this run's held-out rows, so the errors may be far too low. For "
    "fair ones, make the teacher by nanova train, with the same dataset and seed.",
    bears_on=["error"],
)


def _is_blind_to_test_rows(model: Model, student: RunSettings, dataset: Dataset) -> bool:
    """It is if it had the same split of the same rows, or if the two runs sampled rows of their own."""
    if any(diagnostic.code == _LEAK.code for diagnostic in model.diagnostics):
        return False
    taught = read_settings(student.teacher_file.parent)
    if isinstance(student.dataset, SampledSource) and (not taught or taught.seed != student.seed):
        return True
    if not taught or taught.refit or student.refit or model.space.checksum != dataset.checksum:
        return False
    return taught.dataset == student.dataset and taught.seed == student.seed
