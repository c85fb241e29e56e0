"""Two classes and counts: the loss on public tables beside peers, and the coverage on made-up tables."""

from collections.abc import Iterable

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit
from sklearn.metrics import log_loss, mean_poisson_deviance

from nanova import NeuralANOVA, NeuralANOVAClassifier
from scripts.benchmarks.measures import inside, timed_fit
from scripts.benchmarks.peers.tabular import CLASSIFIERS, COUNT_REGRESSORS, make_peer
from scripts.benchmarks.problems.public_tables import CLASSIFICATION, split_checksum, split_table
from scripts.benchmarks.suite import Measures, Suite, Tables, grid
from scripts.benchmarks.summaries import beside_peers, case_means

_INPUTS = ["a", "b", "c", "d", "idle"]
# From the function on the link's scale, to the target's mean and a draw of the target.
_TARGETS = {
    "two classes": lambda f, rng: (expit(f), rng.random(len(f)) < expit(f)),
    "a rare class": lambda f, rng: (expit(f - 3), rng.random(len(f)) < expit(f - 3)),
    "counts": lambda f, rng: (np.exp(f / 2), rng.poisson(np.exp(f / 2))),
    "spread counts": lambda f, rng: (np.exp(f / 2 + 2), rng.poisson(rng.gamma(2, np.exp(f / 2 + 2) / 2))),
    "amounts": lambda f, rng: (np.exp(f / 2 + 1 / 8), rng.lognormal(f / 2, 1 / 2)),
}


def measure_loss(table: str, method: str, seed: int) -> Measures:
    """Fit one split. The error is the log loss of classes, or the mean Poisson deviance of counts."""
    x, y, x_test, y_test = split_table(table, seed)
    has_classes = any(table in tables for tables in CLASSIFICATION.values())
    loss = log_loss if has_classes else mean_poisson_deviance
    if method == "nanova":
        model = NeuralANOVAClassifier() if has_classes else NeuralANOVA(link="log")
        predicted, _, seconds = timed_fit(model, x, y, x_test)
        return {"error": loss(y_test, predicted)} | seconds
    peer = make_peer(method, "classes" if has_classes else "counts", x).fit(x, y)
    return {"error": loss(y_test, peer.predict_proba(x_test) if has_classes else peer.predict(x_test))}


def summarise_losses(runs: pd.DataFrame) -> Tables:
    """Tabulate the losses beside the peers'."""
    return {"loss on the test rows": beside_peers(runs, "error", ["table"])}


def measure_coverage(target: str, n_rows: int, seed: int) -> Measures:
    """Count how often the 90% intervals hold new targets, or the true probabilities, and the true indices.

    On the link's scale, the function is a weighted sum of terms that each have the variance 1.
    """
    rng = np.random.default_rng([seed, n_rows])
    weights = rng.uniform(0.2, 1.2, 5)

    def draw(count: int) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
        x = rng.random((count, len(_INPUTS)))
        a, b, c, d, _ = 12**0.5 * (x.T - 1 / 2)
        terms = [a, 2**0.5 * np.sin(np.pi * b / 3**0.5), (c**2 - 1) / 0.8**0.5, d, a * d]
        return pd.DataFrame(x, columns=_INPUTS), *_TARGETS[target](weights @ terms, rng)

    x, _, y = draw(n_rows)
    x_test, mean, y_test = draw(2000)
    has_classes = "class" in target
    distributions = dict.fromkeys(_INPUTS, stats.uniform())
    fit = NeuralANOVA(link="logit" if has_classes else "log", distributions=distributions).fit(x, y)
    shares = weights**2 / (weights @ weights)
    truth = np.column_stack([shares[:4], shares[:4] + shares[4] * np.array([1, 0, 0, 1])])
    indices = fit.sensitivity().drop("idle")
    low, high = (indices[[f"first_{end}", f"total_{end}"]].to_numpy() for end in ("low", "high"))
    return {
        "covered": inside(mean if has_classes else y_test, *fit.predict_interval(x_test)).mean(),
        "indices_covered": inside(truth, low, high).mean(),
        "predicted / true mean": fit.predict(x_test).mean() / mean.mean(),
    }


def _loss_suite(tables: Iterable[str], peers: tuple[str, ...]) -> Suite:
    cases = grid(table=tables, method=["nanova", *peers])
    return Suite(
        cases, measure_loss, summarise_losses, n_seeds=3, cached_peers=peers, checksum=split_checksum
    )


SUITES = {
    **{f"links-{half}": _loss_suite(tables, CLASSIFIERS) for half, tables in CLASSIFICATION.items()},
    "links-counts": _loss_suite(["Bikeshare", "NMES1988"], COUNT_REGRESSORS),
    "links-coverage": Suite(
        grid(target=_TARGETS, n_rows=[300, 1000, 3000]), measure_coverage, case_means, n_seeds=3
    ),
}
