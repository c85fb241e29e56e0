"""One method on one split, in a process of its own. It prints what it measured as JSON.

The first release runs this file too, so it uses nothing of nanova but the public interface. The clocks start
after the estimator's import, and count whatever `fit` imports or compiles.
"""

import json
import resource
import sys
import time
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

PROCESSES = (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN)  # A fit may start a helper, which ends with it.


def cpu_seconds() -> float:
    return sum(usage.ru_utime + usage.ru_stime for usage in map(resource.getrusage, PROCESSES))


def estimator(method: str, categories: list[str]) -> Any:
    if method in ("nanova", "release"):
        from nanova import NeuralANOVA

        return NeuralANOVA()
    if method == "CatBoost":
        from catboost import CatBoostRegressor

        return CatBoostRegressor(cat_features=categories, silent=True, allow_writing_files=False)

    from sklearn.compose import make_column_transformer
    from sklearn.ensemble import ExtraTreesRegressor
    from sklearn.impute import SimpleImputer
    from sklearn.linear_model import RidgeCV
    from sklearn.pipeline import make_pipeline
    from sklearn.preprocessing import OneHotEncoder, StandardScaler

    columns = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), categories),
        remainder=make_pipeline(SimpleImputer(), StandardScaler()),
    )
    regressors = {
        "extra trees": ExtraTreesRegressor(random_state=0),
        "ridge": RidgeCV(np.geomspace(1e-6, 1e4, 41)),
    }
    return make_pipeline(columns, regressors[method])


def measure(method: str, folder: Path) -> dict[str, float]:
    train, test = (pd.read_parquet(folder / f"{part}.parquet") for part in ("train", "test"))
    y, test_y = train.pop(target := train.columns[-1]), test.pop(target)
    categories = list(train.select_dtypes(exclude="number"))
    if method == "CatBoost":  # It refuses an empty cell in a category.
        train, test = (table.fillna(dict.fromkeys(categories, "")) for table in (train, test))
    model = estimator(method, categories)
    cpu, wall = cpu_seconds(), time.perf_counter()
    model.fit(train, y)
    result = {"cpu_seconds": cpu_seconds() - cpu, "seconds": time.perf_counter() - wall}
    peak = sum(resource.getrusage(who).ru_maxrss for who in PROCESSES) * (
        1 if sys.platform == "darwin" else 1024
    )
    result |= {"peak_gb": peak / 1e9, "rmse": np.sqrt(np.mean((model.predict(test) - test_y) ** 2))}
    if hasattr(model, "predict_interval"):
        result["covered"] = (inside := test_y.between(*model.predict_interval(test))).mean()
        third = pd.qcut(pd.Series(model.predict(test)).rank(method="first"), 3, ["low", "middle", "high"])
        result |= inside.groupby(third.to_numpy()).mean().to_dict()
    if hasattr(model, "warnings_"):
        result |= {"reported": model.rmse_, "r2": model.score(test, test_y), "n_rows": len(y)}
        result["warnings"] = "\n".join(model.warnings_)
    return result


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(json.dumps(measure(sys.argv[1], Path(sys.argv[2]))))
