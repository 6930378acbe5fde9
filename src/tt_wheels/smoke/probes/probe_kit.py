"""Run a probe in the venv under test, with only the standard library. Also holds the helpers that probes share.

The answer goes back through a file, since native libraries log to stdout.
"""

import contextlib
import faulthandler
import gc
import importlib
import importlib.util
import json
import runpy
import sys
import traceback
from pathlib import Path
from typing import Any

OWN_BUG = "own-bug"
_STANDARD_LIBRARY = str(Path(traceback.__file__).parent)


def cause_of(error: BaseException) -> str:
    """Return the first error of a chain, which lazy importers hide, and the line that raised it."""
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


def import_without_optional(module: str, optional: str) -> Any:
    """Import a module as if a package that it only looks for were absent. A plain import of that package works."""
    find_spec = importlib.util.find_spec
    importlib.util.find_spec = lambda name, package=None: None if name == optional else find_spec(name, package)
    try:
        return importlib.import_module(module)
    finally:
        importlib.util.find_spec = find_spec


def available_memory() -> int:
    """Return the bytes of memory that this process can still take, also within a container's limit."""
    available = int(Path("/proc/meminfo").read_text().partition("MemAvailable:")[2].split()[0]) * 1024
    with contextlib.suppress(OSError, ValueError):  # there is no limit
        available = min(available, int(Path("/sys/fs/cgroup/memory.max").read_text()))
    return available


def files_in_use(pid: int) -> list[str]:
    """Return the files that a process has open or mapped."""
    files = set()
    with contextlib.suppress(OSError):
        for line in Path(f"/proc/{pid}/maps").read_text(errors="replace").splitlines():
            files.update(line.split(maxsplit=5)[5:])
        for descriptor in Path(f"/proc/{pid}/fd").iterdir():
            with contextlib.suppress(OSError):  # it was closed meanwhile
                files.add(str(descriptor.readlink()))
    return sorted(files)


def _is_our_own_bug(error: Exception, script: str) -> bool:
    """Tell a mistake in the probe from one that the wheels cause, such as a missing attribute or a refused call."""
    return isinstance(error, NameError | KeyError) and traceback.extract_tb(error.__traceback__)[-1].filename == script


def _run() -> None:
    script = sys.argv[1]
    folder = Path(sys.argv[2])
    del sys.argv[1:]
    del sys.path[0]  # this folder
    # tt_wheels is not installed in the venv, and this is the only module of it that a probe may import.
    sys.modules["tt_wheels.smoke.probes.probe_kit"] = sys.modules[__name__]
    faulthandler.enable(all_threads=False)

    # Looking for garbage among thousands of modules takes a third of a large import, and a probe is short-lived.
    gc.disable()

    def step(name: str) -> None:
        with (folder / "steps").open("a") as steps:
            steps.write(name + "\n")

    arguments = json.loads((folder / "arguments.json").read_text())
    try:
        answer = runpy.run_path(script)["main"](step, **arguments)
    except Exception as error:
        if _is_our_own_bug(error, script):
            (folder / OWN_BUG).touch()
        raise
    (folder / "answer.json").write_text(json.dumps(answer))
    gc.freeze()  # or Python looks once more as it exits
    step("exit")


if __name__ == "__main__":
    _run()
