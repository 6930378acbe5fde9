"""The host libraries of a compile: which of them CMake finds, and which a source's CMake files insist on."""

import functools
import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.host.process import Runner
from tt_wheels.recipe.model import Compile, Library

_CMAKE_FILES = ("CMakeLists.txt", "*/CMakeLists.txt", "cmake/*.cmake")
_COMMENT = re.compile(r"#.*")
_STOPS_WITHOUT = re.compile(r"\s*if\s*\(\s*NOT\s+\w+\s*\)\s*message\s*\(\s*FATAL_ERROR", re.IGNORECASE)
# These differ between a checkout and its copy, and would cost a second probe.
_DO_NOT_STEER = ("GIT_", "SETUPTOOLS_SCM_")
_PROBE = """
cmake_minimum_required(VERSION 3.10)
project(probe C)
foreach(name IN LISTS LIBRARIES)
    find_library(${name}_FOUND ${name})
endforeach()
foreach(name IN LISTS PACKAGES)
    find_package(${name} QUIET)
endforeach()
foreach(name IN LISTS LIBRARIES PACKAGES)
    string(TOUPPER ${name} upper)
    if(${name}_FOUND OR ${upper}_FOUND)
        message(STATUS "probe found ${name}")
    endif()
endforeach()
"""


def wanted(settings: Compile) -> list[Library]:
    """Without those that a flag turns off, or that lie in a place of the source's own."""
    flags = [*settings.command, *settings.optional_flags]
    libraries = []
    for library in settings.libraries:
        if library.unless_flag in flags:
            continue
        if library.unless_file and any(Path("/").glob(library.unless_file.lstrip("/"))):
            continue
        libraries.append(library)
    return libraries


@functools.cache
def _probe(options: tuple[str, ...], env: tuple[tuple[str, str], ...]) -> list[str] | None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "CMakeLists.txt").write_text(_PROBE)
        command = ["cmake", "-G", "Ninja", "-S", folder, "-B", f"{folder}/build", *options]
        process = Runner().run(command, env=dict(env), check=False, timeout=60)
    if not process.ok:
        return None
    return re.findall(r"probe found (\S+)", process.stdout)


def not_found(libraries: Sequence[Library], env: dict[str, str], toolchain: Path | None) -> list[Library] | None:
    """CMake itself is asked, since only it knows where it looks. None if it cannot tell."""
    plain = [library.name for library in libraries if not library.is_package]
    packages = [library.name for library in libraries if library.is_package]
    options = [f"-DLIBRARIES={';'.join(plain)}", f"-DPACKAGES={';'.join(packages)}"]
    if toolchain:
        options.append(f"-DCMAKE_TOOLCHAIN_FILE={toolchain}")
    steering = [(name, value) for name, value in env.items() if not name.startswith(_DO_NOT_STEER)]
    found = _probe(tuple(options), tuple(steering))
    if found is None:
        return None
    return [library for library in libraries if library.name not in found]


def _insists_on(text: str, name: str) -> bool:
    for search in re.finditer(r"find_(?:library|package)\s*\(([^)]*)\)", text, re.IGNORECASE):
        words = search[1].split()
        if name not in words or "HINTS" in words or "PATHS" in words:  # those look where the probe did not
            continue
        if "REQUIRED" in words or _STOPS_WITHOUT.match(text, search.end()):
            return True
    return False


def file_that_demands(library: Library, project: Path) -> Path | None:
    """The CMake file that looks for this library, and stops without it."""
    for pattern in _CMAKE_FILES:
        for file in sorted(filter(Path.is_file, project.glob(pattern))):
            text = _COMMENT.sub("", file.read_text(errors="replace"))
            if _insists_on(text, library.name):
                return file.relative_to(project)
    return None
