"""Defaults and choices that the command line and the library share. Importing this costs nothing."""

from typing import Literal, get_args

DEFAULT_TABLE_MODEL = "product"
DEFAULT_SEED = 0
MISSING_RULES = ("auto", "blank", "conditional", "drop")
LinkName = Literal["identity", "log", "logit"]
LINKS = get_args(LinkName)
DIRECTIONS = {"increasing": 1, "decreasing": -1}
DIRECTION_NAMES = {sign: word for word, sign in DIRECTIONS.items()}
WHOLE_CURVE = "all"  # Its name, among those of its samples.
DEFAULT_MISSING_RULE = "auto"
EXPLAINED_ORDER = 2  # Explanations list main effects and pairs.
GOALS = ("indices", "min", "max")  # Of further runs.
HELD_OUT_FILE = "predictions.csv"  # Among a run's figures. No other file there has a line for each row.
