"""The benchmarks' traps, as the tests import them."""

from scripts.benchmarks.problems.traps import TRAPS as FAULTS
from scripts.benchmarks.problems.traps import animals, morris, saltelli, says, table

__all__ = ["FAULTS", "animals", "morris", "saltelli", "says", "table"]
