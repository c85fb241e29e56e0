"""What an engineer would fit to a small design. Each chooses its settings from the runs alone."""

from collections.abc import Sequence

import numpy as np
from scipy.stats import norm
from sklearn.gaussian_process import GaussianProcessRegressor
from sklearn.gaussian_process.kernels import RBF, ConstantKernel, Matern, WhiteKernel
from uqtestfuns import Marginal

from scripts.benchmarks.problems.functions import Function

_DEGREES = range(1, 13)
_MOST_TERMS = 600


def fit_gaussian_process(x: np.ndarray, y: np.ndarray, marginals: Sequence[Marginal]) -> Function:
    """Fit an RBF or a Matérn 5/2 kernel, by the evidence, with a length for each standardised input."""
    mean = x.mean(axis=0)
    scale = x.std(axis=0)
    lengths = {"length_scale": np.full(x.shape[1], 3.0), "length_scale_bounds": (1e-1, 1e4)}
    models = []
    for shape in (RBF(**lengths), Matern(**lengths, nu=2.5)):
        kernel = ConstantKernel() * shape + WhiteKernel(1e-3, (1e-10, 1))
        model = GaussianProcessRegressor(kernel, normalize_y=True, n_restarts_optimizer=1, random_state=0)
        models.append(model.fit((x - mean) / scale, y))
    best = max(models, key=lambda model: model.log_marginal_likelihood_value_)
    return lambda new: best.predict((new - mean) / scale)


def fit_sparse_chaos(x: np.ndarray, y: np.ndarray, marginals: Sequence[Marginal]) -> Function:
    """Fit polynomials by least-angle regression, of the degree with the least corrected leave-one-out error.

    A uniform input has Legendre polynomials, and any other has Hermite's, of its normal score.
    """
    import openturns as ot  # Optional.

    is_uniform = [marginal.distribution == "uniform" for marginal in marginals]

    def standardise(points: np.ndarray) -> np.ndarray:
        p = np.column_stack([m.cdf(values) for m, values in zip(marginals, points.T, strict=True)])
        return np.where(is_uniform, 2 * p - 1, norm.ppf(p.clip(1e-12, 1 - 1e-12)))

    order = ot.HyperbolicAnisotropicEnumerateFunction(x.shape[1], 0.75)
    families = [ot.LegendreFactory() if uniform else ot.HermiteFactory() for uniform in is_uniform]
    basis = ot.OrthogonalProductPolynomialFactory(families, order)
    selection = ot.LeastSquaresMetaModelSelectionFactory(ot.LARS(), ot.CorrectedLeaveOneOut())
    results = []
    for size in map(order.getBasisSizeFromTotalDegree, _DEGREES):
        if size <= _MOST_TERMS:
            strategies = ot.FixedStrategy(basis, size), ot.LeastSquaresStrategy(selection)
            algorithm = ot.FunctionalChaosAlgorithm(
                standardise(x), y[:, None], basis.getMeasure(), *strategies
            )
            algorithm.run()
            results.append(algorithm.getResult())
    best = min(results, key=lambda result: min(result.getErrorHistory()))
    return lambda new: np.ravel(best.getMetaModel()(standardise(new)))


SURROGATES = {"Gaussian process": fit_gaussian_process, "sparse chaos": fit_sparse_chaos}
