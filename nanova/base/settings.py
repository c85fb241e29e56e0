"""The base class of all settings."""

from typing import Annotated, Any

import numpy as np
from pydantic import BaseModel, ConfigDict, Field, model_validator

# Numbers are converted to text, because Hydra reads a name such as 7 as a number.
NonEmptyText = Annotated[str, Field(min_length=1, strict=False, coerce_numbers_to_str=True)]


class Settings(BaseModel):
    """An immutable group of settings, validated strictly when it is created. Unknown keys are refused."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False)

    @model_validator(mode="before")
    @classmethod
    def _take_numpy_values(cls, values: Any) -> Any:
        """Strict validation would refuse NumPy's integers, which a grid search hands over."""
        if not isinstance(values, dict):
            return values
        is_numpy = np.generic | np.ndarray
        return {
            key: value.tolist() if isinstance(value, is_numpy) else value for key, value in values.items()
        }
