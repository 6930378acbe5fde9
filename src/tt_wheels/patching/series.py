"""Apply a source's patches in order, and record how each patch changed the tree."""

import contextlib
import os
import stat
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.errors import PatchMisfit
from tt_wheels.patching.apply_diff import apply_diff
from tt_wheels.patching.program import run_program
from tt_wheels.recipe.model import in_range
from tt_wheels.recipe.patches import Patch
from tt_wheels.records import PatchResult
from tt_wheels.system.files import sha256_of
from tt_wheels.system.process import Runner


@dataclass(frozen=True)
class _FileState:
    """The properties of a file that a patch can change."""

    sha256: str | None = None
    executable: bool = False
    link: Path | None = None


def _state_of(path: Path) -> _FileState:
    link = None
    if path.is_symlink():
        link = path.readlink()
    if not path.is_file():
        return _FileState(link=link)
    return _FileState(sha256_of(path), bool(path.stat().st_mode & stat.S_IXUSR), link)


def _states(tree: Path, names: Iterable[str]) -> dict[str, _FileState]:
    return {name: _state_of(tree / name) for name in names}


def _apply(runner: Runner, patch: Patch, tree: Path, version: str | None) -> PatchResult:
    if not in_range(version, patch.versions):
        reason = f"it is for versions {patch.versions}"
        return PatchResult(name=patch.name, sha256=patch.sha256, status="out of range", reason=reason)
    before = _states(tree, patch.files)
    try:
        if patch.diff:
            apply_diff(runner, patch.diff, tree)
        else:
            run_program(patch, tree)
    except PatchMisfit as misfit:
        return PatchResult(name=patch.name, sha256=patch.sha256, status="not applied", reason=str(misfit))
    changes = {}
    for name, after in _states(tree, patch.files).items():
        if after != before[name]:
            changes[name] = (before[name].sha256, after.sha256)
    if not changes:
        return PatchResult(name=patch.name, sha256=patch.sha256, status="already applied")
    return PatchResult(name=patch.name, sha256=patch.sha256, status="applied", changes=changes)


def apply_all(
    runner: Runner, patches: Sequence[Patch], tree: Path, version: str | None, *, insist: bool = False
) -> list[PatchResult]:
    """Apply the patches, and return their results. Raise if a patch does not fit and is not optional.

    With `insist`, optional patches must fit too.
    """
    results = []
    missed = []
    next_step = "Rework the patch for this tree, or narrow the `Versions:` in its header."
    for patch in patches:
        result = _apply(runner, patch, tree, version)
        results.append(result)
        if result.status == "not applied" and (insist or not patch.optional):
            missed.append(f"{patch} does not apply: {result.reason}")
            if patch.pull:
                next_step = "Pin a commit nearer to the pull request's base, or add the pull requests that it needs."
    if missed:
        raise PatchMisfit("\n".join(missed), next_step)
    return results


@contextlib.contextmanager
def keeping_times(tree: Path, patches: Sequence[Patch]) -> Iterator[None]:
    """Keep the time of each patched file that has the same bytes after the block, so that Ninja does not rebuild."""
    before: dict[str, _FileState] = {}
    for patch in patches:
        before.update(_states(tree, patch.files))
    times = {name: (tree / name).stat().st_mtime_ns for name, state in before.items() if state.sha256}
    yield
    for name, time in times.items():
        if _state_of(tree / name) == before[name]:
            os.utime(tree / name, ns=(time, time))
