"""Run a probe in the venv under test, with only the standard library. Also holds the helpers that probes share.

The answer goes back through a file, since native libraries log to stdout.
"""

import contextlib
import faulthandler
import gc
import importlib
import json
import os
import runpy
import sys
import traceback
from collections.abc import Callable
from pathlib import Path

IN_A_FORK = "in a fork: "
ENDED_WELL = "ended-well"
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


def _recorder(file: Path, prefix: str = "") -> Callable[[str], None]:
    def step(name: str) -> None:
        with file.open("a") as steps:
            steps.write(prefix + name + "\n")

    return step


def _answer(script: str, folder: Path, step: Callable[[str], None]) -> None:
    arguments = json.loads((folder / "arguments.json").read_text())
    answer = runpy.run_path(script)["main"](step, **arguments)
    (folder / "answer.json").write_text(json.dumps(answer))


def _answer_in_a_fork(step: Callable[[str], None], script: str, folder: Path, env: dict[str, str]) -> None:
    step("start")
    sys.stdout.flush()
    child = os.fork()
    if not child:
        os.chdir(folder)
        os.environ.clear()
        os.environ.update(env)
        _answer(script, folder, step)
        sys.exit()  # not os._exit: a crash at exit counts
    _, status = os.waitpid(child, 0)
    if status == 0 and (folder / "answer.json").exists():
        (folder / ENDED_WELL).touch()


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
    step = _recorder(folder / "steps")
    _answer(script, folder, step)
    gc.freeze()  # or Python looks once more as it exits

    forks = folder / "forks.json"
    if forks.exists():
        step_in_a_fork = _recorder(folder / "steps", IN_A_FORK)
        for fork in json.loads(forks.read_text()):
            _answer_in_a_fork(step_in_a_fork, fork["script"], Path(fork["folder"]), fork["env"])
    step("exit")


if __name__ == "__main__":
    _run()
