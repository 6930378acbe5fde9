"""Copy a source's files into a build tree, touching only those that differ, so that Ninja stays warm."""

import filecmp
import json
import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.host import git
from tt_wheels.host.files import digest_of, sha256_of, write_whole

_LITTER = ("__pycache__", ".git", ".venv", ".nox", ".tox")


def list_files(folder: Path, within: Sequence[str]) -> list[str]:
    """What git tracks or would add; outside git, all but the litter of earlier builds."""
    tracked = git.ask(folder, "ls-files", "-z", "--recurse-submodules", "--", *within)
    if tracked:
        new = git.ask(folder, "ls-files", "-z", "--others", "--exclude-standard", "--", *within) or ""
        names = set((tracked + new).split("\0"))
    else:
        names = set()
        for top, folders, files in (step for part in within or ["."] for step in os.walk(folder / part)):
            litter = (*_LITTER, "build", "dist") if Path(top) == folder else _LITTER
            folders[:] = [name for name in folders if name not in litter and not name.endswith(".egg-info")]
            names.update(os.path.relpath(Path(top, name), folder) for name in files)
    return sorted(name for name in names if (folder / name).is_symlink() or (folder / name).is_file())


def _state(path: Path) -> object:
    return str(path.readlink()) if path.is_symlink() else [sha256_of(path), _is_executable(path)]


def _is_executable(path: Path) -> bool:
    return bool(path.stat().st_mode & 0o100)


def digest(folder: Path, names: Sequence[str]) -> str:
    return digest_of({name: _state(folder / name) for name in names})


def mirror(folder: Path, names: Sequence[str], tree: Path, *, also_owned: Sequence[str]) -> None:
    """`also_owned` are files that patches may create: the next mirror removes them like any that is gone."""
    ledger = tree.with_suffix(".json")
    before = json.loads(ledger.read_bytes()) if ledger.exists() else []
    for name in {*before, *also_owned} - set(names):
        (tree / name).unlink(missing_ok=True)
    write_whole(ledger, json.dumps([*names, *also_owned]))
    filecmp.clear_cache()
    for name in names:
        source, target = folder / name, tree / name
        if target.is_dir() and not target.is_symlink():
            shutil.rmtree(target)
        target.parent.mkdir(parents=True, exist_ok=True)
        if source.is_symlink() or target.is_symlink() or not (target.exists() and filecmp.cmp(source, target, False)):
            target.unlink(missing_ok=True)
            shutil.copyfile(source, target, follow_symlinks=False)
        if not source.is_symlink():
            target.chmod(0o755 if _is_executable(source) else 0o644)
