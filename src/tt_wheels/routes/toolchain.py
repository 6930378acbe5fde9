"""The compilers that a build script's CMake toolchain file names."""

import re
from pathlib import Path

from tt_wheels.recipe.model import Compile

_OPTION = "--toolchain-path"
_COMPILER = r"set\(\s*CMAKE_(?:C|CXX)_COMPILER\s+\"?([\w+./-]+)"


def _text(file: Path) -> str:
    if not file.is_file():
        return ""
    return file.read_text(errors="replace")


def named_in_command(settings: Compile) -> str | None:
    for word, following in zip(settings.command, [*settings.command[1:], None], strict=True):
        if word == _OPTION:
            return following
        if word.startswith(f"{_OPTION}="):
            return word.partition("=")[2]
    return None


def toolchain_file(project: Path, settings: Compile) -> Path | None:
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
    if not file:
        return []
    return sorted(set(re.findall(_COMPILER, _text(file))))
