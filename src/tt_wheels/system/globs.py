"""Match names against globs."""

from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """Tell whether a pattern matches the name. In every glob of tt-wheels, `*` also matches `/`."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)
