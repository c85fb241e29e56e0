"""The benchmarks' planted violation, as the tests import it."""

from scripts.benchmarks.internals import with_a_box

__all__ = ["with_a_box"]
