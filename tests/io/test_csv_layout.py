"""Suggested runs are written in the format of the user's table."""

from pathlib import Path

import pytest
from table_files import CLEAN, FORMS, as_r_writes


@pytest.mark.usefixtures("blank_figures")
@pytest.mark.parametrize(
    "content", [FORMS["r.txt"], as_r_writes(CLEAN, "\t"), CLEAN.to_string(index=False, col_space=9) + "\n"]
)
def test_suggested_runs_can_be_appended_to_a_table_with_spaces_or_row_names(content, nanova):
    Path("runs.txt").write_text(content)
    nanova("fit", "runs.txt", "--target", "y", "optimizer=kernel", "--no-tracking", "--out", "run")
    Path("next.txt").write_text(runs := nanova("suggest", "run", "-n", "3")[1])
    Path("runs.txt").write_text(content + runs)
    alone, appended = (nanova("predict", "run", name)[1].splitlines() for name in ("next.txt", "runs.txt"))
    assert len(appended) == 1 + 33
    assert [line[:8] for line in alone[1:]] == [line[:8] for line in appended[-3:]]
    assert "missing" not in "".join(alone)
