"""Keep a wheelhouse installed from one `tt-wheels run` to the next.

Its files are copies, so a command may edit them. A run holds a shared lock on its copy. If the wheelhouse is rebuilt
meanwhile, the next run takes another copy, and so neither waits for that run nor changes its files.
"""

import contextlib
import fcntl
import itertools
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import IO

from packaging.utils import parse_wheel_filename
from uv import find_uv_bin

from tt_wheels.network.uv import make_venv
from tt_wheels.records import Record
from tt_wheels.smoke.environment.install import dependencies_and_wheels, install_locked, install_uncached
from tt_wheels.smoke.request import SetRequest
from tt_wheels.system.cache.store import CachePart, cache_root
from tt_wheels.system.files import digest_of, emptied, sha256_of, write_whole
from tt_wheels.system.process import Runner
from tt_wheels.system.reporter import Reporter

_NOTE = "set/venv/tt-wheels.json"  # inside the venv, so that removing the venv starts afresh
_COPYING = ("--link-mode=copy", "--reinstall")


class _Installed(Record):
    files: str
    """A digest of the sizes and times in the wheelhouse, which is quicker to take than hashes."""
    releases: str
    """A digest of the Python, the dependencies and the wheels' releases. If it changes, the venv is made anew."""
    hashes: list[str]
    request: SetRequest


def _installed_in(part: CachePart) -> _Installed | None:
    with contextlib.suppress(OSError, ValueError):
        if (part.folder / "set/venv/bin/python").exists():
            return _Installed.model_validate_json((part.folder / _NOTE).read_bytes())
    return None


def _is_free(lock: IO[bytes]) -> bool:
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def _install(runner: Runner, part: CachePart, request: SetRequest, files: str) -> None:
    """Install the wheels that have changed. What the user has added to the venv stays, and so do the kernels."""
    lock, wheels = dependencies_and_wheels(runner, request)
    versions = [parse_wheel_filename(wheel.name)[:2] for wheel in wheels]
    releases = digest_of([str(request.python), str(lock), [[name, version.release] for name, version in versions]])
    hashes = {sha256_of(wheel): wheel for wheel in wheels}
    before = _installed_in(part)
    (part.folder / _NOTE).unlink(missing_ok=True)
    python = part.folder / "set/venv/bin/python"
    if before and before.releases == releases:
        wheels = [wheel for sha256, wheel in hashes.items() if sha256 not in before.hashes]
    else:
        make_venv(runner, request.python, emptied(part.folder / "set") / "venv")
        install_locked(runner, python, lock, request.scratch, *_COPYING)
        python.with_name("uv").symlink_to(find_uv_bin())
    install_uncached(runner, python, wheels, request.scratch, *_COPYING)
    installed = _Installed(files=files, releases=releases, hashes=list(hashes), request=request)
    write_whole(part.folder / _NOTE, installed.model_dump_json())


@contextlib.contextmanager
def lasting_set(
    reporter: Reporter, wheelhouse: Path, describe: Callable[[], SetRequest]
) -> Iterator[tuple[SetRequest, Path, IO[bytes]]]:
    """Give the installed set, the folder that holds its `venv`, and the open file whose lock keeps it as it is.

    The caller lets only one run at a time in here.
    """
    watched = sorted([*wheelhouse.glob("*.whl"), *wheelhouse.glob("*.toml")])
    files = digest_of([[file.name, file.stat().st_size, file.stat().st_ctime_ns] for file in watched])
    for number in itertools.count():
        part = CachePart(cache_root(), "run", f"{digest_of(str(wheelhouse))[:16]}-{number}")
        installed = _installed_in(part)
        with part.lock_file.open("ab") as lock:
            if not installed or installed.files != files:
                if not _is_free(lock):
                    continue
                part.prepare()
                with reporter.step("install the set") as runner:
                    _install(runner, part, describe(), files)
            fcntl.flock(lock, fcntl.LOCK_SH)
            installed = _installed_in(part)
            if installed:  # or else `clean` has just removed it
                part.prepare()
                yield installed.request, part.folder / "set", lock
                return
