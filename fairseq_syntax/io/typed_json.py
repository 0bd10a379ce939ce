"""Reads JSON into a dataclass."""

from typing import TypeVar

Record = TypeVar("Record")


def from_json(kind: type[Record], text: str | bytes) -> Record:
    """Raises ValueError for a key that is missing, unknown or of another type."""
    from pydantic import TypeAdapter, ValidationError  # It would double our time to import.

    try:
        return TypeAdapter(kind).validate_json(text, strict=True, extra="forbid")
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(": ".join([*map(str, first["loc"]), first["msg"]])) from None
