"""On a spare core, compile the modules that an import is about to need. A wrong guess costs only time.

It follows the import statements at the left margin of each file, from the last to the first, so that it works
toward the import and not beside it. No code of the wheels runs.
"""

import contextlib
import functools
import gc
import importlib.util
import os
import py_compile
import re
import sys
from pathlib import Path

# Searching for a newline is faster than trying `^` at each character.
_IMPORT = re.compile(r"\n(?:import ([\w.]+)|from (\.*)([\w.]*) import (\([^)]*|.*))")


@functools.cache
def _names_in(site_packages: str, package: str) -> set[str]:
    """Most names after `import` are no modules, and this tells so without asking the disk for each."""
    try:
        return set(os.listdir(Path(site_packages, *package.split("."))))  # noqa: PTH208
    except OSError:
        return set()


def _file_of(site_packages: str, module: str) -> tuple[Path, str] | None:
    """With the package that its relative imports start from."""
    package, _, name = module.rpartition(".")
    names = _names_in(site_packages, package)
    if name in names and "__init__.py" in _names_in(site_packages, module):
        return Path(site_packages, *module.split("."), "__init__.py"), module
    if f"{name}.py" in names:
        return Path(site_packages, *package.split("."), f"{name}.py"), package
    return None


def _imported_by(file: Path, package: str) -> list[str]:
    modules = []
    for plain, dots, name, members in _IMPORT.findall("\n" + file.read_text(errors="replace")):
        if plain:
            modules.append(plain)
            continue
        start = ""
        if dots:
            start = package.rsplit(".", len(dots) - 1)[0]
        source = ".".join(filter(None, [start, name]))
        modules.append(source)
        modules += [f"{source}.{member}" for member in re.findall(r"\w+", members)]
    return modules


def _compile_ahead(site_packages: str, uncompiled: set[str], waiting: list[str]) -> None:
    seen = set()
    while waiting:
        module = waiting.pop()
        if module in seen or module.partition(".")[0] not in uncompiled:
            continue
        seen.add(module)
        waiting.append(module.rpartition(".")[0])
        found = _file_of(site_packages, module)
        if not found:
            continue
        file, package = found
        waiting += _imported_by(file, package)
        if not Path(importlib.util.cache_from_source(str(file))).exists():
            with contextlib.suppress(py_compile.PyCompileError):
                py_compile.compile(str(file), doraise=True)


if __name__ == "__main__":
    gc.disable()
    _compile_ahead(sys.argv[1], set(sys.argv[2].split(",")), sys.argv[3:])
