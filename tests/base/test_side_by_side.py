"""Jobs that run at once, in several processes."""

from functools import partial

from helpers import meet

from nanova.base.threads import n_cores
from nanova.base.workers import side_by_side


def test_jobs_run_side_by_side_and_share_the_cores(monkeypatch):
    """Each job waits for the other's file, so they end only if they run at once."""
    monkeypatch.setenv("OMP_NUM_THREADS", "2")
    jobs = [partial(meet, *names) for names in ("ab", "ba")]
    assert side_by_side("helpers", jobs, "job") == [True, True]
    assert side_by_side("pathlib", [n_cores, n_cores], "job") == [1, 1]
