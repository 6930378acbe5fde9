"""Which files of a folder are its source."""

import os
import stat
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.host import git
from tt_wheels.host.process import Runner

_LITTER = ("__pycache__", ".git", ".venv", ".nox", ".tox")
_LITTER_AT_THE_TOP = ("build", "dist")
# A link may lead to a disk of models.
_MOST_LINKED_BYTES = 10**9
_MOST_LINKED_FILES = 50_000


@dataclass
class Listing:
    folder: Path
    files: dict[str, os.stat_result] = field(default_factory=dict)
    """Regular files, and links that are copied as links."""
    in_git: bool = False
    has_untracked: bool = False
    empty_submodules: list[str] = field(default_factory=list)
    unfollowed_links: list[str] = field(default_factory=list)
    """They lead to more than is copied."""


def _git_files(folder: str, *arguments: str) -> list[str]:
    listed = git.git(Runner(), Path(folder), "ls-files", "-z", *arguments).stdout
    return [name.rstrip("/") for name in listed.split("\0") if name]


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

    def add_repository(self, start: str, within: Sequence[str]) -> None:
        """What git tracks or would add."""
        folder = f"{self.root}/{start}"
        left_out = [name.removeprefix(start) for name in self.left_out if name.startswith(start)]
        paths = ["--", *pathspecs(within, left_out)]
        names = _git_files(folder, "--cached", *paths)
        if self.untracked:
            new = _git_files(folder, "--others", "--exclude-standard", *paths)
            self.listing.has_untracked |= bool(new)
            names += new
        for name in names:
            self.add(start + name)

    def add_folder(self, start: str) -> None:
        for name in _walk(self.root, start, self.left_out):
            self.add(name)

    def add(self, name: str) -> None:
        try:
            status = os.lstat(f"{self.root}/{name}")
        except (FileNotFoundError, NotADirectoryError):  # tracked, and deleted
            return
        if stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            self.listing.files[name] = status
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
            self.listing.files[name] = link.stat()
        elif link.is_dir() and not self._is_too_large(name):
            del self.listing.files[name]
            self.add_folder(f"{name}/")
        else:
            self.listing.unfollowed_links.append(name)

    def follow_links(self, *, outward: bool) -> None:
        """Put its content in the place of each link that would not lead to it from a copy."""
        seen: set[str] = set()
        while True:
            links = {name for name, status in self.listing.files.items() if stat.S_ISLNK(status.st_mode)}
            if links <= seen:
                return
            for name in sorted(links - seen):
                if outward or Path(os.path.realpath(f"{self.root}/{name}")).is_relative_to(self.root):
                    self._follow(name)
            seen |= links


def pathspecs(within: Sequence[str], left_out: Sequence[str]) -> list[str]:
    wanted = [f":(literal){name}" for name in within]
    return wanted + [f":(exclude,literal){name}" for name in left_out]


def _is_in_git(folder: Path, within: Sequence[str]) -> bool:
    if (folder / ".git").exists():
        opened = git.git(Runner(), folder, "rev-parse", check=False)
        if not opened.ok:
            raise opened.failure(f"git cannot read {folder}, so its commit is unknown.")
    return bool(git.ask(folder, "ls-files", "-z", "--", *pathspecs(within, [])))


def list_folder(folder: Path, within: Sequence[str], left_out: Sequence[str]) -> Listing:
    """A user's folder. With `within`, only those parts of it, and no link out of the folder is followed."""
    folder = folder.resolve()
    lister = _Lister(folder, left_out, untracked=True, submodules=True)
    lister.listing.in_git = _is_in_git(folder, within)
    if lister.listing.in_git:
        lister.add_repository("", within)
    elif within:
        for name in within:
            lister.add(os.path.normpath(name))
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
                listing.files[path.removeprefix(f"{folder}/")] = status
    return listing
