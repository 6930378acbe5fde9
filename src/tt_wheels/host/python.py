"""Find the interpreter that the wheels are built for."""

import functools
import os
import shutil
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import MissingOnHost
from tt_wheels.host.process import Runner
from tt_wheels.host.uv import uv

MINOR = "3.12"
INSTALL = f"uv python install {MINOR}"
_ASK = "import sys; print(sys.implementation.name, '.'.join(map(str, sys.version_info[:3])), sys._base_executable)"


@dataclass(frozen=True)
class Python:
    executable: Path
    version: str


def _candidates() -> Iterator[str | Path]:
    if chosen := os.environ.get("TT_WHEELS_PYTHON"):
        yield Path(chosen).expanduser()
        return
    if sys.version.startswith(f"{MINOR}."):
        yield sys.executable
    # pyenv's shim for a version that is installed but not selected exits 127, so look behind it.
    pyenv = Path(os.environ.get("PYENV_ROOT", "~/.pyenv")).expanduser()
    yield from sorted(pyenv.glob(f"versions/{MINOR}*/bin/python{MINOR}"), reverse=True)
    yield from filter(None, (shutil.which(f"python{MINOR}", path=folder) for folder in os.get_exec_path()))
    yield uv(Runner(), "python", "find", "--system", "--no-project", MINOR, check=False).stdout.strip()


@functools.cache
def target_python() -> Python:
    for candidate in filter(shutil.which, map(str, _candidates())):
        answer = Runner().run([candidate, "-IS", "-c", _ASK], check=False, timeout=20).stdout
        if answer.startswith(f"cpython {MINOR}."):
            _, version, executable = answer.strip().split(" ", 2)
            return Python(Path(executable), version)
    chosen = os.environ.get("TT_WHEELS_PYTHON")
    raise MissingOnHost(
        f"TT_WHEELS_PYTHON={chosen} is not CPython {MINOR}" if chosen else f"found no CPython {MINOR}",
        f"Run `{INSTALL}` or `pyenv install {MINOR}`, or name one in TT_WHEELS_PYTHON.",
    )
