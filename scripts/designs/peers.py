"""What an engineer would fit to a small design today. Each chooses its settings from the runs alone."""

from collections.abc import Callable, Sequence

import numpy as np
import openturns as ot
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from uqtestfuns import Marginal

Predict = Callable[[np.ndarray], np.ndarray]

_DEGREES, _MOST_TERMS = range(1, 13), 600


def gaussian_process(x: np.ndarray, y: np.ndarray, marginals: Sequence[Marginal]) -> Predict:
    """An RBF or a Matérn 5/2 kernel, by the evidence, with a length for each standardised input."""
    mean, scale = x.mean(axis=0), x.std(axis=0)
    lengths = {"length_scale": np.full(x.shape[1], 3.0), "length_scale_bounds": (1e-1, 1e4)}
    models = (
        GaussianProcessRegressor(
            ConstantKernel() * shape + WhiteKernel(1e-3, (1e-10, 1)),
            normalize_y=True,
            n_restarts_optimizer=1,
            random_state=0,
        ).fit((x - mean) / scale, y)
        for shape in (RBF(**lengths), Matern(**lengths, nu=2.5))
    )
    best = max(models, key=lambda model: model.log_marginal_likelihood_value_)
    return lambda new: best.predict((new - mean) / scale)


def sparse_chaos(x: np.ndarray, y: np.ndarray, marginals: Sequence[Marginal]) -> Predict:
    """Least-angle regression, of the degree with the least corrected leave-one-out error.

    A uniform input has Legendre polynomials, and any other has Hermite's, of its normal score.
    """
    uniform = [marginal.distribution == "uniform" for marginal in marginals]

    def standard(points: np.ndarray) -> np.ndarray:
        p = np.column_stack([m.cdf(values) for m, values in zip(marginals, points.T, strict=True)])
        return np.where(uniform, 2 * p - 1, norm.ppf(p.clip(1e-12, 1 - 1e-12)))

    order = ot.HyperbolicAnisotropicEnumerateFunction(x.shape[1], 0.75)
    families = [ot.LegendreFactory() if flat else ot.HermiteFactory() for flat in uniform]
    basis = ot.OrthogonalProductPolynomialFactory(families, order)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())

    def fitted(size: int) -> ot.FunctionalChaosResult:
        strategies = ot.FixedStrategy(basis, size), ot.LeastSquaresStrategy(selection)
        algorithm = ot.FunctionalChaosAlgorithm(standard(x), y[:, None], basis.getMeasure(), *strategies)
        algorithm.run()
        return algorithm.getResult()

    sizes = [size for size in map(order.getBasisSizeFromTotalDegree, _DEGREES) if size <= _MOST_TERMS]
    best = min(map(fitted, sizes), key=lambda result: min(result.getErrorHistory()))
    return lambda new: np.ravel(best.getMetaModel()(standard(new)))


PEERS = {"Gaussian process": gaussian_process, "sparse chaos": sparse_chaos}
