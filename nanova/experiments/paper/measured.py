"""What the paper's jobs delivered, as long tables."""

from dataclasses import dataclass
from functools import cached_property

import pandas as pd

from nanova.experiments.launch import Outcome
from nanova.experiments.paper.plan import PaperJob
from nanova.runs import folder


@dataclass(frozen=True)
class Measured:
    jobs: list[PaperJob]
    outcomes: list[Outcome]

    @cached_property
    def planned(self) -> pd.DataFrame:
        """A row per job, whatever became of it."""
        return pd.DataFrame(
            {
                "study": job.study,
                "dataset": job.dataset,
                "model": job.experiment.model.name,
                "activation": job.experiment.activation,
                "width": getattr(job.experiment.model, "width", None),
                "noise": job.experiment.dataset.noise,
                "optimizer": job.experiment.optimizer.name,
                "max_steps": job.experiment.optimizer.max_steps,
                "seed": job.experiment.seed,
                "status": outcome.status,
                "folder": job.experiment.output_dir,
            }
            for job, outcome in zip(self.jobs, self.outcomes, strict=True)
        )

    def of(self, **settings: object) -> "Measured":
        """The jobs with these values in `planned`."""
        kept = self.planned.index[(self.planned[list(settings)] == pd.Series(settings)).all(axis=1)]
        return Measured([self.jobs[n] for n in kept], [self.outcomes[n] for n in kept])

    def values(self, table: str, column: str, **row: object) -> pd.Series:
        """One cell from each job that succeeded and has it."""
        found = (outcome.tables.get(table) for outcome in self.outcomes if outcome.status == "ok")
        cells = (t[column][(t[list(row)] == pd.Series(row)).all(axis=1)] for t in found if t is not None)
        return pd.Series([value for cell in cells for value in cell], dtype=float)

    def figure_data(self, name: str) -> list[pd.DataFrame]:
        """The figure's data from each job that succeeded and drew it, by seed."""
        pairs = zip(self.jobs, self.outcomes, strict=True)
        paths = (
            job.experiment.folder / "figures" / f"{name}.csv" for job, out in pairs if out.status == "ok"
        )
        return [folder.read_table(path) for path in paths if path.exists()]
