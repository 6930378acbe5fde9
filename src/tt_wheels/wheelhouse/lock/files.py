"""Write the lock of the whole environment around a set's wheels, for uv and for pip."""

import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import tomli_w
from packaging.utils import canonicalize_name

from tt_wheels.network import pylock
from tt_wheels.system.python import Target

PYLOCK = "pylock.toml"
REQUIREMENTS = "requirements.txt"
DEPENDENCIES = "dependencies"


@dataclass(frozen=True)
class LockOptions:
    target: Target
    constraints: Sequence[str] = ()
    resolver_flags: Sequence[str] = ()
    with_dependencies: bool = False


@dataclass(frozen=True)
class LockedWheel:
    name: str
    version: str
    file: str
    sha256: str


def read_lock(folder: Path) -> pylock.Lock:
    return tomllib.loads((folder / PYLOCK).read_text(encoding="utf-8"))


def _requirements(lock: pylock.Lock, urls: Mapping[str, str], with_dependencies: bool) -> str:
    is_hashed = pylock.is_hashed(lock)
    lines = ["--find-links ."]
    if with_dependencies:
        lines.append(f"--find-links {DEPENDENCIES}")
    if not is_hashed:
        lines.append(f"# No hashes: pip cannot check a git repository or a folder. {PYLOCK} has them.")
    for package in lock["packages"]:
        name = package["name"]
        if name in urls:
            words = [f"{name} @ {urls[name]}"]
        else:
            words = [pylock.pin_of(package)]
        if is_hashed:
            words += sorted({f"--hash=sha256:{file['hashes']['sha256']}" for file in pylock.files_of(package)})
        lines.append(" \\\n    ".join(words))
    return "\n".join(lines) + "\n"


def write_lock(
    resolved: Path, wheels: Sequence[LockedWheel], urls: Mapping[str, str], with_dependencies: bool, out: Path
) -> None:
    """Write both locks. `wheels` replace the wheels, perhaps earlier builds, that `resolved` was made for."""
    lock = tomllib.loads(resolved.read_text())
    ours = {canonicalize_name(wheel.name): wheel for wheel in wheels}
    for package in lock["packages"]:
        wheel = ours.get(package["name"])
        if wheel:
            package["version"] = wheel.version
            package["archive"] = {"path": wheel.file, "hashes": {"sha256": wheel.sha256}}
    (out / PYLOCK).write_text(tomli_w.dumps(lock))
    (out / REQUIREMENTS).write_text(_requirements(lock, urls, with_dependencies))
