"""Apply patches to a tree, and check later that they reached the wheel."""

import contextlib
import difflib
import os
import posixpath
import re
import shutil
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from tt_wheels.errors import BadInput, Failed, PatchMisfit
from tt_wheels.globs import matches_any
from tt_wheels.host import git
from tt_wheels.host.files import sha256_of
from tt_wheels.host.process import Runner
from tt_wheels.recipe.model import in_range
from tt_wheels.recipe.patches import Patch
from tt_wheels.records import PatchResult
from tt_wheels.wheel.archive import Wheel

COMPILED = ("*.c", "*.cc", "*.cpp", "*.cxx", "*.h", "*.hpp", "*.pyx", "*.pxd", "*.rs", "*.cmake", "*CMakeLists.txt")
_STEER_THE_BUILD = ("*setup.py", "*setup.cfg", "*pyproject.toml", "*MANIFEST.in", "*requirements*.txt", "*.sh")


def _hashes(tree: Path, names: Sequence[str]) -> dict[str, str | None]:
    return {name: sha256_of(tree / name) if (tree / name).is_file() else None for name in names}


def _run_program(patch: Patch, tree: Path) -> str:
    program: dict[str, Any] = {"__name__": patch.path.stem}
    try:
        exec(compile(patch.content, patch.path, "exec"), program)
        edit = program["edit"]
    except Exception as error:
        raise BadInput(
            f"{patch.path} cannot be loaded: {error!r}", "It must define edit(source: bytes) -> bytes."
        ) from None
    edited = {}
    misfits = []
    for name in patch.files:
        try:
            edited[name] = edit((tree / name).read_bytes())
        except FileNotFoundError:
            misfits.append(f"there is no {name}")
        except Exception as error:
            misfits.append(f"{name}: {error}")
    is_enough = patch.one_file_is_enough and edited
    if misfits and not is_enough:
        return "; ".join(misfits)
    for name, content in edited.items():
        if content != (tree / name).read_bytes():
            (tree / name).write_bytes(content)
    return ""


def _run_diff(runner: Runner, patch: Patch, tree: Path) -> str:
    if git.apply(Runner(), tree, patch.content, "--reverse", "--check").ok:
        return ""
    if (process := git.apply(runner, tree, patch.content)).ok:
        return ""
    trimmed = re.sub(rb"(?m)[ \t]+$", b"", patch.content)
    if git.apply(Runner(), tree, trimmed, "--ignore-whitespace", "--check").ok:
        return "it differs from the tree in white space or line ends alone; make it again with `git diff`"
    hint = " (paths start at the top of the source, after a/ and b/)" * ("No such file" in process.output)
    return "; ".join(line.removeprefix("error: ") for line in process.output.splitlines()) + hint


def _apply(runner: Runner, patch: Patch, tree: Path, version: str | None) -> PatchResult:
    def result(status: Any, **fields: Any) -> PatchResult:
        return PatchResult(name=patch.name, sha256=patch.sha256, status=status, **fields)

    if not in_range(version, patch.versions):
        return result("out of range", reason=f"it is for versions {patch.versions}")
    before = _hashes(tree, patch.files)
    if misfit := _run_program(patch, tree) if patch.is_program else _run_diff(runner, patch, tree):
        return result("not applied", reason=misfit)
    after = _hashes(tree, patch.files)
    changes = {name: (before[name], after[name]) for name in patch.files if before[name] != after[name]}
    return result("applied" if changes else "already applied", changes=changes)


def apply_all(
    runner: Runner, patches: Sequence[Patch], tree: Path, version: str | None, *, insist: bool = False
) -> list[PatchResult]:
    """An optional patch may miss, unless we `insist`."""
    results = [_apply(runner, patch, tree, version) for patch in patches]
    missed = [
        f"{patch.path} does not apply: {result.reason}"
        for patch, result in zip(patches, results, strict=True)
        if result.status == "not applied" and (insist or not patch.optional)
    ]
    if missed:
        raise PatchMisfit("\n".join(missed), "Rework the patch for this tree, or narrow the `Versions:` in its header.")
    return results


@contextlib.contextmanager
def keeping_times(tree: Path, patches: Sequence[Patch]) -> Iterator[None]:
    """A file that is restored and patched again to the same bytes must not look new to Ninja."""
    hashes = _hashes(tree, [name for patch in patches for name in patch.files])
    times = {name: (tree / name).stat().st_mtime_ns for name, sha256 in hashes.items() if sha256}
    yield
    for name, sha256 in _hashes(tree, list(times)).items():
        if sha256 == hashes[name]:
            os.utime(tree / name, ns=(times[name], times[name]))


def patch_checkout(
    patches: Sequence[Patch], checkout: Path, version: str | None, *, write: bool
) -> tuple[list[PatchResult], str]:
    """Patch a user's own files, all or none, and return the diff."""
    names = sorted({name for patch in patches for name in patch.files})
    with tempfile.TemporaryDirectory() as scratch:
        copy = Path(scratch)
        for name in names:
            if (checkout / name).is_file():
                (copy / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(checkout / name, copy / name)
        results = apply_all(Runner(), patches, copy, version, insist=True)
        diff: list[bytes] = []
        for name in sorted({name for result in results for name in result.changes}):
            old, new = (
                (root / name).read_bytes().splitlines(keepends=True) if (root / name).exists() else []
                for root in (checkout, copy)
            )
            diff += difflib.diff_bytes(difflib.unified_diff, old, new, f"a/{name}".encode(), f"b/{name}".encode())
            if write and (copy / name).exists():
                (checkout / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(copy / name, checkout / f"{name}.part")
                (checkout / f"{name}.part").replace(checkout / name)
            elif write:
                (checkout / name).unlink()
    return results, b"".join(diff).decode(errors="replace")


def check_reached(
    wheel: Wheel, patches: Sequence[Patch], results: Sequence[PatchResult], *, was_built: bool
) -> list[str]:
    """A patch must show in the wheel's files, unless it steers a build or is compiled.

    Returns a warning for each patch of which only a part shows.
    """
    # A backend may move a file, as out of src/, so a file is known by its last name and its content.
    shipped = {(posixpath.basename(name), member.sha256) for name, member in wheel.members.items()}
    final_hashes = {}
    for result in results:
        for name, (_, after) in result.changes.items():
            final_hashes[name] = after

    warnings = []
    for patch, result in zip(patches, results, strict=True):
        unpatched = []
        absent = []
        for name, (before, _) in result.changes.items():
            last_name = posixpath.basename(name)
            is_deleted = final_hashes[name] is None
            if is_deleted or (last_name, final_hashes[name]) in shipped:
                continue
            is_for_the_build = was_built and matches_any(name, COMPILED + _STEER_THE_BUILD)
            if (last_name, before) in shipped:
                unpatched.append(name)
            elif not is_for_the_build and not patch.only_affects_build:
                absent.append(name)
        if unpatched:
            raise _not_reached(patch, wheel, f"it has {', '.join(unpatched)} unpatched")
        if absent and len(absent) == len(result.changes):
            raise _not_reached(patch, wheel, f"it has no {', '.join(absent)}")
        if absent:
            warnings.append(f"{patch.name} also changes {', '.join(absent)}, which the wheel does not hold")
    return warnings


def _not_reached(patch: Patch, wheel: Wheel, cause: str) -> Failed:
    return Failed(
        f"{patch.path} did not reach {wheel.filename}: {cause}",
        "Ship that file. If the patch only changes how the wheel is built, add `Affects: build` to its header.",
    )
