"""Decide whether a tree can be laid over an official wheel. When in doubt, it is compiled."""

import posixpath
import zipfile
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from packaging.version import Version

from tt_wheels import source as sources
from tt_wheels.builders.overlay import changes, compiled_files
from tt_wheels.builders.overlay.changes import Comparison
from tt_wheels.errors import Failed, MissingOnHost
from tt_wheels.recipe import model
from tt_wheels.recipe.job import Job, Origin, release_tag
from tt_wheels.records import Record
from tt_wheels.source.omissions import printable
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.globs import matches_any

_CAN_BE_LAID_OVER = (".py", ".pyi", *compiled_files.SOURCES, *compiled_files.HEADERS)


class NeedsCompile(Exception):
    """Its text says why. With `is_provisional`, a later run may find otherwise in the same tree."""

    def __init__(self, reason: str, *, is_provisional: bool = False) -> None:
        super().__init__(reason)
        self.is_provisional = is_provisional


class Layer(Record):
    """The files to lay over a release's wheel."""

    release: model.Pin
    members: dict[str, str]
    """The place in the wheel of each file that may differ."""


def rules_of(job: Job) -> model.Overlay:
    assert job.recipe.overlay
    return job.recipe.overlay


def release_version(job: Job, tree_version: str | None) -> str:
    """Return the release to compare with: the tree's nearest, or else the recipe's."""
    if tree_version and not Version(tree_version).is_prerelease:
        return tree_version
    if job.source.version:
        return job.source.version
    raise NeedsCompile(f"its version, {tree_version or 'unknown'}, is not that of a release")


def pinned_release(job: Job, version: str) -> model.Pin:
    return next((pin for pin in job.releases or () if pin.version == version), model.Pin(version=version))


def find_release(cache: StepCache, job: Job, version: str) -> model.Pin:
    """Return the release with its commit. A checkout's own tag of that name may be another commit."""
    release = pinned_release(job, version)
    if release.commit:
        return release
    tag = release_tag(job.source, version, None)
    if not tag:
        raise NeedsCompile(f"the source has no `upstream` that could tell the commit of {version}")
    try:
        commit = sources.commit_of(cache, job.name, Origin("git", tag.url, f"refs/tags/{tag.name}"))
    except (Failed, MissingOnHost) as error:
        raise NeedsCompile(f"the commit of {version} is not known, as {error}", is_provisional=True) from None
    return release.model_copy(update={"commit": commit})


def download(cache: StepCache, job: Job, release: model.Pin) -> sources.LocatedSource:
    origin = Origin("index", job.name, version=release.version, sha256=release.sha256)
    return sources.download_release(cache, replace(job, origin=origin), binary=True)


def differences(job: Job, folder: Path, release: model.Pin, uncommitted: Collection[str]) -> Comparison:
    """Return how the patched tree differs from the release, without the files that the recipe ignores."""
    patched = [name for patch in job.patches if model.in_range(release.version, patch.versions) for name in patch.files]
    found = changes.compare(folder, release.commit or "", [*uncommitted, *patched])
    if not found:
        reason = f"it lacks the commit of {release.version}, {release.commit}, so the two cannot be compared"
        raise NeedsCompile(reason, is_provisional=True)
    return replace(found, changed=[name for name in found.changed if not matches_any(name, job.recipe.ignores)])


def _member_for(name: str, rules: model.Overlay) -> str | None:
    for folder, place in rules.folders.items():
        if name.startswith(f"{folder}/"):
            return place + name.removeprefix(folder)
    return None


def _differs(release: model.Pin, name: str, which: str) -> NeedsCompile:
    return NeedsCompile(f"it differs from {release.version} in {printable(name)}, which {which}")


def members_to_replace(job: Job, release: model.Pin, tree: Comparison) -> dict[str, str]:
    """Return each changed file's place in the wheel. Raise if a binary may be made from one."""
    rules = rules_of(job)
    members = {}
    for name in tree.changed:
        member = _member_for(name, rules)
        if not member:
            raise _differs(release, name, "the wheel does not ship as it is")
        if not name.endswith(_CAN_BE_LAID_OVER) or (tree.folder / name).is_symlink():
            raise _differs(release, name, "is neither a Python file nor a kernel's source")
        members[name] = member
    if not members:
        return {}
    names = {name for name in [*tree.blobs, *tree.changed] if not matches_any(name, job.recipe.ignores)}
    compiled = compiled_files.compiled_files(names, tree.read, rules)
    for name in members:
        if name in compiled:
            raise _differs(release, name, compiled[name])
    return members


def _is_beside_shipped_files(name: str, tree: Comparison, rules: model.Overlay, shipped: Collection[str]) -> bool:
    """Tell whether the wheel ships from the new file's folder or, if that is new too, from the nearest above."""
    folder = posixpath.dirname(name)
    while not any(other.startswith(f"{folder}/") for other in tree.blobs):
        if not folder:
            return False
        folder = posixpath.dirname(folder)
    return any(other.startswith(f"{folder}/") and _member_for(other, rules) in shipped for other in tree.blobs)


def check_against_wheel(job: Job, layer: Layer, tree: Comparison, official: Path) -> None:
    """Raise unless the official wheel ships each file as the release's commit has it."""
    rules = rules_of(job)
    with zipfile.ZipFile(official) as wheel:
        shipped = set(wheel.namelist())
        for name, member in layer.members.items():
            if member in shipped:
                if changes.blob_hash(wheel.read(member)) != tree.blobs.get(name):
                    raise _differs(layer.release, name, "the official wheel has with other content than its commit")
            elif name in tree.blobs:
                if not compiled_files.is_kernel(tree.read(name), rules):  # upstream's packaging forgets some
                    raise _differs(layer.release, name, "the official wheel does not ship")
            elif not _is_beside_shipped_files(name, tree, rules, shipped):
                raise _differs(layer.release, name, "is new, in a folder that the official wheel does not ship")
