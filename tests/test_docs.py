"""The examples of the README and the docs, page by page and at a small budget."""

import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import TINY

from nanova.data.ingest.uci import UciTable
from nanova.fitting.config import FitConfig

pytestmark = pytest.mark.usefixtures("blank_figures")

ROOT = Path(__file__).parents[1]
PAGES = {
    path.relative_to(ROOT).as_posix(): path
    for path in (ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/**/*.md")))
}
BLOCK = re.compile(r"^```(sh|python|c)\n(.*?)^```", re.MULTILINE | re.DOTALL)
BUDGETS = {
    "fit": ("optimizer=kernel", "optimizer.max_steps=10", "model.basis=polynomial"),
    "train": (*TINY, "model.hidden_layers=1", "decompose=false"),
}
NOT_RUN = ("python3", "pip", "mlflow")  # Set-up, and a server.


def small(command, *arguments):
    """With one seed, and no cluster."""
    arguments = [
        re.sub(r"(seeds=|range\()\d+", r"\g<1>1", argument)
        for argument in arguments
        if "launcher" not in argument
    ]
    keys = {argument.partition("=")[0] for argument in arguments}
    return [
        command,
        *arguments,
        *(argument for argument in BUDGETS.get(command, ()) if argument.partition("=")[0] not in keys),
    ]


@pytest.mark.filterwarnings(
    "ignore:Taken out after the fit",
    "ignore:24 rows are few",
    "ignore:.*vary less than the model",
    "ignore:The network leaves [12][0-9]%",
)
@pytest.mark.parametrize(
    "page", [name for name, path in PAGES.items() if BLOCK.search(path.read_text("utf-8"))]
)
def test_the_examples_run(page, nanova, made_up_table, monkeypatch):
    shutil.copytree(ROOT / "examples", "examples")
    (table := UciTable(name="concrete").file).parent.mkdir()
    made_up_table("concrete", 300).to_csv(table, index=False)
    with_options = FitConfig.with_options
    variables = {}
    monkeypatch.setattr(
        FitConfig,
        "with_options",
        lambda name, options: with_options(name, {"optimizer.max_steps": 40} | options),
    )
    for language, code in BLOCK.findall(PAGES[page].read_text("utf-8")):
        if language == "python":
            exec(code, variables)
        elif language == "c":
            Path("main.c").write_text(code)
        for line in code.splitlines() if language == "sh" else ():
            program, *arguments = shlex.split(line, comments=True)
            if program == "nanova":
                status, _, err = nanova(*small(*arguments))
                assert status <= (arguments[0] == "check"), f"{line}\n{err}"
            elif program == "make":
                subprocess.run(["make", "--dry-run", *arguments], cwd=ROOT, check=True, capture_output=True)
            elif program not in NOT_RUN:
                subprocess.run([sys.executable if program == "python" else program, *arguments], check=True)


@pytest.mark.parametrize("page", PAGES)
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", PAGES[page].read_text("utf-8")):
        path = PAGES[page].parent / (name or PAGES[page].name)
        assert path.exists()
        headings = re.findall(r"(?m)^#+ (.*)", path.read_text("utf-8")) if anchor else [""]
        assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]
