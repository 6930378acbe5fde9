"""A model of glibc's loader, which tells the file that each needed name is bound to in the installed wheel.

`Loader` looks only inside the wheel, because another machine has nothing else. Repair extends it to this machine's
folders.
"""

from __future__ import annotations

import dataclasses
import enum
import posixpath
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.elf.reader import Elf
from tt_wheels.wheel.binaries import Binaries, follow

Folder = str | Path
"""A folder of the installed wheel, or one of this machine."""


class Rule(enum.Enum):
    """The rule by which a name was bound."""

    LOADED = "already loaded"
    LOADED_ELSEWHERE = "loaded by another file of the wheel"
    PATH = "named by its path"
    RPATH = "DT_RPATH"
    INHERITED = "inherited DT_RPATH"
    ENVIRONMENT = "LD_LIBRARY_PATH"
    RUNPATH = "DT_RUNPATH"
    SYSTEM = "the system's folders"
    LIB_DIR = "--lib-dir"
    OWN_COPY = "the wheel's own copy"
    NEEDED_WHEEL = "in a wheel that it was built against"
    EXCLUDED = "--exclude"
    POLICY = "on every manylinux host"
    PYTHON = "part of Python"
    NOT_FOUND = "not found"


class Need(enum.Enum):
    NEEDED = "DT_NEEDED"
    FILTER = "DT_FILTER"
    AUXILIARY = "DT_AUXILIARY"
    DLOPEN = "dlopen"


@dataclass(frozen=True, eq=False)
class File:
    """An ELF file. Each file has one object, because the loader maps a file only once."""

    name: str
    """A member of the wheel, or a path of this machine."""
    elf: Elf
    outside: Path | None = None
    project: str | None = None
    """The needed wheel that ships the file. `name` is then a member of that wheel."""


@dataclass(frozen=True)
class Found:
    rule: Rule
    file: File | None = None
    variants: tuple[File, ...] = ()
    """The copies under glibc-hwcaps, which a newer CPU loads in place of the file."""


@dataclass(frozen=True)
class Request:
    """One file's request for a library."""

    asker: File
    name: str
    need: Need
    inherited: tuple[Folder, ...]
    """The DT_RPATH folders of the files that led the loader to the asker."""
    root: File
    """The file that was imported, run or opened."""

    @property
    def is_required(self) -> bool:
        return self.need in (Need.NEEDED, Need.FILTER)


Link = tuple[Request, Found]


def is_entry_point(elf: Elf) -> bool:
    return elf.is_program or elf.has_module_init


def _needs(elf: Elf) -> Iterator[tuple[str, Need]]:
    for name in elf.needed:
        yield name, Need.NEEDED
    for name in elf.filters:
        yield name, Need.FILTER
    for name in elf.auxiliaries:
        yield name, Need.AUXILIARY


class Loader:
    def __init__(self, binaries: Binaries) -> None:
        self.binaries = binaries
        self.files = {member: File(member, elf) for member, elf in binaries.items()}
        self._loaded_by_entry_points: dict[str, Found] = {}

    def links(self) -> list[Link]:
        """Return each request with its answer.

        Each extension and program is loaded in a process of its own, and then each library that none of them reached.
        """
        self._loaded_by_entry_points = {}
        links: list[Link] = []
        reached: set[File | None] = set()
        for root in self._in_order_of_loading():
            if root in reached and not is_entry_point(root.elf):
                continue
            process = _Process(self, root)
            process.load()
            links += process.links
            reached.update(process.inherited)
            if is_entry_point(root.elf):
                self._loaded_by_entry_points.update(process.by_name)
        return links

    def links_of(self, root: File) -> list[Link]:
        process = _Process(self, root)
        process.load()
        return process.links

    def _in_order_of_loading(self) -> list[File]:
        """Return the files with those that nothing asks for first, so that the others inherit their RPATHs."""
        names: set[str] = set()
        for elf in self.binaries.values():
            names.update(elf.needed, elf.filters, elf.auxiliaries, elf.opens)
        asked_for: set[str] = set()
        for name in names:
            asked_for.update(self.binaries.called(posixpath.basename(name)))

        def rank(file: File) -> tuple[bool, bool, bool]:
            is_variant = self.binaries.is_variant(file.name)
            return not is_entry_point(file.elf), is_variant, file.name in asked_for

        return sorted(self.files.values(), key=rank)

    def own_folders(self, file: File) -> list[Folder]:
        """Return the folders of the file's DT_RUNPATH or, if it has none, of its DT_RPATH."""
        return list(self.binaries.search_folders(file.name))

    def search_order(self, request: Request) -> Iterator[tuple[Rule, Folder]]:
        own = self.own_folders(request.asker)
        has_runpath = bool(request.asker.elf.runpath)
        if not has_runpath:  # a DT_RUNPATH hides every DT_RPATH
            yield from ((Rule.RPATH, folder) for folder in own)
            yield from ((Rule.INHERITED, folder) for folder in request.inherited)
        yield from ((Rule.ENVIRONMENT, folder) for folder in self.environment_folders())
        if has_runpath:
            yield from ((Rule.RUNPATH, folder) for folder in own)

    def environment_folders(self) -> list[Path]:
        return []

    def find(self, request: Request) -> Found:
        """Bind a name that is not loaded yet."""
        return self.find_in_wheel(request) or self.find_loaded_elsewhere(request) or Found(Rule.NOT_FOUND)

    def find_in_wheel(self, request: Request) -> Found | None:
        if "/" in request.name:
            if request.asker.outside:
                return None
            path = follow(request.asker.name, request.name)
            member = self.binaries.installed_at(path or "")
            return self.found_member(Rule.PATH, member) if member else None
        for rule, folder in self.search_order(request):
            if isinstance(folder, str) and (member := self.binaries.find(request.name, [folder])):
                return self.found_member(rule, member)
        return None

    def find_loaded_elsewhere(self, request: Request) -> Found | None:
        """Find a name among the libraries that extensions loaded. Only a plugin, opened after them, sees those."""
        if is_entry_point(request.root.elf) or request.name not in self._loaded_by_entry_points:
            return None
        return dataclasses.replace(self._loaded_by_entry_points[request.name], rule=Rule.LOADED_ELSEWHERE)

    def found_member(self, rule: Rule, member: str) -> Found:
        variants = [self.files[name] for name in self.binaries.variants_of(member)]
        return Found(rule, self.files[member], tuple(variants))


class _Process:
    """Loads one file and its libraries, breadth first. A name or soname that is loaded is not searched for again."""

    def __init__(self, loader: Loader, root: File) -> None:
        self.loader = loader
        self.root = root
        self.links: list[Link] = []
        self.by_name: dict[str, Found] = {}
        self.inherited: dict[File, tuple[Folder, ...]] = {}
        """For each loaded file, in the order of loading."""
        self._waiting: deque[File] = deque()
        self._to_open: deque[tuple[File, str]] = deque()

    def load(self) -> None:
        self._map(Found(Rule.LOADED, self.root), (), Need.NEEDED)
        while self._waiting or self._to_open:
            if self._waiting:
                file = self._waiting.popleft()
                for name, need in _needs(file.elf):
                    self._bind(file, name, need)
                self._to_open.extend((file, name) for name in file.elf.opens)
            else:
                file, name = self._to_open.popleft()
                self._bind(file, name, Need.DLOPEN)

    def _bind(self, asker: File, name: str, need: Need) -> None:
        request = Request(asker, name, need, self.inherited[asker], self.root)
        if name in self.by_name:
            self.links.append((request, self.by_name[name]))
            return
        found = self.loader.find(request)
        self.links.append((request, found))
        if found.file:
            loaded = dataclasses.replace(found, rule=Rule.LOADED)
            if "/" not in name:
                self.by_name[name] = loaded
            self._map(loaded, self._passed_on(asker), need)

    def _passed_on(self, file: File) -> tuple[Folder, ...]:
        if file.elf.runpath:
            return self.inherited[file]
        return tuple(dict.fromkeys([*self.loader.own_folders(file), *self.inherited[file]]))

    def _map(self, found: Found, inherited: tuple[Folder, ...], need: Need) -> None:
        for file in (found.file, *found.variants):
            if not file or file in self.inherited:
                continue
            self.inherited[file] = inherited
            if file.elf.soname:
                self.by_name.setdefault(file.elf.soname, found)
            if need in (Need.FILTER, Need.AUXILIARY):  # it takes its filter's place in the order
                self._waiting.appendleft(file)
            else:
                self._waiting.append(file)


def without_optional_cpu_marks(binaries: Binaries) -> dict[str, Elf]:
    """Return the ELF files, without the mark of a newer CPU on files that an older CPU never has to load.

    Those are the copies under glibc-hwcaps, and the libraries that no extension or program needs.
    """
    elves = dict(binaries)
    if not any(elf.beyond_baseline_cpu for elf in elves.values()):
        return elves
    waiting = [member for member, elf in elves.items() if is_entry_point(elf)]
    if not any(elf.has_module_init for elf in elves.values()):  # ctypes may open any of them
        waiting = list(elves)
    binding: set[str] = set()
    while waiting:
        member = waiting.pop()
        if member in binding or binaries.is_variant(member):
            continue
        binding.add(member)
        for name in (*elves[member].needed, *elves[member].filters):
            waiting += binaries.called(posixpath.basename(name))
    for member in elves.keys() - binding:
        elves[member] = dataclasses.replace(elves[member], beyond_baseline_cpu=False)
    return elves
