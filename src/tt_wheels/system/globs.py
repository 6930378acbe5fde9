from collections.abc import Iterable
from fnmatch import fnmatchcase


def matches_any(name: str, patterns: Iterable[str]) -> bool:
    """In every glob of tt-wheels, `*` also crosses folders."""
    return any(fnmatchcase(name, pattern) for pattern in patterns)
