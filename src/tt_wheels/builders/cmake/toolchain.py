"""Find the compilers that a build script will use."""

import re
import shutil
import tempfile
from pathlib import Path

from tt_wheels.recipe.model import Compile
from tt_wheels.system.process import Runner

_CXX_OPTION = "--cxx-compiler-path"
_PRINT_COMPILERS = """
include("${TOOLCHAIN}")
foreach(compiler IN ITEMS "${CMAKE_C_COMPILER}" "${CMAKE_CXX_COMPILER}")
    string(REPLACE ";" "\\t" words "${compiler}")
    message(STATUS "compiler: ${words}")
endforeach()
"""


def _text(file: Path) -> str:
    if not file.is_file():
        return ""
    return file.read_text(errors="replace")


def _value_of(option: str, settings: Compile) -> str | None:
    for word, following in zip(settings.command, [*settings.command[1:], None], strict=True):
        if word == option:
            return following
        if word.startswith(f"{option}="):
            return word.partition("=")[2]
    return None


def named_in_command(settings: Compile) -> str | None:
    return _value_of("--toolchain-path", settings)


def compilers_in_command(settings: Compile) -> list[str]:
    return list(filter(None, [_value_of("--c-compiler-path", settings), _value_of(_CXX_OPTION, settings)]))


def toolchain_file(project: Path, settings: Compile) -> Path | None:
    if _value_of(_CXX_OPTION, settings):  # the script then uses none
        return None
    name = named_in_command(settings)
    if name:
        return project / name
    if not settings.toolchain:
        return None
    default = re.search(settings.toolchain, _text(project / settings.command[0]))
    if not default:
        return None
    return project / default[1]


def compilers_in(file: Path | None) -> list[str]:
    """Return the compilers that the toolchain file sets, or nothing if CMake cannot be asked."""
    if not file or not file.is_file() or not shutil.which("cmake"):
        return []
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "ask.cmake").write_text(_PRINT_COMPILERS)
        command = ["cmake", f"-DTOOLCHAIN={file}", "-P", "ask.cmake"]
        answer = Runner().run(command, cwd=Path(folder), check=False, timeout=60).stdout
    return sorted(set(re.findall(r"(?m)^-- compiler: ([^\t\n]+)", answer)))


def compilers(project: Path, settings: Compile) -> list[str]:
    return [*compilers_in_command(settings), *compilers_in(toolchain_file(project, settings))]
