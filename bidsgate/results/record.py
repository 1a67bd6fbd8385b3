"""The base of all records."""

from pydantic import BaseModel, ConfigDict


class Record(BaseModel):
    """Frozen, and never NaN or infinite. Unknown keys are ignored, since keys may be added."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)
