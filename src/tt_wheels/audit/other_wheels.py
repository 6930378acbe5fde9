"""Tell which folders and libraries other wheels install beside the wheel under audit."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from packaging.utils import canonicalize_name

from tt_wheels.wheel.binaries import Binaries, installed_folder
from tt_wheels.wheel.metadata import required_projects
from tt_wheels.wheel.needed import NeededWheels, recorded_links


class OtherWheels:
    """The needed wheels can be read. Of the other wheels that are required, only the names are known."""

    def __init__(self, binaries: Binaries, requires_dist: Iterable[str], needed_wheels: Sequence[Path]) -> None:
        wheel = binaries.wheel
        self._needed = NeededWheels(wheel, needed_wheels, binaries.cpu)
        self._recorded = recorded_links(wheel)
        known = [wheel.name, *(path.name.partition("-")[0] for path in needed_wheels)]
        self._unread = required_projects(requires_dist) - set(map(canonicalize_name, known))

    def ship(self, library: str, folders: Sequence[str]) -> bool:
        """Tell whether a needed wheel has the library in one of the folders."""
        return any(binaries.find(library, folders) for binaries in self._needed.projects.values())

    def have_libraries_in(self, folder: str) -> bool:
        """Tell whether a needed wheel has any library in the folder."""
        return any(folder in map(installed_folder, binaries) for binaries in self._needed.projects.values())

    def were_linked(self, folders: Sequence[str]) -> bool:
        """Tell whether repair pointed the wheel's files into one of the folders."""
        return any(folder in self._recorded for folder in folders)

    def may_own(self, folder: str) -> bool:
        """Tell whether the folder seems to belong to a required wheel that cannot be read.

        Without a record from repair, the name decides: `nvidia/cublas/lib` may belong to nvidia-cublas-cu12.
        """
        if folder in self._recorded:
            return self._recorded[folder] in self._unread
        package = canonicalize_name(folder.partition("/")[0].removesuffix(".libs"))
        return any(f"-{package}-" in f"-{project}-" for project in self._unread)
