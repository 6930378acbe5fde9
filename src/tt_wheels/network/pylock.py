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


def source_tree_of(package: Package) -> File | None:
    """Return the git repository or the folder that a package is built from. Neither has a hash."""
    return package.get("vcs") or package.get("directory")


def direct_url(package: Package) -> str | None:
    """Return the URL of a package that is required as `NAME @ URL`, as pip writes it."""
    source = source_tree_of(package) or package.get("archive")
    if not source:
        return None
    if "url" not in source and not Path(source["path"]).is_absolute():
        return None  # a file of the wheelhouse
    url = url_of(source)
    if "vcs" in package:
        url = f"{source['type']}+{url}@{source['commit-id']}"
    if source.get("subdirectory"):
        url += f"#subdirectory={source['subdirectory']}"
    return url


def is_hashed(lock: Lock) -> bool:
    """Tell whether pip can check every package by hash. It checks all of them or none."""
    return not any(map(source_tree_of, lock["packages"]))


def pin_of(package: Package) -> str:
    return f"{package['name']}=={package['version']}"


def url_of(file: File) -> str:
    """Return the file's URL. A relative path starts at the working folder."""
    if "url" in file:
        return str(file["url"])
    return Path(file["path"]).resolve().as_uri()


def hashes_of(file: File) -> dict[str, str]:
    return dict(file.get("hashes", {}))


def best_first(wheels: list[File], target: Target) -> list[File]:
    """Return the wheels in the order in which an installer on this machine prefers them."""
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
