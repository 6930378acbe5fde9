"""File names of wheels that a browser or a file manager has changed."""

import re
from urllib.parse import unquote

_COPY_MARK = re.compile(r"(?i)( ?\((\d+|copy)\)|( -)? copy( \d+)?)+(?=\.whl$)")


def original_name(name: str) -> str:
    """A sound name is returned as it is."""
    unmarked = _COPY_MARK.sub("", unquote(name))
    return unmarked.replace(" ", "+")
