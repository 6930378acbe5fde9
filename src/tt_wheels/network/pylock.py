"""Read the packages and files of a PEP 751 lock, as uv writes it."""

from pathlib import Path
from typing import Any

from packaging import tags
from packaging.utils import BuildTag, parse_wheel_filename

from tt_wheels.network.download import file_name
from tt_wheels.system.python import Target

Lock = dict[str, Any]
Package = dict[str, Any]
File = dict[str, Any]


def files_of(*packages: Package) -> list[File]:
    files = []
    for package in packages:
        files += package.get("wheels", [])
        for kind in ("archive", "sdist"):
            if kind in package:
                files.append(package[kind])
    return files


def pin_of(package: Package) -> str:
    return f"{package['name']}=={package['version']}"


def url_of(file: File) -> str:
    """A relative path is taken from the working folder."""
    if "url" in file:
        return str(file["url"])
    return Path(file["path"]).resolve().as_uri()


def hashes_of(file: File) -> dict[str, str]:
    return dict(file.get("hashes", {}))


def best_first(wheels: list[File], target: Target) -> list[File]:
    """In the order in which an installer on this machine prefers them."""
    if len(wheels) < 2:
        return wheels
    version = [int(part) for part in target.python.split(".")]
    supported = [*tags.cpython_tags(version, [target.tag]), *tags.compatible_tags(version, target.tag)]
    scores = {tag: score for score, tag in enumerate(reversed(supported), start=1)}

    def preference(wheel: File) -> tuple[int, BuildTag]:
        _, _, build, its_tags = parse_wheel_filename(file_name(url_of(wheel)))
        return max(scores.get(tag, 0) for tag in its_tags), build

    return sorted(wheels, key=preference, reverse=True)


def best_file(package: Package, target: Target) -> File:
    candidates = best_first(package.get("wheels", []), target) or files_of(package)
    return candidates[0]
