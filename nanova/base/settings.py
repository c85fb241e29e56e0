"""The base class of all settings."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field

# Numbers are converted to text, because Hydra reads a name such as 7 as a number.
NonEmptyText = Annotated[str, Field(min_length=1, strict=False, coerce_numbers_to_str=True)]


class Settings(BaseModel):
    """An immutable group of settings, validated strictly when it is created. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)
