"""List the files of a source.

A build gets what it would see in the user's folder. The listing names each part that is left out on purpose.
"""

import enum
import itertools
import os
import stat
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from tt_wheels.source import walk
from tt_wheels.source.file_stat import FileStat, mode_of, pack_stat
from tt_wheels.system import git
from tt_wheels.system.globs import matches_any
from tt_wheels.system.process import Runner

_IGNORED_WITHOUT_GIT = ("build", "dist")


class LeftOut(enum.Enum):
    """Why a file or folder is not in the copy."""

    IGNORED = "ignored by git, or a build's output; `git add --force` brings a file in"
    TOOL_OUTPUT = "an environment, a cache or an earlier build, which works only in its own place"
    TOO_LARGE = "ignored by git, and unreadable or past the 1 GB or 50,000 such files that are copied"
    UNREADABLE = "you may not read it"
    OUTSIDE = "outside the project's folder, and not tracked by git"


@dataclass(frozen=True)
class Selection:
    """The parts of a folder to list. Names start at that folder."""

    only: Sequence[str] = ()
    """If given, just these files and folders."""
    project: str = ""
    """The project's folder in a larger checkout, with a closing slash. Outside it, only tracked files count."""
    outputs: Sequence[str] = ()
    """Folders that this run writes to."""
    with_ignored: bool = True
    unused: Sequence[str] = ()
    """Globs, from the project's folder, of ignored files that the recipe has no use for."""


@dataclass
class Listing:
    folder: Path
    files: dict[str, FileStat] = field(default_factory=dict)
    """Regular files, empty folders, and links that are copied as links."""
    links: dict[str, FileStat] = field(default_factory=dict)
    """Every link, also those that `files` replaces with their targets."""
    repositories: list[str] = field(default_factory=list)
    """The submodules and nested clones, each with a closing slash, and "" if the folder itself is in git."""
    has_untracked: bool = False
    ignored: list[str] = field(default_factory=list)
    """Those of `files` that git ignores."""
    empty_submodules: list[str] = field(default_factory=list)
    unfollowed_links: list[str] = field(default_factory=list)
    """Their targets are too large to copy."""
    left_out: dict[str, LeftOut] = field(default_factory=dict)


def pathspecs(only: Sequence[str], excluded: Sequence[str]) -> list[str]:
    wanted = [f":(literal){name}" for name in only]
    return wanted + [f":(exclude,literal){name}" for name in excluded]


def _git_files(folder: Path, *arguments: str) -> list[str]:
    listed = git.git(Runner(), folder, "ls-files", "-z", *arguments, as_user=True).stdout
    return listed.replace("/\0", "\0").split("\0")[:-1]


def _is_repository(folder: Path) -> bool:
    return (folder / ".git").exists() and git.ask(folder, "rev-parse", "--show-prefix") == ""


class _Lister:
    def __init__(self, folder: Path, selection: Selection, *, is_clone: bool = False) -> None:
        self.folder = folder
        self.root = str(folder)
        self.selection = selection
        self.is_clone = is_clone
        self.listing = Listing(folder)
        self.skipped = set(selection.outputs)
        self.ignored: list[str] = []
        """The ignored files and folders that have been found, and not yet taken or left out."""
        self.ignored_size = walk.Size()

    def add_repository(self, start: str, only: Sequence[str] = ()) -> None:
        """Add the files of the checkout at `start`, which is empty or ends with a slash."""
        folder = self.folder / start
        outputs = [name.removeprefix(start) for name in self.selection.outputs if name.startswith(start)]
        paths = ["--", *pathspecs(only, outputs)]
        self.listing.repositories.append(start)
        for name in self._add_files(start + name for name in _git_files(folder, "--cached", *paths)):
            self._add_submodule(name)
        if self.is_clone:
            return
        others = ["--others", "--directory", "--exclude-standard"]
        self.note_ignored(start + name for name in _git_files(folder, *others, "--ignored", *paths))
        count = len(self.listing.files)
        self.add_untracked(start + name for name in _git_files(folder, *others, *paths))
        added = itertools.islice(self.listing.files.values(), count, None)
        if any(not stat.S_ISDIR(mode_of(packed)) for packed in added):
            self.listing.has_untracked = True

    def _add_files(self, names: Iterable[str]) -> list[str]:
        """Add the files and links among the names, and return the folders."""
        folders = []
        files = self.listing.files
        root = os.open(self.root, os.O_PATH)  # so that its path is not looked up again for each file
        try:
            for name in names:
                try:
                    status = os.lstat(name, dir_fd=root)
                except (FileNotFoundError, NotADirectoryError):  # tracked, and deleted
                    continue
                if stat.S_ISREG(status.st_mode):
                    files[name] = pack_stat(status)
                elif stat.S_ISLNK(status.st_mode):
                    files[name] = self.listing.links[name] = pack_stat(status)
                elif stat.S_ISDIR(status.st_mode):
                    folders.append(name)
        finally:
            os.close(root)
        return folders

    def _add_submodule(self, name: str) -> None:
        is_empty = not any((self.folder / name).iterdir())
        if is_empty or (self.is_clone and self.selection.only):  # another recipe may have filled it
            self.listing.empty_submodules.append(name)
            self.listing.files[name] = pack_stat((self.folder / name).stat())
        elif _is_repository(self.folder / name):
            self.add_repository(f"{name}/")
        else:
            self.add_contents(f"{name}/")

    def add_contents(self, start: str) -> None:
        self.add_untracked(start + path.name for path in (self.folder / start).iterdir())

    def _is_wanted(self, name: str) -> bool:
        if name in self.skipped or walk.is_litter(name):
            return False
        if self.selection.only and name.endswith(".egg-info"):  # only a build backend reads it
            return False
        if not name.startswith(self.selection.project):
            if not Path(name).name.startswith("."):  # the settings of editors and other tools
                self._leave_out(name, LeftOut.OUTSIDE)
            return False
        return True

    def add_untracked(self, names: Iterable[str]) -> None:
        for name in self._add_files(filter(self._is_wanted, sorted(names))):
            folder = self.folder / name
            if not os.access(folder, os.R_OK | os.X_OK):
                self._leave_out(name, LeftOut.UNREADABLE)
                continue
            inside = [path.name for path in folder.iterdir()]
            if not inside:
                self.listing.files[name] = pack_stat(folder.stat())
            elif walk.is_tool_output(inside):
                self._leave_out(name, LeftOut.TOOL_OUTPUT)
            elif ".git" in inside and _is_repository(folder):
                self.add_repository(f"{name}/")
            else:
                self.add_untracked(f"{name}/{entry}" for entry in inside)
                if ".git" in inside and not self.selection.only:  # sdists hold the dead `.git` files of submodules
                    self._add_files([f"{name}/.git"])

    def _is_folder(self, name: str) -> bool:
        path = self.folder / name
        return not path.is_symlink() and path.is_dir()

    def _is_tool_output(self, name: str) -> bool:
        path = self.folder / name
        if not os.access(path, os.R_OK) or not path.is_dir():
            return False
        return walk.is_tool_output([entry.name for entry in path.iterdir()])

    def _leave_out(self, name: str, why: LeftOut) -> None:
        """Record the omission, unless nobody would miss the folder."""
        if self._is_tool_output(name):
            if Path(name).name.startswith("."):  # such as .pytest_cache
                return
        elif self._is_folder(name) and not walk.has_files(self.root, name, self.selection.outputs):
            return
        self.listing.left_out[name + "/" * self._is_folder(name)] = why

    def note_ignored(self, names: Iterable[str]) -> None:
        """Keep these from counting as untracked. git may name a folder, and then its files too."""
        found: set[str] = set()
        for name in sorted(names):
            if not any(str(parent) in found for parent in Path(name).parents):
                found.add(name)
        self.ignored += filter(self._is_wanted, sorted(found))
        self.skipped |= found

    def _size_if_usable(self, name: str) -> walk.Size | None:
        own_name = name.removeprefix(self.selection.project) + "/" * self._is_folder(name)
        if matches_any(own_name, self.selection.unused):
            return None
        if not self.selection.with_ignored or name.endswith(".log"):  # this very run may be writing to the log
            self._leave_out(name, LeftOut.IGNORED)
            return None
        if self._is_tool_output(name):
            self._leave_out(name, LeftOut.TOOL_OUTPUT)
            return None
        size = walk.measure(self.root, name, self.selection.outputs, is_folder=self._is_folder(name))
        if not size:
            self._leave_out(name, LeftOut.TOO_LARGE)
        return size

    def add_ignored(self) -> None:
        """Add the ignored files, the smallest first, until the limit is reached."""
        has_untracked = self.listing.has_untracked
        count = len(self.listing.files)
        while self.ignored:  # an ignored folder may hold a clone, with ignored files of its own
            sizes = {name: size for name in self.ignored if (size := self._size_if_usable(name))}
            self.ignored = []
            for name in sorted(sizes, key=lambda name: (sizes[name].bytes, name)):
                if (self.ignored_size + sizes[name]).is_too_large:
                    self._leave_out(name, LeftOut.TOO_LARGE)
                    continue
                self.ignored_size += sizes[name]
                self.skipped.remove(name)
                self.add_untracked([name])
        self.listing.has_untracked = has_untracked
        self.listing.ignored += itertools.islice(self.listing.files, count, None)

    def _works_in_the_copy(self, link: Path) -> bool:
        text = link.readlink()
        target = os.path.relpath(link.parent / text, self.root)
        if text.is_absolute() or link.parent.resolve() != link.parent:
            return False
        if target in self.listing.files:
            return True
        return link.is_dir() and any(name.startswith(f"{target}/") for name in self.listing.files)

    def _follow(self, name: str) -> None:
        link = self.folder / name
        if not os.access(link, os.F_OK) or self._works_in_the_copy(link):
            return
        target = link.resolve()
        if any(parent.resolve().is_relative_to(target) for parent in link.parents):
            return  # a loop
        if link.is_file() and not walk.Size(link.stat().st_size).is_too_large:
            self.listing.files[name] = pack_stat(link.stat())
        elif link.is_dir() and walk.measure(self.root, name, self.skipped, is_folder=True):
            del self.listing.files[name]
            self.add_contents(f"{name}/")
        else:
            self.listing.unfollowed_links.append(name)

    def follow_links(self) -> None:
        """Replace each link of the project with its target, if the link would not reach that from a copy."""
        seen: set[str] = set()
        while new := self.listing.links.keys() - seen:
            seen |= new
            for name in sorted(new):
                leaves = not Path(os.path.realpath(self.folder / name)).is_relative_to(self.root)
                if name.startswith(self.selection.project) and not (leaves and self.selection.only):
                    self._follow(name)
            self.add_ignored()

    def drop_files_behind_links(self) -> None:
        """git still lists the files of a tracked folder that a link has replaced."""
        files = self.listing.files
        kept = [f"{name}/" for name in self.listing.links if name in files]
        links = tuple(name for name in kept if os.access(f"{self.root}/{name}", os.F_OK))  # those to folders
        if links:
            self.listing.files = {name: packed for name, packed in files.items() if not name.startswith(links)}


def is_tracked(folder: Path, only: Sequence[str] = (), outputs: Sequence[str] = ()) -> bool:
    """Tell whether git tracks a file of the folder. A checkout around it may know nothing of it."""
    if (folder / ".git").exists():
        opened = git.git(Runner(), folder, "rev-parse", check=False)
        if not opened.ok:
            raise opened.failure(f"git cannot read {folder}, so its commit is unknown.")
    return bool(git.ask(folder, "ls-files", "-z", "--cached", "--", *pathspecs(only, outputs)))


def list_folder(folder: Path, selection: Selection) -> Listing:
    """List a user's folder. With `selection.only`, no link out of the folder is followed."""
    folder = folder.resolve()
    lister = _Lister(folder, selection)
    if is_tracked(folder, selection.only, selection.outputs):
        lister.add_repository("", selection.only)
    elif selection.only:
        lister.add_untracked(map(os.path.normpath, selection.only))
    else:
        lister.note_ignored(name for name in _IGNORED_WITHOUT_GIT if (folder / name).is_dir())
        lister.add_contents("")
    lister.add_ignored()
    lister.follow_links()
    lister.drop_files_behind_links()
    return lister.listing


def list_clone(clone: Path, only: Sequence[str]) -> Listing:
    """List the commit's own files, whatever another recipe's checkout left. No link is followed."""
    lister = _Lister(clone, Selection(only=only), is_clone=True)
    lister.add_repository("", only)
    return lister.listing


def list_everything(folder: Path) -> Listing:
    listing = Listing(folder)
    for parent, folders, files in os.walk(folder):
        for name in [*folders, *files]:
            path = f"{parent}/{name}"
            status = os.lstat(path)
            if not stat.S_ISDIR(status.st_mode) or not any(Path(path).iterdir()):
                listing.files[path.removeprefix(f"{folder}/")] = pack_stat(status)
    return listing


def licence_files(source: Path) -> list[str]:
    """Return the licence files of the top folder, which cover the folders below it."""
    found = [*source.glob("LICEN[CS]E*"), *source.glob("NOTICE*")]
    return sorted(path.name for path in found if path.is_file())
