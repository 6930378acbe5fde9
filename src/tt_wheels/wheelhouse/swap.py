"""Replace some files of a folder together: all of them, or none.

The folder may be a mount point, so the work is done inside it. The new files gather in `staging`, and `outgoing`
gets a link to each file that will be replaced or removed. One rename, of `staging` to `incoming`, starts the swap.
Neither folder changes from then on, so the swap can be repeated after a kill, or run backwards after a failure.
All data is written before that rename, so a disk that fills later cannot block the way back.
"""

import contextlib
import filecmp
import os
import shutil
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import BadInput
from tt_wheels.system import stopping
from tt_wheels.system.files import emptied, files_under, link_or_copy, write_whole
from tt_wheels.system.owned import whole_file
from tt_wheels.wheelhouse.manifest import MANIFEST, SUMS

WORK = ".tt-wheels-swap"


class SwapUndone(BadInput):
    """A file could not be replaced, and the old set is back."""


def _sync(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def _is_same(source: Path, target: Path) -> bool:
    if not source.is_file() or not target.is_file():
        return False
    filecmp.clear_cache()  # its cache compares size and time, which two versions may share
    return source.samefile(target) or filecmp.cmp(source, target, shallow=False)


@dataclass(frozen=True)
class Swap:
    folder: Path

    @property
    def _work(self) -> Path:
        return self.folder / WORK

    @property
    def _incoming(self) -> Path:
        return self._work / "incoming"

    @property
    def _outgoing(self) -> Path:
        return self._work / "outgoing"

    @property
    def _short_sums(self) -> Path:
        return self._work / "short-sums"

    @contextlib.contextmanager
    def staging(self) -> Iterator[Path]:
        try:
            yield emptied(self._work / "staging")
        finally:
            self._remove_work_folder()

    def start(self, staging: Path, obsolete: Iterable[str]) -> None:
        """Put the staged files in, and take the obsolete ones out."""
        for name in files_under(staging):
            if name != SUMS and _is_same(staging / name, self.folder / name):
                (staging / name).unlink()
            else:
                _sync(staging / name)
        emptied(self._outgoing)
        for name in {*files_under(staging), *obsolete}:
            if (self.folder / name).is_file():
                link_or_copy(self.folder / name, self._outgoing / name)
        self._write_short_sums(staging)
        with stopping.deferred():
            staging.rename(self._incoming)
            self.finish()

    def finish(self) -> None:
        """Complete a swap that has started, if there is one, and remove the files that a killed run left."""
        with stopping.deferred():
            try:
                if self._incoming.exists():
                    self._go_forward_or_back()
            finally:
                self._remove_work_folder()

    def _go_forward_or_back(self) -> None:
        try:
            _sync(self._work)
            self._change(to=self._incoming, away_from=self._outgoing)
            self._end()
        except OSError as error:
            self._change(to=self._outgoing, away_from=self._incoming)
            self._end()
            raise SwapUndone(
                f"cannot put the new set in place: {error.filename or self.folder}: {error.strerror}",
                "The folder is as it was. Check that path and its permissions, and run the command again.",
            ) from None

    def _end(self) -> None:
        _sync(self.folder)
        self._incoming.rename(self._work / "done")

    def _remove_work_folder(self) -> None:
        if not self._incoming.exists():
            shutil.rmtree(self._work, ignore_errors=True)

    def _change(self, *, to: Path, away_from: Path) -> None:
        """Replace the files, in an order that keeps SHA256SUMS true and never leaves the folder without wheels."""
        wanted = set(files_under(to))
        unwanted = set(files_under(away_from))
        for name in sorted(wanted - unwanted - {MANIFEST, SUMS}):
            self._put(to / name, name)
        if self._short_sums.exists() and not _is_same(to / SUMS, self.folder / SUMS):
            self._put(self._short_sums, SUMS)
        for name in sorted((wanted & unwanted) - {MANIFEST, SUMS}):
            self._put(to / name, name)
        for name in (MANIFEST, SUMS):
            if name in wanted:
                self._put(to / name, name)
            elif name in unwanted:
                self._remove(name)
        for name in sorted(unwanted - wanted):
            self._remove(name)

    def _write_short_sums(self, incoming: Path) -> None:
        """Write the SHA256SUMS that is in place while files are replaced: the old one, without those files."""
        old_sums = self._outgoing / SUMS
        if not old_sums.is_file():
            return
        replaced = set(files_under(incoming))
        lines = []
        for line in old_sums.read_bytes().splitlines(keepends=True):
            if os.fsdecode(line.rstrip().partition(b"  ")[2]) not in replaced:
                lines.append(line)
        write_whole(self._short_sums, b"".join(lines))
        _sync(self._short_sums)

    def _put(self, source: Path, name: str) -> None:
        target = self.folder / name
        if _is_same(source, target):
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        link = self._work / "link"
        link.unlink(missing_ok=True)
        try:
            link.hardlink_to(source)
            link.replace(target)
        except OSError:  # a disk without links, or a subfolder on another disk
            with source.open("rb") as content, whole_file(target) as copy:
                shutil.copyfileobj(content, copy)

    def _remove(self, name: str) -> None:
        if (self.folder / name).is_file():
            (self.folder / name).unlink()
        for parent in Path(name).parents[:-1]:
            with contextlib.suppress(OSError):  # it still holds something
                (self.folder / parent).rmdir()
