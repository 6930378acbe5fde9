"""Work out the end of the closing report and of the page: the host's requirements, and the command to run."""

import re
import tomllib
from dataclasses import replace
from pathlib import Path

from tt_wheels import hardware
from tt_wheels.hardware import NextSteps
from tt_wheels.network import pylock
from tt_wheels.network.download import file_name
from tt_wheels.wheelhouse import evidence, failures, verdict
from tt_wheels.wheelhouse.lock.files import PYLOCK
from tt_wheels.wheelhouse.manifest import Manifest

_OLD_TAGS = {"manylinux1": 5, "manylinux2010": 12, "manylinux2014": 17}
_ON_EVERY_LINUX = re.compile(r"ld-linux|ld64|lib(c|m|dl|rt|util|pthread|gcc_s)\.so")


def _oldest_glibc(files: list[str]) -> tuple[int, str] | None:
    """Return the oldest glibc 2.X on which one of a package's wheels installs, as X and the CPU."""
    found = []
    for file in files:
        if file.endswith("-any.whl"):
            return None
        found += [(int(minor), cpu) for minor, cpu in re.findall(r"manylinux_2_(\d+)_(\w+)", file)]
        found += [(_OLD_TAGS[tag], cpu) for tag, cpu in re.findall(r"(manylinux\d+)_(\w+)", file)]
    return min(found, default=None)


def _locked_wheels(folder: Path) -> list[list[str]]:
    """Return the names of the wheels of each locked package."""
    try:
        packages = tomllib.loads((folder / PYLOCK).read_text())["packages"]
    except (OSError, ValueError, KeyError):  # `verify` reports a lock that is missing or damaged
        return []
    return [[file_name(pylock.url_of(file)) for file in pylock.files_of(package)] for package in packages]


def _system_needs(folder: Path, manifest: Manifest) -> list[str]:
    packages = [[wheel.file] for wheel in manifest.wheels] + _locked_wheels(folder)
    glibcs = list(filter(None, map(_oldest_glibc, packages)))
    libraries: set[str] = set()
    for wheel in manifest.wheels:
        libraries.update(name for name in wheel.audit.host_libraries if not _ON_EVERY_LINUX.match(name))
    needs = []
    if glibcs:
        minor, cpu = max(glibcs)
        needs.append(f"Linux on {cpu}, with glibc 2.{minor} or later")
    if libraries:
        needs.append(f"The system's libraries {', '.join(sorted(libraries))}")
    return needs


def next_steps(folder: Path, manifest: Manifest) -> NextSteps:
    wheels = [folder / wheel.file for wheel in manifest.wheels]
    runs = evidence.current(folder, manifest)
    levels = verdict.of_runs(runs)
    ending = hardware.load(manifest.hardware).next_steps(wheels, list(runs.values()))
    needs = [f"CPython {manifest.python}", *_system_needs(folder, manifest), *ending.host_needs, *manifest.host_needs]
    failed = [result.level for result in failures.failed_levels(levels)]
    if failed and ending.command:
        return NextSteps(needs, f"No serve command is given, since these wheels failed at {', '.join(failed)}.")
    return replace(ending, host_needs=needs)
