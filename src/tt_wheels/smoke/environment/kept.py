"""What smoke tests keep in the cache for one another. Each thing lies under a digest of what it was made from."""

import contextlib
import os
from pathlib import Path

from tt_wheels.system import owned
from tt_wheels.system.cache.store import LOCKS, SMOKE, CachePart, cache_root, held
from tt_wheels.system.files import digest_of, states_under, write_whole
from tt_wheels.system.reporter import Reporter

_VERSIONS_KEPT = 3


def _part() -> CachePart:
    return CachePart(cache_root(), SMOKE, "kept")


def locked() -> contextlib.AbstractContextManager[None]:
    return _part().locked(Reporter(Path()))


def downloading() -> contextlib.AbstractContextManager[None]:
    """Held while dependencies come into uv's cache, so that a smoke test does not fetch them beside its build."""
    return held(cache_root() / LOCKS / "smoke_dependencies", "the dependencies", Reporter(Path()))


def folder_for(kind: str) -> Path:
    """To be used while `locked`."""
    return _part().folder / kind


def seal(entry: Path) -> None:
    """Note the state of the files in `entry/files`."""
    write_whole(entry / "seal", digest_of(states_under(entry / "files")))


def sealed_files(entry: Path) -> Path:
    """Return the entry's folder of files. It is emptied if a file has changed since the entry was sealed."""
    files = entry / "files"
    with contextlib.suppress(OSError):
        if files.is_dir() and (entry / "seal").read_bytes() == digest_of(states_under(files)).encode():
            os.utime(entry)
            return files
    with contextlib.suppress(OSError):  # another run may be writing bytecode there
        owned.remove_tree(entry)
    files.mkdir(parents=True, exist_ok=True)
    return files


def keep_newest(folder: Path) -> None:
    """Of one thing's versions, remove all but those that were last used."""
    versions = sorted(folder.iterdir(), key=lambda version: version.stat().st_mtime_ns, reverse=True)
    for version in versions[_VERSIONS_KEPT:]:
        with contextlib.suppress(OSError):
            owned.remove_tree(version)
