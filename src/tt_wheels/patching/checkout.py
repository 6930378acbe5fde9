"""Patch a user's checkout. The patches are applied to a copy first, so either all files change or none."""

import difflib
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from tt_wheels.errors import Failed
from tt_wheels.patching.series import apply_all
from tt_wheels.recipe.diffs import split_lines
from tt_wheels.recipe.patches import Patch
from tt_wheels.recipe.recipes import Recipes, known_name
from tt_wheels.records import PatchResult
from tt_wheels.system.git import nearest_version
from tt_wheels.system.process import Runner
from tt_wheels.system.reporter import Reporter


def _exists(path: Path) -> bool:
    return path.is_file() or path.is_symlink()


def _copy_files(patches: Sequence[Patch], checkout: Path, copy: Path) -> None:
    for patch in patches:
        for name in patch.files:
            if _exists(checkout / name) and not _exists(copy / name):
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                # A .py patch edits a link's target, and a diff changes the link itself.
                shutil.copy(checkout / name, copy / name, follow_symlinks=patch.is_program)
        if patch.diff:
            for file in patch.diff.files:
                if file.doubtful_prefix and (checkout / file.doubtful_prefix).is_dir():
                    (copy / file.doubtful_prefix).mkdir(exist_ok=True)


def _lines(path: Path) -> list[bytes]:
    if path.is_symlink():
        return [os.fsencode(path.readlink()) + b"\n"]
    if path.is_file():
        return split_lines(path.read_bytes())
    return []


def _difference(name: str, checkout: Path, copy: Path) -> str:
    old = _lines(checkout / name)
    new = _lines(copy / name)
    if old == new:
        return f"{name}: its mode changes, or it is an empty file that is added or removed\n"
    lines = difflib.diff_bytes(difflib.unified_diff, old, new, os.fsencode(f"a/{name}"), os.fsencode(f"b/{name}"))
    return b"".join(lines).decode(errors="replace")


def _write_back(names: list[str], checkout: Path, copy: Path) -> None:
    kept = [name for name in names if _exists(copy / name)]
    for name in names:
        if name not in kept:  # first, as a folder may take its place
            (checkout / name).unlink(missing_ok=True)
    for name in kept:
        target = checkout / name
        target.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=target.parent) as beside:
            whole = Path(beside) / target.name
            shutil.copy(copy / name, whole, follow_symlinks=False)
            whole.replace(target)


def patch_files(
    patches: Sequence[Patch], checkout: Path, version: str | None, *, write: bool
) -> tuple[list[PatchResult], str]:
    """Patch the checkout, or only a copy without `write`. Return each patch's result, and the diff of the changes."""
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        _copy_files(patches, checkout, copy)
        results = apply_all(Runner(), patches, copy, version, insist=True)
        changed: set[str] = set()
        for result in results:
            changed.update(result.changes)
        names = sorted(changed)
        diff = "".join(_difference(name, checkout, copy) for name in names)
        if write:
            _write_back(names, checkout, copy)
    return results, diff


def _source_of(recipes: Recipes, checkout: Path) -> str:
    """Return the name of the git source whose patched files are in the checkout."""
    wanted = []
    found = []
    for name, source in recipes.sources.items():
        if not source.git:
            continue
        files: list[str] = []
        for each in recipes.read_patches(name):
            files += each.files
        wanted += files
        if any((checkout / file).exists() for file in files):
            found.append(name)
    next_step = "Name the top folder of the checkout, and its source with --for."
    if not found:
        raise Failed(f"{checkout} has none of the files to patch: {', '.join(wanted)}", next_step)
    if len(found) > 1:
        raise Failed(f"{checkout} could be {' or '.join(found)}", next_step)
    return found[0]


def patch_checkout(
    recipes: Recipes, checkout: Path, source: str | None, reporter: Reporter, *, write: bool
) -> tuple[list[PatchResult], str]:
    """Apply a source's patches to the checkout. Return each patch's result, and the diff of the changes."""
    name = known_name(source or _source_of(recipes, checkout), recipes.sources, "source")
    version, _ = nearest_version(checkout, recipes.sources[name].tag)
    patches = recipes.read_patches(name)
    for each in patches:
        for warning in each.warnings:
            reporter.warn(warning)
        if each.versions and not version:
            reporter.warn(
                f"{each.name} is for versions {each.versions}, and is tried regardless: no tag gives a version"
            )
    return patch_files(patches, checkout, version, write=write)
