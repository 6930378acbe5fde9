"""Keys that were added to format 1 after its release."""

from typing import TypeVar

from pydantic import Field

T = TypeVar("T")


def added_later(default: T) -> T:
    """Declare a key that stays out of dumps while it has its default, so that stored digests remain valid."""
    field: T = Field(default=default, exclude_if=lambda value: value == default)
    return field
