"""The example table and a run on it, which the commands' tests share."""

from pathlib import Path

import pandas as pd
import pytest
from made_up import SHORT

from nanova.cli import main

EXAMPLE = Path(__file__).parents[2] / "examples" / "bonding.csv"
TARGET = "Strength (MPa)"
FIT = ("fit", str(EXAMPLE), "--target", TARGET)


@pytest.fixture(scope="session")
def table():
    return pd.read_csv(EXAMPLE).drop(columns="Run")


@pytest.fixture(scope="session")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("fit") / "run (é) ${x}"
    overrides = [f"{key}={value}" for key, value in SHORT.items()]
    group = ["--group", "curing=Temperature (°C),Cure time (min)"]
    assert main([*FIT, "--out", str(folder), *group, *overrides, "--no-tracking"]) == 0
    return folder
