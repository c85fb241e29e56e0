"""The public functions for something that can be run: `design` plans its runs, and `decompose` explains it.

Both import their work when they are called, since a loaded model needs neither.
"""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from nanova.base.defaults import DEFAULT_SEED
from nanova.estimator.arguments import Seed, TableLike, make_rng, warn
from nanova.estimator.loading import as_regressor
from nanova.estimator.regressor import NeuralANOVA


def design(
    distributions: Mapping[str, Any],
    n: int,
    random_state: Seed = DEFAULT_SEED,
    *,
    correlation: Mapping[tuple[str, str], float] | None = None,
) -> pd.DataFrame:
    """Plan the first runs of a simulator or an experiment, as a Latin hypercube that fills the space evenly.

    Parameters
    ----------
    distributions : dict
        By input name: a frozen `scipy.stats` distribution, a range (low, high), one value, or a list of
        levels.
    n : int
        The number of runs.
    random_state : int, RandomState or None, default=0
        The seed.
    correlation : dict, optional
        By pair of inputs, the correlations of a Gaussian copula, such as ``{("load", "wind"): 0.8}``.

    Returns
    -------
    DataFrame
        A row for each run, with its inputs.

    Examples
    --------
    >>> runs = design({"load": stats.norm(20, 3), "speed": (1, 5), "alloy": ["steel", "brass"]}, 60)
    """
    from nanova.questions.planning import design_runs

    return design_runs(distributions, n, make_rng(random_state), correlation)


def decompose(
    f: Any,
    X: TableLike = None,
    distributions: Mapping[str, Any] | None = None,
    max_evaluations: int | None = None,
    random_state: Seed = DEFAULT_SEED,
) -> NeuralANOVA:
    """Explain a function or a fitted model, by fitting a surrogate to it. The inputs are drawn independently.

    Parameters
    ----------
    f : callable or fitted estimator
        A function of an array of shape (n_samples, n_features), or a model, whose `predict` gets a table of
        the same type as `X`. Of a classifier, the second class's probability is explained.
    X : DataFrame or array-like of shape (n_samples, n_features), optional
        Rows of inputs. Each input has the distribution of its column, with its empty cells if `f` takes
        those.
    distributions : dict, optional
        By input name, frozen `scipy.stats` distributions, in place of those columns or of `X`.
    max_evaluations : int, optional
        The most rows that `f` is given. By default it is 500 for each input, from 2,000 to 10,000.
        A category of over 10 levels adds 50 for each further level, and 20,000 at most are added.
    random_state : int, RandomState or None, default=0
        The seed.

    Returns
    -------
    NeuralANOVA
        The fitted surrogate. Its `fidelity_` and `rmse_` are the R² and the RMSE between it and `f`, on fresh
        points or on held-out rows of `X`, whichever is worse. `n_evaluations_` counts the rows that `f` was
        given, and `n_failed_` those for which it gave no finite number.

    Examples
    --------
    >>> surrogate = decompose(RandomForestRegressor().fit(X, y), X)
    >>> surrogate.fidelity_, surrogate.sobol()
    """
    from nanova.fitting.blackbox.domain import SamplingDomain
    from nanova.fitting.blackbox.evaluate import as_function, output_name
    from nanova.fitting.blackbox.surrogate import fit_surrogate

    domain = SamplingDomain.from_arguments(X, distributions, getattr(f, "feature_names_in_", None))
    model = fit_surrogate(as_function(f, X), output_name(f), domain, max_evaluations, make_rng(random_state))
    warn(model.diagnostics)
    return as_regressor(model)
