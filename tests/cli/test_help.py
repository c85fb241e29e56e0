"""`nanova --help`."""

import subprocess
import sys


def test_help_shows_examples_and_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "nanova", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "nanova train dataset=piston" in result.stdout
    assert "argparse" in imported
    assert not imported & {"numpy", "jax", "hydra", "mlflow", "pandas"}
