"""Paths as people type them."""

import os
from pathlib import Path

from tt_wheels.errors import BadInput


def user_path(typed: str | os.PathLike[str]) -> Path:
    """With `~` expanded, which the shell leaves alone after `=` and in files."""
    text = os.fspath(typed)
    if "\0" in text:
        raise BadInput(f"the path {text!r} holds a null character", "Take it out.")
    try:
        return Path(text).expanduser()
    except RuntimeError:
        if Path(text).exists():
            return Path(text)
        user = text[1:].partition("/")[0]
        raise BadInput(
            f"{text} means the home of a user `{user}`, and there is none",
            f"For a folder in your own home, write ~/{text[1:]}.",
        ) from None
