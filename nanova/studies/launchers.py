"""Make the runs of a batch side by side: on this machine through joblib, or on Slurm through submitit."""

import logging
import shutil
import subprocess
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from joblib import Parallel, delayed

from nanova.base.errors import InputError, RunError
from nanova.studies.records import Job, Run

_POLL_SECONDS = 0.5
_QUEUE_SECONDS = 10  # Between two questions to Slurm.


@dataclass(frozen=True)
class Local:
    """Runs `n_jobs` at once. Threads suffice, since each only waits for a process."""

    n_jobs: int = 1

    def __call__(self, jobs: Sequence[Job]) -> Iterator[Run]:
        """Yield each run as it ends. After an error or an interruption, no process is left."""
        stop = threading.Event()
        parallel = Parallel(self.n_jobs, "threading", return_as="generator_unordered", batch_size=1)
        try:
            yield from parallel(delayed(job)(stop) for job in jobs)
        finally:
            stop.set()
            for job in jobs:
                with job.folder.lock(job.number):
                    pass


@dataclass(frozen=True)
class Slurm:
    """Submits each batch as a job array, of which `n_jobs` run at once. `options` are submitit's."""

    n_jobs: int
    options: Mapping[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if not shutil.which("sbatch"):
            raise InputError("Slurm's sbatch was not found. Run this on a cluster's login node.")

    def __call__(self, jobs: Sequence[Job]) -> Iterator[Run]:
        """Yield each run as it ends. After an error or an interruption, the rest are cancelled."""
        import submitit

        logging.getLogger("submitit").setLevel(logging.ERROR)
        executor = submitit.SlurmExecutor(jobs[0].folder.path / "slurm")
        try:
            executor.update_parameters(
                **{"job_name": "nanova", "array_parallelism": self.n_jobs, **self.options}
            )
            submitted = executor.submit_array(jobs)
        except (ValueError, submitit.core.utils.FailedJobError) as error:
            raise InputError(f"Slurm did not take the runs: {str(error).strip().splitlines()[0]}") from error
        waiting = dict(zip((each.job_id for each in submitted), jobs, strict=True))
        try:
            yield from _wait(waiting)
        finally:
            if waiting:
                subprocess.run(["scancel", *waiting], capture_output=True, check=False)


def _wait(waiting: dict[str, Job]) -> Iterator[Run]:
    """Watch the records, and take each ended job out of `waiting`.

    The queue tells of a job that has gone without a result. submitit would ask Slurm's accounting, which not
    every cluster has. Its record gets one more round to arrive, since a shared disk may lag.
    """
    gone: set[str] = set()
    lost: set[str] = set()
    asked = time.monotonic()
    while waiting:
        for job_id, job in list(waiting.items()):
            if (run := job.folder.read(job.number)).is_finished:
                del waiting[job_id]
                yield run
        if waiting and lost.issuperset(waiting):
            raise RunError(
                f"Slurm ended the job {min(waiting)} without a result. Its log is in "
                f"{job.folder.path / 'slurm'}. If it lacked time or memory, ask for more under `slurm` in "
                "the study file. The same command goes on."
            )
        time.sleep(_POLL_SECONDS * bool(waiting))
        if time.monotonic() > asked + _QUEUE_SECONDS:
            asked = time.monotonic()
            with suppress(subprocess.CalledProcessError):  # The controller may be busy.
                queue = subprocess.check_output(["squeue", "--me", "--array", "-h", "-o", "%i"], text=True)
                lost, gone = gone, set(waiting) - set(queue.split())
                lost &= gone
