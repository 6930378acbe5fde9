"""Remove from a kept compile tree whatever Ninja would wrongly take for up to date."""

import json
import os
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.globs import matches_any
from tt_wheels.host.files import digest_of, sha256_of, write_whole
from tt_wheels.stages import fetch

STEER_THE_BUILD = ("*CMakeLists.txt", "*.cmake", "*CMakePresets.json", "*.sh")
# Ninja checks an object against its command line and every header that it read.
_OBJECTS = ("*.o", "*.gch", "*.pch", "*.ninja_log", "*.ninja_deps")


def _sweep(tree: Path, sources: set[str], spared: Sequence[str]) -> None:
    for parent, folders, files in os.walk(tree, topdown=False):
        for entry in [*files, *folders]:
            path = Path(parent, entry)
            name = path.relative_to(tree).as_posix()
            if name in sources or name.partition("/")[0] == ".git" or matches_any(name, spared):
                continue
            if path.is_symlink() or not path.is_dir():
                path.unlink()
            elif not any(path.iterdir()):
                path.rmdir()


def _configuration(tree: Path, sources: Sequence[str], script: Path) -> str:
    """CMake keeps the options and the lists of files that it saw first, and Ninja keeps what is no longer a target."""
    hashes = {}
    for name in sources:
        path = tree / name
        if (matches_any(name, STEER_THE_BUILD) or path == script) and path.is_file():
            hashes[name] = sha256_of(path)
    return digest_of([sources, hashes])


def make_fit(tree: Path, script: Path, conditions: object, version: str | None) -> None:
    """`conditions` is all that can change an object, beside the source's files."""
    sources = fetch.source_files(tree)
    now = {"conditions": digest_of(conditions), "configuration": [_configuration(tree, sources, script), version]}
    note = tree.with_suffix(".conditions")
    before = {}
    if note.exists():
        before = json.loads(note.read_bytes())
    if before == now:
        return
    note.unlink(missing_ok=True)
    if before.get("conditions") == now["conditions"]:
        _sweep(tree, set(sources), spared=_OBJECTS)
    else:
        _sweep(tree, set(sources), spared=())
    write_whole(note, json.dumps(now))
