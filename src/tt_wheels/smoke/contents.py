"""List the files and modules that a wheel under test puts into site-packages."""

import functools
import re
import zipfile
from fnmatch import fnmatchcase
from pathlib import Path

from tt_wheels.smoke.request import WheelUnderTest
from tt_wheels.system.files import files_under
from tt_wheels.wheel.binaries import installed_path

_TOP_LEVEL = re.compile(r"([A-Za-z_]\w*)(/__init__\.py|\.py|(\.[\w-]+)?\.so)")
_PLAIN_LIBRARY = re.compile(r"lib\w*\.so")


@functools.cache
def installed_files(path: Path) -> list[str]:
    """Return the files of a wheel, or of a package or module that is already installed."""
    if path.is_dir():
        return [f"{path.name}/{name}" for name in files_under(path)]
    if path.suffix != ".whl":
        return [path.name]
    with zipfile.ZipFile(path) as archive:
        return [installed_path(name) for name in archive.namelist()]


def modules_matching(wheel: Path, pattern: str) -> list[str]:
    found = []
    for file in installed_files(wheel):
        module = file.removesuffix(".py").removesuffix("/__init__").replace("/", ".")
        if file.endswith(".py") and fnmatchcase(module, pattern):
            found.append(module)
    return found


def _top_level_modules(wheel: Path) -> list[str]:
    found = set()
    for file in installed_files(wheel):
        match = _TOP_LEVEL.fullmatch(file)
        if match and not _PLAIN_LIBRARY.fullmatch(file):
            found.add(match[1])
    return sorted(found)


def modules_to_import(wheel: WheelUnderTest) -> list[str]:
    """Return the wheel's modules to import. A glob that matches nothing is kept, so that importing it fails."""
    if not wheel.imports:
        return _top_level_modules(wheel.path)
    modules = []
    for pattern in wheel.imports:
        modules += modules_matching(wheel.path, pattern) or [pattern]
    return modules
