"""Run a .py patch, whose function `edit` turns a file's bytes into its new bytes."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from tt_wheels.errors import BadInput, PatchMisfit
from tt_wheels.recipe.patches import Patch

_CONTRACT = "It must define edit(source: bytes) -> bytes."


def _load(patch: Patch) -> Callable[[bytes], object]:
    names: dict[str, Any] = {"__name__": patch.path.stem}
    try:
        exec(compile(patch.content, patch.path, "exec"), names)
        edit: Callable[[bytes], object] = names["edit"]
    except (Exception, SystemExit) as error:  # the user's code may raise anything
        raise BadInput(f"{patch.path} cannot be loaded: {error!r}", _CONTRACT) from None
    return edit


def run_program(patch: Patch, tree: Path) -> None:
    """Apply a .py patch to the tree. If it does not fit, no file is written."""
    edit = _load(patch)
    edited = {}
    misfits = []
    for name in patch.files:
        if not (tree / name).is_file():
            misfits.append(f"there is no {name}")
            continue
        try:
            content = edit((tree / name).read_bytes())
        except (Exception, SystemExit) as error:  # a patch raises to say that the file does not fit
            misfits.append(f"{name}: {str(error) or type(error).__name__}")
            continue
        if not isinstance(content, bytes | bytearray):
            raise BadInput(f"{patch.path}: edit returned {type(content).__name__} for {name}", _CONTRACT)
        edited[name] = content
    is_enough = patch.one_file_is_enough and edited
    if misfits and not is_enough:
        raise PatchMisfit("; ".join(misfits))
    for name, content in edited.items():
        if content != (tree / name).read_bytes():
            (tree / name).write_bytes(content)
