"""Results of stages, keyed by every input.

The cache is made of parts, AREA/NAME, each tagged as ours and with a lock. Each recipe has one.
"""

import contextlib
import json
import os
import re
import shutil
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Generic, TypeVar

import filelock
import platformdirs
from pydantic import TypeAdapter

from tt_wheels import owned
from tt_wheels.errors import BadInput
from tt_wheels.host.files import digest_of, emptied, files_under, hashes_under, sha256_of, write_whole
from tt_wheels.host.paths import user_path
from tt_wheels.host.reporter import Reporter

T = TypeVar("T")
Inputs = Mapping[str, object]
"""What a result depends on, under the names by which a change is explained to the user."""

# The areas. `clean` finds parts by their tag, so a new area needs only its name, and `CachePart.locked`.
RECIPES = "shelves"
LOGS = "logs"
SCRATCH = "scratch"
SMOKE = "smoke"

LOCKS = "locks"
_RECORD = "record.json"
_HASHES = "hashes.json"
_UNTAGGED_ENTRY = re.compile(
    r"^((ref|download|prepare|build|finish|mix|lock)/(last\.json|partial)|clones/[0-9a-f]{16})$", re.MULTILINE
)
_UNTAGGED_LOG = re.compile(r"(\d\d+|smoke)-.*\.log")


def cache_root() -> Path:
    moved = os.environ.get("TT_WHEELS_CACHE")
    if moved:
        return user_path(moved).resolve()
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
    with owned.temporary_folder(parent) as folder:
        yield folder


def remove_in_background(*folders: Path) -> None:
    """They are gone from their places at once. Beside a large download, deleting a source tree takes many seconds."""
    present = [folder for folder in folders if folder.exists()]
    if not present:
        return
    removal = contextlib.ExitStack()
    trash = removal.enter_context(scratch_folder())
    for number, folder in enumerate(present):
        try:
            folder.rename(trash / str(number))
        except OSError:  # on another disk
            shutil.rmtree(folder, ignore_errors=True)
    threading.Thread(target=removal.close).start()  # Python waits for it before it exits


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

    def is_ours(self) -> bool:
        return owned.is_tagged(self.folder) or self._is_ours_without_tag()

    def _is_ours_without_tag(self) -> bool:
        """The first release tagged nothing, so its parts are known by what only we would put there."""
        if self.area == RECIPES:
            entries = "\n".join(path.relative_to(self.folder).as_posix() for path in self.folder.glob("*/*"))
            return bool(_UNTAGGED_ENTRY.search(entries))
        if self.area == LOGS and re.fullmatch(r"\d{8}-\d{6}-\d+", self.name):
            names = [path.name for path in self.folder.glob("*")]
            return bool(names) and all(map(_UNTAGGED_LOG.fullmatch, names))
        if self.area == SCRATCH and re.fullmatch(r"tmp\w{8}", self.name):
            has_our_work = (self.folder / "request.json").exists() or (self.folder / RECIPES).exists()
            return has_our_work and (self.folder / "lock").exists()
        return False

    @contextlib.contextmanager
    def locked(self, reporter: Reporter) -> Iterator[None]:
        """Make the folder if need be, and keep other runs and `clean` out of it."""
        with held(self.lock_file, f"the cache of {self.name}", reporter):
            self.folder.mkdir(parents=True, exist_ok=True)
            if not owned.is_tagged(self.folder):
                self._take()
            os.utime(self.folder)
            yield

    def _take(self) -> None:
        if not self.is_ours() and set(files_under(self.folder)) - {owned.TAG}:
            raise BadInput(
                f"{self.folder} holds files that tt-wheels did not write",
                "Move them away, or name another folder in TT_WHEELS_CACHE.",
            )
        owned.tag(self.folder)


def parts_of(root: Path) -> list[CachePart]:
    """Those that are ours, the recipes' first."""
    found = [CachePart(root, path.parent.name, path.name) for path in sorted(root.glob("*/*"))]
    ours = [part for part in found if part.is_ours()]
    return sorted(ours, key=lambda part: part.area != RECIPES)


def is_another_users(root: Path) -> bool:
    """Whether someone else has made an area or a part of this cache."""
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
        return CachePart(self.root, RECIPES, self.name).locked(self.reporter)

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
