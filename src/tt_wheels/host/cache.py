"""Results of stages, keyed by every input. Each recipe has a shelf of its own, with a lock."""

import contextlib
import functools
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import filelock
import platformdirs
from pydantic import TypeAdapter

from tt_wheels.host.files import digest_of, emptied, hashes_under, sha256_of, size_of, write_whole
from tt_wheels.host.reporter import Reporter

T = TypeVar("T")
SHELVES, LOGS, SCRATCH = "shelves", "logs", "scratch"


def cache_root() -> Path:
    moved = os.environ.get("TT_WHEELS_CACHE")
    return Path(moved).expanduser().resolve() if moved else platformdirs.user_cache_path("tt-wheels")


def new_log_folder() -> Path:
    return cache_root() / LOGS / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"


@functools.cache
def code_digest() -> str:
    package = Path(__file__).parents[1]
    return digest_of(
        [sha256_of(path) for path in sorted(package.rglob("*.py")) if package / "data" not in path.parents]
    )


@contextlib.contextmanager
def held(lock_file: Path, what: str, reporter: Reporter) -> Iterator[None]:
    lock = filelock.FileLock(lock_file)
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        reporter.note(f"waiting for another run that is using {what}")
        lock.acquire()
    try:
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def scratch_folder() -> Iterator[Path]:
    """Room for gigabytes, which /tmp may lack, and likely on the disk of uv's cache, so that venvs are hard links."""
    parent = cache_root() / SCRATCH
    parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder,
        filelock.FileLock(Path(folder, "lock")),
    ):
        yield Path(folder)


@dataclass(frozen=True)
class StageCache:
    root: Path
    name: str
    reporter: Reporter

    @property
    def folder(self) -> Path:
        return self.root / SHELVES / self.name

    def locked(self) -> contextlib.AbstractContextManager[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        return held(self.root / "locks" / self.name, f"the cache of {self.name}", self.reporter)

    def _entry(self, stage: str, inputs: Mapping[str, object]) -> Path:
        return self.folder / stage / digest_of(inputs)[:24]

    def has(self, stage: str, inputs: Mapping[str, object]) -> bool:
        return self._entry(stage, inputs).exists()

    def stage(
        self,
        stage: str,
        inputs: Mapping[str, object],
        kind: type[T],
        make: Callable[[Path], T],
        *,
        explain: bool = False,
        outdated_by: Callable[[T], list[str]] = lambda value: [],
    ) -> tuple[T, Path]:
        """The stage's record, and the folder of its files: kept from an earlier run, or made now.

        `outdated_by` names changed inputs that were only found out while the entry was made.
        """
        digests = {name: digest_of(value) for name, value in inputs.items()}
        entry = self._entry(stage, inputs)
        last = self.folder / stage / "last.json"
        adapter = TypeAdapter(kind)
        changed = []
        if _is_whole(entry):
            value = adapter.validate_json((entry / "record.json").read_bytes())
            changed = outdated_by(value)
            if not changed:
                os.utime(entry)
                write_whole(last, json.dumps(digests))
                return value, entry
        elif entry.exists():
            self.reporter.warn(f"{self.name}: the cached {stage} is damaged, and is made again")
        else:
            before = _read_json(last) or digests
            changed = [name for name in {**digests, **before} if before.get(name) != digests.get(name)]
        if changed and explain:
            self.reporter.note(f"{self.name}: {stage} again, because this changed: {', '.join(changed)}")

        partial = emptied(self.folder / stage / "partial")
        value = make(partial)
        (partial / "record.json").write_bytes(adapter.dump_json(value))
        (partial / "hashes.json").write_text(json.dumps(hashes_under(partial)))
        shutil.rmtree(entry, ignore_errors=True)
        partial.rename(entry)
        write_whole(last, json.dumps(digests))
        return value, entry


def fingerprint(entry: Path) -> str:
    """Stands for an entry's inputs and contents, as an input of the next stage."""
    return entry.name + sha256_of(entry / "hashes.json")


def _read_json(path: Path) -> dict[str, str] | None:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _is_whole(entry: Path) -> bool:
    found = hashes_under(entry)
    return found.pop("hashes.json", None) is not None and found == _read_json(entry / "hashes.json")


@dataclass(frozen=True)
class Usage:
    name: str
    size: int
    freed: int
    in_use: bool


def prune(root: Path, older_than_days: float | None) -> list[Usage]:
    """Measure the cache, and remove what was last used before the given age, unless a run holds it."""
    cutoff = 0 if older_than_days is None else time.time() - older_than_days * 86400
    usage = []
    for folder in [*sorted(root.glob(f"{SHELVES}/*")), *root.glob(LOGS), *root.glob(f"{SCRATCH}/*")]:
        size = size_of(folder)
        lock_file = folder / "lock" if folder.parent.name == SCRATCH else root / "locks" / folder.name
        try:
            with filelock.FileLock(lock_file, blocking=False):
                # A shelf holds kinds of things, and each kind holds entries that go whole.
                depth = {SHELVES: "*/*", SCRATCH: None}.get(folder.parent.name, "*")
                for entry in list(folder.glob(depth)) if depth else [folder]:
                    if entry.is_dir() and entry.stat().st_mtime < cutoff:
                        shutil.rmtree(entry)
            usage.append(Usage(folder.name, size, size - size_of(folder), in_use=False))
        except filelock.Timeout:
            usage.append(Usage(folder.name, size, 0, in_use=True))
    return usage
