"""`decompose`, the public face of cloning."""

from collections.abc import Mapping
from typing import Any

from nanova.base.defaults import DEFAULT_SEED
from nanova.estimator.arguments import Seed, TableLike, generator, warn
from nanova.estimator.loading import as_regressor
from nanova.estimator.regressor import NeuralANOVA


def decompose(
    f: Any,
    X: TableLike = None,
    distributions: Mapping[str, Any] | None = None,
    max_evaluations: int | None = None,
    random_state: Seed = DEFAULT_SEED,
) -> NeuralANOVA:
    """A fitted `NeuralANOVA` that imitates `f`, with its inputs drawn independently.

    Parameters
    ----------
    f : a function of an (n, K) array, or a fitted model, which gets a table of the same type as `X`. Of a
        classifier, the second class's probability is cloned.
    X : rows of inputs. Each input has the distribution of its column, with its empty cells if `f` takes
        those.
    distributions : by input name, frozen `scipy.stats` distributions, in place of those columns or of `X`.
    max_evaluations : the most rows that `f` is given. By default 500 for each input, from 2,000 to 10,000.

    Attributes of the result
    ------------------------
    fidelity_, rmse_ : R² and RMSE between the clone and `f`. They are measured on fresh points and on
        held-out rows of `X`, and the worse counts. `r2_` is the same R².
    n_evaluations_, n_failed_ : the rows that `f` was given, and the points where it gave no finite number.
    """
    from nanova.fitting.blackbox.domain import SamplingDomain
    from nanova.fitting.blackbox.evaluate import as_function, output_name
    from nanova.fitting.blackbox.surrogate import fit_surrogate  # A loaded model does without the trainers.

    domain = SamplingDomain.from_arguments(X, distributions, getattr(f, "feature_names_in_", None))
    model = fit_surrogate(as_function(f, X), output_name(f), domain, max_evaluations, generator(random_state))
    warn(model.diagnostics)
    return as_regressor(model)
