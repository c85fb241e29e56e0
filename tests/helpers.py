"""What tests in several folders share: small networks and problems, oracles, and other processes."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

import jax
import numpy as np
from scipy.special import roots_sh_legendre

from nanova.data.column import Column
from nanova.data.dataset import SplitRule
from nanova.data.encoding import Encoding
from nanova.data.marginals import EmpiricalMarginal, Range
from nanova.data.target_scale import UNSCALED
from nanova.experiments.compose import Composer, parse_settings
from nanova.fitting.config import FitConfig
from nanova.fitting.splits import Splits, make_folds
from nanova.fitting.training import train
from nanova.mixed.activations import make_activation
from nanova.mixed.layers import Dense
from nanova.mixed.network import MixedNetwork
from nanova.product.bases import Axis, QuadratureRule
from nanova.product.network import ProductNetwork, Weights
from nanova.trainers.problem import Problem

TINY = ("model.width=6", "dataset.n_samples=300", "optimizer.max_steps=4")
_STRICT = ("-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror", "-O2")
SMALL = (
    *("n_seeds=1", "dataset.n_samples=60", "max_order=1", "optimizer.max_steps=2", "output_dir=out"),
    *("model.width=3", "model.hidden_layers=1", "model.n_starts=1", "tracking.experiment=small"),
)  # For a reproduction.


def experiment(*overrides):
    with Composer.open() as composer:
        return parse_settings(composer.compose(overrides))


def splits_of(settings, seed=0):
    rng = np.random.default_rng(seed)
    return settings.splitter.split(settings.dataset.load(rng), rng, settings.scaling)


def error_on_test_rows(result):
    return result.errors.query("split == 'test' and max_order == 'all'").rmse.item()


def compiled_quickly(function):
    """For a reference that runs a few times: optimizing its machine code would cost more than it saves."""
    return jax.jit(function, compiler_options={"xla_backend_optimization_level": 0})


def in_new_process(program, **variables):
    """The program's output. It can import these helpers."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)} | variables
    return subprocess.check_output([sys.executable, "-c", program], env=environment, text=True)


def contents(folder):
    """Every file in the folder, by its relative path."""
    files = (path for path in Path(folder).rglob("*") if path.is_file())
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in files}


def random_network(n_inputs, depth=2, activation="sigmoid", seed=0, width=4, gain=2.0):
    rng, sizes = np.random.default_rng(seed), [n_inputs, *[width] * depth, 1]
    layers = tuple(Dense.random(rng, sizes[n], sizes[n + 1], gain) for n in range(depth + 1))
    return MixedNetwork(layers, make_activation(activation, n_inputs))


def axis(basis, marginal, rng, n_features=3):
    return Axis.from_distribution(
        QuadratureRule(*marginal.quadrature(basis.breaks)), basis, rng.normal(size=(basis.size, n_features))
    )


def random_product(axes, interacting, fit_order, rng, n_draws=3, rank=30, is_complex=False):
    def factors(*shape):
        return rng.normal(size=shape) * (np.exp(2j * np.pi * rng.random(shape)) if is_complex else 1)

    additive = tuple(axis.centred(rng.normal(size=(axis.basis.size, n_draws))) for axis in axes)
    varying = tuple(0.4 * factors(axes[k].feature_coefficients.shape[1], n_draws, rank) for k in interacting)
    constant = factors(len(interacting), n_draws, rank)
    weights = Weights(rng.normal(size=n_draws), additive, constant, varying)
    return ProductNetwork(tuple(axes), interacting, fit_order, weights)


def encoding_of(rows):
    """For rows of numeric inputs, which are taken as scaled."""
    marginals = list(map(EmpiricalMarginal, map(rows.sample().observed_values, range(rows.x.shape[1]))))
    return Encoding(
        [Column("x")] * len(marginals), Column("y"), [Range(0, 1)] * len(marginals), UNSCALED, marginals
    )


def problem_of(rows, max_order=None):
    return Problem.standardised(encoding_of(rows), rows, rows.sample(0), max_order)


def train_on(rows, options=None, seed=0):
    """Cross-validate a product network, and fit it to all the rows. They are taken as scaled."""
    rule = SplitRule()
    splits = Splits(tuple(make_folds(rows, rule, once=False)), rows, encoding_of(rows), rule, refit=True)
    return train(splits, FitConfig.with_options("product", options or {}), np.random.default_rng(seed))


def codes(fit):
    """Those of a fitted estimator's warnings."""
    return {diagnostic.code for diagnostic in fit._model.diagnostics}


def assert_close(actual, expected, tolerance=1e-9):
    """Relative to the largest expected value, which must not be zero."""
    scale = np.abs(expected).max()
    assert scale > 0
    np.testing.assert_allclose(actual, expected, rtol=0, atol=tolerance * scale)


@dataclass
class ByQuadrature:
    """Any function on the unit box, with its integrals by brute force."""

    predict: object
    n_inputs: int
    n_nodes: int = 20
    obstacle = None

    def integral(self, x, subset):
        nodes, weights = roots_sh_legendre(self.n_nodes)
        others = [k for k in range(self.n_inputs) if k not in subset]
        cells = np.array(list(np.ndindex(*[self.n_nodes] * len(others))), int)
        points = np.repeat(x[:, None], len(cells), axis=1)
        points[..., others] = nodes[cells]
        return self.predict(points.reshape(-1, self.n_inputs)).reshape(len(x), -1) @ weights[cells].prod(
            axis=1
        )


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


def wait_for(condition, process, seconds=240):
    deadline = time.monotonic() + seconds
    while not condition():
        assert process.poll() is None, "The process ended too early."
        assert time.monotonic() < deadline, "Gave up waiting."
        time.sleep(0.1)


def without_proxy(request):
    return build_opener(ProxyHandler({})).open(request, timeout=30)


@contextmanager
def mlflow_serving(*command):
    """The address of one of MLflow's servers, on this machine."""
    uri = f"http://127.0.0.1:{(port := free_port())}"
    options = ["--host=127.0.0.1", f"--port={port}", "--workers=1"]
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}

    def is_up():
        with suppress(OSError), without_proxy(f"{uri}/health"):
            return True

    command = [sys.executable, "-m", "mlflow", *command, *options]
    with subprocess.Popen(command, env=environment, start_new_session=True) as process:
        try:
            wait_for(is_up, process)
            yield uri
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def compiled(nanova, *names, n_targets=None, flags=()):
    """The functions of model.nanova's C file, each taking one row."""
    assert (
        nanova("export", "model.nanova", "--format", "c", "--out", "model.c", "--prefix", "glue", *flags)[0]
        == 0
    )
    library = f"model{len(list(Path().glob('*.so')))}.so"  # A process opens a name only once.
    subprocess.run(["cc", *_STRICT, "-shared", "-fPIC", "model.c", "-o", library, "-lm"], check=True)
    as_cpp = ["c++", "-x", "c++", "-std=c++11", *_STRICT[1:], "-fsyntax-only", "model.c"]
    subprocess.run(as_cpp, check=True)

    def callable_(name):
        function, array = (
            getattr(ctypes.CDLL(Path(library).resolve()), name),
            np.ctypeslib.ndpointer(float, flags="C"),
        )
        function.restype, function.argtypes = ctypes.c_double, [array] * (2 if n_targets else 1)

        def filled(row):
            function(row, y := np.empty(n_targets))
            return y

        return filled if n_targets else function

    return list(map(callable_, names))


def meet(own, other):
    """Leave a file, and say whether another one appears within a minute."""
    Path(own).touch()
    return any(Path(other).exists() or time.sleep(0.05) for _ in range(1200))
