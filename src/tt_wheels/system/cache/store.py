"""The results of steps, each under the key of its request.

The cache is made of parts, AREA/NAME, each tagged as ours and with a lock. Each recipe has one.
"""

import contextlib
import itertools
import json
import os
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import filelock
import platformdirs
from pydantic import TypeAdapter

from tt_wheels.errors import BadInput, MissingOnHost
from tt_wheels.system import owned, stopping
from tt_wheels.system.cache import keys
from tt_wheels.system.files import emptied, files_under, hashes_under, sha256_of, user_path, write_whole
from tt_wheels.system.reporter import Reporter

T = TypeVar("T")
# The areas. `clean` finds parts by their tag, so a new area needs only its name, and `CachePart.locked`.
RECIPES = "shelves"
LOGS = "logs"
SCRATCH = "scratch"
SMOKE = "smoke"

LOCKS = "locks"
_RECORD = "record.json"
_HASHES = "hashes.json"
_LAST = "last.json"
_log_numbers = itertools.count(1)  # one process may start several runs in a second


def cache_root() -> Path:
    moved = os.environ.get("TT_WHEELS_CACHE")
    if moved:
        return user_path(moved).resolve()
    with contextlib.suppress(RuntimeError):
        root = platformdirs.user_cache_path("tt-wheels")
        if root.is_absolute():  # without a home, older releases of platformdirs leave the ~ in the path
            return root
    raise MissingOnHost("this user has no home folder to keep the cache in", "Set TT_WHEELS_CACHE, or HOME.")


def new_log_folder() -> Path:
    return cache_root() / LOGS / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}-{next(_log_numbers)}"


def _try_to_lock(lock: filelock.BaseFileLock) -> bool:
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        return False
    return True


@contextlib.contextmanager
def held(lock_file: Path, what: str, reporter: Reporter) -> Iterator[None]:
    """Hold a lock for the block. If another run has it, say so and wait."""
    lock = filelock.FileLock(lock_file)
    if not _try_to_lock(lock):
        reporter.note(f"waiting for another run that is using {what}")
        while not _try_to_lock(lock):
            stopping.sleep(stopping.POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield a temporary folder in the cache. /tmp may be too small, and uv can link venvs only on its cache's disk."""
    parent = cache_root() / SCRATCH
    parent.mkdir(parents=True, exist_ok=True)
    with owned.temporary_folder(parent) as folder:
        yield folder


@dataclass(frozen=True)
class CachePart:
    root: Path
    area: str
    name: str

    @property
    def folder(self) -> Path:
        return self.root / self.area / self.name

    @property
    def lock_file(self) -> Path:
        if self.area == RECIPES:
            return self.root / LOCKS / self.name
        return self.root / LOCKS / f"{self.area}_{self.name}"

    @contextlib.contextmanager
    def locked(self, reporter: Reporter) -> Iterator[None]:
        """Make the folder if need be, and keep other runs and `clean` out of it."""
        with held(self.lock_file, f"the cache of {self.name}", reporter):
            self.prepare()
            yield

    def prepare(self) -> None:
        """Make the folder ours, and note its use. The caller holds the lock."""
        self.folder.mkdir(parents=True, exist_ok=True)
        if not owned.is_tagged(self.folder):
            self._claim()
        if any(not os.access(folder, os.W_OK | os.X_OK) for folder in [self.folder, *self.folder.glob("*/")]):
            owned.make_writable(self.folder)
        self.folder.chmod(0o700)  # the copy of a source may hold files that only their owner could read
        os.utime(self.folder)

    def _claim(self) -> None:
        if not owned.has_damaged_tag(self.folder) and set(files_under(self.folder)) - {owned.TAG}:
            raise BadInput(
                f"{self.folder} holds files that tt-wheels did not write",
                "Move them away, or name another folder in TT_WHEELS_CACHE.",
            )
        owned.tag(self.folder)


def parts_of(root: Path) -> list[CachePart]:
    """Return the parts that tt-wheels made, with the recipes' parts first."""
    found = [CachePart(root, path.parent.name, path.name) for path in sorted(root.glob("*/*"))]
    ours = [part for part in found if owned.is_tagged(part.folder)]
    return sorted(ours, key=lambda part: part.area != RECIPES)


def is_another_users(root: Path) -> bool:
    """Tell whether another user has made an area or a part of this cache."""
    with contextlib.suppress(OSError):
        for area in (RECIPES, LOGS, SCRATCH, LOCKS):
            for path in [*root.glob(area), *root.glob(f"{area}/*")]:
                if path.lstat().st_uid != os.geteuid():
                    return True
    return False


def _read_json(path: Path) -> dict[str, str] | None:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


@dataclass(frozen=True)
class Entry(Generic[T]):
    record: T
    folder: Path
    """Holds the step's files."""

    def fingerprint(self) -> str:
        """Return a digest of the entry's request and contents, for the request of the next step."""
        return self.folder.name + sha256_of(self.folder / _HASHES)


def _read_entry(folder: Path, kind: type[T]) -> Entry[T] | None:
    """Return the entry, unless it is missing or damaged in any way."""
    try:
        found = hashes_under(folder)
        if found.pop(_HASHES, None) and found == _read_json(folder / _HASHES):
            return Entry(TypeAdapter(kind).validate_json((folder / _RECORD).read_bytes()), folder)
    except (OSError, ValueError):
        pass
    return None


@dataclass(frozen=True)
class StepCache:
    root: Path
    name: str
    reporter: Reporter

    @property
    def folder(self) -> Path:
        return self.root / RECIPES / self.name

    def locked(self) -> contextlib.AbstractContextManager[None]:
        return CachePart(self.root, RECIPES, self.name).locked(self.reporter)

    def has(self, step: str, request: object) -> bool:
        return (self.folder / step / keys.key_of(request)).exists()

    def has_any(self, step: str) -> bool:
        return any(self.folder.glob(f"{step}/*/{_HASHES}"))

    def get(self, step: str, request: object, kind: type[T]) -> Entry[T] | None:
        """Return the stored result for this request, unless it is missing or damaged."""
        folder = self.folder / step / keys.key_of(request)
        entry = _read_entry(folder, kind)
        if entry:
            self._note_use(folder, request)
        elif os.path.lexists(folder):
            self.reporter.warn(f"{self.name}: the cached {step} is damaged, and is made again")
        return entry

    def make(self, step: str, request: object, kind: type[T], make: Callable[[Path], T]) -> Entry[T]:
        """Call `make` with a new folder, and store its result."""
        folder = self.folder / step / keys.key_of(request)
        partial = emptied(folder.with_name("partial"))
        record = make(partial)
        (partial / _RECORD).write_bytes(TypeAdapter(kind).dump_json(record))
        (partial / _HASHES).write_text(json.dumps(hashes_under(partial)))
        owned.remove_tree(folder)
        partial.rename(folder)
        self._note_use(folder, request)
        return Entry(record, folder)

    def get_or_make(self, step: str, request: object, kind: type[T], make: Callable[[Path], T]) -> Entry[T]:
        return self.get(step, request, kind) or self.make(step, request, kind, make)

    def explain(self, step: str, request: object, also_changed: Sequence[str] = ()) -> None:
        """Say why the step runs again: how its request differs from the last, or else what else has changed."""
        digests = keys.field_digests(request)
        changed = also_changed or keys.differences(_read_json(self.folder / step / _LAST) or digests, digests)
        if changed:
            self.reporter.note(f"{self.name}: {step} again, because this changed: {', '.join(changed)}")

    def _note_use(self, folder: Path, request: object) -> None:
        os.utime(folder)
        write_whole(folder.with_name(_LAST), json.dumps(keys.field_digests(request)))
