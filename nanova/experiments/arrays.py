"""The jobs that Hydra's submitit launcher has submitted. It keeps them to itself, and gives up on them all at
the first one that dies."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any
from unittest.mock import patch

import submitit
from hydra.core.utils import JobReturn
from submitit.core.utils import UncompletedJobError


class Array:
    """It stays empty under any other launcher."""

    def __init__(self) -> None:
        self.jobs, self.n_dead = list[submitit.Job[JobReturn]](), 0

    def errors_of(self, launch: Callable[[], Sequence[JobReturn]]) -> list[str | None]:
        """What each job has returned, once all have ended."""
        try:
            return [result.return_value for result in launch()]
        except UncompletedJobError:
            return list(map(self._error, self.jobs))

    def cancel(self) -> None:
        for job in self.jobs:
            job.cancel(check=False)

    def _error(self, job: submitit.Job[JobReturn]) -> str | None:
        try:
            return job.results()[0].return_value
        except UncompletedJobError:
            self.n_dead += 1
            return f"its process died, see {job.paths.stderr}"


@contextmanager
def submitted() -> Iterator[Array]:
    array, map_array = Array(), submitit.AutoExecutor.map_array

    def recorded(*arguments: Any) -> list[submitit.Job[JobReturn]]:
        array.jobs += map_array(*arguments)
        return array.jobs

    with patch.object(submitit.AutoExecutor, "map_array", recorded):
        yield array
