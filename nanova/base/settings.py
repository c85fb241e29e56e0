"""The base of every group of settings: immutable, and checked when it is made."""

import re
from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# Hydra reads 7 as a number.
Text = Annotated[str, Field(min_length=1, strict=False, coerce_numbers_to_str=True)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)


def without_password(text: str) -> str:
    """The text with any URI's password masked. A tracking URI may hold one, and run folders get shared."""
    in_query = r"(?i)((?:[?&;]|%3B)\w*(?:password|passwd|pwd|token|secret)(?:=|%3D))[^&\s'\"]+"
    return re.sub(in_query, r"\1***", re.sub(r"(://[^:/@\s]*):(?![0-9]+/)[^\s]*@", r"\1:***@", text))
