"""Copy a source's files into a build tree, touching only those that differ, so that Ninja stays warm."""

import contextlib
import json
import os
import shutil
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.source.file_hashes import State, state_of
from tt_wheels.system.files import emptied, write_whole
from tt_wheels.system.owned import remove_tree


class SourceChanged(Failed):
    """The copy of a source is not what was hashed."""

    def __init__(self, path: Path) -> None:
        super().__init__(f"{path} changed while it was being built", "Run the build again.")


def _owned(tree: Path) -> list[str]:
    try:
        return list(json.loads(tree.with_suffix(".json").read_bytes()))
    except (OSError, ValueError, TypeError):
        return []


def own(tree: Path, names: Iterable[str]) -> None:
    """Note which files are the source's, and not a build's."""
    write_whole(tree.with_suffix(".json"), json.dumps(sorted(set(names))))


def source_files(tree: Path) -> list[str]:
    """The files of a tree that its source or a patch put there."""
    return [name for name in _owned(tree) if os.path.lexists(f"{tree}/{name}")]


def state_in_tree(path: Path) -> State | None:
    if not path.is_symlink() and not path.is_file():
        return None
    return state_of(path, path.lstat().st_mode)


def _remove(tree: Path, name: str) -> None:
    if state_in_tree(tree / name) is None:
        return
    (tree / name).unlink()
    with contextlib.suppress(OSError):  # at the first folder that is not empty
        for parent in Path(name).parents[:-1]:
            (tree / parent).rmdir()


def _copy(source: Path, target: Path, state: State) -> None:
    if target.is_dir() and not target.is_symlink():
        remove_tree(target)
    target.parent.mkdir(parents=True, exist_ok=True)
    target.unlink(missing_ok=True)
    if isinstance(state, str):
        target.symlink_to(state)
        return
    try:
        shutil.copyfile(source, target)
    except FileNotFoundError:
        raise SourceChanged(source) from None
    _, is_executable = state
    target.chmod(0o755 if is_executable else 0o644)
    if state_in_tree(target) != state:
        raise SourceChanged(source)


def mirror(folder: Path, states: Mapping[str, State], tree: Path, *, patched: Sequence[str]) -> None:
    """Afterwards the tree has exactly these states. Patches may create `patched`, so the next mirror removes them."""
    owned = _owned(tree)
    if not owned:  # nothing tells an old source's files from a build's
        emptied(tree)
    for name in sorted({*owned, *patched} - set(states)):
        _remove(tree, name)
    own(tree, [*states, *patched])
    for name, state in states.items():
        if state_in_tree(tree / name) != state:
            _copy(folder / name, tree / name, state)
