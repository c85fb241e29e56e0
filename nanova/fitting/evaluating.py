"""The first fit's errors on rows that it has not seen: whole, with fewer terms, and with inputs missing."""

from collections.abc import Callable

import numpy as np
import pandas as pd
from jaxtyping import Float

from nanova.anova.tables import term_name
from nanova.anova.terms import integrals, subsets, terms, truncated
from nanova.base.protocols import Decomposable, Subset
from nanova.data.splits import Rows
from nanova.fitting.delivery import Delivery
from nanova.product.network import ProductNetwork

_FEW_INPUTS = 10
_PLOTTED_ROWS, _ROWS_WITH_INPUTS_MISSING = 2000, 4000


def rmse(prediction: Float[np.ndarray, " rows"], y: Float[np.ndarray, " rows"]) -> float:
    return float(np.sqrt(np.mean((prediction - y) ** 2)))


def on_unseen_rows(delivery: Delivery) -> tuple[dict[str, float], pd.DataFrame]:
    """Figures of merit, and the columns observed and predicted."""
    (x, y), first, scale = _unseen(delivery), delivery.first, delivery.splits.encoding.target_scale
    predicted = delivery.first_prediction(x)
    error = rmse(predicted, y)
    scalars = {
        "r2": 1 - error**2 / (y.var() or delivery.splits.all.y.var()),
        "rmse_in_units": scale.width * error,
    }
    if first.uncertainty:
        test = delivery.splits.test  # The validation rows have set the widths.
        half_width = first.uncertainty.half_width(test.x)
        scalars["interval_coverage"] = np.mean(np.abs(predicted[-len(test.y) :] - test.y) <= half_width)
        scalars["interval_width"] = 2 * half_width.mean()
    return scalars, pd.DataFrame({"observed": scale.icdf(y), "predicted": scale.icdf(predicted)})[
        :_PLOTTED_ROWS
    ]


def with_mean_imputation(delivery: Delivery) -> pd.DataFrame:
    (x, y), means, network = _unseen(delivery), delivery.splits.train.x.mean(axis=0), delivery.first.network
    return _missing(delivery, None, lambda missing: rmse(network.predict(_hidden(x, missing, means)), y))


def with_fewer_terms(delivery: Delivery, max_order: int | None) -> tuple[dict[int, float], pd.DataFrame]:
    """Test errors by the order at which the terms are cut off, and the table of missing inputs."""
    network, test, (x, y) = delivery.first.network, delivery.splits.test, _unseen(delivery)
    assert isinstance(network, Decomposable)
    orders = range(1, 1 + min(network.n_inputs, max_order or _FEW_INPUTS))
    if not isinstance(network, ProductNetwork):
        means, places = integrals(network, x), range(network.n_inputs)
        every = terms(means)
        by_order = {order: rmse(truncated(every, order)[-len(test.y) :], test.y) for order in orders}
        return by_order, _missing(
            delivery, None, lambda missing: rmse(means[tuple(k for k in places if k not in missing)], y)
        )
    up_to = network.by_order(test.x).cumsum(axis=1)
    by_order = {order: rmse(up_to.take(order, axis=1, mode="clip"), test.y) for order in orders}
    x, y, joint = x[:_ROWS_WITH_INPUTS_MISSING], y[:_ROWS_WITH_INPUTS_MISSING], delivery.first_joint
    whole, effects = network.predict(x), network.total_effects(x)

    def dropped(missing: Subset) -> float:
        return rmse(
            whole - effects[:, missing[0]] if len(missing) == 1 else network.predict(_hidden(x, missing)), y
        )

    def conditional(missing: Subset) -> float:
        assert joint
        return rmse(joint.moments(network, _hidden(x, missing))[0], y)

    table = _missing(delivery, 2, dropped)
    return by_order, _missing(delivery, 2, conditional).assign(rmse_dropped=table.rmse) if joint else table


def _unseen(delivery: Delivery) -> Rows:
    """They end with the test rows. `nanova fit` has few rows to spare, and counts the validation rows too."""
    return delivery.splits.held_out if delivery.refitted else delivery.splits.test


def _hidden(x: np.ndarray, missing: Subset, values: np.ndarray | float = np.nan) -> np.ndarray:
    return np.where(np.isin(range(x.shape[1]), missing), values, x)


def _missing(delivery: Delivery, most: int | None, error: Callable[[Subset], float]) -> pd.DataFrame:
    """Without each set of at most `most` inputs. With many inputs, without each one."""
    encoding = delivery.splits.encoding
    sets = subsets(len(encoding.inputs), most if len(encoding.inputs) <= _FEW_INPUTS else 1)[1:]
    rows = [(term_name(missing, encoding.names), len(missing), error(missing)) for missing in sets]
    table = pd.DataFrame(rows, columns=["missing", "n_missing", "rmse"])
    return table.assign(rmse_in_units=encoding.target_scale.width * table.rmse)
