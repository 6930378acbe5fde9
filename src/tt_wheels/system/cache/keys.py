"""The key of a cached step, which is the hash of its whole request.

A request is a frozen dataclass that holds all that the step may look at. A field counts unless it is `unkeyed`.
"""

import dataclasses
import functools
import hashlib
import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from tt_wheels.system.files import digest_of, sha256_of
from tt_wheels.system.private_digest import sealed

_PACKAGE = Path(__file__).parents[2]


def unkeyed(reason: str) -> Any:
    """Declare a field of a request that cannot change the step's result."""
    return dataclasses.field(metadata={"unkeyed": reason})


@functools.cache
def code_digest() -> str:
    """Return a digest of all of tt-wheels' code, for the request of a step whose bytes our own Python makes."""
    files = sorted(_PACKAGE.rglob("*.py"))
    return digest_of([sha256_of(file) for file in files if _PACKAGE / "data" not in file.parents])


def _parts(value: object) -> Mapping[str, object] | None:
    if dataclasses.is_dataclass(value):
        keyed = [field for field in dataclasses.fields(value) if "unkeyed" not in field.metadata]
        return {field.name: getattr(value, field.name) for field in keyed}
    if isinstance(value, BaseModel):
        return dict(value)
    if isinstance(value, Mapping):
        return value
    return None


def _as_json(value: object) -> object:
    parts = _parts(value)
    if parts is not None:
        return {str(name): _as_json(part) for name, part in parts.items()}
    if isinstance(value, list | tuple):
        return list(map(_as_json, value))
    if isinstance(value, set | frozenset):
        return sorted(value)
    if isinstance(value, bytes):
        return hashlib.sha256(value).hexdigest()
    if isinstance(value, Path):
        return str(value)
    return value


@functools.cache
def _digest(name: str, as_json: str) -> str:
    """Looking for secrets is slow, and a run asks for each key many times."""
    return digest_of(sealed(json.loads(as_json), name))[:24]


def field_digests(request: object, prefix: str = "") -> dict[str, str]:
    """Return a digest of each value in the request by its name, such as `tools.cc`. No secret can be read from it."""
    parts = _parts(request)
    if parts is None:
        name = prefix.rstrip(".")
        return {name: _digest(name, json.dumps(_as_json(request)))}
    digests = {}
    for name, part in parts.items():
        digests.update(field_digests(part, f"{prefix}{name}."))
    return digests


def key_of(request: object) -> str:
    return digest_of([type(request).__name__, field_digests(request)])[:24]


def differences(before: Mapping[str, str], after: Mapping[str, str]) -> list[str]:
    """Return the names of the values that differ between two results of `field_digests`."""
    return [name for name in {**after, **before} if before.get(name) != after.get(name)]
