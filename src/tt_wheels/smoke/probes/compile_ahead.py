"""On a spare core, compile the modules that an import is about to need. A wrong guess costs only time.

It follows the import statements at the left margin of each file, from the last to the first, so that it works
toward the import and not beside it. No code of the wheels runs.
"""

import contextlib
import gc
import importlib.util
import py_compile
import re
import sys
from pathlib import Path

_IMPORT = re.compile(r"^import ([\w.]+)|^from (\.*)([\w.]*) import (\([^)]*|.*)", re.MULTILINE)


def _file_of(site_packages: Path, module: str) -> Path | None:
    base = site_packages.joinpath(*module.split("."))
    for file in (base / "__init__.py", base.with_name(f"{base.name}.py")):
        if file.is_file():
            return file
    return None


def _imported_by(file: Path, site_packages: Path) -> list[str]:
    package = file.parent.relative_to(site_packages).parts
    modules = []
    for plain, dots, name, members in _IMPORT.findall(file.read_text(errors="replace")):
        if plain:
            modules.append(plain)
            continue
        parents = package[: len(package) + 1 - len(dots)] if dots else ()
        source = ".".join(filter(None, [*parents, name]))
        modules.append(source)
        modules += [f"{source}.{member}" for member in re.findall(r"\w+", members)]
    return modules


def _compile_ahead(site_packages: Path, uncompiled: set[str], waiting: list[str]) -> None:
    seen = set()
    while waiting:
        module = waiting.pop()
        if module in seen or module.partition(".")[0] not in uncompiled:
            continue
        seen.add(module)
        waiting.append(module.rpartition(".")[0])
        file = _file_of(site_packages, module)
        if not file:
            continue
        waiting += _imported_by(file, site_packages)
        if not Path(importlib.util.cache_from_source(str(file))).exists():
            with contextlib.suppress(py_compile.PyCompileError):
                py_compile.compile(str(file), doraise=True)


if __name__ == "__main__":
    gc.disable()
    _compile_ahead(Path(sys.argv[1]), set(sys.argv[2].split(",")), sys.argv[3:])
