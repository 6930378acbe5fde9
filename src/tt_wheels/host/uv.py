"""Virtual environments and resolving, through uv."""

import os
import re
import tempfile
from collections.abc import Iterable, Sequence
from pathlib import Path

from uv import find_uv_bin

from tt_wheels.errors import Unreachable
from tt_wheels.host.process import Command, Process, Runner
from tt_wheels.host.settings import indexes

_OFFLINE = re.compile(
    r"error sending request|dns error|tcp connect error|network was disabled|connectivity is disabled"
)
# Each of these would make uv install something else than what is locked, or somewhere else.
_DROPPED = ("VIRTUAL_ENV", "UV_PYTHON", "UV_SYSTEM_PYTHON", "UV_OVERRIDE", "PYTHONPATH", "PYTHONHOME")


def _run(runner: Runner, arguments: Command, cwd: Path | None, folders_too: bool = True) -> Process:
    env = indexes(folders_too=folders_too).env | {k: v for k, v in os.environ.items() if v and k not in _DROPPED}
    return runner.run([find_uv_bin(), "--color=never", *arguments], cwd=cwd, env=env, check=False)


def uv_from_cache(runner: Runner, *arguments: str | Path, cwd: Path | None = None) -> Process:
    return _run(runner, ["--offline", *arguments], cwd)


def uv(
    runner: Runner, *arguments: str | Path, cwd: Path | None = None, check: bool = True, folders_too: bool = True
) -> Process:
    process = _run(runner, arguments, cwd, folders_too)
    if not process.ok and _OFFLINE.search(" ".join(process.output.split())):
        if (from_cache := uv_from_cache(runner, *arguments, cwd=cwd)).ok:
            return from_cache
        error = Unreachable("a package index cannot be reached", "Check the network, and uv's or pip's settings.")
        error.excerpt = process.tail
        raise error
    if check and not process.ok:
        raise process.failure()
    return process


def make_venv(runner: Runner, python: Path, folder: Path) -> Path:
    uv(runner, "venv", "--quiet", "--clear", "--no-project", "--python", python, folder)
    return folder / "bin/python"


def resolve(
    runner: Runner,
    python: Path,
    requirements: Iterable[str],
    *options: str,
    cwd: Path | None = None,
    constraints: Sequence[str] = (),
    folders_too: bool = True,
) -> Process:
    """Resolve to a PEP 751 lock on stdout, in which a relative path stays relative to `cwd`."""
    with tempfile.TemporaryDirectory() as scratch:
        wanted = Path(scratch, "requirements.in")
        wanted.write_text("\n".join(requirements))
        bounds = Path(scratch, "constraints.in")
        bounds.write_text("\n".join(constraints))
        command: list[str | Path] = ["pip", "compile", "--no-header", "--format=pylock.toml", "--python", python]
        if constraints:
            # The flag hides the variable, so the user's own files are named again.
            for file in [str(bounds), *os.environ.get("UV_CONSTRAINT", "").split()]:
                command.append(f"--constraints={file}")
        # The lock is too long for a log.
        process = uv(Runner(), *command, *options, wanted, cwd=cwd, check=False, folders_too=folders_too)
    if process.ok:
        runner.write("uv resolved the requirements\n")
    else:
        runner.write(process.output + "\n")
    return process
