"""The peers on public tables. Each has its defaults, and a linear one cross-validates its penalty."""

from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesRegressor, HistGradientBoostingRegressor
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegressionCV, PoissonRegressor, RidgeCV
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler

REGRESSORS = ("CatBoost", "extra trees", "ridge")
CLASSIFIERS = ("CatBoost", "EBM", "logistic")
COUNT_REGRESSORS = ("CatBoost", "boosting", "Poisson")


def make_peer(method: str, task: str, x: pd.DataFrame) -> Pipeline:
    """Return an unfitted peer for inputs like `x`. The task is "regression", "classes" or "counts"."""
    categories = list(x.select_dtypes(exclude="number"))
    if method == "CatBoost":
        steps = [_catboost(task, categories)]
    elif method == "EBM":
        from interpret.glassbox import ExplainableBoostingClassifier  # Optional.

        steps = [ExplainableBoostingClassifier(n_jobs=1)]
    else:
        encoder = make_column_transformer(
            (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
            remainder=make_pipeline(SimpleImputer(), StandardScaler()),
        )
        steps = [encoder, _from_scikit_learn(method)]
    if method not in ("extra trees", "ridge"):  # Some refuse an empty cell in a category.
        steps.insert(0, FunctionTransformer(lambda table: table.fillna(dict.fromkeys(categories, ""))))
    return make_pipeline(*steps)


def _catboost(task: str, categories: list[str]) -> Any:
    from catboost import CatBoostClassifier, CatBoostRegressor  # Optional.

    settings = {"cat_features": categories, "thread_count": joblib.cpu_count()}
    settings |= {"silent": True, "allow_writing_files": False}
    if task == "classes":
        return CatBoostClassifier(**settings)
    return CatBoostRegressor(loss_function="Poisson" if task == "counts" else "RMSE", **settings)


def _from_scikit_learn(method: str) -> Any:
    poisson = PoissonRegressor(max_iter=1000)
    penalties = {"alpha": np.geomspace(1e-4, 10, 11)}
    return {
        "extra trees": ExtraTreesRegressor(random_state=0),
        "ridge": RidgeCV(np.geomspace(1e-6, 1e4, 41)),
        "logistic": LogisticRegressionCV(Cs=20, scoring="neg_log_loss", max_iter=1000),
        "boosting": HistGradientBoostingRegressor(loss="poisson", random_state=0),
        "Poisson": GridSearchCV(poisson, penalties, scoring="neg_mean_poisson_deviance"),
    }[method]
