"""Where runs are logged. The process that logs them reads this, and so it imports nothing heavy."""

import os

from pydantic import Field

from nanova.base.settings import Settings, Text


class Tracking(Settings):
    # None is a SQLite file under outputs.
    uri: str | None = Field(default_factory=lambda: os.environ.get("MLFLOW_TRACKING_URI"))
    experiment: Text = "nanova"
