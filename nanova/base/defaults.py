"""Defaults and choices that the command line and the library share. Importing this costs nothing."""

MODEL_FOR_TABLES = "product"
SEED = 0
MISSING_RULES = ("auto", "conditional", "drop")
DEFAULT_RULE = "auto"
EXPLAINED_ORDER = 2  # Explanations list main effects and pairs.
