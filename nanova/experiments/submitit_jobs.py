"""The jobs that Hydra's submitit launcher has submitted.

The launcher keeps them to itself, and gives up on them all at the first one that dies.
"""

from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any
from unittest.mock import patch

import submitit
from hydra.core.utils import JobReturn
from submitit.core.utils import UncompletedJobError


def outlasting(launch: Callable[[], Sequence[JobReturn]]) -> list[str | None]:
    """What each job has returned, once all have ended. An interruption cancels them."""
    jobs, map_array = list[submitit.Job[JobReturn]](), submitit.AutoExecutor.map_array

    def recorded(*arguments: Any) -> list[submitit.Job[JobReturn]]:
        jobs.extend(map_array(*arguments))
        return jobs

    try:
        with patch.object(submitit.AutoExecutor, "map_array", recorded), suppress(UncompletedJobError):
            launch()
        return list(map(_error_of, jobs))
    except KeyboardInterrupt:
        for job in jobs:
            job.cancel(check=False)
        raise


def _error_of(job: submitit.Job[JobReturn]) -> str | None:
    try:
        return job.results()[0].return_value
    except UncompletedJobError:
        return f"its process died, see {job.paths.stderr}"
