"""Wait for every job of Hydra's submitit launcher, and cancel them all after an interruption.

The launcher does neither: it keeps its jobs to itself, and gives up on them all at the first one that dies.
It has no hook, so the jobs are recorded by wrapping the method of submitit that creates them.
"""

from collections.abc import Callable
from contextlib import suppress
from typing import Any
from unittest.mock import patch

from submitit import AutoExecutor, Job
from submitit.core.utils import UncompletedJobError


def wait_for_all(launch: Callable[[], object]) -> list[str | None]:
    """Call `launch`, and return each job's error message, or None if it succeeded, once all have ended."""
    jobs: list[Job] = []
    map_array = AutoExecutor.map_array

    def submit_and_record(*arguments: Any) -> list[Job]:
        jobs.extend(map_array(*arguments))
        return jobs

    try:
        with patch.object(AutoExecutor, "map_array", submit_and_record), suppress(UncompletedJobError):
            launch()
        return [_wait_for(job) for job in jobs]
    except KeyboardInterrupt:
        for job in jobs:
            job.cancel(check=False)
        raise


def _wait_for(job: Job) -> str | None:
    try:
        return job.results()[0].return_value
    except UncompletedJobError:
        return f"its process died, see {job.paths.stderr}"
