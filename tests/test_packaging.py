"""The layers of the package, its wheel and its version."""

import os
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest
from helpers import TINY

import nanova

ROOT = Path(__file__).parents[1]


def test_imports_point_one_way_and_no_module_is_loose():
    """The layers are listed in pyproject.toml."""
    program = "import sys, importlinter.cli as linter; sys.exit(linter.lint_imports(no_cache=True))"
    result = subprocess.run([sys.executable, "-c", program], cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout
    assert "3 kept, 0 broken" in result.stdout, result.stdout
    assert {path.stem for path in ROOT.glob("nanova/*.py")} == {"__init__", "__main__", "pyfunc"}


@pytest.mark.slow
def test_a_wheel_holds_every_module_and_config_and_trains_anywhere(shared_store):
    for name in ("nanova", "conf"):
        shutil.copytree(ROOT / name, Path("source", name))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, "source")
    offline = ["--quiet", "--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run(
        [sys.executable, "-m", "pip", "install", *offline, "--target", "site", "./source"], check=True
    )
    shutil.rmtree("source")

    for source, installed, pattern in (
        ("nanova", "site/nanova", "*.py"),
        ("nanova", "site/nanova", "*.csv"),
        ("nanova", "site/nanova", "*.html"),
        ("nanova", "site/nanova", "*.js"),
        ("nanova", "site/nanova", "*.c"),
        ("conf", "site/nanova/conf", "*.yaml"),
    ):
        for path in (ROOT / source).rglob(pattern):
            assert (installed / path.relative_to(ROOT / source)).exists()
    command = ["site/bin/nanova", "train", *TINY, f"tracking.uri='{shared_store}'"]
    out = subprocess.check_output(command, env=os.environ | {"PYTHONPATH": "site"}, text=True)
    assert "Sobol indices" in out
    assert len(list(Path("outputs").glob("*/*/terms.csv"))) == 1


def test_the_library_and_the_command_give_the_projects_version():
    declared = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    assert nanova.__version__ == declared
    assert (
        subprocess.check_output([sys.executable, "-m", "nanova", "--version"], text=True)
        == f"nanova {declared}\n"
    )
