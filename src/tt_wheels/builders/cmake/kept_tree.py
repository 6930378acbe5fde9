"""Remove from a kept compile tree whatever Ninja would wrongly take for up to date."""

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


def _sweep(tree: Path, folder: str, kept: set[str], spared: Sequence[str]) -> None:
    """Remove all under `folder` but the names in `kept` and the files that match `spared`."""
    for path in list((tree / folder).iterdir()):
        name = folder + path.name
        is_folder = path.is_dir() and not path.is_symlink()
        if is_folder and not (path.name == ".git" and name in kept):
            _sweep(tree, f"{name}/", kept, spared)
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
    """CMake keeps the options and the lists of files that it saw first, and Ninja keeps what is no longer a target."""
    hashes = {}
    for name in sources:
        path = tree / name
        if (matches_any(name, STEER_THE_BUILD) or path == script) and path.is_file():
            hashes[name] = sha256_of(path)
    return digest_of([sources, hashes])


@dataclass(frozen=True)
class _Note:
    """What the objects in a tree were compiled under."""

    conditions: dict[str, str]
    configuration: str


def _note_file(tree: Path) -> Path:
    return tree.with_suffix(".conditions")


def _read_note(tree: Path) -> _Note | None:
    try:
        return TypeAdapter(_Note).validate_json(_note_file(tree).read_bytes())
    except (OSError, ValueError):
        return None


def changed_conditions(tree: Path, conditions: dict[str, str]) -> list[str]:
    """Return why `make_fit` would delete the tree's objects. Empty if it keeps them, or if there are none."""
    before = _read_note(tree)
    if before and before.conditions == conditions:
        return []
    if not any(tree.rglob("*.o")):
        return []
    if not before:
        return ["the note of how they were compiled, which is damaged or from an earlier tt-wheels"]
    return differences(before.conditions, conditions)


def make_fit(tree: Path, script: Path, conditions: dict[str, str], version: str | None) -> None:
    """`conditions` is all that can change an object, beside the source's files."""
    sources = copying.source_files(tree)
    now = _Note(conditions, digest_of([_configuration(tree, sources, script), version]))
    before = _read_note(tree)
    if before == now:
        return
    _note_file(tree).unlink(missing_ok=True)
    if before and before.conditions == conditions:
        _sweep(tree, "", _of_the_source(tree), spared=_OBJECTS)
    else:
        _sweep(tree, "", _of_the_source(tree), spared=())
    write_whole(_note_file(tree), json.dumps(asdict(now)))
