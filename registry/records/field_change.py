"""A value that differs between two models."""

from typing import Any

from msgspec import Struct


class FieldChange(Struct):
    """A field's old and new value. None means that the field is absent."""

    name: str
    old: Any
    new: Any
