"""Choose the library of a needed wheel that a file is pointed to, in place of a vendored copy."""

import posixpath
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.elf.reader import Elf, read_exports
from tt_wheels.errors import Failed
from tt_wheels.system.files import sha256_of
from tt_wheels.wheel.binaries import follow
from tt_wheels.wheel.loader import File, Folder, Found, Request, Rule
from tt_wheels.wheel.needed import NeededLibrary, NeededWheels


def _is_folder_of(library: NeededLibrary, folder: Folder) -> bool:
    """Tell whether the library is installed in the folder. Only names are compared: the build's venv may be gone."""
    if isinstance(folder, Path):
        return posixpath.normpath(folder).endswith(posixpath.normpath(f"/site-packages/{library.folder}"))
    return folder == library.folder


class NeededSearch:
    def __init__(self, wheels: NeededWheels) -> None:
        self.wheels = wheels
        self.libraries: dict[File, NeededLibrary] = {}
        self._files: dict[NeededLibrary, File] = {}

    def by_search_path(self, request: Request, folders: Sequence[Folder]) -> Found | None:
        """Return the library that the asker's search path, `folders`, or a path in the needed name leads to."""
        folder, name = posixpath.split(request.name)
        if folder:
            folders = [follow(request.asker.name, folder) or Path(folder)]
        libraries = self.wheels.called(name)
        for searched in folders:
            for library in libraries:
                if _is_folder_of(library, searched):
                    return self._found(library)
        return None

    def by_name(self, asker: File | None, name: str, on_host: Found | None) -> Found | None:
        """Return the library of this name, with or without a hash. `on_host` is the copy that would be vendored."""
        linked = on_host.file.outside if on_host and on_host.file else None
        libraries = self.wheels.called(name) or self.wheels.vendored_from(name)
        if not libraries and linked:  # vendoring names a library after its real file, which may be unlike its soname
            libraries = self.wheels.vendored_from(linked.resolve().name)
        if not libraries:
            return None
        who = asker.name if asker else "--add-lib"
        library = _choose(who, name, libraries, linked)
        if asker and linked:
            self._check_symbols(asker, linked, library)
        return self._found(library)

    def _check_symbols(self, asker: File, linked: Path, library: NeededLibrary) -> None:
        """Refuse a library that has the name of the one that was linked, but not its symbols."""
        used = asker.elf.imports.keys() & read_exports(linked)
        missing = sorted(used - read_exports(self.wheels.on_disk(library)))
        if missing:
            raise Failed(
                f"{asker.name} uses {missing[0]} of {linked}, and {library.member} of {library.project} lacks it",
                f"Link it against the copy in {library.project}. If the two are unrelated, rename yours.",
            )

    def _found(self, library: NeededLibrary) -> Found:
        if library not in self._files:
            # The needed wheel supplies the library's own dependencies, so the loader is not told of them.
            file = File(library.member, Elf(soname=library.soname), project=library.project)
            self._files[library] = file
            self.libraries[file] = library
        return Found(Rule.NEEDED_WHEEL, self._files[library])


def _choose(who: str, name: str, libraries: list[NeededLibrary], linked: Path | None) -> NeededLibrary:
    if len({library.sha256 for library in libraries}) == 1:
        return libraries[0]
    if linked:
        sha256 = sha256_of(linked)
        for library in libraries:
            if library.sha256 == sha256:
                return library
    choices = ", ".join(f"{library.member} of {library.project}" for library in libraries)
    raise Failed(
        f"{who} needs {name}, and the wheels that it was built against have different ones: {choices}",
        "Link it against one of those files, with an RPATH to its folder.",
    )
