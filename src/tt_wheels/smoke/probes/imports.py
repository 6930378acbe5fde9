"""Import modules, load extensions, and tell which files the process then has mapped."""

import ctypes
from collections.abc import Callable
from pathlib import Path

from tt_wheels.smoke.probes.probe_kit import import_error


def _mapped_code() -> list[str]:
    files = set()
    for line in Path("/proc/self/maps").read_text().splitlines():
        fields = line.split(maxsplit=5)
        if len(fields) == 6 and "x" in fields[1]:
            files.add(fields[5])
    return sorted(files)


def main(step: Callable[[str], None], modules: list[str], extensions: list[str]) -> dict[str, object]:
    errors = {}
    for module in modules:
        step(f"import {module}")
        cause = import_error(module)
        if cause:
            errors[module] = cause
    unloaded = {}
    for extension in extensions:
        step(f"load {extension}")
        try:
            ctypes.CDLL(extension)
        except OSError as error:
            unloaded[extension] = str(error)
    return {"errors": errors, "unloaded": unloaded, "mapped": _mapped_code()}
