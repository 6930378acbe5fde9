"""Copy a source's files into a working tree. Only files that differ are written, so that Ninja stays warm."""

import contextlib
import hashlib
import json
import os
import stat
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.source.file_hashes import FOLDER, State, read_chunks, state_of
from tt_wheels.system.files import emptied, write_whole
from tt_wheels.system.owned import remove_tree


class SourceChanged(Failed):
    """The copy of a source differs from the files that were hashed."""

    def __init__(self, path: Path | str) -> None:
        super().__init__(f"{path} changed while it was being built", "Run the build again.")


def _list_file(tree: Path) -> Path:
    return tree.with_suffix(".json")


def copied_names(tree: Path) -> list[str]:
    """Return the names that the source or a patch may have put into the tree. All others are a build's."""
    try:
        return list(json.loads(_list_file(tree).read_bytes()))
    except (OSError, ValueError, TypeError):
        return []


def record_copied_names(tree: Path, names: Iterable[str]) -> None:
    write_whole(_list_file(tree), json.dumps(sorted(set(names))))


def _mode_at(path: str) -> int | None:
    try:
        return os.lstat(path).st_mode
    except (FileNotFoundError, NotADirectoryError):
        return None


def source_files(top: Path, prefix: str = "") -> list[str]:
    """Return the files that the source or a patch put under `prefix`, which is empty or ends with a slash."""
    names = []
    for name in copied_names(top):
        mode = _mode_at(f"{top}/{name}") if name.startswith(prefix) else None
        if mode and not stat.S_ISDIR(mode):
            names.append(name.removeprefix(prefix))
    return names


def folders_above(names: Iterable[str]) -> list[str]:
    """Return each folder that leads to one of the names, parents first. The top folder is ""."""
    folders = {""}
    for name in names:
        folder = name.rpartition("/")[0]
        while folder not in folders:
            folders.add(folder)
            folder = folder.rpartition("/")[0]
    return sorted(folders)


def state_at(path: Path | str) -> State | None:
    mode = _mode_at(str(path))
    if not mode or not (stat.S_ISREG(mode) or stat.S_ISLNK(mode) or stat.S_ISDIR(mode)):
        return None
    return state_of(str(path), mode)


def _remove(tree: Path, name: str) -> None:
    state = state_at(tree / name)
    if state is None:
        return
    folders = list(Path(name).parents[:-1])
    if state == FOLDER:
        folders.insert(0, Path(name))
    else:
        (tree / name).unlink()
    with contextlib.suppress(OSError):  # at the first folder that is not empty
        for folder in folders:
            (tree / folder).rmdir()


def _copy_file(source: str, target: str, state: tuple[str, bool], time_ns: int | None) -> None:
    """Copy one file, and check its hash on the way."""
    sha256, is_executable = state
    digest = hashlib.sha256()
    try:
        reading = os.open(source, os.O_RDONLY)
    except FileNotFoundError:
        raise SourceChanged(source) from None
    try:
        with open(target, "xb", buffering=1 << 12) as file:  # noqa: PTH123 (pathlib takes longer than the copy)
            for chunk in read_chunks(reading):
                digest.update(chunk)
                file.write(chunk)
            file.flush()
            os.fchmod(file.fileno(), 0o755 if is_executable else 0o644)
            if time_ns is None:
                time_ns = os.fstat(reading).st_mtime_ns
            os.utime(file.fileno(), ns=(time_ns, time_ns))
    finally:
        os.close(reading)
    if digest.hexdigest() != sha256:
        raise SourceChanged(source)


def copy_files(
    folder: Path, states: Mapping[str, State], tree: Path, *, patched: Sequence[str], keep_times: bool
) -> None:
    """Make the tree hold exactly these states. Patches may create `patched`, so the next copy removes those files.

    Without `keep_times`, all files that are written get one time, the present. Ninja then sees each change, and
    `make` does not take the order of copying for the order of writing.
    """
    before = copied_names(tree)
    if not before:  # nothing tells an old source's files from a build's
        emptied(tree)
    is_new = not any(tree.iterdir())
    if not is_new:
        for name in sorted({*before, *patched} - set(states)):
            _remove(tree, name)
    record_copied_names(tree, [*states, *patched])
    time_ns = None if keep_times else _list_file(tree).stat().st_mtime_ns  # the disk may have its own clock

    for name in folders_above(states):
        if state_at(tree / name) != FOLDER:
            remove_tree(tree / name)
            (tree / name).mkdir()
    for name, state in states.items():
        target = f"{tree}/{name}"
        if not is_new:
            if state_at(target) == state:
                continue
            remove_tree(Path(target))
        if state == FOLDER:
            Path(target).mkdir(exist_ok=True)
        elif isinstance(state, str):
            Path(target).symlink_to(state)
        else:
            _copy_file(f"{folder}/{name}", target, state, time_ns)
