"""Hash a source's files, and read only those whose `stat` has changed, as git's index does."""

import hashlib
import json
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.source.listing import Listing
from tt_wheels.source.stamps import can_be_trusted, mode_of
from tt_wheels.system.files import digest_of, sha256_of, write_whole

State = str | tuple[str, bool]
"""A link's target, or a file's hash and whether it is executable."""


def state_of(path: Path, mode: int) -> State:
    if stat.S_ISLNK(mode):
        return str(path.readlink())
    return sha256_of(path), bool(mode & stat.S_IXUSR)


def states_of(listing: Listing) -> dict[str, State]:
    return {name: state_of(listing.folder / name, mode_of(stamp)) for name, stamp in listing.files.items()}


def _digest_of_stamps(listing: Listing) -> str:
    digest = hashlib.sha256()
    for stamps in (listing.files, listing.links):
        digest.update(os.fsencode("\0".join(stamps)))
        digest.update(b"".join(stamps.values()))
    return digest.hexdigest()


@dataclass(frozen=True)
class FileHashes:
    """Two lines of JSON: a summary, which is all that an unchanged source needs, and each file's stamp and state."""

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
        for name, (stamp, state) in stored.items():
            entries[name] = (stamp, state if isinstance(state, str) else tuple(state))
        return entries

    def states(self) -> dict[str, State]:
        """As of the last update."""
        return {name: state for name, (_, state) in self._entries().items()}

    def forget(self) -> None:
        self.file.unlink(missing_ok=True)

    def update(self, listing: Listing, listed_at: float) -> str:
        """Return a digest of the files."""
        all_stamps: str | None = _digest_of_stamps(listing)
        summary = self._summary()
        if summary.get("stamps") == all_stamps and "digest" in summary:
            return summary["digest"]

        known = self._entries()
        entries = {}
        for name, stamp in listing.files.items():
            if name in known and known[name][0] == stamp.hex():
                state = known[name][1]
            else:
                state = state_of(listing.folder / name, mode_of(stamp))
            if can_be_trusted(stamp, listed_at):
                entries[name] = (stamp.hex(), state)
            else:
                entries[name] = ("", state)
                all_stamps = None
        digest = digest_of({name: state for name, (_, state) in entries.items()})
        write_whole(self.file, json.dumps({"stamps": all_stamps, "digest": digest}) + "\n" + json.dumps(entries))
        return digest
