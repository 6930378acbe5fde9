"""Find a release on the user's package index, and download its wheel or its sdist."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from packaging.version import Version

from tt_wheels.errors import Failed
from tt_wheels.network import pylock
from tt_wheels.network.download import WrongHash, download, file_name
from tt_wheels.network.settings import Settings, load_settings
from tt_wheels.network.uv import resolve, yanked_releases
from tt_wheels.system.process import Runner
from tt_wheels.system.python import Target, find_python


@dataclass(frozen=True)
class Release:
    version: str
    wheels: list[pylock.File]
    """The wheels that fit the target, the best first."""
    sdist: pylock.File | None
    warnings: list[str]

    def sha256(self, *, binary: bool) -> str | None:
        """Return the hash of the best wheel or of the sdist, if the index tells it."""
        file = self.wheels[0] if binary else self.sdist
        return pylock.hashes_of(file or {}).get("sha256")


def look_up(
    runner: Runner, target: Target, requirement: str, *options: str, settings: Settings | None = None
) -> Release | None:
    # The recipe chooses between the wheel and the sdist.
    settings = (settings or load_settings()).allowing_wheels().allowing_sdists()
    process = resolve(runner, find_python(target).executable, [requirement], "--no-deps", *options, settings=settings)
    if not process.ok:
        if "No solution found" in process.output:
            return None
        raise process.failure("Check uv's or pip's index settings.")
    packages = tomllib.loads(process.stdout).get("packages")
    if not packages:  # UV_EXCLUDE names it
        return None
    package = packages[0]
    wheels = pylock.best_first(package.get("wheels", []), target)
    return Release(package["version"], wheels, package.get("sdist"), yanked_releases(process))


def newest_version(runner: Runner, target: Target, project: str) -> str:
    release = look_up(runner, target, project)
    if not release:
        raise Failed(f"the index has no project {project}", "Check the name, and uv's or pip's index settings.")
    return release.version


def binary_releases(runner: Runner, target: Target, project: str) -> Iterator[Release]:
    """Yield the releases that have a wheel for the target, the newest first."""
    requirement = project
    while release := look_up(runner, target, requirement, "--only-binary=:all:"):
        yield release
        requirement = f"{project}<{Version(release.version).public}"


def find_release(runner: Runner, target: Target, project: str, version: str, *, binary: bool) -> Release:
    options = []
    if binary:
        options.append("--only-binary=:all:")
    for operator in ("===", "=="):  # the second also takes 1.0+local and 1.0.0 for 1.0
        release = look_up(runner, target, f"{project}{operator}{version}", *options)
        if release and not binary and not release.sdist and load_settings().mixes_indexes:
            main_index = load_settings().without_extra_indexes()  # uv takes all files of a release from one index
            release = look_up(runner, target, f"{project}{operator}{version}", settings=main_index) or release
        if release and not binary and not release.sdist:
            raise Failed(f"{project} {version} has no sdist on the index", "Name its repository with --source.")
        if release:
            return release
    below = look_up(runner, target, f"{project}<{version}", *options)
    above = look_up(runner, target, f"{project}>{version}", "--resolution=lowest", *options)
    nearest = ", ".join(found.version for found in (below, above) if found) or "none"
    wanted = f"{project} {version} for Python {target.python} on this platform"
    raise Failed(
        f"the index has no {wanted}; nearest versions: {nearest}",
        "Check the version. uv's and pip's constraints and date limits hide releases too.",
    )


def _candidates(files: list[pylock.File], sha256: str | None) -> list[pylock.File]:
    """Return the files that may have the pinned hash, or else the first file, so that its hash can be reported."""
    if not sha256:
        return files[:1]
    matching = [file for file in files if pylock.hashes_of(file).get("sha256") == sha256]
    unknown = [file for file in files if "sha256" not in pylock.hashes_of(file)]
    return matching or unknown or files[:1]


def fetch(runner: Runner, release: Release, folder: Path, *, binary: bool, sha256: str | None) -> tuple[str, str]:
    """Download the wheel or the sdist into the folder, and return its name and its sha256."""
    files = release.wheels
    if not binary:
        assert release.sdist
        files = [release.sdist]
    mismatches = []
    for file in _candidates(files, sha256):
        url = pylock.url_of(file)
        hashes = pylock.hashes_of(file)
        if sha256:
            hashes = {"sha256": sha256}
        try:
            return file_name(url), download(runner, url, folder / file_name(url), hashes)
        except WrongHash as error:
            mismatches.append(str(error))
    raise WrongHash(
        "\n".join(mismatches),
        "Check the index. If you changed the version by hand, let `tt-wheels pin NAME=VERSION` set the hash.",
    )
