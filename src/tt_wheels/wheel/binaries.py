"""A wheel's ELF files, and the paths by which they find each other once installed."""

import dataclasses
import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from tt_wheels.elf.policy import host_arch
from tt_wheels.elf.reader import Elf, is_extension, is_for_cpu, is_host_elf, is_loadable, read_elf
from tt_wheels.wheel.archive import Wheel

ORIGIN = re.compile(r"^\$(ORIGIN\b|\{ORIGIN\})")
HWCAPS = "glibc-hwcaps"
_PREFIX = "/<prefix>"
"""The venv. Every installer puts .data/data there, and scripts into its `bin`."""
_SITE_PACKAGES = f"{_PREFIX}/lib/python3/site-packages"
_IN_SITE_PACKAGES = re.compile(rf"{_PREFIX}/lib(?:64)?/python3[.\dt]*/site-packages(?:/(.*))?")
_VARIANT = re.compile(rf"(?P<folder>(?:.*/)?){HWCAPS}/[^/]+/(?P<name>[^/]+)")
_DATA = re.compile(r"[^/]+\.data/([^/]+)/(.*)")


def is_vendored(name: str) -> bool:
    return name.partition("/")[0].endswith(".libs")


def _shortened(path: str) -> str:
    """Return the path relative to site-packages if it is inside, and otherwise unchanged."""
    found = _IN_SITE_PACKAGES.fullmatch(path)
    if not found:
        return path
    return found[1] or "."


def data_scheme(member: str) -> str | None:
    """Return the folder of NAME.data that the member is in, such as `scripts`."""
    found = _DATA.fullmatch(member)
    return found[1] if found else None


def installed_path(member: str) -> str:
    """Return a member's installed path, relative to site-packages. A member outside it gets an absolute path."""
    found = _DATA.fullmatch(member)
    if not found:
        return member
    scheme, path = found.groups()
    if scheme in ("platlib", "purelib"):
        return path
    if scheme == "data":
        return _shortened(f"{_PREFIX}/{path}")
    if scheme == "scripts":
        return f"{_PREFIX}/bin/{path}"
    return f"/{scheme}/{path}"


def installed_folder(member: str) -> str:
    return posixpath.dirname(installed_path(member)) or "."


def in_site_packages(member: str) -> bool:
    return not installed_path(member).startswith("/")


def follow(member: str, entry: str) -> str | None:
    """Return the installed folder that a member's $ORIGIN entry leads to in a venv, or None for another entry."""
    if not ORIGIN.match(entry):
        return None
    origin = posixpath.join(_SITE_PACKAGES, installed_folder(member))
    return _shortened(posixpath.normpath(posixpath.normpath(origin) + ORIGIN.sub("", entry)))


def origin_entry(member: str, folder: str) -> str:
    relative = posixpath.relpath(f"/{folder}", f"/{installed_folder(member)}")
    if relative == ".":
        return "$ORIGIN"
    return f"$ORIGIN/{relative}"


def foreign_extensions(wheel: Wheel) -> list[str]:
    """Return the extension modules for another CPU. Other ELF files for such a CPU are data, such as firmware."""
    found = []
    for name, member in wheel.members.items():
        is_foreign = is_loadable(member.head) and not is_host_elf(member.head)
        if is_foreign and name.endswith(".so") and is_extension(wheel.on_disk(name), name):
            found.append(name)
    return found


def _read_all(wheel: Wheel, cpu: str) -> dict[str, Elf]:
    by_hash: dict[str, Elf] = {}
    elves = {}
    for name in sorted(wheel.members):
        member = wheel.members[name]
        if not is_loadable(member.head) or not is_for_cpu(member.head, cpu):
            continue
        if member.sha256 not in by_hash:
            by_hash[member.sha256] = read_elf(wheel.on_disk(name), f"{wheel.filename}: {name}")
        elves[name] = by_hash[member.sha256]
    return elves


class Binaries(dict[str, Elf]):
    """A wheel's ELF files for one CPU, by member name. The default CPU is the host's.

    With `planned`, these are the files that the wheel will have after repair, and nothing is read.
    """

    def __init__(self, wheel: Wheel, cpu: str | None = None, *, planned: dict[str, Elf] | None = None) -> None:
        self.cpu = cpu or host_arch()
        super().__init__(_read_all(wheel, self.cpu) if planned is None else planned)
        self.wheel = wheel
        self._installed = {installed_path(name): name for name in self}
        self._folders = set(map(installed_folder, self))
        self._by_file_name: dict[str, list[str]] = defaultdict(list)
        self._by_soname: dict[str | None, list[str]] = defaultdict(list)
        self._variants: dict[str, list[str]] = defaultdict(list)
        for name, elf in self.items():
            if baseline := self._baseline_of(name):
                self._variants[baseline].append(name)
            else:
                self._by_file_name[posixpath.basename(name)].append(name)
                self._by_soname[elf.soname].append(name)

    def _baseline_of(self, member: str) -> str | None:
        found = _VARIANT.fullmatch(installed_path(member))
        if not found:
            return None
        return self.installed_at(found["folder"] + found["name"])

    def is_variant(self, member: str) -> bool:
        """Tell whether the member is a glibc-hwcaps copy of a library that the wheel also has for every CPU."""
        return self._baseline_of(member) is not None

    def variants_of(self, member: str) -> list[str]:
        return self._variants.get(member, [])

    def installed_at(self, path: str) -> str | None:
        return self._installed.get(path)

    def called(self, library: str) -> list[str]:
        """Return the members with this file name or, if there are none, with this soname."""
        return self._by_file_name.get(library) or self._by_soname.get(library, [])

    def ignore_cpu_marks(self) -> None:
        """Clear the marks that ask for a newer CPU, for a user who knows that every host has that CPU."""
        for name, elf in self.items():
            self[name] = dataclasses.replace(elf, beyond_baseline_cpu=False)

    def leads_somewhere(self, member: str, entry: str) -> bool:
        return follow(member, entry) in self._folders

    def search_folders(self, member: str) -> list[str]:
        folders = []
        for entry in self[member].search_path:
            if folder := follow(member, entry):
                folders.append(folder)
        return folders

    def find(self, library: str, folders: Sequence[str]) -> str | None:
        for folder in folders:
            path = posixpath.normpath(f"{folder}/{library}")
            if path in self._installed:
                return self._installed[path]
        return None

    def duplicates(self) -> list[list[str]]:
        groups = defaultdict(list)
        for name in self:
            groups[self.wheel.members[name].sha256].append(name)
        return [names for names in groups.values() if len(names) > 1]
