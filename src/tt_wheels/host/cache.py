"""Results of stages, keyed by every input. Each recipe has a folder of its own, with a lock."""

import contextlib
import json
import os
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import filelock
import platformdirs
from pydantic import TypeAdapter

from tt_wheels.host.files import digest_of, emptied, hashes_under, sha256_of, write_whole
from tt_wheels.host.reporter import Reporter

T = TypeVar("T")
Inputs = Mapping[str, object]
"""What a result depends on, under the names by which a change is explained to the user."""

RECIPES = "shelves"
LOGS = "logs"
SCRATCH = "scratch"
LOCKS = "locks"
_RECORD = "record.json"
_HASHES = "hashes.json"


def cache_root() -> Path:
    moved = os.environ.get("TT_WHEELS_CACHE")
    if moved:
        return Path(moved).expanduser().resolve()
    return platformdirs.user_cache_path("tt-wheels")


def new_log_folder() -> Path:
    return cache_root() / LOGS / f"{time.strftime('%Y%m%d-%H%M%S')}-{os.getpid()}"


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
    """Room for gigabytes, which /tmp may not have. On the disk of uv's cache, venvs are hard links."""
    parent = cache_root() / SCRATCH
    parent.mkdir(parents=True, exist_ok=True)
    with (
        tempfile.TemporaryDirectory(dir=parent, ignore_cleanup_errors=True) as folder,
        filelock.FileLock(Path(folder, "lock")),
    ):
        yield Path(folder)


def _read_json(path: Path) -> dict[str, str] | None:
    try:
        return dict(json.loads(path.read_bytes()))
    except (OSError, ValueError, TypeError):
        return None


def _is_whole(entry: Path) -> bool:
    found = hashes_under(entry)
    if _HASHES not in found:
        return False
    del found[_HASHES]
    return found == _read_json(entry / _HASHES)


@dataclass(frozen=True)
class Entry(Generic[T]):
    record: T
    folder: Path
    """Holds the stage's files."""

    def fingerprint(self) -> str:
        """Stands for the entry's inputs and contents, as an input of the next stage."""
        return self.folder.name + sha256_of(self.folder / _HASHES)


@dataclass(frozen=True)
class StageCache:
    root: Path
    name: str
    reporter: Reporter

    @property
    def folder(self) -> Path:
        return self.root / RECIPES / self.name

    def locked(self) -> contextlib.AbstractContextManager[None]:
        self.folder.mkdir(parents=True, exist_ok=True)
        return held(self.root / LOCKS / self.name, f"the cache of {self.name}", self.reporter)

    def _entry_folder(self, stage: str, inputs: Inputs) -> Path:
        return self.folder / stage / digest_of(inputs)[:24]

    def has(self, stage: str, inputs: Inputs) -> bool:
        return self._entry_folder(stage, inputs).exists()

    def get_or_make(
        self,
        stage: str,
        inputs: Inputs,
        kind: type[T],
        make: Callable[[Path], T],
        *,
        explain: bool = False,
        outdated_by: Callable[[T], list[str]] = lambda record: [],
    ) -> Entry[T]:
        """The result of an earlier run, or else what `make` returns and writes into a new folder.

        `outdated_by` names changed inputs that were only found out while the entry was made.
        """
        folder = self._entry_folder(stage, inputs)
        adapter = TypeAdapter(kind)
        changed = []
        if _is_whole(folder):
            record = adapter.validate_json((folder / _RECORD).read_bytes())
            changed = outdated_by(record)
            if not changed:
                os.utime(folder)
                self._remember(stage, inputs)
                return Entry(record, folder)
        elif folder.exists():
            self.reporter.warn(f"{self.name}: the cached {stage} is damaged, and is made again")
        else:
            changed = self._changed_since_last(stage, inputs)
        if changed and explain:
            self.reporter.note(f"{self.name}: {stage} again, because this changed: {', '.join(changed)}")

        partial = emptied(self.folder / stage / "partial")
        record = make(partial)
        (partial / _RECORD).write_bytes(adapter.dump_json(record))
        (partial / _HASHES).write_text(json.dumps(hashes_under(partial)))
        shutil.rmtree(folder, ignore_errors=True)
        partial.rename(folder)
        self._remember(stage, inputs)
        return Entry(record, folder)

    def _remember(self, stage: str, inputs: Inputs) -> None:
        digests = {name: digest_of(value) for name, value in inputs.items()}
        write_whole(self.folder / stage / "last.json", json.dumps(digests))

    def _changed_since_last(self, stage: str, inputs: Inputs) -> list[str]:
        before = _read_json(self.folder / stage / "last.json")
        if before is None:
            return []
        changed = []
        for name, value in inputs.items():
            if before.pop(name, None) != digest_of(value):
                changed.append(name)
        return [*changed, *before]
