"""Dates and times are put in order only if their format is certain."""

import numpy as np
import pandas as pd
import pytest
from table_files import CLEAN, read

from nanova.base.errors import InputError

DAYS = pd.date_range("2025-11-20 09:30", periods=30, freq="173h")


@pytest.mark.parametrize(
    "spelling", ["%d.%m.%y", "%m/%d/%y", "%d-%b-%y", "%m/%d/%y %I:%M %p", "%b %Y", "%Y%m%d"]
)
def test_dates_with_one_reading_are_put_in_order(spelling):
    groups = read(
        CLEAN.assign(when=DAYS.strftime(spelling)).to_csv(index=False), split_time="when"
    ).rows.group
    assert groups[0] < groups[-1]
    assert (np.diff(groups) >= 0).all()


@pytest.mark.parametrize("spelling", ["%b-%y", "%m.%Y", "%y-%m-%d", "%d%m%Y", "%y/%m/%d", "%m.%y"])
def test_dates_with_two_readings_need_their_format(spelling):
    content = CLEAN.assign(when=DAYS.strftime(spelling)).to_csv(index=False)
    with pytest.raises(InputError, match=f"--time-format '{spelling}'"):
        read(content, split_time="when")
    groups = read(content, split_time="when", time_format=spelling).rows.group
    assert groups[0] < groups[-1]
    assert (np.diff(groups) >= 0).all()
    with pytest.raises(InputError, match=r"Row 2.*does not have the format %H:%M"):
        read(content, split_time="when", time_format="%H:%M")


@pytest.mark.parametrize("spelling", ["%H:%M", "%H:%M:%S"])
def test_times_that_start_anew_are_refused(spelling):
    with pytest.raises(InputError, match="has no year"):
        read(CLEAN.assign(when=DAYS.strftime(spelling)).to_csv(index=False), split_time="when")
