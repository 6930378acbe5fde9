"""Keep the secrets of a recipe's variables out of its record, and find them again for a rebuild."""

import os
from typing import Any

from tt_wheels.system.redact import MASK, is_secret_name, redact

Dump = dict[str, Any]
_VARIABLES = ("env", "package-env")


def _recorded(name: str, value: object) -> object:
    if not value or not isinstance(value, str):
        return value
    if is_secret_name(name):
        return MASK
    return redact(value)


def without_secrets(table: Dump) -> Dump:
    result = dict(table)
    for key, inner in table.items():
        if not isinstance(inner, dict):
            continue
        if key in _VARIABLES:
            result[key] = {name: _recorded(name, value) for name, value in inner.items()}
        else:
            result[key] = without_secrets(inner)
    return result


def _restored(recorded: dict[str, str], current: dict[str, str]) -> dict[str, str]:
    """Return the variables with their secrets put back. A secret that cannot be found is left unset."""
    variables = {}
    for name, value in recorded.items():
        for candidate in (current.get(name), os.environ.get(name)):
            if _recorded(name, candidate) == value and candidate is not None:
                variables[name] = candidate
                break
        if name not in variables and value != MASK:
            variables[name] = value
    return variables


def with_secrets(recorded: Dump, current: Dump) -> Dump:
    """Return a recorded recipe with its secrets, taken from the current recipe or else from the environment."""
    result = dict(recorded)
    for key, inner in recorded.items():
        if not isinstance(inner, dict):
            continue
        if key in _VARIABLES:
            result[key] = _restored(inner, current.get(key) or {})
        else:
            result[key] = with_secrets(inner, current.get(key) or {})
    return result
