"""The libraries of the wheels that a wheel was built against, and the record of those that it links."""

import functools
import json
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.errors import BadInput
from tt_wheels.wheel.archive import Wheel
from tt_wheels.wheel.binaries import Binaries, installed_folder
from tt_wheels.wheel.names import unhashed_name
from tt_wheels.wheel.reader import open_wheel

LINKS_FILE = "tt-wheels-links.json"


@dataclass(frozen=True)
class NeededLibrary:
    """A library in a needed wheel."""

    project: str
    member: str
    soname: str | None
    sha256: str

    @property
    def folder(self) -> str:
        return installed_folder(self.member)


class NeededWheels:
    """The wheels that `dependant` was built against. They are opened at first use, and closed with `dependant`."""

    def __init__(self, dependant: Wheel, paths: Sequence[Path], cpu: str | None = None) -> None:
        self._dependant = dependant
        self._paths = paths
        self._cpu = cpu

    @functools.cached_property
    def projects(self) -> dict[str, Binaries]:
        projects: dict[str, Binaries] = {}
        for path in self._paths:
            wheel = self._dependant.enter_context(open_wheel(path))
            projects[canonicalize_name(wheel.name)] = Binaries(wheel, self._cpu)
        return projects

    def _library(self, project: str, member: str) -> NeededLibrary:
        binaries = self.projects[project]
        return NeededLibrary(project, member, binaries[member].soname, binaries.wheel.members[member].sha256)

    def called(self, name: str) -> list[NeededLibrary]:
        """Return the libraries with this file name or soname."""
        found = []
        for project, binaries in self.projects.items():
            found += [self._library(project, member) for member in binaries.called(name)]
        return found

    def vendored_from(self, name: str) -> list[NeededLibrary]:
        """Return the libraries that had this name before they got a hash: libx-1a2b3c4d.so.1.2 for libx.so.1."""
        found = []
        for project, binaries in self.projects.items():
            for member in binaries:
                file_name = posixpath.basename(member)
                original = unhashed_name(file_name)
                if original == file_name or binaries.is_variant(member):
                    continue
                if original == name or original.startswith(f"{name}."):
                    found.append(self._library(project, member))
        return found

    def on_disk(self, library: NeededLibrary) -> Path:
        return self.projects[library.project].wheel.on_disk(library.member)

    def inherited_folders(self, library: NeededLibrary) -> list[str]:
        """Return the folders that the library's dependencies are in, where its own RPATH does not lead to them.

        In its own wheel, such a library inherits the DT_RPATH of the extension that loads it.
        """
        binaries = self.projects[library.project]
        folders = []
        members = [library.member]
        for member in members:
            for name in binaries[member].needed:
                dependency = binaries.find(name, binaries.search_folders(member))
                if not dependency and binaries.called(name):
                    dependency = binaries.called(name)[0]
                    folders.append(installed_folder(dependency))
                if dependency and dependency not in members:
                    members.append(dependency)
        return folders


def record_links(wheel: Wheel, folders: Mapping[str, Iterable[str]]) -> None:
    """Record in the wheel the project of each folder that it points into. The audit cannot tell that from a name."""
    content = {project: sorted(set(folders[project])) for project in sorted(folders)}
    wheel.put(f"{wheel.dist_info}/{LINKS_FILE}", json.dumps(content, indent=1).encode())


def recorded_links(wheel: Wheel) -> dict[str, str]:
    """Return the project of each folder that repair pointed the wheel's files to."""
    name = f"{wheel.dist_info}/{LINKS_FILE}"
    if name not in wheel.members:
        return {}
    projects = {}
    try:
        for project, folders in json.loads(wheel.read(name)).items():
            projects.update(dict.fromkeys(folders, project))
    except (ValueError, TypeError, AttributeError) as error:
        raise BadInput(f"{wheel.filename}: {name} is damaged: {error!r}", "Build the wheel again.") from None
    return projects
