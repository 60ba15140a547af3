"""The base of everything that suite.yaml can say."""

from pydantic import BaseModel, ConfigDict


class Settings(BaseModel):
    """A frozen record whose fields are suite.yaml keys. Its docstrings are its manual entry."""

    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        use_attribute_docstrings=True,
        coerce_numbers_to_str=True,
        allow_inf_nan=False,
        defer_build=True,
    )
