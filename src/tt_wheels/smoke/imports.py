"""Import the set's modules in one process, list the libraries that it has loaded, and find those loaded twice."""

import itertools
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.elf.reader import Elf, is_host_elf_file, read_names
from tt_wheels.smoke.contents import installed_files, modules_to_import
from tt_wheels.smoke.environment.venv import PROBES, Venv
from tt_wheels.system.globs import matches_any
from tt_wheels.wheel.names import unhashed_name


@dataclass(frozen=True)
class Loaded:
    tried: list[str]
    """The modules that were imported, and the extensions that were loaded."""
    errors: dict[str, str]
    left_to_the_host: dict[str, str]
    """Each extension that needs an excluded library which this host lacks, with that library."""
    ours: dict[Path, Elf]
    """The libraries that our wheels ship."""
    projects: dict[Path, str]
    """The project that ships each of those libraries."""
    by_name: dict[str, dict[Path, Elf]]
    """The libraries that the process has mapped, by soname and by file name."""


def _our_libraries(venv: Venv) -> dict[Path, str]:
    """Return the installed libraries of the set, each with its project."""
    libraries = {}
    for project, wheel in venv.request.wheels.items():
        if venv.root_of(project) != venv.site_packages:  # an editable install may well use the host's
            continue
        for name in installed_files(wheel.path):
            if ".so" not in name:
                continue
            path = venv.site_packages / name
            if is_host_elf_file(path):
                libraries[path.resolve()] = project
    return libraries


def modules_of_the_set(venv: Venv) -> list[str]:
    wheels = venv.request.wheels
    modules = []
    for name, wheel in wheels.items():
        if set(wheel.imports_need) <= wheels.keys():
            modules += modules_to_import(wheel, venv.root_of(name))
    return modules


def import_the_set(venv: Venv) -> Loaded:
    modules = modules_of_the_set(venv)
    projects = _our_libraries(venv)
    ours = {path: read_names(path) for path in projects}
    abi = venv.site_packages.parent.name.removeprefix("python").replace(".", "")
    extension = re.compile(rf"\.(cpython-{abi}-.*|abi3)\.so$")
    extensions = [str(path) for path in ours if extension.search(path.name)]
    answer = venv.probe(PROBES / "imports.py", modules=modules, extensions=extensions)

    by_name: dict[str, dict[Path, Elf]] = defaultdict(dict)
    for path in filter(is_host_elf_file, map(Path, answer["mapped"])):
        elf = read_names(path)
        by_name[path.name][path] = elf
        if elf.soname:
            by_name[elf.soname][path] = elf
    errors = answer["errors"]
    left_to_the_host = {}
    for extension, error in answer["unloaded"].items():
        library = error.partition(": cannot open shared object file")[0]
        if matches_any(library, venv.request.wheels[projects[Path(extension)]].exclude):
            left_to_the_host[Path(extension).name] = library
            extensions.remove(extension)
        else:
            errors[Path(extension).name] = error
    return Loaded([*modules, *extensions], errors, left_to_the_host, ours, projects, by_name)


_MINOR_VERSION = re.compile(r"(\.so\.\d+)\..*")


def under_one_name(loaded: Loaded) -> list[str]:
    shipped = set()
    needed: set[str] = set()
    for path, elf in loaded.ours.items():
        shipped.add(elf.soname or path.name)
        needed.update(elf.needed)
    problems = []
    # Extensions of different packages may share a file name; they have no soname, or one that nothing needs.
    for name in sorted(shipped & needed):
        copies = list(map(str, loaded.by_name[name]))
        if len(copies) > 1:
            problems.append(f"{name} is loaded from {' and '.join(copies)}")
    return problems


def under_a_hashed_name(loaded: Loaded, requires: Mapping[str, set[str]]) -> list[str]:
    """Describe each needless vendored copy. `requires` holds the projects that each wheel of the set requires."""
    copies: dict[str, set[Path]] = defaultdict(set)
    for name, files in loaded.by_name.items():
        library = _MINOR_VERSION.sub(r"\1", unhashed_name(name))
        copies[library].update(files.keys() & loaded.ours.keys())
    problems = {}
    for library, paths in sorted(copies.items()):
        for original, copy in itertools.permutations(sorted(paths), 2):
            is_required = loaded.projects[original] in requires[loaded.projects[copy]]
            if _is_needless_copy(copy, original, is_required=is_required):
                problems[original, copy] = f"{library} is loaded from {original} and {copy}"
    # A wheel's own library tells the user more than the vendored libraries below it.
    return [problems[pair] for pair in sorted(problems, key=lambda pair: _is_hashed(pair[0]))]


def _is_hashed(library: Path) -> bool:
    return unhashed_name(library.name) != library.name


def _is_needless_copy(copy: Path, original: Path, *, is_required: bool) -> bool:
    """Tell whether `copy` should not exist. Only unrelated wheels may each vendor the same library of a host."""
    if not _is_hashed(copy) or copy.name == original.name:
        return False
    is_a_wheels_own = not _is_hashed(original) and not original.parent.name.endswith(".libs")
    original_stem = original.name.partition(".")[0]
    was_vendored_twice = _is_hashed(original) and copy.name.startswith(f"{original_stem}-")
    return is_a_wheels_own or was_vendored_twice or is_required
