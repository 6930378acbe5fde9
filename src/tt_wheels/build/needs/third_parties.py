"""Build a wheel against the releases of third parties that the set installs, and share their libraries."""

import tomllib
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tt_wheels.build.needs.graph import allows, requirements_on
from tt_wheels.builders.workspace import NeededWheel
from tt_wheels.network import index, pylock
from tt_wheels.network.settings import RequirementList, load_settings, resolver_inputs
from tt_wheels.records import WheelRecord
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.python import Target
from tt_wheels.wheel.metadata import required_projects


@dataclass(frozen=True)
class LockedRelease:
    version: str
    is_compiled: bool


def _is_compiled(file: pylock.File) -> bool:
    return not pylock.url_of(file).partition("?")[0].endswith("-any.whl")


def locked_releases(lock: str) -> dict[str, LockedRelease]:
    """Return the releases of a lock that come from an index."""
    releases = {}
    for package in tomllib.loads(lock).get("packages", []):
        if package.keys() & {"wheels", "sdist"}:
            is_compiled = any(map(_is_compiled, package.get("wheels", [])))
            releases[package["name"]] = LockedRelease(package["version"], is_compiled)
    return releases


def pins_for(
    to_build: Sequence[str], to_run: Sequence[str], locked: Mapping[str, LockedRelease], target: Target
) -> dict[str, str]:
    """Return the versions that a build must get, from the requirements that are known before it.

    A setup.py states what it needs to run only as it builds. So a compiled release that fits is taken in any case.
    """
    also_to_run = {requirement.name for requirement in requirements_on(locked, to_run, target)}
    wanted = requirements_on(locked, to_build, target)
    misfits = {each.name for each in wanted if not allows(each, locked[each.name].version)}
    pins = {}
    for name in sorted({requirement.name for requirement in wanted}):
        if name in also_to_run or (locked[name].is_compiled and name not in misfits):
            pins[name] = locked[name].version
    return pins


@dataclass(frozen=True)
class _DownloadRequest:
    name: str
    version: str
    target: Target
    indexes: str


def _compiled_wheel(cache: StepCache, target: Target, name: str, version: str) -> NeededWheel | None:
    """Return the index's wheel of this release, unless it is pure Python or the index has none."""

    def download(folder: Path) -> tuple[str, str] | None:
        with cache.reporter.step(f"{cache.name}: look for libraries in {name} {version}") as runner:
            settings = replace(load_settings(), constraints=RequirementList())  # they did not bound the build either
            release = index.look_up(runner, target, f"{name}==={version}", "--only-binary=:all:", settings=settings)
            if not release or not _is_compiled(release.wheels[0]):
                return None
            return index.fetch(runner, release, folder, binary=True, sha256=None)

    request = _DownloadRequest(name, version, target, resolver_inputs()["indexes"])
    entry = cache.get_or_make("third-party", request, tuple[str, str] | None, download)  # type: ignore[arg-type]
    if not entry.record:
        return None
    file, sha256 = entry.record
    return NeededWheel(name, version, sha256, entry.folder / file)


def compiled_wheels(cache: StepCache, target: Target, versions: Mapping[str, str]) -> list[NeededWheel]:
    wheels = [_compiled_wheel(cache, target, name, version) for name, version in sorted(versions.items())]
    return [wheel for wheel in wheels if wheel]


def installed_versions(frozen: Sequence[str], names: Collection[str]) -> dict[str, str]:
    """Return the versions of these projects in a build's list of installed packages."""
    versions = {}
    for requirement in map(Requirement, frozen):
        name = canonicalize_name(requirement.name)
        if name in names and not requirement.url:
            versions[str(name)] = str(requirement.specifier).lstrip("=")
    return versions


def shared_with_its_build(
    wheel: WheelRecord, to_run: Sequence[str], in_set: Collection[str], target: Target
) -> dict[str, str]:
    """Return the third parties that a wheel's build had and that the wheel needs to run, with their versions then."""
    had = required_projects(wheel.build_requirements)
    names = {requirement.name for requirement in requirements_on(had, to_run, target)}
    return installed_versions(wheel.build_requirements, names.union(wheel.built_against).difference(in_set))


def are_locked(versions: Mapping[str, str], locked: Mapping[str, LockedRelease]) -> bool:
    return all(locked[name].version == version for name, version in versions.items() if name in locked)
