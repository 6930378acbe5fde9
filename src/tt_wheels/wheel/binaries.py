"""A wheel's ELF files, and how they find one another once installed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.elf import Elf, is_extension, is_for_cpu, is_host_elf, is_loadable, read_elf
from tt_wheels.wheel.policy import host_arch

ORIGIN = re.compile(r"^\$(ORIGIN\b|\{ORIGIN\})")
_DATA = re.compile(r"[^/]+\.data/([^/]+)/(.*)")


def is_vendored(name: str) -> bool:
    return name.partition("/")[0].endswith(".libs")


def installed_path(member: str) -> str:
    """The path relative to site-packages.

    Where the distance to that is not known, it lies under a root such as /scripts.
    """
    found = _DATA.fullmatch(member)
    if not found:
        return member
    scheme, path = found.groups()
    if scheme in ("platlib", "purelib"):
        return path
    return f"/{scheme}/{path}"


def installed_folder(member: str) -> str:
    return posixpath.dirname(installed_path(member)) or "."


def follow(member: str, entry: str) -> str | None:
    """The installed folder that a member's RPATH entry names, if it is relative to the member."""
    if not ORIGIN.match(entry):
        return None
    return posixpath.normpath(installed_folder(member) + ORIGIN.sub("", entry))


def origin_entry(member: str, folder: str) -> str:
    relative = posixpath.relpath(f"/{folder}", f"/{installed_folder(member)}")
    if relative == ".":
        return "$ORIGIN"
    return f"$ORIGIN/{relative}"


def foreign_extensions(wheel: Wheel) -> list[str]:
    """Python modules for another CPU. Any other ELF file for one is data, such as firmware."""
    found = []
    for name, member in wheel.members.items():
        is_foreign = is_loadable(member.head) and not is_host_elf(member.head)
        if is_foreign and name.endswith(".so") and is_extension(wheel.on_disk(name), name):
            found.append(name)
    return found


class Binaries(dict[str, Elf]):
    """A wheel's ELF files for one CPU, the host's unless another is named, by member name."""

    def __init__(self, wheel: Wheel, cpu: str | None = None) -> None:
        super().__init__()
        self.wheel = wheel
        self._installed: dict[str, str] = {}
        self._called: dict[str, list[str]] = defaultdict(list)
        self._folders: set[str] = set()
        for name in sorted(wheel.members):
            head = wheel.members[name].head
            if is_loadable(head) and is_for_cpu(head, cpu or host_arch()):
                self._add(name)

    def _add(self, name: str) -> None:
        elf = read_elf(self.wheel.on_disk(name), f"{self.wheel.filename}: {name}")
        self[name] = elf
        self._installed[installed_path(name)] = name
        self._folders.add(installed_folder(name))
        file_name = posixpath.basename(name)
        self._called[file_name].append(name)
        if elf.soname and elf.soname != file_name:
            self._called[elf.soname].append(name)

    def called(self, library: str) -> list[str]:
        """The members that have this file name or, failing that, this soname."""
        found = self._called.get(library, [])
        by_file_name = [name for name in found if posixpath.basename(name) == library]
        return by_file_name or found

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
