"""The error with one input missing, averaged over the inputs, and the time that each row then takes."""

import time
from collections.abc import Callable

import numpy as np
from sklearn.impute import KNNImputer, SimpleImputer

from nanova.data.screening.dependence import Dependence
from nanova.fitting.splits import Splits
from nanova.product.network import ProductNetwork
from nanova.trainers.missing.conditional_means import fit_input_mixture

Rule = Callable[[np.ndarray], np.ndarray]

RULES = ("one_missing", "terms_dropped", "mean_imputed", "knn_imputed")
MEASURES = (*(f"rmse_{rule}" for rule in RULES), "microseconds_one_missing", "microseconds_knn_imputed")


def of_product(network: ProductNetwork, splits: Splits) -> dict[str, Rule]:
    """The rules for missing inputs, ours first. The imputers see the inputs scaled to their ranges."""
    x, columns = splits.train.x, splits.encoding.inputs
    joint = fit_input_mixture(
        network,
        splits.train,
        columns,
        Dependence.estimate(splits.train, columns).groups,
        np.random.default_rng(0),
    )
    means, neighbours = SimpleImputer().fit(x), KNNImputer().fit(x)
    rules = (
        lambda rows: joint.moments(network, rows)[0],
        network.predict,
        lambda rows: network.predict(means.transform(rows)),
        lambda rows: network.predict(neighbours.transform(rows)),
    )
    return dict(zip(RULES, rules, strict=True))


def measure(rules: dict[str, Rule], splits: Splits, *, timed: bool) -> dict[str, float]:
    x, result = splits.test.x, {}
    hidden = [np.where(k, np.nan, x) for k in np.eye(x.shape[1])]
    for name, rule in rules.items():
        started = time.perf_counter()
        result[f"rmse_{name}"] = np.mean([splits.test.rmse(rule(rows)) for rows in hidden])
        if timed:
            result[f"microseconds_{name}"] = 1e6 * (time.perf_counter() - started) / x.size
    return result
