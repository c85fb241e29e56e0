"""The benchmarks' clean tables, as the tests import them, and the warnings that they should not draw."""

from scripts.benchmarks.problems.clean_tables import clean_table

__all__ = ["alarms_in", "clean_table"]

# Words from each warning that says that a table is not what it seems.
ALARMS = (
    *("cluster", "is informative", "not to apply", "failed in a region", "--missing-value", "regime"),
    *("copy of the target", "constraint", "screening design", "duplicates of others"),
)


def alarms_in(warnings: list[str]) -> list[str]:
    """Return the `ALARMS` that occur in these messages."""
    return [alarm for alarm in ALARMS if any(alarm in warning for warning in warnings)]
