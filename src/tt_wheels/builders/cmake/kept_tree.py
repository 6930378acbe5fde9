"""Remove from a kept compile tree the files that Ninja would wrongly take for up to date."""

import json
import posixpath
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from pydantic import TypeAdapter

from tt_wheels.source import copying
from tt_wheels.system.cache.keys import differences
from tt_wheels.system.files import digest_of, sha256_of, write_whole
from tt_wheels.system.globs import matches_any

STEER_THE_BUILD = ("*CMakeLists.txt", "*.cmake", "*CMakePresets.json", "*.sh")
# Ninja checks an object against its command line and every header that it read.
_OBJECTS = ("*.o", "*.gch", "*.pch", "*.ninja_log", "*.ninja_deps")


def _remove_output(tree: Path, folder: str, kept: set[str], spared: Sequence[str]) -> None:
    """Remove all under `folder` but the names in `kept` and the files that match `spared`."""
    for path in list((tree / folder).iterdir()):
        name = folder + path.name
        is_folder = path.is_dir() and not path.is_symlink()
        if is_folder and not (path.name == ".git" and name in kept):
            _remove_output(tree, f"{name}/", kept, spared)
        if name in kept or matches_any(name, spared):
            continue
        if not is_folder:
            path.unlink()
        elif not any(path.iterdir()):
            path.rmdir()


def _of_the_source(tree: Path) -> set[str]:
    names = copying.copied_names(tree)
    return {*names, *(posixpath.join(folder, ".git") for folder in copying.folders_above(names))}


def _configuration(tree: Path, sources: Sequence[str], script: Path) -> str:
    """Digest the names of the sources, and the build scripts.

    CMake keeps the options and file lists that it saw first, and Ninja keeps the outputs of removed targets.
    """
    hashes = {}
    for name in sources:
        path = tree / name
        if (matches_any(name, STEER_THE_BUILD) or path == script) and path.is_file():
            hashes[name] = sha256_of(path)
    return digest_of([sources, hashes])


@dataclass(frozen=True)
class _CompiledWith:
    """The settings with which a tree's objects were compiled."""

    conditions: dict[str, str]
    configuration: str


def _settings_file(tree: Path) -> Path:
    return tree.with_suffix(".conditions")


def _read_settings(tree: Path) -> _CompiledWith | None:
    try:
        return TypeAdapter(_CompiledWith).validate_json(_settings_file(tree).read_bytes())
    except (OSError, ValueError):
        return None


def changed_conditions(tree: Path, conditions: dict[str, str]) -> list[str]:
    """Return why the tree's objects would be deleted. Empty if they are kept, or if there are none."""
    before = _read_settings(tree)
    if before and before.conditions == conditions:
        return []
    if not any(tree.rglob("*.o")):
        return []
    if not before:
        return ["the note of how they were compiled, which is damaged or from an earlier tt-wheels"]
    return differences(before.conditions, conditions)


def remove_stale_output(tree: Path, script: Path, conditions: dict[str, str], version: str | None) -> None:
    """Remove stale output. `conditions` has all that can change an object, beside the source's files."""
    sources = copying.source_files(tree)
    now = _CompiledWith(conditions, digest_of([_configuration(tree, sources, script), version]))
    before = _read_settings(tree)
    if before == now:
        return
    _settings_file(tree).unlink(missing_ok=True)
    if before and before.conditions == conditions:
        _remove_output(tree, "", _of_the_source(tree), spared=_OBJECTS)
    else:
        _remove_output(tree, "", _of_the_source(tree), spared=())
    write_whole(_settings_file(tree), json.dumps(asdict(now)))
