"""Which files of a folder are its source."""

import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.source.stamps import Stamp, stamp_of
from tt_wheels.system import git
from tt_wheels.system.process import Runner

_LITTER = ("__pycache__", ".git", ".venv", ".nox", ".tox")
_LITTER_AT_THE_TOP = ("build", "dist")
# A link may lead to a disk of models.
_MOST_LINKED_BYTES = 10**9
_MOST_LINKED_FILES = 50_000


@dataclass
class Listing:
    folder: Path
    files: dict[str, Stamp] = field(default_factory=dict)
    """Regular files, and links that are copied as links."""
    links: dict[str, Stamp] = field(default_factory=dict)
    """Every link, also those in whose place `files` has what they lead to."""
    repositories: list[Path] = field(default_factory=list)
    """The folder itself and its submodules. Empty if it is not in git."""
    has_untracked: bool = False
    empty_submodules: list[str] = field(default_factory=list)
    unfollowed_links: list[str] = field(default_factory=list)
    """They lead to more than is copied."""


def _names(listed: str) -> list[str]:
    """git ends each with a zero, and a folder's with a slash before it."""
    return listed.replace("/\0", "\0").split("\0")[:-1]


def _git_files(folder: str, *arguments: str) -> list[str]:
    return _names(git.git(Runner(), Path(folder), "ls-files", "-z", *arguments).stdout)


def _walk(root: str, start: str, left_out: Sequence[str]) -> Iterator[str]:
    """All but the litter of earlier builds. `start` is empty, or ends with a slash."""
    with os.scandir(f"{root}/{start}") as scan:
        entries = list(scan)
    for entry in entries:
        name = start + entry.name
        if entry.name in _LITTER or name in left_out:
            continue
        if entry.is_dir() and (name in _LITTER_AT_THE_TOP or name.endswith(".egg-info")):
            continue
        if entry.is_dir(follow_symlinks=False):
            yield from _walk(root, f"{name}/", left_out)
        else:
            yield name


class _Lister:
    def __init__(self, folder: Path, left_out: Sequence[str], *, untracked: bool, submodules: bool) -> None:
        self.root = str(folder)
        self.left_out = left_out
        self.untracked = untracked
        self.submodules = submodules
        self.listing = Listing(folder)

    def add_repository(self, start: str, within: Sequence[str], tracked: list[str] | None = None) -> None:
        """What git tracks or would add. The first may be known already."""
        folder = f"{self.root}/{start}"
        left_out = [name.removeprefix(start) for name in self.left_out if name.startswith(start)]
        paths = ["--", *pathspecs(within, left_out)]
        names = tracked or _git_files(folder, "--cached", *paths)
        if self.untracked:
            new = _git_files(folder, "--others", "--exclude-standard", *paths)
            self.listing.has_untracked |= bool(new)
            names += new
        self.listing.repositories.append(Path(folder))
        self.add(start + name for name in names)

    def add_folder(self, start: str) -> None:
        self.add(_walk(self.root, start, self.left_out))

    def add(self, names: Iterable[str]) -> None:
        root = os.open(self.root, os.O_PATH)  # so that the way to it is not looked up for each file
        try:
            for name in names:
                self._add_one(root, name)
        finally:
            os.close(root)

    def _add_one(self, root: int, name: str) -> None:
        try:
            status = os.lstat(name, dir_fd=root)
        except (FileNotFoundError, NotADirectoryError):  # tracked, and deleted
            return
        if stat.S_ISREG(status.st_mode):
            self.listing.files[name] = stamp_of(status)
        elif stat.S_ISLNK(status.st_mode):
            self.listing.files[name] = self.listing.links[name] = stamp_of(status)
        elif stat.S_ISDIR(status.st_mode):
            self._add_nested(name)

    def _add_nested(self, name: str) -> None:
        """git names a submodule, or a clone inside another, and not its files."""
        folder = Path(self.root, name)
        if not self.submodules or not any(folder.iterdir()):
            self.listing.empty_submodules.append(name)
        elif (folder / ".git").exists():
            self.add_repository(f"{name}/", [])
        else:
            self.add_folder(f"{name}/")

    def _works_in_the_copy(self, link: Path) -> bool:
        text = link.readlink()
        target = os.path.relpath(link.parent / text, self.root)
        if text.is_absolute() or link.parent.resolve() != link.parent:
            return False
        if target in self.listing.files:
            return True
        return link.is_dir() and any(name.startswith(f"{target}/") for name in self.listing.files)

    def _is_too_large(self, name: str) -> bool:
        size = 0
        for count, file in enumerate(_walk(self.root, f"{name}/", self.left_out)):
            size += os.lstat(f"{self.root}/{file}").st_size
            if size > _MOST_LINKED_BYTES or count > _MOST_LINKED_FILES:
                return True
        return False

    def _follow(self, name: str) -> None:
        link = Path(self.root, name)
        if not link.exists() or self._works_in_the_copy(link):
            return
        target = link.resolve()
        if any(parent.resolve().is_relative_to(target) for parent in link.parents):
            return  # a loop
        if link.is_file() and link.stat().st_size <= _MOST_LINKED_BYTES:
            self.listing.files[name] = stamp_of(link.stat())
        elif link.is_dir() and not self._is_too_large(name):
            del self.listing.files[name]
            self.add_folder(f"{name}/")
        else:
            self.listing.unfollowed_links.append(name)

    def follow_links(self, *, outward: bool) -> None:
        """Put its content in the place of each link that would not lead to it from a copy."""
        seen: set[str] = set()
        while True:
            links = set(self.listing.links)
            if links <= seen:
                return
            for name in sorted(links - seen):
                if outward or Path(os.path.realpath(f"{self.root}/{name}")).is_relative_to(self.root):
                    self._follow(name)
            seen |= links


def pathspecs(within: Sequence[str], left_out: Sequence[str]) -> list[str]:
    wanted = [f":(literal){name}" for name in within]
    return wanted + [f":(exclude,literal){name}" for name in left_out]


def _tracked_files(folder: Path, within: Sequence[str], left_out: Sequence[str]) -> list[str]:
    """Empty for a folder that is not in git, or that lies in a repository which knows nothing of it."""
    if (folder / ".git").exists():
        opened = git.git(Runner(), folder, "rev-parse", check=False)
        if not opened.ok:
            raise opened.failure(f"git cannot read {folder}, so its commit is unknown.")
    return _names(git.ask(folder, "ls-files", "-z", "--cached", "--", *pathspecs(within, left_out)) or "")


def list_folder(folder: Path, within: Sequence[str], left_out: Sequence[str]) -> Listing:
    """A user's folder. With `within`, only those parts of it, and no link out of the folder is followed."""
    folder = folder.resolve()
    lister = _Lister(folder, left_out, untracked=True, submodules=True)
    tracked = _tracked_files(folder, within, left_out)
    if tracked:
        lister.add_repository("", within, tracked)
    elif within:
        lister.add(map(os.path.normpath, within))
    else:
        lister.add_folder("")
    lister.follow_links(outward=not within)
    return lister.listing


def list_clone(clone: Path, within: Sequence[str]) -> Listing:
    """Only what the commit has, whatever another recipe's checkout left. No link is followed."""
    lister = _Lister(clone, [], untracked=False, submodules=not within)
    lister.add_repository("", within)
    return lister.listing


def list_everything(folder: Path) -> Listing:
    listing = Listing(folder)
    for parent, folders, files in os.walk(folder):
        for name in [*folders, *files]:
            path = f"{parent}/{name}"
            status = os.lstat(path)
            if not stat.S_ISDIR(status.st_mode):
                listing.files[path.removeprefix(f"{folder}/")] = stamp_of(status)
    return listing


def licence_files(source: Path) -> list[str]:
    """Those of the top folder, which cover the folders below it."""
    found = [*source.glob("LICEN[CS]E*"), *source.glob("NOTICE*")]
    return sorted(path.name for path in found if path.is_file())
