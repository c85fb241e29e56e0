"""nanova and its peers, each with its defaults, and their mean losses on the test rows."""

import time
import warnings
from typing import Any

import numpy as np
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, PoissonRegressor
from sklearn.metrics import log_loss, mean_poisson_deviance
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from scripts.public.tables import Split

CLASSIFIERS = ("CatBoost", "EBM", "logistic")
COUNTERS = ("CatBoost", "boosting", "Poisson")


def measure(method: str, split: Split, *, counts: bool) -> dict[str, float]:
    """The Poisson deviance of counts, and the log loss of classes."""
    train, test = (part.copy() for part in split)
    y, test_y = train.pop(target := train.columns[-1]), test.pop(target)
    categories = list(train.select_dtypes(exclude="number"))
    if method != "nanova":  # Some refuse an empty cell in a category.
        train, test = (table.fillna(dict.fromkeys(categories, "")) for table in (train, test))
    model, started = (_counter if counts else _classifier)(method, categories), time.process_time()
    with warnings.catch_warnings(action="ignore"):
        model.fit(train, y)
        seconds = time.process_time() - started
        if counts:
            loss = mean_poisson_deviance(test_y, model.predict(test))
        else:
            loss = log_loss(test_y, model.predict_proba(test), labels=model.classes_)
    return {"loss": loss, "cpu_seconds": seconds}


def _classifier(method: str, categories: list[str]) -> Any:
    if method == "nanova":
        from nanova import NeuralANOVAClassifier

        return NeuralANOVAClassifier()
    if method == "CatBoost":
        from catboost import CatBoostClassifier

        return CatBoostClassifier(
            cat_features=categories, silent=True, allow_writing_files=False, thread_count=1
        )
    if method == "EBM":
        from interpret.glassbox import ExplainableBoostingClassifier

        return ExplainableBoostingClassifier(n_jobs=1)
    return _encoded(LogisticRegressionCV(Cs=20, scoring="neg_log_loss", max_iter=1000), categories)


def _counter(method: str, categories: list[str]) -> Any:
    if method == "nanova":
        from nanova import NeuralANOVA

        return NeuralANOVA(link="log")
    if method == "CatBoost":
        from catboost import CatBoostRegressor

        return CatBoostRegressor(
            loss_function="Poisson",
            cat_features=categories,
            silent=True,
            allow_writing_files=False,
            thread_count=1,
        )
    if method == "boosting":
        from sklearn.ensemble import HistGradientBoostingRegressor

        return _encoded(HistGradientBoostingRegressor(loss="poisson", random_state=0), categories)
    penalties = {"alpha": np.geomspace(1e-4, 10, 11)}
    search = GridSearchCV(PoissonRegressor(max_iter=1000), penalties, scoring="neg_mean_poisson_deviance")
    return _encoded(search, categories)


def _encoded(model: Any, categories: list[str]) -> Any:
    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    return make_pipeline(columns, model)
