"""Settings and fixtures for all the tests."""

import os
import tempfile

import hypothesis
import jax
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from threadpoolctl import threadpool_limits

from nanova.cli import main
from nanova.data.ingest.uci import CATALOGUE
from nanova.reporting.figures.canvas import render

hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=15
)
hypothesis.settings.load_profile("seeded")


def pytest_configure(config):
    """Compilation is most of the tests' time, so their processes share a cache that lasts for one run."""
    if not hasattr(config, "workerinput"):
        cache = tempfile.TemporaryDirectory()
        config.add_cleanup(cache.cleanup)
        os.environ["JAX_COMPILATION_CACHE_DIR"] = cache.name
        os.environ["JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS"] = "0.1"


@pytest.fixture(scope="session", autouse=True)
def one_native_thread():
    """The tests run side by side, so further threads and processes of a fit would only wait for a core."""
    with threadpool_limits(1), pytest.MonkeyPatch.context() as patch:
        patch.setenv("OMP_NUM_THREADS", "1")
        yield


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has its own working folder and data cache, and no way to the real UCI server."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NANOVA_DATA", str(tmp_path / "cache"))
    monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)
    monkeypatch.setattr("ucimlrepo.fetch.API_BASE_URL", (tmp_path / "no-server").as_uri())


@pytest.fixture
def float64():
    with jax.enable_x64(True):
        yield


@pytest.fixture
def blank_figures(monkeypatch):
    """Figures are put together but not drawn, which is most of a short run's time."""
    monkeypatch.setattr("nanova.reporting.report.laid_out", lambda figure: figure)
    monkeypatch.setattr("nanova.reporting.report.render", lambda _, *kind: render(Figure((0.1, 0.1)), *kind))


@pytest.fixture(scope="session")
def shared_store(tmp_path_factory):
    """Creating a store takes seconds, so most tests share one."""
    return f"sqlite:///{tmp_path_factory.mktemp('store')}/mlflow.db"


@pytest.fixture
def nanova(capsys, monkeypatch, shared_store):
    """Run the command line in this process. Returns the exit status, standard output and standard error."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", shared_store)

    def run(*arguments):
        status = main(arguments)
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def made_up_table():
    """Random rows under the column names of a UCI table."""

    def make(name, n_rows=80):
        names = list(CATALOGUE[name].units)
        x = np.random.default_rng(0).uniform(1, 3, (n_rows, len(names) - 1))
        return pd.DataFrame(np.column_stack([x, x[:, 0] * x[:, 1] + x[:, 2]]), columns=names)

    return make
