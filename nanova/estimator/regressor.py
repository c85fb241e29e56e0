"""The scikit-learn regressor."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from sklearn.base import RegressorMixin
from sklearn.metrics import r2_score
from sklearn.utils import Tags
from sklearn.utils.validation import check_consistent_length

from nanova.base.defaults import DEFAULT_MISSING_RULE, DEFAULT_SEED, DEFAULT_TABLE_MODEL
from nanova.base.diagnostics import messages
from nanova.base.errors import InputError
from nanova.data.parsing.targets import parse_target_values
from nanova.estimator.arguments import Seed, TableLike, check_order, split_targets
from nanova.estimator.decisions import DecisionMixin
from nanova.estimator.plots import PlotMixin
from nanova.estimator.queries import QueryMixin
from nanova.model.noise import noise_sd
from nanova.storage import old_pickles

if TYPE_CHECKING:
    import pandas as pd

    from nanova.anova.differentiable import Differentiable


class NeuralANOVA(RegressorMixin, QueryMixin, DecisionMixin, PlotMixin):
    """A regressor that splits its predictions into main effects and interactions, with their Sobol indices.

    `fit` fits a network to all the rows, and measures its error by cross-validation. Results are in the
    data's units. A DataFrame's columns are matched by name, and an array's are called x1, x2, ….
    NaN is a missing input.

    Parameters
    ----------
    model : {"product", "mixed"}, default="product"
        The kind of network. "mixed" is the one in the Neural-ANOVA paper.
    fit_order : int, optional
        The most inputs in a fitted interaction, for "product". 1 is an additive model. By default there is no
        limit.
    distributions : dict, optional
        By input name, frozen `scipy.stats` distributions for the indices to refer to. By default they refer
        to the training values. A pair (low, high) is a uniform distribution, and a list has equally
        likely values or categories.
    correlation : dict, optional
        By pair of inputs, the correlations of a Gaussian copula, such as ``{("load", "wind"): 0.8}``.
        By default the inputs vary together as they do in the rows.
    categorical : list of str, optional
        The inputs whose numbers stand for categories. Text and booleans always do.
    options : dict, optional
        Settings as on the command line, such as ``{"optimizer.max_steps": 50}``. For "mixed", the
        "activation", the "optimizer" and a "penalty" may be functions and objects of your own.
    validation : {"auto", "rows", "time"} or cross-validation splitter, default="auto"
        How rows are held out to measure the error. "auto" keeps together rows that come in clusters, "rows"
        holds out single rows all the same, and "time" predicts later rows from earlier ones.
    link : {"identity", "log", "logit"}, default="identity"
        "log" is for effects that multiply, and "logit" for two classes. Predictions stay means or
        probabilities. Terms, indices and SHAP values are on the link's scale.
    curve : bool, default=False
        Whether the columns of `y` are ordered samples of one quantity, such as a time series.
    deterministic : bool, default=False
        Whether the target has no noise, as a simulator's has none. All of an error then counts as the model's
        own uncertainty.
    monotone : dict, optional
        By input name, "increasing" or "decreasing". Predictions are guaranteed to follow it.
    real_values : dict, optional
        By column name, real numbers that look like a code for a missing value, such as -999.
    random_state : int, RandomState or None, default=0
        The seed.

    Attributes
    ----------
    rmse_, r2_ : float, or Series for several targets
        The accuracy on held-out rows.
    warnings_ : list of str
        What `fit` warned of. It is saved with the model.
    feature_importances_ : ndarray of shape (n_features_in_,)
        The Shapley effects.
    n_features_in_ : int
        The number of columns that `fit` was given.
    feature_names_in_ : ndarray of shape (n_features_in_,)
        Their names, if they had any.
    fidelity_, n_evaluations_, n_failed_ : float, int, int
        Only for a result of `decompose`, which describes them.
    runs_ : DataFrame
        Only for a result of `run`. It is not saved with the model, nor passed on to a derived one.

    Examples
    --------
    >>> rng = np.random.default_rng(0)
    >>> X = pd.DataFrame(rng.uniform(-1, 1, (200, 3)), columns=["a", "b", "c"])
    >>> fit = NeuralANOVA().fit(X, X.a + X.b * X.c)
    >>> list(fit.sobol().index[:2])
    ['a', 'b:c']
    """

    __module__ = "nanova.estimator"  # A pickle names this, so it must not follow the file.

    fidelity_: float
    n_evaluations_: int
    n_failed_: int
    runs_: "pd.DataFrame"

    def __init__(
        self,
        model: str = DEFAULT_TABLE_MODEL,
        *,
        fit_order: int | None = None,
        distributions: Mapping[str, Any] | None = None,
        correlation: Mapping[tuple[str, str], float] | None = None,
        categorical: Sequence[str] | None = None,
        options: Mapping[str, Any] | None = None,
        validation: Any = "auto",
        link: str = "identity",
        curve: bool = False,
        deterministic: bool = False,
        monotone: Mapping[str, Any] | None = None,
        real_values: Mapping[str, Any] | None = None,
        random_state: Seed = DEFAULT_SEED,
    ) -> None:
        self.model = model
        self.fit_order = fit_order
        self.distributions = distributions
        self.correlation = correlation
        self.categorical = categorical
        self.options = options
        self.validation = validation
        self.link = link
        self.curve = curve
        self.deterministic = deterministic
        self.monotone = monotone
        self.real_values = real_values
        self.random_state = random_state

    def fit(self, X: TableLike, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Fit the network, and measure its error on held-out rows.

        Whatever is left out, and every reason to distrust the fit, is a `UserWarning`. If this raises, the
        estimator stays as it was.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The inputs. A table may be of pandas, polars or Arrow, and may hold categories and empty cells.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            The targets. A row whose target is missing is left out of that target's fit.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's relative precision.
        groups : array-like of shape (n_samples,), optional
            Rows with the same label are held out together, so the errors are those of a new group.

        Returns
        -------
        self
            The fitted estimator.
        """
        return self._fit(X, split_targets(y, type(self).__name__), sample_weight, groups)

    def predict(
        self, X: TableLike, *, max_order: int | None = None, missing: str = DEFAULT_MISSING_RULE
    ) -> np.ndarray:
        """Predict the target's mean for each row.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The new rows. They may also be a dict of columns or a list of dicts, and one row may be a Series.
            NaN or an absent column is a missing input.
        max_order : int, optional
            Count only the terms of at most so many inputs. By default all count.
        missing : {"auto", "blank", "conditional", "drop"}, default="auto"
            The rule for missing inputs. "conditional" gives the mean given the known ones, and "drop" leaves
            out the others' terms. The two agree for independent inputs. "blank" is "conditional" for a
            product network, except that a NaN which was informative in training is read as it was there. So
            is "auto", which raises an error if `X` has far more such NaN than training had.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The predictions, in the target's units.
        """
        model = self._fitted_model.with_missing_rule(missing)
        check_order(max_order, minimum=0)
        return self._squeeze(model.predict(self._read_rows(X, model, missing), max_order))

    def noise_sd(self, X: TableLike) -> np.ndarray:
        """Estimate how much repeated measurements at each row would scatter.

        Unlike a prediction interval, this leaves out the model's own uncertainty.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_targets)
            The noise's standard deviation, in the target's units. It is 0 for a deterministic target.
        """
        model = self._fitted_model
        by_part = zip(model.parts, self._read_rows(X, model), strict=True)
        sizes = [noise_sd(single, x) for part, x in by_part for single in part.each_target()]
        return self._squeeze(np.transpose(sizes))

    def score(self, X: TableLike, y: Any, sample_weight: Any = None) -> float:
        """Compute R² on the rows whose target is known.

        Parameters
        ----------
        X : DataFrame or array-like of shape (n_samples, n_features)
            The new rows.
        y : array-like of shape (n_samples,) or (n_samples, n_targets)
            Their targets. Several are matched by name, if they have the targets' names. Of two classes, the
            second counts as 1.
        sample_weight : array-like of shape (n_samples,), optional
            Each row's weight.

        Returns
        -------
        float
            R², or its mean over the targets in `y`.
        """
        model = self._fitted_model
        predictions = self.predict(X).reshape(-1, len(model.targets))
        targets = self._match_targets(y, len(predictions))
        check_consistent_length(predictions, sample_weight)
        weights = 1.0 if sample_weight is None else np.asarray(sample_weight)
        scores = []
        for t, column in enumerate(model.target_columns):
            if column.name not in targets:
                continue
            observed = parse_target_values(targets[column.name], column)
            if not model.curve:
                self._make_screen().screen_target(model.parts[t], column.name, observed)
            is_known = np.isfinite(observed)
            observed = np.where(is_known, observed, 0)
            scores.append(r2_score(observed, predictions[:, t], sample_weight=is_known * weights))
        return float(np.mean(scores))

    def target(self, name: str) -> "NeuralANOVA":
        """Select one of several targets, or one sample of a curve.

        Parameters
        ----------
        name : str
            The target's name.

        Returns
        -------
        NeuralANOVA
            A fitted estimator of that target alone.

        Examples
        --------
        >>> fit.target("Hardness").plot_effects()
        """
        model = self._fitted_model.select(name)
        single = NeuralANOVA(**self.get_params(deep=False) | {"curve": False})
        return single._set_model(model, self._training_columns, is_named=hasattr(self, "feature_names_in_"))

    def differentiable(self) -> "Differentiable":
        """Return the paper's network as pure JAX functions of its parameters.

        Returns
        -------
        Differentiable
            With `params`, `predict(params, x)`, `term(params, x, inputs)` and `variance(params, inputs)`.
            They work under `jax.jit`, `jax.grad` and `jax.vmap`, in the data's units.

        Examples
        --------
        >>> net = NeuralANOVA("mixed").fit(X, y).differentiable()
        >>> slopes = jax.grad(lambda x: net.predict(net.params, x).sum())(X.to_numpy())
        """
        from nanova.anova.differentiable import Differentiable, Network  # It imports JAX.

        model = self._single_target_model()
        network, target = model.component.network, model.target
        if not isinstance(network, Network):
            raise InputError("Only the paper's network is differentiable. Fit NeuralANOVA('mixed').")
        model.require_terms()
        scales = [entry.scale for entry in model.inputs]
        return Differentiable(network, model.names, scales, target.transform, target.floor)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.multi_output = True
        tags.target_tags.positive_only = self.link == "log"
        return tags

    def __setstate__(self, state: dict[str, Any]) -> None:
        added = {"validation": "auto", "link": "identity", "curve": False, "monotone": None}  # Since 0.1.
        super().__setstate__(added | {"deterministic": False} | state)
        if "_surrogate" in state:  # A pickle of 0.1.
            self._model = old_pickles.convert_surrogate(self.__dict__.pop("_surrogate"))
            self.warnings_ = messages(self._model.diagnostics)
