"""Lock the whole environment around a set's wheels, for uv and for pip."""

import contextlib
import shutil
import tempfile
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from tt_wheels.errors import Unreachable
from tt_wheels.host import index
from tt_wheels.host.files import emptied, sha256_of
from tt_wheels.host.process import Runner
from tt_wheels.host.python import Target, find_python
from tt_wheels.host.redact import redact
from tt_wheels.host.settings import indexes
from tt_wheels.host.uv import resolve, uv
from tt_wheels.wheel.reader import write_shell

PYLOCK = "pylock.toml"
REQUIREMENTS = "requirements.txt"
DEPENDENCIES = "dependencies"


@dataclass(frozen=True)
class LockOptions:
    target: Target
    constraints: Sequence[str] = ()
    resolver_flags: Sequence[str] = ()
    with_dependencies: bool = False


def _files(package: dict[str, Any]) -> list[dict[str, Any]]:
    files = list(package.get("wheels", []))
    for kind in ("archive", "sdist"):
        if kind in package:
            files.append(package[kind])
    return files


def _all_files(packages: list[dict[str, Any]]) -> list[dict[str, Any]]:
    files = []
    for package in packages:
        files += _files(package)
    return files


def _pin(package: dict[str, Any]) -> str:
    return f"{package['name']}=={package['version']}"


def _resolved(runner: Runner, folder: Path, wheels: Sequence[str], options: LockOptions) -> dict[str, Any]:
    # uv unpacks each local wheel into its cache to resolve it, so it is shown only their metadata.
    with tempfile.TemporaryDirectory() as scratch:
        shells = Path(scratch).resolve()
        for name in wheels:
            write_shell(folder / name, shells / name)
        requirements = [f"./{name}" for name in wheels]
        python = find_python(options.target).executable
        flags = [f"--python-version={options.target.python}", *options.resolver_flags]
        process = resolve(runner, python, requirements, *flags, cwd=shells, constraints=options.constraints)
    if not process.ok:
        raise process.failure("The wheels do not install together; an [[edit]] in a recipe can change a bound.")
    lock = tomllib.loads(process.stdout)
    lock["requires-python"] = f"=={options.target.python}.*"
    for file in _all_files(lock["packages"]):
        if "path" in file:  # only our own files move with the wheelhouse
            path = (shells / file["path"]).resolve()
            if path.is_relative_to(shells):
                path = path.relative_to(shells)
            file["path"] = str(path)
        if local := index.Download.from_lock(file, folder).local_path:
            file["hashes"] = {"sha256": sha256_of(local)}
    return lock


def _is_elsewhere_on_disk(file: dict[str, Any]) -> bool:
    return str(file.get("url", file.get("path"))).startswith(("/", "file:"))


def _use_index_urls(runner: Runner, target: Target, packages: list[dict[str, Any]]) -> None:
    """Point each file at the index, if that has the same bytes."""
    pins = [_pin(package) for package in packages]
    process = resolve(runner, find_python(target).executable, pins, "--no-deps", folders_too=False)
    if not process.ok and len(packages) > 1:  # some are only in the folder
        _use_index_urls(runner, target, packages[::2])
        _use_index_urls(runner, target, packages[1::2])
    urls = {}
    for file in _all_files(tomllib.loads(process.stdout).get("packages", [])):
        if "url" in file and file.get("hashes"):
            urls[file["hashes"]["sha256"]] = file["url"]
    for file in _all_files(packages):
        if url := urls.get(file["hashes"].get("sha256")):
            file.pop("path", None)
            file["url"] = url


def _prefer_the_index(runner: Runner, target: Target, lock: dict[str, Any]) -> None:
    """pip's settings often add a local folder as a cache, which another host does not have."""
    local = []
    for package in lock["packages"]:
        if any(map(_is_elsewhere_on_disk, _files(package))):
            local.append(package)
    if local:
        with contextlib.suppress(Unreachable):
            _use_index_urls(runner, target, local)


def _requirements(lock: dict[str, Any], folders: Sequence[str]) -> str:
    lines = [f"--find-links {folder}" for folder in folders]
    for package in lock["packages"]:
        hashes = set()
        for file in _files(package):
            for algorithm, digest in file["hashes"].items():
                hashes.add(f"--hash={algorithm}:{digest}")
        lines.append(" \\\n    ".join([_pin(package), *sorted(hashes)]))
    return "\n".join(lines) + "\n"


def _private_indexes(lock: dict[str, Any]) -> list[str]:
    """The lock's places from the user's settings, which others may not reach or should not see."""
    settings = indexes()
    configured = {urlsplit(location.rpartition("=")[2]).hostname for location in settings.locations}
    found = set()
    for file in _all_files(lock["packages"]):
        host = urlsplit(str(file.get("url", ""))).hostname
        if _is_elsewhere_on_disk(file):
            found.add("a local folder")
        elif host and (settings.default or host in configured):
            found.add(host)
    return sorted(found)


def _replace_with_wheel(runner: Runner, target: Target, sdist: Path) -> None:
    options = ["--wheel", "--no-create-gitignore"]
    python = find_python(target).executable
    uv(runner, "build", *options, "--python", python, "--out-dir", sdist.parent, sdist)
    sdist.unlink()


def _gather(runner: Runner, target: Target, lock: dict[str, Any], staging: Path, ours: Sequence[str]) -> list[str]:
    """Download one wheel of each dependency, and build those that have only an sdist."""
    into = emptied(staging / DEPENDENCIES)
    packages = []
    for package in lock["packages"]:
        if _files(package)[0].get("path") not in ours:
            packages.append(package)
    for number, package in enumerate(packages):
        runner.progress(number, len(packages))
        file = index.Download.from_lock(_files(package)[0], staging)
        index.download(Runner(runner.log), file, into)
        if not file.filename.endswith(".whl"):
            _replace_with_wheel(runner, target, into / file.filename)
    return sorted(f"{DEPENDENCIES}/{path.name}" for path in into.glob("*.whl"))


def write_lock(runner: Runner, staging: Path, wheels: Sequence[str], out: Path, options: LockOptions) -> list[str]:
    """Lock the wheels in `staging` into `out`, and return the private indexes that are named."""
    import tomlkit  # slow to import, and a warm build has its lock

    target = options.target
    lock = _resolved(runner, staging, wheels, options)
    folders = ["."]
    if options.with_dependencies:
        folders.append(DEPENDENCIES)
        gathered = _gather(runner, target, lock, staging, wheels)
        lock = _resolved(runner, staging, [*wheels, *gathered], replace(options, resolver_flags=["--no-index"]))
        shutil.move(staging / DEPENDENCIES, out / DEPENDENCIES)
    _prefer_the_index(runner, target, lock)
    (out / PYLOCK).write_text(redact(tomlkit.dumps(lock)))
    (out / REQUIREMENTS).write_text(_requirements(lock, folders))
    return _private_indexes(lock)
