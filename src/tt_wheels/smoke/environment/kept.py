"""Cache bytecode and unpacked wheels by content hash, so that a changed package never uses old files."""

import contextlib
import os
from collections.abc import Iterator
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
    """Lock the download of dependencies, so that a build and its smoke test do not both fetch them."""
    return held(cache_root() / LOCKS / "smoke_dependencies", "the dependencies", Reporter(Path()))


def folder_for(kind: str) -> Path:
    """Return the cache's folder for a kind of entry. Use it while `locked`."""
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
    """Remove all but the most recently used entries of a folder."""
    versions = sorted(folder.iterdir(), key=lambda version: version.stat().st_mtime_ns, reverse=True)
    for version in versions[_VERSIONS_KEPT:]:
        with contextlib.suppress(OSError):
            owned.remove_tree(version)


@contextlib.contextmanager
def kept_folder(name: str, made_from: object) -> Iterator[Path]:
    """Lock the part of the cache with this name, and give its folder for these inputs."""
    part = CachePart(cache_root(), SMOKE, name)
    with part.locked(Reporter(Path())):
        folder = part.folder / "versions" / digest_of(made_from)[:24]
        folder.mkdir(parents=True, exist_ok=True)
        os.utime(folder)
        keep_newest(folder.parent)
        yield folder
