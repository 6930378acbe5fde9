"""Undo changes to file names: a browser's to a wheel's, and repair's to a library's."""

import re
from urllib.parse import unquote

_COPY_MARK = re.compile(r"(?i)( ?\((\d+|copy)\)|( -)? copy( \d+)?)+(?=\.whl$)")
_HASHES = re.compile(r"(-[0-9a-f]{8})+$")


def original_name(name: str) -> str:
    """Return a wheel's file name without a browser's changes, such as ` (1)` and `%2B`."""
    unmarked = _COPY_MARK.sub("", unquote(name))
    return unmarked.replace(" ", "+")


def unhashed_name(name: str) -> str:
    """Return a library's file name without the hashes that vendoring puts before its first dot."""
    stem, dot, suffix = name.partition(".")
    return _HASHES.sub("", stem) + dot + suffix
