"""Compare a checkout with the commit of a release."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.system import git
from tt_wheels.system.process import Runner


@dataclass(frozen=True)
class Comparison:
    folder: Path
    commit: str
    blobs: dict[str, str]
    """git's hash of each file of the release."""
    changed: list[str]
    """The files and submodules that differ, are new or are gone."""

    def read(self, name: str) -> str:
        """Return a file's text. For a deleted file, that is the release's."""
        file = self.folder / name
        if file.is_file():
            return file.read_text(errors="replace")
        if file.is_dir():
            return ""
        return git.ask(self.folder, "cat-file", "blob", f"{self.commit}:{name}") or ""


def blob_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()


def _rows(folder: Path, *arguments: str) -> list[str]:
    return git.git(Runner(), folder, *arguments, as_user=True).stdout.split("\0")[:-1]


def uncommitted(folder: Path, files: Collection[str]) -> set[str]:
    """Return how `files`, which a build would take from the user's checkout, differ from its commit."""
    status = _rows(folder, "status", "--porcelain", "-z", "--no-renames", "--ignore-submodules=none", "-unormal")
    changed = {row[3:] for row in status if not row.startswith("??")}
    tracked = set()
    for row in _rows(folder, "ls-files", "-v", "-z"):
        tracked.add(row[2:])
        if not row.startswith("H"):  # git was told not to look at it
            changed.add(row[2:])
    submodules = tuple(f"{name}/" for name in tracked.difference(files) if (folder / name / ".git").exists())
    untracked = [name for name in files if name not in tracked and not name.startswith(submodules)]
    return changed.union(name for name in untracked if not (folder / name).is_dir())


def compare(folder: Path, commit: str, also_changed: Collection[str]) -> Comparison | None:
    """Compare the checkout's commit with `commit`. Return None if the repository does not have that commit."""
    if git.ask(folder, "rev-list", "-1", "--missing=allow-any", commit, "--") is None:
        return None
    blobs = {}
    for row in _rows(folder, "ls-tree", "-r", "-z", commit):
        details, _, name = row.partition("\t")
        blobs[name] = details.split()[2]
    options = ["-r", "-z", "--name-only", "--no-renames", "--ignore-submodules=none"]
    committed = _rows(folder, "diff-tree", *options, commit, "HEAD")
    return Comparison(folder, commit, blobs, sorted({*committed, *also_changed}))
