"""Walk the folders of a source that git does not track, and pass over those that a copy has no use for."""

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass

_LITTER = frozenset(["__pycache__", ".git", ".venv", ".nox", ".tox"])
# An environment, a cache or a configured build names its own path. A copy would write into the user's folder.
_MARKS_OF_OUTPUT = frozenset(["pyvenv.cfg", "conda-meta", "CACHEDIR.TAG", "CMakeCache.txt", "meson-private"])
_MARK_OF_SETUPTOOLS = "bdist.linux"
_MOST_BYTES = 10**9
_MOST_FILES = 50_000


@dataclass(frozen=True)
class Size:
    bytes: int = 0
    files: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.bytes + other.bytes, self.files + other.files)

    @property
    def is_too_large(self) -> bool:
        """Tell whether it is too much to copy. A link or an ignored folder may hold a disk of models."""
        return self.bytes > _MOST_BYTES or self.files > _MOST_FILES


def is_litter(name: str) -> bool:
    return name.rpartition("/")[2] in _LITTER


def is_tool_output(names_inside: Collection[str]) -> bool:
    """Tell whether a folder with these entries is an environment, a cache or an earlier build."""
    if not _MARKS_OF_OUTPUT.isdisjoint(names_inside):
        return True
    return any(name.startswith(_MARK_OF_SETUPTOOLS) for name in names_inside)


def _files_in(root: str, folder: str, skipped: Collection[str]) -> Iterator[str]:
    with os.scandir(f"{root}/{folder}") as scan:
        entries = {entry.name: entry.is_dir(follow_symlinks=False) for entry in scan}
    for entry, is_folder in entries.items():
        name = f"{folder}/{entry}"
        if entry in _LITTER or name in skipped:
            continue
        if not is_folder:
            yield name
        elif not is_tool_output(os.listdir(f"{root}/{name}")):  # noqa: PTH208
            yield from _files_in(root, name, skipped)


def measure(root: str, name: str, skipped: Collection[str], *, is_folder: bool) -> Size | None:
    """Return the size of a file or folder, or None if it is too large to copy or cannot be read."""
    size = Size()
    try:
        for file in _files_in(root, name, skipped) if is_folder else [name]:
            path = f"{root}/{file}"
            size += Size(os.lstat(path).st_size, 1)
            if size.is_too_large or not os.access(path, os.R_OK, follow_symlinks=False):
                return None
    except PermissionError:
        return None
    return size


def has_files(root: str, folder: str, skipped: Collection[str]) -> bool:
    try:
        return any(_files_in(root, folder, skipped))
    except PermissionError:
        return True
