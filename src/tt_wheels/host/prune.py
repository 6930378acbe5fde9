"""Measure the cache, and remove what is old."""

import shutil
import time
from dataclasses import dataclass
from pathlib import Path

import filelock

from tt_wheels.host.cache import LOCKS, LOGS, RECIPES, SCRATCH
from tt_wheels.host.files import size_of


@dataclass(frozen=True)
class Usage:
    name: str
    size: int
    freed: int
    in_use: bool


@dataclass(frozen=True)
class _Part:
    folder: Path
    lock_file: Path
    entries: str
    """A glob, from the folder's parent, for the folders that go whole."""


def _parts(root: Path) -> list[_Part]:
    parts = []
    for folder in sorted(root.glob(f"{RECIPES}/*")):
        parts.append(_Part(folder, root / LOCKS / folder.name, f"{folder.name}/*/*"))
    for folder in root.glob(LOGS):
        parts.append(_Part(folder, root / LOCKS / LOGS, f"{LOGS}/*"))
    for folder in root.glob(f"{SCRATCH}/*"):
        parts.append(_Part(folder, folder / "lock", folder.name))
    return parts


def _prune_part(part: _Part, cutoff: float) -> Usage:
    name = part.folder.name
    size = size_of(part.folder)
    try:
        with filelock.FileLock(part.lock_file, blocking=False):
            for entry in list(part.folder.parent.glob(part.entries)):
                if entry.is_dir() and entry.stat().st_mtime < cutoff:
                    shutil.rmtree(entry)
    except filelock.Timeout:
        return Usage(name, size, freed=0, in_use=True)
    return Usage(name, size, freed=size - size_of(part.folder), in_use=False)


def prune(root: Path, older_than_days: float | None) -> list[Usage]:
    """Remove what was last used before the given age, unless a run holds it. With no age, only measure."""
    cutoff = 0.0
    if older_than_days is not None:
        cutoff = time.time() - older_than_days * 86400
    return [_prune_part(part, cutoff) for part in _parts(root)]
