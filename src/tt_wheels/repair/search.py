"""Find libraries as the loader does on the machine that built the wheel, except that the wheel's own copy wins."""

from __future__ import annotations

import dataclasses
import functools
import platform
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from tt_wheels.elf import policy
from tt_wheels.elf.reader import is_host_elf_file, read_elf
from tt_wheels.errors import Failed
from tt_wheels.repair.needed_search import NeededSearch
from tt_wheels.system.files import sha256_of
from tt_wheels.system.globs import matches_any
from tt_wheels.system.process import Runner
from tt_wheels.wheel.binaries import HWCAPS, ORIGIN, Binaries, follow
from tt_wheels.wheel.loader import File, Folder, Found, Link, Loader, Need, Request, Rule
from tt_wheels.wheel.needed import NeededWheels

_TOKEN = re.compile(r"\$(?:(ORIGIN|LIB|PLATFORM)\b|\{(ORIGIN|LIB|PLATFORM)\})")


@functools.cache
def _token_value(token: str) -> str:
    """Return the text that this machine's loader puts in place of $LIB or $PLATFORM."""
    maps = Path("/proc/self/maps").read_text(errors="replace")
    loader = re.search(r"(?m)/\S*/ld[-\w.]*\.so[.\d]*$", maps)
    if loader:
        key = {"LIB": "dl_dst_lib", "PLATFORM": "dl_platform"}[token]
        said = Runner().run([loader[0], "--list-diagnostics"], check=False).stdout
        if value := re.search(rf'(?m)^{key}="(.*)"$', said):
            return value[1]
    # Before glibc 2.33 the loader cannot be asked. $LIB is then the loader's own folder.
    if loader and token == "LIB":
        return posixpath.dirname(loader[0]).removeprefix("/usr").lstrip("/")
    return platform.machine()


def _on_this_machine(file: File, entry: str) -> Path | None:
    """Return the path that an RPATH entry or a needed name stands for, or None if it leads into the wheel."""
    if not entry or (ORIGIN.match(entry) and not file.outside):
        return None

    def expand(token: re.Match[str]) -> str:
        name = token[1] or token[2]
        if name != "ORIGIN":
            return _token_value(name)
        return str(file.outside.parent) if file.outside else token[0]

    return Path(_TOKEN.sub(expand, entry)).absolute()


def _variant_paths(folder: Path, name: str) -> list[Path]:
    try:
        levels = sorted((folder / HWCAPS).iterdir())
    except OSError:  # the loader passes over a folder that is missing, or that it may not read
        return []
    return list(filter(is_host_elf_file, [level / name for level in levels]))


def state_at(path: Path) -> str:
    """Describe the library that the loader finds at this path, with its copies for newer CPUs."""
    files = [*filter(is_host_elf_file, [path]), *_variant_paths(path.parent, path.name)]
    return " ".join(f"{file.resolve()} {sha256_of(file)}" for file in files)


class HostLoader(Loader):
    def __init__(
        self,
        binaries: Binaries,
        target: policy.Policy,
        lib_dirs: Sequence[Path],
        exclude: Sequence[str],
        add_libs: Sequence[str],
        needed_wheels: Sequence[Path],
    ) -> None:
        super().__init__(binaries)
        self.target = target
        self.lib_dirs = [folder.absolute() for folder in lib_dirs]
        self.exclude = exclude
        self.add_libs = add_libs
        self.needed = NeededSearch(NeededWheels(binaries.wheel, needed_wheels))
        self.unshipped: dict[tuple[File, str], File] = {}
        """The libraries that `dlopen` would find through an RPATH of this machine, by the asker and the name."""
        self.searched: set[Path] = set()
        """Each path of this machine at which a library was looked for."""
        self._outside: dict[tuple[int, int], File] = {}
        self._folders: dict[File, list[Folder]] = {}
        self._bound_for_others: dict[str, Found] = {}

    def environment_folders(self) -> list[Path]:
        return self._configured[0]

    @functools.cached_property
    def _configured(self) -> tuple[list[Path], list[Path]]:
        return policy.loader_folders()

    def own_folders(self, file: File) -> list[Folder]:
        if file not in self._folders:
            folders: list[Folder] = []
            for entry in file.elf.search_path:
                if folder := _on_this_machine(file, entry) or follow(file.name, entry):
                    folders.append(folder)
            self._folders[file] = folders
        return self._folders[file]

    def links(self) -> list[Link]:
        links = super().links()
        missing = {request.name for request, found in links if found.rule is Rule.NOT_FOUND and request.is_required}
        # One extension may count on another to have loaded a library. Use that library if only one has the name.
        candidates: dict[str, dict[File, Found]] = {}
        for request, found in links:
            if request.name in missing and found.file:
                candidates.setdefault(request.name, {})[found.file] = found
        for name, choices in candidates.items():
            if len(choices) == 1:
                (found,) = choices.values()
                self._bound_for_others[name] = dataclasses.replace(found, rule=Rule.LOADED_ELSEWHERE)
        if self._bound_for_others:
            return super().links()
        return links

    def find(self, request: Request) -> Found:
        if found := self.find_in_wheel(request):
            return self._copy_that_the_build_loaded(request, found) or found
        name = posixpath.basename(request.name)
        if found := self.find_in_wheel(dataclasses.replace(request, name=name)):
            return dataclasses.replace(found, rule=Rule.OWN_COPY)
        if found := self.needed.by_search_path(request, [*self.own_folders(request.asker), *request.inherited]):
            return found
        is_added = request.need is Need.DLOPEN and name in self.add_libs
        if not is_added and (rule := self._left_to_the_host(request, name)):
            return Found(rule)
        outside = self._search(request.name, self.places(request))
        if request.need is Need.DLOPEN and not is_added:
            return self._opened(request, outside)
        if not outside and (found := self.find_loaded_elsewhere(request)):
            return found
        if own := self._own_copy(request, name, outside):
            return own
        if found := self.needed.by_name(request.asker, name, outside):
            return found
        return outside or self._bound_for_others.get(request.name) or Found(Rule.NOT_FOUND)

    def _copy_that_the_build_loaded(self, request: Request, found: Found) -> Found | None:
        """Choose among the wheel's copies of a library: return the copy that equals the build tree's first match."""
        copies = self.binaries.called(request.name)
        if len(copies) < 2:
            return None
        for _, folder in self.search_order(request):
            if isinstance(folder, str) and self.binaries.find(request.name, [folder]):
                return None
            if isinstance(folder, Path):
                self.searched.add(folder / request.name)
            if isinstance(folder, Path) and is_host_elf_file(folder / request.name):
                same = self._equal_to(folder / request.name, copies)
                if same and found.file and found.file.name not in same:
                    return self.found_member(Rule.OWN_COPY, same[0])
                return None
        return None

    def _equal_to(self, path: Path, members: Sequence[str]) -> list[str]:
        sha256 = sha256_of(path)
        return [member for member in members if self.binaries.wheel.members[member].sha256 == sha256]

    def find_added(self, name: str) -> Found | None:
        """Find a library of --add-lib, without knowing which file opens it."""
        outside = self._search(name, self.places_for_added(name))
        return self.needed.by_name(None, posixpath.basename(name), outside) or outside

    def _left_to_the_host(self, request: Request, name: str) -> Rule | None:
        if matches_any(name, self.exclude):
            return Rule.EXCLUDED
        if policy.is_libpython(name):
            return Rule.PYTHON
        is_on_every_host = policy.host_supplies(request.name, self.target)
        if is_on_every_host and not policy.banned_symbols(request.asker.elf, name, self.target):
            return Rule.POLICY
        return None

    def _opened(self, request: Request, outside: Found | None) -> Found:
        """Bind a name that may be passed to `dlopen`. That alone is no reason to vendor: it may be a driver."""
        if not outside or not outside.file or outside.rule is Rule.SYSTEM:
            return Found(Rule.NOT_FOUND)
        copies = self.binaries.called(request.name)
        if len(copies) > 1:
            copies = self._equal_to(Path(outside.file.name), copies)
        if copies and posixpath.basename(copies[0]) == request.name:
            return self.found_member(Rule.OWN_COPY, copies[0])
        if outside.rule in (Rule.RPATH, Rule.INHERITED, Rule.RUNPATH):
            self.unshipped[request.asker, request.name] = outside.file
        return Found(Rule.NOT_FOUND)

    def places(self, request: Request) -> Iterator[tuple[Rule, Path]]:
        """Yield the folders of this machine that the loader searches, in order."""
        if "/" in request.name:
            if path := _on_this_machine(request.asker, request.name):
                yield Rule.PATH, path.parent
            return
        yield from ((Rule.LIB_DIR, folder) for folder in self.lib_dirs)
        for rule, folder in self.search_order(request):
            if isinstance(folder, Path):
                yield rule, folder
        yield from ((Rule.SYSTEM, folder) for folder in self._configured[1])

    def places_for_added(self, name: str) -> Iterator[tuple[Rule, Path]]:
        if "/" in name:
            yield Rule.PATH, Path(name).absolute().parent
            return
        yield from ((Rule.LIB_DIR, folder) for folder in self.lib_dirs)
        yield from ((Rule.ENVIRONMENT, folder) for folder in self.environment_folders())
        for file in self.files.values():
            for folder in self.own_folders(file):
                if isinstance(folder, Path):
                    yield Rule.RPATH, folder
        yield from ((Rule.SYSTEM, folder) for folder in self._configured[1])

    def _search(self, library: str, places: Iterable[tuple[Rule, Path]]) -> Found | None:
        name = posixpath.basename(library)
        variants: dict[str, Path] = {}
        for rule, folder in places:
            self.searched.add(folder / name)
            if rule is not Rule.PATH:
                for path in _variant_paths(folder, name):
                    variants.setdefault(path.parent.name, path)
            if is_host_elf_file(folder / name):
                return Found(rule, self._read(folder / name), tuple(map(self._read, variants.values())))
        return None

    def _read(self, path: Path) -> File:
        status = path.stat()
        identity = (status.st_dev, status.st_ino)
        if identity not in self._outside:
            self._outside[identity] = File(str(path), read_elf(path, str(path)), path.absolute())
        return self._outside[identity]

    def _own_copy(self, request: Request, name: str, outside: Found | None) -> Found | None:
        """Return the wheel's copy of the library. Vendoring a second copy would split the library's global state."""
        copies = [member for member in self.binaries.called(name) if member != request.asker.name]
        if not copies:
            return None
        if len({self.binaries.wheel.members[member].sha256 for member in copies}) == 1:
            return self.found_member(Rule.OWN_COPY, copies[0])
        # They differ, so take the copy that equals the file that was linked against.
        if outside and outside.file and (same := self._equal_to(Path(outside.file.name), copies)):
            return self.found_member(Rule.OWN_COPY, same[0])
        raise Failed(
            f"{request.asker.name} needs {name}, and the wheel has different ones: {', '.join(copies)}",
            "Give it an $ORIGIN RPATH to the right one, or give them different sonames.",
        )

    def why_missing(self, who: str, library: str, places: Iterable[tuple[Rule, Path]]) -> str:
        folders = list(dict.fromkeys(folder for _, folder in places))
        for folder in folders:
            if variants := _variant_paths(folder, posixpath.basename(library)):
                return f"{who} needs {library}, of which there is only a copy for newer CPUs, {variants[0]}"
        return f"{who} needs {library}, which is not in the wheel, nor in {', '.join(map(str, folders))}"
