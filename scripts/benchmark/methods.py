"""Our networks and their peers. Each reads the training rows, and may read the validation rows."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
import openturns as ot
from interpret.glassbox import ExplainableBoostingRegressor
from SALib.analyze import delta, rbd_fast
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from sklearn.linear_model import RidgeCV
from xgboost import XGBRegressor

from nanova.anova.dispatch import build_scaled_model
from nanova.data.rows import Rows
from nanova.fitting.cross_validate import Stages
from nanova.fitting.splits import Splits
from nanova.runs.config import RunSettings

_SOBOL_POINTS = 2**12
_CHAOS_TERMS, _LARS_TERMS = 3500, 300
_KERNEL_ROWS = 1000


@dataclass(frozen=True)
class Fitted:
    predict: Callable[[np.ndarray], np.ndarray] | None
    first_order: Callable[[], np.ndarray] | None = None
    stages: Stages | None = None


def network(experiment: RunSettings, splits: Splits, rng: np.random.Generator) -> Fitted:
    training = (stages := Stages.trained(experiment, splits, rng)).first
    model = build_scaled_model(training.network, splits.train.x.mean(axis=0), _SOBOL_POINTS)
    return Fitted(training.network.predict, lambda: model.indices(None).first, stages)


def _arrays(rows: Rows) -> tuple[np.ndarray, np.ndarray]:
    return rows.x, rows.y


def _error(predict: Callable[[np.ndarray], np.ndarray], rows: Rows) -> float:
    return rows.mse(predict(rows.x))


def ebm(splits: Splits, **settings: object) -> Fitted:
    """At its defaults, on every core. An index is the variance of a main term, over the prediction's."""
    model, x = ExplainableBoostingRegressor(n_jobs=-1, **settings).fit(*_arrays(splits.train)), splits.train.x
    return Fitted(
        model.predict, lambda: model.eval_terms(x).var(axis=0)[: x.shape[1]] / model.predict(x).var()
    )


def xgboost(splits: Splits) -> Fitted:
    """The best of three depths, each stopped early."""
    settings = {"learning_rate": 0.03, "subsample": 0.8, "colsample_bynode": 0.7, "max_bin": 1024}
    models = [
        XGBRegressor(n_estimators=10_000, early_stopping_rounds=100, max_depth=depth, **settings).fit(
            *_arrays(splits.train), eval_set=[_arrays(splits.validation)], verbose=False
        )
        for depth in (3, 6, 9)
    ]
    return Fitted(min(models, key=lambda model: model.best_score).predict)


def chaos(splits: Splits) -> Fitted:
    """Least-angle regression on Legendre polynomials. The degree rises while the validation rows gain."""
    x, y = _arrays(splits.train)
    ends = [m.quantiles(np.array([0.0, 1.0])) for m in splits.encoding.marginals]
    distribution = ot.JointDistribution([ot.Uniform(low, high) for low, high in ends])
    enumerate_ = ot.HyperbolicAnisotropicEnumerateFunction(
        x.shape[1], 1.0 if x.shape[1] < 6 else 0.75 if x.shape[1] < 20 else 0.4
    )
    basis = ot.OrthogonalProductPolynomialFactory([ot.LegendreFactory()] * x.shape[1], enumerate_)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    tried = []
    for degree in (2, 3, 4, 5, 6, 8, 10, 12, 15, 18, 22):
        size = enumerate_.getBasisSizeFromTotalDegree(degree)
        if tried and (size > _CHAOS_TERMS or np.argmin([error for error, _ in tried]) < len(tried) - 2):
            break
        dense = _LARS_TERMS < size < len(y) / 1.5  # Selection is very slow here, and the rows suffice.
        strategy = ot.LeastSquaresStrategy() if dense else ot.LeastSquaresStrategy(selection)
        algorithm = ot.FunctionalChaosAlgorithm(
            x, y[:, None], distribution, ot.FixedStrategy(basis, size), strategy
        )
        algorithm.run()
        result = algorithm.getResult()
        predict = partial(
            lambda model, rows: np.ravel(model(rows.clip(*np.transpose(ends)))), result.getMetaModel()
        )
        first = partial(
            lambda sobol: np.array([sobol.getSobolIndex(k) for k in range(x.shape[1])]),
            ot.FunctionalChaosSobolIndices(result),
        )
        tried.append((_error(predict, splits.validation), Fitted(predict, first)))
    return min(tried, key=lambda pair: pair[0])[1]


def gaussian_process(splits: Splits) -> Fitted:
    """The better of a smooth and a rough kernel, each with a length per input, tuned on 1,000 rows."""
    (x, y), models = _arrays(splits.train), []
    lengths = {"length_scale": np.ones(x.shape[1]), "length_scale_bounds": (1e-2, 1e3)}
    for shape in (RBF(**lengths), Matern(**lengths, nu=1.5)):
        kernel = ConstantKernel() * shape + WhiteKernel(1e-2, (1e-10, 1))
        tuned = GaussianProcessRegressor(kernel, normalize_y=True).fit(
            *_arrays(splits.train.sample(_KERNEL_ROWS))
        )
        models.append(GaussianProcessRegressor(tuned.kernel_, optimizer=None, normalize_y=True).fit(x, y))
    return Fitted(min((model.predict for model in models), key=partial(_error, rows=splits.validation)))


def given_data(analyze: Callable, splits: Splits) -> Fitted:
    """SALib fits no model, so it gets the validation rows too."""
    x, y = _arrays(Rows.concatenate(splits.train, splits.validation))
    problem = {"num_vars": x.shape[1], "names": splits.encoding.names, "bounds": [[0, 1]] * x.shape[1]}
    first = np.array(analyze(problem, x, y, num_resamples=10, seed=1)["S1"])
    return Fitted(None, lambda: first)


NETWORKS = {
    "product": ("model=product",),
    "product, order 1": ("model=product", "model.fit_order=1"),
    "mixed": ("model=mixed",),
}
PEERS: dict[str, Callable[[Splits], Fitted]] = {
    "EBM": ebm,
    "additive EBM": partial(ebm, interactions=0),
    "XGBoost": xgboost,
    "sparse chaos": chaos,
    "Gaussian process": gaussian_process,
    "SALib RBD-FAST": partial(given_data, rbd_fast.analyze),
    "SALib delta": partial(given_data, delta.analyze),
    "ridge": lambda splits: Fitted(RidgeCV(np.geomspace(1e-4, 1e4, 33)).fit(*_arrays(splits.train)).predict),
    "boosting": lambda splits: Fitted(
        HistGradientBoostingRegressor(random_state=0).fit(*_arrays(splits.train)).predict
    ),
}
