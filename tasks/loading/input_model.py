"""The base of every model that a person or a planner writes."""

from typing import Any

from pydantic import BaseModel, ConfigDict


class InputModel(BaseModel):
    """Refuses unknown keys, so that a misspelt check cannot silently check nothing."""

    model_config = ConfigDict(
        extra="forbid",
        frozen=True,
        allow_inf_nan=False,
        serialize_by_alias=True,
        use_attribute_docstrings=True,
    )

    @classmethod
    def further_entry(cls, key: str, written: list[str]) -> Any:
        """For a table whose other keys the user names: this one's model, or why it is refused.

        `written` are the keys inside the entry. None means that the key is simply unknown.
        """
        return None

    def is_set(self, field: str) -> bool:
        """Tell a field that was written as null or false from one that was left out."""
        return field in self.model_fields_set
