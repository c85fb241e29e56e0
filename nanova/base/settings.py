"""The base of every group of settings: immutable, and checked when it is made."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# Hydra reads 7 as a number.
NonEmptyText = Annotated[str, Field(min_length=1, strict=False, coerce_numbers_to_str=True)]


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)
