"""Measure the cache, and remove old entries. The user's own files in that folder are left alone."""

import time
from dataclasses import dataclass
from pathlib import Path

import filelock

from tt_wheels.system import owned
from tt_wheels.system.cache.store import LOGS, RECIPES, SCRATCH, CachePart, parts_of
from tt_wheels.system.files import size_of

_SECONDS_A_DAY = 86400


@dataclass(frozen=True)
class Usage:
    name: str
    size: int
    freed: int
    in_use: bool


def _is_old(folder: Path, cutoff: float) -> bool:
    return folder.is_dir() and not folder.is_symlink() and folder.stat().st_mtime < cutoff


def _remove_old(part: CachePart, cutoff: float) -> None:
    if part.area == RECIPES:  # each entry of each step has an age of its own
        if cutoff:
            owned.make_writable(part.folder)
        for entry in list(part.folder.glob("*/*")):
            if _is_old(entry, cutoff) and not entry.parent.is_symlink():
                owned.remove_tree(entry)
    elif _is_old(part.folder, cutoff):
        owned.remove_tagged(part.folder)


def _prune_part(part: CachePart, cutoff: float) -> bool:
    """Remove the part's old entries. Return False if a run is using the part."""
    if part.area in (LOGS, SCRATCH):
        if owned.is_locked(part.folder / owned.TAG):
            return False
        _remove_old(part, cutoff)
        return True
    try:
        with filelock.FileLock(part.lock_file, blocking=False):
            _remove_old(part, cutoff)
    except filelock.Timeout:
        return False
    return True


def _name_shown(part: CachePart) -> str:
    if part.area == RECIPES:
        return part.name
    return part.area


def prune(root: Path, older_than_days: float | None, recipe: str | None = None) -> list[Usage]:
    """Remove the entries that are older than the given age and not in use. With no age, only measure.

    There is a row for each recipe, and one for each other area.
    """
    cutoff = 0.0
    if older_than_days is not None:
        cutoff = time.time() - older_than_days * _SECONDS_A_DAY
    rows: dict[str, Usage] = {}
    for part in parts_of(root):
        if recipe and (part.area, part.name) != (RECIPES, recipe):
            continue
        size = size_of(part.folder)
        in_use = not _prune_part(part, cutoff)
        freed = 0
        if older_than_days is not None and not in_use:
            freed = size - size_of(part.folder)
        name = _name_shown(part)
        so_far = rows.get(name, Usage(name, size=0, freed=0, in_use=False))
        rows[name] = Usage(name, so_far.size + size, so_far.freed + freed, so_far.in_use or in_use)
    return list(rows.values())
