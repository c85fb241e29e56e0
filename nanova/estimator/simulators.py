"""The public functions for something that can be run: `design`, `run` and `decompose`.

Each imports its work when it is called, since a loaded model needs none of it.
"""

import os
from collections.abc import Callable, Iterable, Mapping
from contextlib import nullcontext
from numbers import Integral, Real
from typing import Any

import pandas as pd

from nanova.base.defaults import DEFAULT_SEED, DEFAULT_TABLE_MODEL
from nanova.base.errors import InputError
from nanova.estimator.arguments import Seed, TableLike, as_list, make_rng, warn
from nanova.estimator.loading import as_regressor
from nanova.estimator.regressor import NeuralANOVA
from nanova.io.paths import expand_home


def design(
    distributions: Mapping[str, Any],
    n: int,
    random_state: Seed = DEFAULT_SEED,
    *,
    correlation: Mapping[tuple[str, str], float] | None = None,
    subject_to: Iterable[str] = (),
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
    subject_to : list of str, optional
        Linear constraints among the inputs, such as "a <= 2*b", or "a + b + c == 1" for a mixture.

    Returns
    -------
    DataFrame
        A row for each run, with its inputs.

    Examples
    --------
    >>> runs = design({"load": stats.norm(20, 3), "speed": (1, 5), "alloy": ["steel", "brass"]}, 60)
    """
    from nanova.questions.first_runs import design_runs

    return design_runs(distributions, n, make_rng(random_state), correlation, subject_to)


def run(
    simulator: Callable[..., Any],
    distributions: Mapping[str, Any],
    budget: int,
    goal: str | float | Mapping[str, str | float] = "indices",
    target: str | None = None,
    subject_to: Iterable[str] = (),
    random: Iterable[str] = (),
    spread: float = 0,
    *,
    above: float | None = None,
    below: float | None = None,
    correlation: Mapping[tuple[str, str], float] | None = None,
    deterministic: bool = True,
    out: str | os.PathLike[str] | None = None,
    n_jobs: int = 1,
    batch: int | None = None,
    timeout: float | None = None,
    retries: int = 0,
    random_state: Seed = DEFAULT_SEED,
) -> NeuralANOVA:
    """Make a whole study: design, run the simulator, fit, suggest, and repeat until the budget is spent.

    Parameters
    ----------
    simulator : callable
        It takes one run's inputs as keywords, and returns a number, called "y", or a dict of numbers. An
        exception, None or NaN is a failed run.
    distributions : dict
        As for `design`.
    budget : int
        The number of runs, from 10 to 2,000.
    goal, target, subject_to, random, spread, above, below
        What the runs are for, as in `NeuralANOVA.suggest`.
    correlation : dict, optional
        As for `design`.
    deterministic : bool, default=True
        Whether the same inputs always give the same outputs.
    out : str or path-like, optional
        A folder that gets each result as it arrives. The same call then goes on after a kill, and one with a
        larger budget extends the study.
    n_jobs : int, default=1
        The number of runs at once. With more than one, or with a `timeout`, each run has its own process.
    batch : int, optional
        The number of runs that are planned at a time. By default it grows with the study.
    timeout : float, optional
        The seconds after which a run counts as failed.
    retries : int, default=0
        How often a failed run is tried again.
    random_state : int, RandomState or None, default=0
        The seed of the first runs.

    Returns
    -------
    NeuralANOVA
        Fitted to all the outputs. Its `runs_` has the inputs and outputs of each run, with NaN for a failure.

    Examples
    --------
    >>> fit = run(beam, {"depth": (2, 8), "width": (1, 3)}, 40, "min", "mass", ["stress <= 300"])
    >>> fit.optimum("min", "mass", ["stress <= 300"])
    """
    from nanova.fitting.config import FitConfig
    from nanova.fitting.fit import fit_model
    from nanova.fitting.splits import Splitter
    from nanova.model.evaluation import ReportOptions
    from nanova.questions.aim import Aim
    from nanova.studies.launchers import Local
    from nanova.studies.loop import run_study
    from nanova.studies.records import folder_kept_after_error
    from nanova.studies.simulators import FunctionInChild, FunctionInProcess
    from nanova.studies.study import Study

    if not callable(simulator):
        raise InputError(
            f"The simulator is {simulator!r}. It must be a function. A study file is for `nanova run`."
        )
    for name, (value, least) in {"n_jobs": (n_jobs, 1), "retries": (retries, 0)}.items():
        if not (isinstance(value, Integral) and value >= least):
            raise InputError(f"{name}={value!r} must be a whole number from {least} up.")
    if not (timeout is None or (isinstance(timeout, Real) and float(timeout) > 0)):
        raise InputError(f"timeout={timeout!r} must be a number of seconds above 0.")
    aim = Aim(goal, target, as_list(subject_to), as_list(random), spread, above, below)
    seed = int(make_rng(random_state).integers(2**31))
    study = Study(distributions, correlation or {}, aim, (), budget, batch, deterministic, seed)
    study.check()
    function = FunctionInChild(simulator, timeout) if n_jobs > 1 or timeout else FunctionInProcess(simulator)
    config = FitConfig.with_options(DEFAULT_TABLE_MODEL, {})
    with folder_kept_after_error() if out is None else nullcontext(expand_home(out)) as folder:
        loop = run_study(study, function, retries, folder, Local(n_jobs))
        datasets = loop.final_datasets()
        model = fit_model(datasets, config, Splitter(refit=True), make_rng(DEFAULT_SEED), ReportOptions())
    warn(model.diagnostics)
    fit = as_regressor(model)
    fit.runs_ = loop.table.reset_index(drop=True)
    return fit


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
