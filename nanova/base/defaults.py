"""Defaults and choices that the command line and the library share.

This module imports no third-party package, so that `nanova --help` starts at once.
"""

from typing import Literal, get_args

DEFAULT_TABLE_MODEL = "product"
DEFAULT_SEED = 0

# How a prediction treats a missing input.
MISSING_RULES = ("auto", "blank", "conditional", "drop")
DEFAULT_MISSING_RULE = "auto"

LinkName = Literal["identity", "log", "logit"]
LINKS = get_args(LinkName)

# The sign of a monotone trend by its name, and the reverse.
DIRECTIONS = {"increasing": 1, "decreasing": -1}
DIRECTION_NAMES = {sign: word for word, sign in DIRECTIONS.items()}

WHOLE_CURVE = "all"  # Stands for a whole curve where the name of one of its samples is expected.
EXPLAINED_ORDER = 2  # Explanations list main effects and pairs.
GOALS = ("indices", "min", "max", "probability")  # What suggested runs can aim for.
FRONT_SIZE = 30  # The designs of a Pareto front.
HELD_OUT_FILE = "predictions.csv"  # The only file among a run's figures with a line for each row.
