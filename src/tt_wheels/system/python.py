"""The Python version and CPU that wheels are built for, and its interpreter."""

import functools
import os
import platform
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from uv import find_uv_bin

from tt_wheels.errors import MissingOnHost
from tt_wheels.system.process import Runner

_PRINT_VERSION = (
    "import sys; print(sys.implementation.name, '.'.join(map(str, sys.version_info[:3])), sys._base_executable)"
)


@dataclass(frozen=True)
class Target:
    python: str
    """The version of CPython, such as 3.12."""
    cpu: str = platform.machine()

    @property
    def tag(self) -> str:
        return "cp" + self.python.replace(".", "")

    @property
    def install_command(self) -> str:
        return f"uv python install {self.python}"


@dataclass(frozen=True)
class Python:
    executable: Path
    version: str


def _candidates(minor: str) -> Iterator[str | Path | None]:
    chosen = os.environ.get("TT_WHEELS_PYTHON")
    if chosen:
        yield os.path.expanduser(chosen)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
        return
    if sys.version.startswith(f"{minor}."):
        yield sys.executable
    # pyenv's shim for a version that is installed but not selected exits 127, so look behind it.
    pyenv = Path(os.path.expanduser(os.environ.get("PYENV_ROOT", "~/.pyenv")))  # noqa: PTH111
    yield from sorted(pyenv.glob(f"versions/{minor}*/bin/python{minor}"), reverse=True)
    for folder in os.get_exec_path():
        yield shutil.which(f"python{minor}", path=folder)
    ask_uv = [find_uv_bin(), "--no-config", "python", "find", "--system", "--no-project", minor]
    yield Runner().run(ask_uv, check=False).stdout.strip()


def find_python(target: Target) -> Python:
    return _find_python(target, tuple(map(os.environ.get, ("TT_WHEELS_PYTHON", "PYENV_ROOT", "PATH"))))


@functools.cache
def _find_python(target: Target, variables: tuple[str | None, ...]) -> Python:
    """Find the interpreter. `variables` is only part of the cache key, so that a change starts a new search."""
    minor = target.python
    for candidate in _candidates(minor):
        if not candidate or not shutil.which(candidate):
            continue
        answer = Runner().run([candidate, "-IS", "-c", _PRINT_VERSION], check=False, timeout=20).stdout
        if answer.startswith(f"cpython {minor}."):
            _, version, executable = answer.strip().split(" ", 2)
            return Python(Path(executable), version)
    message = f"found no CPython {minor}"
    if os.environ.get("TT_WHEELS_PYTHON"):
        message = f"TT_WHEELS_PYTHON={os.environ['TT_WHEELS_PYTHON']} is not CPython {minor}"
    raise MissingOnHost(
        message, f"Run `{target.install_command}` or `pyenv install {minor}`, or name one in TT_WHEELS_PYTHON."
    )
