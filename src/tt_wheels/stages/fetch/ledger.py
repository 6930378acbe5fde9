"""Hash a source's files, and read only those whose `stat` has changed, as git's index does."""

import hashlib
import json
import os
import stat
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.host.files import digest_of, sha256_of, write_whole
from tt_wheels.stages.fetch.listing import Listing

State = str | tuple[str, bool]
"""A link's target, or a file's hash and whether it is executable."""

# A file that is written twice within one tick of its disk's clock keeps its times. The coarsest tick is FAT's.
_TICK_NS = 2 * 10**9


def state_of(path: Path, status: os.stat_result) -> State:
    if stat.S_ISLNK(status.st_mode):
        return str(path.readlink())
    return sha256_of(path), bool(status.st_mode & stat.S_IXUSR)


def states_of(listing: Listing) -> dict[str, State]:
    return {name: state_of(listing.folder / name, status) for name, status in listing.files.items()}


def _stamp(status: os.stat_result) -> str:
    return f"{status.st_ctime_ns},{status.st_mtime_ns},{status.st_size},{status.st_ino},{status.st_mode}"


@dataclass(frozen=True)
class Ledger:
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

    def update(self, listing: Listing, listed_at_ns: int) -> str:
        """The digest of the files."""
        stamps = list(map(_stamp, listing.files.values()))
        all_stamps = hashlib.sha256(os.fsencode("\0".join([*listing.files, *stamps]))).hexdigest()
        summary = self._summary()
        if summary.get("stamps") == all_stamps:
            return summary["digest"]

        known = self._entries()
        entries = {}
        for (name, status), stamp in zip(listing.files.items(), stamps, strict=True):
            if name in known and known[name][0] == stamp:
                state = known[name][1]
            else:
                state = state_of(listing.folder / name, status)
            if max(status.st_ctime_ns, status.st_mtime_ns) > listed_at_ns - _TICK_NS:
                entries[name] = ("", state)  # too new for its stamp to be trusted
                all_stamps = ""
            else:
                entries[name] = (stamp, state)
        digest = digest_of({name: state for name, (_, state) in entries.items()})
        write_whole(self.file, json.dumps({"stamps": all_stamps, "digest": digest}) + "\n" + json.dumps(entries))
        return digest
