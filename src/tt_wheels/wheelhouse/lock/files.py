"""Write the lock of the whole environment around a set's wheels, for uv and for pip."""

import tomllib
from collections.abc import Sequence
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


def _requirements(lock: pylock.Lock, with_dependencies: bool) -> str:
    lines = ["--find-links ."]
    if with_dependencies:
        lines.append(f"--find-links {DEPENDENCIES}")
    for package in lock["packages"]:
        hashes = {f"--hash=sha256:{file['hashes']['sha256']}" for file in pylock.files_of(package)}
        lines.append(" \\\n    ".join([pylock.pin_of(package), *sorted(hashes)]))
    return "\n".join(lines) + "\n"


def write_lock(resolved: Path, wheels: Sequence[LockedWheel], with_dependencies: bool, out: Path) -> None:
    """Put these wheels in the places of those, perhaps earlier ones, that `resolved` was made for."""
    lock = tomllib.loads(resolved.read_text())
    ours = {canonicalize_name(wheel.name): wheel for wheel in wheels}
    for package in lock["packages"]:
        wheel = ours.get(package["name"])
        if wheel:
            package["version"] = wheel.version
            package["archive"] = {"path": wheel.file, "hashes": {"sha256": wheel.sha256}}
    (out / PYLOCK).write_text(tomli_w.dumps(lock))
    (out / REQUIREMENTS).write_text(_requirements(lock, with_dependencies))
