"""Import modules, load extensions, and tell which files the process then has mapped."""

import ctypes
import importlib
import traceback
from collections.abc import Callable
from pathlib import Path
from typing import Any


def main(step: Callable[[str], None], modules: list[str], extensions: list[str]) -> dict[str, Any]:
    errors = {}
    for module in modules:
        step(f"import {module}")
        try:
            importlib.import_module(module)
        except Exception as error:
            # The cause at the bottom of a chain is the one that lazy importers hide.
            inner: BaseException = error
            while inner.__cause__:
                inner = inner.__cause__
            frames = [frame for frame in traceback.extract_tb(inner.__traceback__) if "importlib" not in frame.filename]
            place = (
                f" (at {frames[-1].filename.rpartition('site-packages/')[2]}:{frames[-1].lineno})" if frames[1:] else ""
            )
            errors[module] = f"{type(inner).__name__}: {inner}{place}"
    for extension in extensions:
        step(f"load {extension}")
        try:
            ctypes.CDLL(extension)
        except OSError as error:
            errors[Path(extension).name] = str(error)
    rows = (line.split(maxsplit=5) for line in Path("/proc/self/maps").read_text().splitlines())
    return {"errors": errors, "mapped": sorted({row[5] for row in rows if len(row) == 6 and "x" in row[1]})}
