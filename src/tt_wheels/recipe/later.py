"""Keys that format 1 began without."""

from typing import TypeVar

from pydantic import Field

T = TypeVar("T")


def added_later(default: T) -> T:
    """At its default the key stays out of dumps, and so out of stored digests."""
    field: T = Field(default=default, exclude_if=lambda value: value == default)
    return field
