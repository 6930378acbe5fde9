"""Ask CMake which of a compile's host libraries it finds."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.recipe.model import Compile, Library
from tt_wheels.system.process import Runner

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


def _is_found_by_the_source(library: Library) -> bool:
    return bool(library.unless_file and any(Path("/").glob(library.unless_file.lstrip("/"))))


def optional_flags(settings: Compile) -> list[str]:
    """Return the optional flags, except those that would turn off a library whose right copy is installed."""
    needless = [library.unless_flag for library in settings.libraries if _is_found_by_the_source(library)]
    return [flag for flag in settings.optional_flags if flag not in needless]


def wanted(settings: Compile) -> list[Library]:
    """Return the libraries to look for, except those that a flag turns off or that the source finds by itself."""
    flags = [*settings.command, *settings.optional_flags]
    return [each for each in settings.libraries if each.unless_flag not in flags and not _is_found_by_the_source(each)]


def _probe(options: list[str], env: dict[str, str]) -> list[str] | None:
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "CMakeLists.txt").write_text(_PROBE)
        command = ["cmake", "-G", "Ninja", "-S", folder, "-B", f"{folder}/build", *options]
        process = Runner().run(command, env=env, check=False, timeout=60)
    if not process.ok:
        return None
    return re.findall(r"probe found (\S+)", process.stdout)


def not_found(libraries: Sequence[Library], env: dict[str, str], toolchain: Path | None) -> list[Library]:
    """Return the libraries that CMake does not find. Only it knows where it looks.

    If the trial itself fails, that says nothing of them, and the real run will show CMake's reason.
    """
    plain = [library.name for library in libraries if not library.is_package]
    packages = [library.name for library in libraries if library.is_package]
    options = [f"-DLIBRARIES={';'.join(plain)}", f"-DPACKAGES={';'.join(packages)}"]
    if toolchain:
        options.append(f"-DCMAKE_TOOLCHAIN_FILE={toolchain}")
    found = _probe(options, env)
    if found is None:
        return []
    return [library for library in libraries if library.name not in found]
