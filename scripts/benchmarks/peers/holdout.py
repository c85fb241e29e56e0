"""The peers on the paper's split. Each fits the training rows, and may choose by the validation rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import openturns as ot
from interpret.glassbox import ExplainableBoostingRegressor
from SALib.analyze import delta, rbd_fast
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import RidgeCV
from xgboost import XGBRegressor

from scripts.benchmarks.internals import Holdout
from scripts.benchmarks.measures import rmse
from scripts.benchmarks.problems.functions import Function

_MOST_TERMS = 3500
_MOST_LARS_TERMS = 300
_KERNEL_TUNING_ROWS = 1000


class Peer(NamedTuple):
    """A fitted peer. It has None for what it cannot do."""

    predict: Function | None
    first_order_indices: Callable[[], np.ndarray] | None = None


def fit_ebm(holdout: Holdout, **settings: Any) -> Peer:
    """Fit EBM at its defaults. An index is the variance of a main term, over the prediction's."""
    x, y = holdout.rows("train")
    model = ExplainableBoostingRegressor(n_jobs=-1, **settings).fit(x, y)
    return Peer(model.predict, lambda: model.eval_terms(x).var(axis=0)[: x.shape[1]] / model.predict(x).var())


def fit_xgboost(holdout: Holdout) -> Peer:
    """Fit XGBoost at the best of three depths, each stopped early."""
    settings = {"learning_rate": 0.03, "subsample": 0.8, "colsample_bynode": 0.7, "max_bin": 1024}
    models = []
    for depth in (3, 6, 9):
        model = XGBRegressor(n_estimators=10_000, early_stopping_rounds=100, max_depth=depth, **settings)
        models.append(model.fit(*holdout.rows("train"), eval_set=[holdout.rows("validation")], verbose=False))
    return Peer(min(models, key=lambda model: model.best_score).predict)


def fit_sparse_chaos(holdout: Holdout) -> Peer:
    """Fit Legendre polynomials by least-angle regression. The degree rises while the validation rows gain."""
    x, y = holdout.rows("train")
    n_inputs = x.shape[1]
    bounds = holdout.bounds()
    distribution = ot.JointDistribution([ot.Uniform(low, high) for low, high in bounds])
    quasi_norm = 1.0 if n_inputs < 6 else 0.75 if n_inputs < 20 else 0.4
    order = ot.HyperbolicAnisotropicEnumerateFunction(n_inputs, quasi_norm)
    basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * n_inputs, order)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())

    def fit(size: int) -> Peer:
        dense = _MOST_LARS_TERMS < size < len(y) / 1.5  # Selection is very slow here, and the rows suffice.
        solver = ot.LeastSquaresStrategy() if dense else ot.LeastSquaresStrategy(selection)
        algorithm = ot.FunctionalChaosAlgorithm(
            x, y[:, None], distribution, ot.FixedStrategy(basis, size), solver
        )
        algorithm.run()
        model = algorithm.getResult().getMetaModel()
        sobol = ot.FunctionalChaosSobolIndices(algorithm.getResult())
        return Peer(
            lambda rows: np.ravel(model(rows.clip(*bounds.T))),
            lambda: np.array([sobol.getSobolIndex(k) for k in range(n_inputs)]),
        )

    peers = []
    errors = []
    for degree in (2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22):
        size = order.getBasisSizeFromTotalDegree(degree)
        if errors and (size > _MOST_TERMS or np.argmin(errors) < len(errors) - 2):
            break
        peers.append(fit(size))
        errors.append(_validation_error(holdout, peers[-1]))
    return peers[np.argmin(errors)]


def fit_gaussian_process(holdout: Holdout) -> Peer:
    """Fit the better of a smooth and a rough kernel, each with a length per input."""
    x, y = holdout.rows("train")
    lengths = {"length_scale": np.ones(x.shape[1]), "length_scale_bounds": (1e-2, 1e3)}
    peers = []
    for shape in (RBF(**lengths), Matern(**lengths, nu=1.5)):
        kernel = ConstantKernel() * shape + WhiteKernel(1e-2, (1e-10, 1))
        tuned = GaussianProcessRegressor(kernel, normalize_y=True)
        tuned.fit(x[:_KERNEL_TUNING_ROWS], y[:_KERNEL_TUNING_ROWS])
        model = GaussianProcessRegressor(tuned.kernel_, optimizer=None, normalize_y=True).fit(x, y)
        peers.append(Peer(model.predict))
    return min(peers, key=partial(_validation_error, holdout))


def analyse_with_salib(analyze: Callable, holdout: Holdout) -> Peer:
    """Estimate the indices from the rows alone. There is no model, so the validation rows count too."""
    x, y = (
        np.concatenate(pair) for pair in zip(holdout.rows("train"), holdout.rows("validation"), strict=True)
    )
    n_inputs = x.shape[1]
    names = [f"x{k + 1}" for k in range(n_inputs)]
    problem = {"num_vars": n_inputs, "names": names, "bounds": [[0, 1]] * n_inputs}
    first = np.array(analyze(problem, x, y, num_resamples=10, seed=1)["S1"])
    return Peer(None, lambda: first)


def _validation_error(holdout: Holdout, peer: Peer) -> float:
    x, y = holdout.rows("validation")
    return rmse(y, peer.predict(x))


PEERS: dict[str, Callable[[Holdout], Peer]] = {
    "EBM": fit_ebm,
    "additive EBM": partial(fit_ebm, interactions=0),
    "XGBoost": fit_xgboost,
    "sparse chaos": fit_sparse_chaos,
    "Gaussian process": fit_gaussian_process,
    "SALib RBD-FAST": partial(analyse_with_salib, rbd_fast.analyze),
    "SALib delta": partial(analyse_with_salib, delta.analyze),
    "ridge": lambda holdout: Peer(RidgeCV(np.geomspace(1e-4, 1e4, 33)).fit(*holdout.rows("train")).predict),
    "boosting": lambda holdout: Peer(
        HistGradientBoostingRegressor(random_state=0).fit(*holdout.rows("train")).predict
    ),
}
