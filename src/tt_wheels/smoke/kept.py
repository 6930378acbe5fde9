"""What smoke tests keep in the cache for one another. Each thing lies under a digest of what it was made from."""

import contextlib
import shutil
from pathlib import Path

from tt_wheels.host.cache import SMOKE, CachePart, cache_root
from tt_wheels.host.reporter import Reporter

_VERSIONS_KEPT = 3


def _part() -> CachePart:
    return CachePart(cache_root(), SMOKE, "kept")


def locked() -> contextlib.AbstractContextManager[None]:
    return _part().locked(Reporter(Path()))


def folder_for(kind: str) -> Path:
    """To be used while `locked`."""
    return _part().folder / kind


def keep_newest(folder: Path) -> None:
    """Of one thing's versions, remove all but those that were last used."""
    versions = sorted(folder.iterdir(), key=lambda version: version.stat().st_mtime_ns, reverse=True)
    for version in versions[_VERSIONS_KEPT:]:
        shutil.rmtree(version, ignore_errors=True)
