"""Writing a file atomically, and CSV text that a spreadsheet cannot take for a formula."""

from pathlib import Path

import pandas as pd
import pytest

from nanova.io.files import atomic_write, to_csv


def test_an_interrupted_write_keeps_the_old_file():
    def write_half():
        with atomic_write(Path("table.csv")) as scratch:
            scratch.write_text("ne")
            raise KeyboardInterrupt

    Path("table.csv").write_text("old")
    with pytest.raises(KeyboardInterrupt):
        write_half()
    assert [path.read_text() for path in Path().iterdir()] == ["old"]


def test_only_formulas_get_an_apostrophe():
    table = pd.DataFrame({"=a": ["+cmd", "-1+1", " @x", "-5", "a=b", None], "b": -1.5})
    assert to_csv(table) == b"'=a,b\n'+cmd,-1.5\n'-1+1,-1.5\n' @x,-1.5\n-5,-1.5\na=b,-1.5\n,-1.5\n"
    assert to_csv(pd.DataFrame({"a\r": ["x\r=1"]})) == b'"a\n"\n"x\n=1"\n'
