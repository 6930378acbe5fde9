"""Let one value stand for a list of one. This also runs in build containers, without pydantic."""

import os
from collections.abc import Iterable
from typing import TypeAlias, TypeVar, cast

T = TypeVar("T")
OneOrMore: TypeAlias = T | Iterable[T]


def as_list(values: OneOrMore[T]) -> list[T]:
    if isinstance(values, str | os.PathLike):
        return [cast(T, values)]
    return list(cast(Iterable[T], values))
