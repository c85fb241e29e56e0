"""Measure the cases of a suite that are not in the log yet."""

import sys
import traceback
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import dataclass, field
from pathlib import Path

from tqdm import tqdm

from scripts.benchmarks.log import Log, Run, code_fingerprint
from scripts.benchmarks.processes import worker_pool
from scripts.benchmarks.suite import TIMED_SEED, Case, DataUnavailable, Measures, Suite, case_name

PEER_RESULTS = Path(__file__).parent / "peers" / "results.jsonl"


@dataclass
class Runner:
    """Runs suites, and logs each result as it arrives.

    Attributes
    ----------
    log
        Takes every result but those of the cached peers, which go to `peer_log`.
    n_jobs
        The number of untimed cases that run at once, each on one thread.
    methods
        The methods to measure, or None for all. Known results of the others are still returned.
    n_failed
        The number of cases that have raised an error. They are not logged, so the next run tries again.
    """

    log: Log
    n_jobs: int
    methods: Sequence[str] | None = None
    peer_log: Log = field(default_factory=lambda: Log(PEER_RESULTS))
    code: str = field(default_factory=code_fingerprint)
    n_failed: int = 0

    def run(self, name: str, suite: Suite, cases: Sequence[Case]) -> list[tuple[Run, Measures]]:
        """Measure what is missing, and return the known results of these cases, which include a seed."""
        runs = list(self._identify(name, suite, cases))
        pending = [run for run in runs if self._log_of(run).get(run) is None]
        if self.methods:
            pending = [run for run in pending if run.case.get("method", "nanova") in self.methods]
        for run, future in tqdm(self._execute(suite, pending), name, len(pending), leave=False, disable=None):
            self._record(run, future)
        results = [(run, self._log_of(run).get(run)) for run in runs]
        return [(run, measures) for run, measures in results if measures is not None]

    def _identify(self, name: str, suite: Suite, cases: Sequence[Case]) -> Iterator[Run]:
        skipped = set()
        for case in cases:
            if case_name(case) in skipped:
                continue
            try:
                data = suite.checksum(**case) if suite.checksum else ""
            except DataUnavailable as error:
                skipped.add(case_name(case))
                print(f"Skipped {name} {case_name(case)}: {error}", file=sys.stderr)
                continue
            yield Run(name, case, data, "" if case.get("method") in suite.cached_peers else self.code)

    def _execute(self, suite: Suite, runs: Sequence[Run]) -> Iterator[tuple[Run, Future]]:
        timed = [run for run in runs if suite.timed and run.case["seed"] == TIMED_SEED]
        for run in timed:
            with worker_pool(1, one_thread=False) as pool:
                yield run, pool.submit(suite.measure, **run.case)
        with worker_pool(self.n_jobs, one_thread=True) as pool:
            futures = {pool.submit(suite.measure, **run.case): run for run in runs if run not in timed}
            for future in as_completed(futures):
                yield futures[future], future

    def _record(self, run: Run, future: Future) -> None:
        if error := future.exception():
            self.n_failed += 1
            details = "".join(traceback.format_exception(error))
            tqdm.write(f"Failed {run.suite} {run.case}:\n{details}", sys.stderr)
        elif code_fingerprint() != self.code:
            sys.exit("The code changed during the run, so further results would mix two versions. Run again.")
        else:
            self._log_of(run).append(run, future.result())

    def _log_of(self, run: Run) -> Log:
        return self.log if run.code else self.peer_log
