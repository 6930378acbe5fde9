"""Import the set's modules in one process, and list the libraries that the process has loaded."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from tt_wheels.elf.reader import Elf, is_host_elf_file, read_names
from tt_wheels.smoke.contents import installed_files, modules_to_import
from tt_wheels.smoke.environment.venv import PROBES, Venv
from tt_wheels.smoke.forked import Probe, run_and_fork


@dataclass(frozen=True)
class Loaded:
    tried: list[str]
    """The modules that were imported, and the extensions that were loaded."""
    errors: dict[str, str]
    ours: dict[Path, Elf]
    """The libraries that our wheels ship."""
    projects: dict[Path, str]
    """The project that ships each of those libraries."""
    by_name: dict[str, dict[Path, Elf]]
    """The libraries that the process has mapped, by soname and by file name."""
    forked: dict[str, Any]
    """The answers of the probes that ran afterwards, in forks."""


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


def import_the_set(venv: Venv, afterwards: Mapping[str, Probe]) -> Loaded:
    modules = modules_of_the_set(venv)
    projects = _our_libraries(venv)
    ours = {path: read_names(path) for path in projects}
    abi = venv.site_packages.parent.name.removeprefix("python").replace(".", "")
    extension = re.compile(rf"\.(cpython-{abi}-.*|abi3)\.so$")
    extensions = [str(path) for path in ours if extension.search(path.name)]
    probe = Probe(PROBES / "imports.py", arguments={"modules": modules, "extensions": extensions})
    answer, forked = run_and_fork(venv, probe, afterwards)
    if answer["errors"]:  # an import that failed halfway may mislead the next
        forked = {}

    by_name: dict[str, dict[Path, Elf]] = defaultdict(dict)
    for path in filter(is_host_elf_file, map(Path, answer["mapped"])):
        elf = read_names(path)
        by_name[path.name][path] = elf
        if elf.soname:
            by_name[elf.soname][path] = elf
    return Loaded([*modules, *extensions], answer["errors"], ours, projects, by_name, forked)
