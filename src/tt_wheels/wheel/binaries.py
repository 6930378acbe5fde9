"""A wheel's ELF files, and how they find one another once installed."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence

from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.elf import Elf, is_extension, is_host_elf, is_loadable, read_elf

ORIGIN = re.compile(r"^\$(ORIGIN\b|\{ORIGIN\})")
_DATA = re.compile(r"[^/]+\.data/([^/]+)/(.*)")


def is_vendored(name: str) -> bool:
    return name.partition("/")[0].endswith(".libs")


def installed_path(member: str) -> str:
    """Relative to site-packages; or, where the distance to it is not known, under a root such as /scripts."""
    found = _DATA.fullmatch(member)
    if not found:
        return member
    return found[2] if found[1] in ("platlib", "purelib") else f"/{found[1]}/{found[2]}"


def installed_folder(member: str) -> str:
    return posixpath.dirname(installed_path(member)) or "."


def follow(member: str, entry: str) -> str | None:
    """The installed folder that one of a member's RPATH entries names, if it is relative to the member."""
    if not ORIGIN.match(entry):
        return None
    return posixpath.normpath(installed_folder(member) + ORIGIN.sub("", entry))


def origin_entry(member: str, folder: str) -> str:
    relative = posixpath.relpath(f"/{folder}", f"/{installed_folder(member)}")
    return "$ORIGIN" if relative == "." else f"$ORIGIN/{relative}"


def foreign_extensions(wheel: Wheel) -> list[str]:
    """Python modules for another CPU. Any other ELF file for another CPU is data, such as firmware."""
    return [
        name
        for name, member in wheel.members.items()
        if name.endswith(".so") and is_loadable(member.head) and not is_host_elf(member.head)
        if is_extension(wheel.on_disk(name), name)
    ]


class Binaries(dict[str, Elf]):
    """The host's ELF files in a wheel, by member name."""

    def __init__(self, wheel: Wheel) -> None:
        names = sorted(name for name, member in wheel.members.items() if is_host_elf(member.head))
        super().__init__({name: read_elf(wheel.on_disk(name), f"{wheel.filename}: {name}") for name in names})
        self.wheel = wheel
        self._installed = {installed_path(name): name for name in names}
        self._called: dict[str, list[str]] = defaultdict(list)
        for name, elf in self.items():
            for alias in {posixpath.basename(name), elf.soname or ""} - {""}:
                self._called[alias].append(name)
        self._folders = {installed_folder(name) for name in names}

    def called(self, library: str) -> list[str]:
        """The members that have this file name or, failing that, this soname."""
        found = self._called.get(library, [])
        return [name for name in found if posixpath.basename(name) == library] or found

    def leads_somewhere(self, member: str, entry: str) -> bool:
        return follow(member, entry) in self._folders

    def search_folders(self, member: str) -> list[str]:
        return [folder for entry in self[member].search_path if (folder := follow(member, entry))]

    def find(self, library: str, folders: Sequence[str]) -> str | None:
        paths = (posixpath.normpath(f"{folder}/{library}") for folder in folders)
        return next((self._installed[path] for path in paths if path in self._installed), None)

    def duplicates(self) -> list[list[str]]:
        groups = defaultdict(list)
        for name in self:
            groups[self.wheel.members[name].sha256].append(name)
        return [names for names in groups.values() if len(names) > 1]
