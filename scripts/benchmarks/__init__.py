"""nanova's benchmarks. `python -m scripts.benchmarks --list` names them, and docs/benchmarks.md has figures.

To add one, write a module in `suites/` whose `SUITES` holds a `Suite`. `problems/` has the data, and
`peers/` the other tools. Only `internals.py` uses more of nanova than its public interface.
"""
