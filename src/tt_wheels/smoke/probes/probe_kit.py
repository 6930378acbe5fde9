"""Runs one probe in the venv under test, on the standard library alone, and has what probes share.

The answer goes back through a file, since native libraries log to stdout.
"""

import faulthandler
import importlib
import json
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

_STANDARD_LIBRARY = str(Path(traceback.__file__).parent)


def cause_of(error: BaseException) -> str:
    """The error at the bottom of a chain, which lazy importers hide, and the line that raised it."""
    while error.__cause__:
        error = error.__cause__
    text = f"{type(error).__name__}: {error}"
    for frame in reversed(traceback.extract_tb(error.__traceback__)):
        is_ours = "/tt_wheels/" in frame.filename and "/probes/" in frame.filename
        if not is_ours and not frame.filename.startswith(("<", _STANDARD_LIBRARY)):
            return f"{text} (at {frame.filename.rpartition('site-packages/')[2]}:{frame.lineno})"
    return text


def import_error(module: str) -> str | None:
    try:
        importlib.import_module(module)
    except Exception as error:
        return cause_of(error)
    return None


def _recorder(file: Path) -> Callable[[str], None]:
    def step(name: str) -> None:
        with file.open("a") as steps:
            steps.write(name + "\n")

    return step


def _run() -> None:
    script = sys.argv[1]
    folder = Path(sys.argv[2])
    del sys.argv[1:]
    del sys.path[0]  # this folder
    # tt_wheels is not installed in the venv, and this is all of it that a probe may import.
    sys.modules["tt_wheels.smoke.probes.probe_kit"] = sys.modules[__name__]
    faulthandler.enable(all_threads=False)

    step = _recorder(folder / "steps")
    arguments = json.loads((folder / "arguments.json").read_text())
    answer = runpy.run_path(script)["main"](step, **arguments)
    (folder / "answer.json").write_text(json.dumps(answer))
    step("exit")


if __name__ == "__main__":
    _run()
