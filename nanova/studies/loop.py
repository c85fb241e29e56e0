"""Spend a study's budget: design, run, fit, suggest, and repeat. It goes on from what its folder holds."""

import math
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np
import pandas as pd

from nanova.base.diagnostics import Diagnostic
from nanova.base.errors import InputError, RunError
from nanova.base.progress import progress_bar
from nanova.data.conditions import parse_values
from nanova.data.dataset import Dataset
from nanova.data.parsing.targets import is_numerically_constant
from nanova.data.screening.failures import model_crashes, read_settings
from nanova.fitting.planning_model import fit_planning_model
from nanova.io import limits
from nanova.io.names import find_name
from nanova.io.output_folder import OutputFolder
from nanova.questions.aim import Aim
from nanova.questions.first_runs import declared_columns
from nanova.questions.known_runs import KnownRuns
from nanova.questions.limit_status import InfeasibleError
from nanova.questions.planning import MAX_SUGGESTIONS, suggest_runs
from nanova.studies.launchers import Local, Slurm
from nanova.studies.noise_check import noisy_outputs, plan_repeat
from nanova.studies.outputs import UNNAMED
from nanova.studies.records import Job, Run, StudyFolder
from nanova.studies.simulators import Simulator
from nanova.studies.study import Study

_BATCH_SHARE = 0.1  # Of the runs so far.
_CHOICE = 8  # Candidates for each run that only fills the space.
_MAX_LISTED = 3  # Kinds of failure, in a warning.


def run_study(
    study: Study,
    simulator: Simulator,
    retries: int,
    folder: Path,
    launcher: Local | Slurm,
    on_batch: Callable[["StudyLoop"], None] = lambda _: None,
) -> "StudyLoop":
    """Spend the budget of a study that has been checked, and call `on_batch` after each batch."""
    loop = StudyLoop(study, simulator, retries, StudyFolder(folder.resolve()), launcher)
    with OutputFolder(folder, "study", path_option="").locked():
        loop.spend_budget(on_batch)
    return loop


@dataclass
class StudyLoop:
    """A study under way.

    Attributes
    ----------
    study, simulator, retries
        What is asked, what is run, and how often a failed run is tried again.
    folder, launcher
        Where the runs are kept, and where they are made.
    runs, warnings
        So far.
    """

    study: Study
    simulator: Simulator
    retries: int
    folder: StudyFolder
    launcher: Local | Slurm
    runs: list[Run] = field(default_factory=list)
    warnings: list[Diagnostic] = field(default_factory=list)

    def spend_budget(self, on_batch: Callable[["StudyLoop"], None]) -> None:
        """Make runs until the budget is spent, or no new setting is left."""
        assert self.study.budget
        self.runs = self.folder.open(self.study.names, self.simulator.identity)
        if moved := self.folder.keep_edited_table(self.table):
            self.warnings.append(
                Diagnostic("table_moved", f"The earlier table of runs differs, and is kept as {moved}.")
            )
        self._write_table()
        self._notice_noise()
        with progress_bar(self.study.budget, "runs", unit="run") as progress:
            batch = [run for run in self.runs if not run.is_finished]
            progress.update(len(self.runs) - len(batch))
            while batch or len(self.runs) < self.study.budget:
                batch = batch or self._record(self._next_settings())
                if not batch:
                    message = f"No new setting was left after {len(self.runs)} runs."
                    self.warnings.append(Diagnostic("fewer_runs", message))
                    break
                jobs = [Job(self.folder, run.number, self.simulator, self.retries) for run in batch]
                for finished in self.launcher(jobs):
                    self.runs = [finished if run.number == finished.number else run for run in self.runs]
                    self._write_table()
                    progress.update()
                self._notice_noise()
                on_batch(self)
                batch = []
        self._check_outputs()
        self.warnings += self._describe_failures()

    @property
    def outputs(self) -> list[str]:
        """Those that the study lists, or else all that any run has given."""
        return list(self.study.outputs) or [name for name in self._given if name not in self.study.names]

    @property
    def table(self) -> pd.DataFrame:
        """The finished runs by their number, with NaN for an output that a run did not give."""
        finished = [run for run in self.runs if run.is_finished]
        index = pd.Index([run.number for run in finished], name="run")
        inputs = pd.DataFrame([run.inputs for run in finished], index, self.study.names)
        return inputs.join(
            pd.DataFrame([self._outputs_of(run) for run in finished], index, self.outputs, float)
        )

    @property
    def n_failed(self) -> int:
        """The number of runs that gave no result."""
        return sum(run.failure is not None for run in self.runs)

    @property
    def targets(self) -> list[str]:
        """The outputs that can be fitted: those that vary over enough runs."""
        columns = self.table[self.outputs].items()
        return [
            str(name)
            for name, y in columns
            if y.count() >= limits.MIN_ROWS and not is_numerically_constant(y.dropna().to_numpy())
        ]

    @property
    def aim(self) -> Aim:
        """The study's, without any constraint that holds because its outputs have never varied."""
        others = self.table[self.outputs].drop(columns=self.targets).dropna()
        is_enough = len(others) >= limits.MIN_ROWS
        return self.study.aim_given(others.mean().to_dict() if is_enough else {})

    def final_datasets(self) -> list[Dataset]:
        """Make the datasets of the last fit. It raises a `RunError` if there is nothing to fit."""
        table, targets = self.table, self.targets
        if not targets:
            raise RunError(
                f"{max(table[self.outputs].count(), default=0)} of the {len(table)} runs gave a result. "
                f"A fit needs {limits.MIN_ROWS}, and an output that varies. Raise the budget, or change the "
                "ranges."
            )
        if left_out := [name for name in self.outputs if name not in targets]:
            names = " and ".join(map(repr, left_out))
            message = f"{names} did not vary, or had too few values, and was not fitted."
            self.warnings.append(Diagnostic("output_left_out", message))

        def with_warnings(dataset: Dataset) -> Dataset:
            """The study's own warning says why the rows without a result have none."""
            is_told = table[dataset.target.name].isna().sum() == self.n_failed
            kept = [each for each in dataset.diagnostics if not (is_told and each.code == "missing_targets")]
            return replace(dataset, diagnostics=(*self.warnings, *kept))

        return list(map(with_warnings, self.study.datasets(table, targets, self.study.declared)))

    @property
    def _given(self) -> list[str]:
        """The names that any run has given a number for. A simulator may echo its inputs."""
        return list(dict.fromkeys(name for run in self.runs for name in self._outputs_of(run)))

    def _outputs_of(self, run: Run) -> dict[str, float]:
        return {self.study.lone_output if name == UNNAMED else name: y for name, y in run.outputs.items()}

    def _write_table(self) -> None:
        if any(run.outputs for run in self.runs):
            self.folder.write_table(self.table)

    def _next_settings(self) -> pd.DataFrame:
        """Plan the inputs of the next batch. There are none if no new setting is left."""
        study, n_runs, n_jobs = self.study, len(self.runs), self.launcher.n_jobs
        budget = study.budget or 0
        if n_runs < min(study.n_first_runs, budget):
            # The first design grows to fill the jobs, within half the budget.
            filling = min(math.ceil(study.n_first_runs / n_jobs) * n_jobs, budget // 2)
            size = min(max(study.n_first_runs, filling), budget)
            return study.first_runs(size, np.random.default_rng(study.seed)).iloc[n_runs:]
        self._check_outputs()
        size = study.batch or n_jobs * max(1, int(_BATCH_SHARE * n_runs) // n_jobs)
        size = min(size, budget - n_runs, MAX_SUGGESTIONS)
        if size == budget - n_runs and study.deterministic and not study.aim.event:
            repeat = plan_repeat(study, self.table, self.targets)  # It takes the last place.
            if len(repeat) == size:
                return repeat
            size -= len(repeat)
        with suppress(InfeasibleError):
            if len(settings := self._without_repeats(self._suggest(size))):
                return settings
        return self._fill_space(size)

    def _record(self, settings: pd.DataFrame) -> list[Run]:
        first = max((run.number for run in self.runs), default=0) + 1
        batch = [Run(number, inputs) for number, inputs in enumerate(settings.to_dict("records"), first)]
        for run in batch:
            self.folder.write(run)
        self.runs += batch
        return batch

    def _suggest(self, n_runs: int) -> pd.DataFrame:
        """There is no suggestion until the outputs that matter can be fitted."""
        study, table = replace(self.study, aim=self.aim), self.table
        needed = [find_name(name, self.outputs) or name for name in study.needed_outputs]
        if not study.aim.names_target:
            needed = list(dict.fromkeys([*self.targets, *needed]))
        failed = table[needed or self.outputs].isna().any(axis=1).to_numpy()
        table.loc[failed, self.outputs] = np.nan  # Half a result is a crash.
        if not needed or np.sum(~failed) < limits.MIN_ROWS or not set(needed) <= set(self.targets):
            return table[study.names][:0]
        model = fit_planning_model(study.datasets(table, needed, study.distributions))
        x = read_settings(table, model.columns)
        is_known = ~np.isnan(x).any(axis=1)
        results = {name: table[name].to_numpy()[is_known] for name in needed}
        runs, _ = suggest_runs(model, n_runs, study.aim, KnownRuns(x[:0], x[is_known], results))
        # The model has the levels as its own labels, and the simulator is to get the user's values.
        for column in filter(lambda column: column.levels, model.columns):
            levels = table[column.name][is_known].groupby(x[is_known, model.names.index(column.name)]).first()
            runs[column.name] = levels[parse_values(column, runs[column.name].tolist())].to_numpy()
        return runs

    def _fill_space(self, n_runs: int) -> pd.DataFrame:
        """Take those new runs of a further design that are least likely to crash."""
        study, table = self.study, self.table
        runs = study.first_runs(_CHOICE * n_runs, np.random.default_rng([study.seed, len(table)]))
        columns = declared_columns(study.distributions)
        crashes = model_crashes(table[self.outputs].isna().any(axis=1).to_numpy(), table, columns)
        risks = crashes.risk(read_settings(runs, columns)) if crashes else np.zeros(len(runs))
        return self._without_repeats(runs.iloc[np.argsort(risks.round(1), kind="stable")]).head(n_runs)

    def _without_repeats(self, settings: pd.DataFrame) -> pd.DataFrame:
        """A deterministic simulator would show nothing new at a setting that it has run."""
        made = self.table[self.study.names]
        is_repeat = pd.concat([made.astype(object), settings.astype(object)]).duplicated().to_numpy()
        return settings[~is_repeat[len(made) :]] if self.study.deterministic else settings

    def _check_outputs(self) -> None:
        """Stop a study in which nothing works, or whose aim names an output that the simulator lacks."""
        if not (given := self._given):
            first = self.runs[0]
            log = self.folder.run_folder(first.number)
            where = f" Its log is in {log}." if any(log.glob("*.txt")) else ""
            raise RunError(
                f"All of the first {len(self.runs)} runs failed. Run {first.number} {first.failure}.{where}"
            )
        for name in [*self.study.outputs, *self.study.needed_outputs]:
            if not (name in given if name in self.study.outputs else find_name(name, given)):
                raise InputError(
                    f"No run has given the output {name!r}, and it is no input. They gave "
                    f"{', '.join(map(repr, given))}. Correct the name: the runs so far are kept."
                )

    def _notice_noise(self) -> None:
        """Stop taking the simulator as deterministic, once a repeated run has given other outputs."""
        targets = self.targets if self.study.deterministic else []
        if targets and (noisy := noisy_outputs(self.study, self.table, targets)):
            self.study = replace(self.study, deterministic=False)
            message = (
                f"A repeated run gave another {noisy[0]!r}, so the simulator is taken as noisy. Set "
                "deterministic to false, to have all the runs planned for that."
            )
            self.warnings.append(Diagnostic("noisy_simulator", message))

    def _describe_failures(self) -> Iterator[Diagnostic]:
        failed = [run for run in self.runs if run.failure]
        kinds = {str(run.failure).partition(":")[0]: run for run in reversed(failed)}
        if failed:
            examples = "; ".join(
                f"run {run.number} {run.failure}" for run in list(kinds.values())[:_MAX_LISTED]
            )
            yield Diagnostic("failed_runs", f"{len(failed)} of the {len(self.runs)} runs failed: {examples}.")
