"""Install a set into a venv, and unpack an unchanged wheel only once.

uv knows a local wheel by its path and its time, so every run would leave another unpacked copy in uv's cache.
So a large wheel is installed from a store of our own, where each hash has a uv cache of its own.
Small wheels are installed with no cache.
"""

import os
import shutil
import tomllib
from collections.abc import Mapping
from pathlib import Path

import tomli_w
from packaging.utils import canonicalize_name

from tt_wheels.errors import Failed
from tt_wheels.network.pylock import Lock, files_of
from tt_wheels.network.uv import resolve, uv, uv_from_cache
from tt_wheels.smoke.contents import claims_by_path
from tt_wheels.smoke.environment import kept
from tt_wheels.smoke.request import SetRequest
from tt_wheels.system.files import emptied, sha256_of
from tt_wheels.system.process import Process, Runner
from tt_wheels.wheel.reader import write_shell

_DO_NOT_INSTALL = "uv cannot install the wheels together"
_WORTH_KEEPING = 500_000  # bytes; a smaller wheel is unpacked sooner than uv starts once more


def _raise_if_failed(process: Process) -> None:
    if not process.ok:
        raise Failed(f"{_DO_NOT_INSTALL}\n{process.tail}")


def _resolve(runner: Runner, request: SetRequest, shells: Path) -> Lock:
    """Resolve the dependencies of a folder that has no lock. uv is shown only the wheels' metadata."""
    names = []
    for wheel in request.wheels.values():
        write_shell(wheel.path, shells / wheel.path.name)
        names.append(f"./{wheel.path.name}")
    process = resolve(runner, request.python, names, cwd=shells)
    _raise_if_failed(process)
    lock = tomllib.loads(process.stdout)
    lock["packages"] = [package for package in lock["packages"] if package["name"] not in request.wheels]
    return lock


def _take_local_wheels(lock: Lock, base: Path) -> list[Path]:
    """Remove from the lock the wheels in its own folder, and return them. Other paths are made absolute."""
    local = []
    remaining = []
    for package in lock["packages"]:
        files = files_of(package)
        name = files[0].get("path", "") if files else ""
        if name.endswith(".whl") and not name.startswith(("/", "..")):
            if not (base / name).is_file() or sha256_of(base / name) != files[0]["hashes"]["sha256"]:
                raise Failed(f"{_DO_NOT_INSTALL}\n{name} is missing, or is not the file that is locked")
            local.append(base / name)
            continue
        for file in files:
            if "path" in file:
                file["path"] = str(base / file["path"])
        remaining.append(package)
    lock["packages"] = remaining
    return local


def install_locked(runner: Runner, python: Path, lock: Lock, scratch: Path, *options: str) -> None:
    if not lock["packages"]:
        return
    file = scratch / "pylock.toml"
    file.write_text(tomli_w.dumps(lock))
    command: list[str | Path] = ["pip", "install", "--python", python, *options, "-r", file]
    # A file that is locked by hash cannot be stale, and behind a mirror that forbids caching uv would fetch it anew.
    with kept.downloading():
        if not uv_from_cache(runner, *command, cwd=scratch).ok:
            _raise_if_failed(uv(runner, *command, cwd=scratch, check=False))


def _install_large(runner: Runner, python: Path, wheel: Path) -> None:
    project = kept.folder_for("wheels") / canonicalize_name(wheel.name.partition("-")[0])
    entry = project / sha256_of(wheel)[:24]
    # Through a hard link, a wheel that writes into itself changes the unpacked copy too. That breaks the seal.
    files = kept.sealed_files(entry)
    kept.keep_newest(project)
    stored = files / wheel.name
    if not stored.exists():
        shutil.copyfile(wheel, stored)
    options = ["--no-deps", "--no-index", f"--cache-dir={files / 'uv'}"]
    _raise_if_failed(
        uv(runner, "pip", "install", "--python", python, *options, f"./{wheel.name}", cwd=files, check=False)
    )
    kept.seal(entry)


def install_uncached(runner: Runner, python: Path, wheels: list[Path], scratch: Path, *options: str) -> None:
    if not wheels:
        return
    copies = emptied(scratch / "uncached")  # uv reads some signs in a user's path as syntax
    for wheel in wheels:
        shutil.copy(wheel, copies)
    command = ["--no-deps", "--no-index", "--no-cache", *options, *(f"./{wheel.name}" for wheel in sorted(wheels))]
    _raise_if_failed(uv(runner, "pip", "install", "--python", python, *command, cwd=copies, check=False))


def separate_equal_libraries(site_packages: Path) -> None:
    """Give each library a file of its own, as pip does.

    uv hard-links equal files, and the loader takes two names of one file for a single library.
    """
    seen = set()
    for folder, _, names in os.walk(site_packages):
        for library in [Path(folder, name) for name in names if ".so" in name]:
            inode = library.lstat().st_ino
            if inode in seen:
                copy = shutil.copy2(library, library.with_name(f"{library.name}.copy"))
                Path(copy).replace(library)
            seen.add(inode)


def dependencies_and_wheels(runner: Runner, request: SetRequest) -> tuple[Lock, list[Path]]:
    """Return the lock of all that must be downloaded, and the wheels that are here."""
    if request.lock:
        lock = tomllib.loads(request.lock.read_text())
        return lock, _take_local_wheels(lock, request.lock.parent)
    shells = request.scratch / "shells"
    lock = _resolve(runner, request, shells)
    return lock, _take_local_wheels(lock, shells) + [wheel.path for wheel in request.wheels.values()]


def install_set(runner: Runner, request: SetRequest, python: Path) -> None:
    lock, local = dependencies_and_wheels(runner, request)
    # The set's wheels come first, since the dependencies may still be downloading.
    small = [wheel for wheel in local if wheel.stat().st_size < _WORTH_KEEPING]
    for wheel in local:
        if wheel not in small:
            with kept.locked():
                _install_large(runner, python, wheel)
    install_uncached(runner, python, small, request.scratch)
    install_locked(runner, python, lock, request.scratch)


def note_damaged_dependencies(request: SetRequest, site_packages: Path, sizes: Mapping[str, int]) -> None:
    """Write down each dependency whose installed files are not those of its RECORD. uv does not check its cache."""
    damaged = set()
    for path, (claim, *others) in claims_by_path(site_packages).items():
        # If there are other claims, one package has overwritten the other's file.
        if others or claim.project in request.wheels or path.startswith((".", "/")):
            continue
        if claim.size and claim.size != str(sizes.get(f"{site_packages}/{path}")):
            damaged.add(claim.project)
    request.damaged_file.write_text(" ".join(sorted(damaged)))


def damaged_dependencies(request: SetRequest) -> list[str]:
    if not request.damaged_file.exists():
        return []
    return request.damaged_file.read_text().split()
