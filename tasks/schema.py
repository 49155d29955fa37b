"""The base of every model that a person or a planner writes."""

from pydantic import BaseModel, ConfigDict


class Schema(BaseModel):
    """Refuses unknown keys, so that a misspelt check cannot silently check nothing."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    def states(self, field: str) -> bool:
        """Tell a field that was written as null or false from one that was left out."""
        return field in self.model_fields_set
