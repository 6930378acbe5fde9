"""Hash a source's files. As with git's index, only a file whose `stat` has changed is read again."""

import hashlib
import json
import os
import stat
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.source.file_stat import can_be_trusted, mode_of
from tt_wheels.source.listing import Listing
from tt_wheels.system.files import digest_of, write_whole

State = str | tuple[str, bool]
"""A link's target, or a file's hash and whether it is executable, or FOLDER."""
FOLDER: State = ("", False)


def read_chunks(descriptor: int) -> Iterator[bytes]:
    """Read without a file object, which takes longer to make than a small file takes to read."""
    while chunk := os.read(descriptor, 1 << 16):
        yield chunk


def state_of(path: str, mode: int) -> State:
    if stat.S_ISLNK(mode):
        return os.readlink(path)  # noqa: PTH115 (a Path would drop a closing slash, which git sees)
    if stat.S_ISDIR(mode):
        return FOLDER
    digest = hashlib.sha256()
    descriptor = os.open(path, os.O_RDONLY)
    try:
        for chunk in read_chunks(descriptor):
            digest.update(chunk)
    finally:
        os.close(descriptor)
    return digest.hexdigest(), bool(mode & stat.S_IXUSR)


def states_of(listing: Listing) -> dict[str, State]:
    return {name: state_of(f"{listing.folder}/{name}", mode_of(packed)) for name, packed in listing.files.items()}


def _digest_of_stats(listing: Listing) -> str:
    digest = hashlib.sha256()
    for stats in (listing.files, listing.links):
        digest.update(os.fsencode("\0".join(stats)))
        digest.update(b"".join(stats.values()))
    return digest.hexdigest()


@dataclass(frozen=True)
class FileHashes:
    """A file of two JSON lines: a summary, which is all that an unchanged source needs, and a row for each file."""

    file: Path

    def _summary(self) -> dict[str, str]:
        try:
            with self.file.open("rb") as lines:
                return dict(json.loads(lines.readline()))
        except (OSError, ValueError, TypeError):
            return {}

    def _entries(self) -> dict[str, tuple[str, State]]:
        try:
            stored = json.loads(self.file.read_bytes().splitlines()[1])
        except (OSError, ValueError, IndexError):
            return {}
        entries = {}
        for name, (packed, state) in stored.items():
            entries[name] = (packed, state if isinstance(state, str) else tuple(state))
        return entries

    def states(self) -> dict[str, State]:
        """Return each file's state as of the last update."""
        return {name: state for name, (_, state) in self._entries().items()}

    def forget(self) -> None:
        self.file.unlink(missing_ok=True)

    def update(self, listing: Listing, listed_at: float) -> str:
        """Hash the files that have changed, and return a digest of all files."""
        all_stats: str | None = _digest_of_stats(listing)
        summary = self._summary()
        if summary.get("stats") == all_stats and "digest" in summary:
            return summary["digest"]

        known = self._entries()
        entries = {}
        for name, packed in listing.files.items():
            if name in known and known[name][0] == packed.hex():
                state = known[name][1]
            else:
                state = state_of(f"{listing.folder}/{name}", mode_of(packed))
            if can_be_trusted(packed, listed_at):
                entries[name] = (packed.hex(), state)
            else:
                entries[name] = ("", state)
                all_stats = None
        digest = digest_of({name: state for name, (_, state) in entries.items()})
        write_whole(self.file, json.dumps({"stats": all_stats, "digest": digest}) + "\n" + json.dumps(entries))
        return digest
