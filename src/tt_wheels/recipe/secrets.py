"""Keep the secrets of a recipe out of its record, and find them again for a rebuild."""

import os
from typing import Any

from tt_wheels.system.redact import MASK, hidden

Dump = dict[str, Any]


def without_secrets(table: Dump) -> Dump:
    recorded: Dump = hidden(table)
    return recorded


def _restored(name: str, recorded: object, current: object) -> object:
    for candidate in (current, os.environ.get(name)):
        if candidate is not None and recorded in (MASK, hidden(candidate, name)):
            return candidate
    return recorded


def with_secrets(recorded: Dump, current: Dump) -> Dump:
    """Return a recorded recipe with its secrets, taken from the current recipe or else from the environment.

    A secret that cannot be found is left unset.
    """
    table: Dump = {}
    for name, value in recorded.items():
        if isinstance(value, dict):
            table[name] = with_secrets(value, current.get(name) or {})
            continue
        restored = _restored(name, value, current.get(name))
        if restored != MASK:
            table[name] = restored
    return table
