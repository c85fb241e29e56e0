"""Start another Python beside this one."""

import os
import subprocess
import sys
from typing import Any


def start_python(program: str, **streams: Any) -> "subprocess.Popen[bytes]":
    """It finds the same modules as this process, and does not get the terminal's Ctrl-C."""
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, sys.path))}
    command = [sys.executable, "-P", "-c", program]
    return subprocess.Popen(command, env=environment, start_new_session=True, **streams)
