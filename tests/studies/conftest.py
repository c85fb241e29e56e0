"""A study file and a program for it, in the test's own folder."""

import sys
from pathlib import Path

import pytest
import yaml

BOWL = """\
import os, sys
a, b = map(float, sys.argv[1:])
with open(os.path.join(os.path.dirname(__file__), "calls.txt"), "a") as calls:
    print(a, b, file=calls)
print("solving")
print(f"y={(a - 0.3) ** 2 + (b - 0.6) ** 2}\\nz={a + b}")
"""


@pytest.fixture
def study():
    """Write study.yaml and solver.py. The keywords replace entries, and None removes one."""

    def write(program=BOWL, **changes):
        Path("solver.py").write_text(program)
        entries = {
            "inputs": {"a": [0, 1], "b": [0, 1]},
            "simulator": {"command": [sys.executable, "-S", "solver.py", "{a}", "{b}"]},
            "outputs": ["y"],
            "budget": 12,
        } | changes
        entries = {key: value for key, value in entries.items() if value is not None}
        Path("study.yaml").write_text(yaml.safe_dump(entries, sort_keys=False))
        return "study.yaml"

    return write
