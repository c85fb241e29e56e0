"""The benchmark runner, which no other test imports, still starts."""

import subprocess
import sys


def test_the_runner_lists_its_suites(pytestconfig):
    command = [sys.executable, "-m", "scripts.benchmarks", "--list"]
    listed = subprocess.check_output(command, cwd=pytestconfig.rootpath, text=True)
    assert {"quick", "gradient"} <= {line.split()[0] for line in listed.splitlines()}
