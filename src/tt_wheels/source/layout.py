"""Put a source's files, unpatched, into a working tree. The copy is checked against the files that were hashed."""

import contextlib
import os
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from tt_wheels.recipe.job import Job
from tt_wheels.records import SourceRecord, TreeState
from tt_wheels.source import clone, copying, git_state
from tt_wheels.source.copying import SourceChanged
from tt_wheels.source.file_hashes import states_of
from tt_wheels.source.listing import list_clone, list_everything
from tt_wheels.source.located import (
    LocatedSource,
    file_hashes_of,
    folder_above,
    keeps_times,
    place_in_checkout,
    runs_a_build,
    used_paths,
)
from tt_wheels.source.omissions import omissions
from tt_wheels.source.unpack import unpack
from tt_wheels.source.version import with_upstream_version, with_version
from tt_wheels.system import git
from tt_wheels.system.cache.keys import field_digests
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import digest_of, emptied, sha256_of
from tt_wheels.system.owned import remove_tree
from tt_wheels.system.process import Runner

# hatchling takes the first of these that it finds on the way up, and the cache may be inside some other checkout.
_IGNORE_FILES = (".gitignore", ".hgignore")


@dataclass(frozen=True)
class CopiedSource:
    record: SourceRecord
    files: str
    """A digest of the files."""
    git: dict[str, str] = field(default_factory=dict)
    """Digests of all that git can tell the build, and under "tag" the nearest tag."""
    warnings: list[str] = field(default_factory=list)
    is_provisional: bool = False
    """Upstream could not be asked for the version, so a later run asks again."""


def _patched_files(job: Job) -> list[str]:
    names: list[str] = []
    for patch in job.patches:
        names += patch.files
    return names


def _copy_repositories(
    runner: Runner, job: Job, states: Mapping[str, git_state.GitState], original: Path, top: Path
) -> dict[str, str]:
    if not runs_a_build(job) or not states:
        return {}
    git_state.write_copies(runner, original, states, top)
    digests = {}
    for name, state in states.items():
        digests.update(field_digests(state, name))
    return {**digests, "tag": git.nearest_tag(top) if "" in states else ""}


def _with_upstream_version(runner: Runner, job: Job, copied: CopiedSource, repository: Path) -> CopiedSource:
    record, problem = with_upstream_version(runner, job, copied.record, repository)
    if problem:
        return replace(copied, warnings=[problem, *copied.warnings], is_provisional=True)
    return replace(copied, record=record)


def _copy_archive(job: Job, record: SourceRecord, archive: Path, tree: Path) -> CopiedSource:
    unpacked = emptied(tree.with_suffix(".unpacked"))
    top, outward_links = unpack(archive, unpacked)
    if sha256_of(archive) != record.sha256:
        raise SourceChanged(archive)
    listing = list_everything(top)
    if any(tree.iterdir()):  # the archive's own times would hide its changes from Ninja
        copying.copy_files(top, states_of(listing), tree, patched=_patched_files(job), keep_times=False)
    else:
        copying.record_copied_names(tree, [*listing.files, *_patched_files(job)])
        top.replace(tree)
    remove_tree(unpacked)
    warnings = [f"{name} is left out: it is a link that leads out of {archive.name}" for name in outward_links]
    return CopiedSource(with_version(job, record, tree), record.sha256 or "", warnings=warnings)


def checked_out(
    runner: Runner, cache: StepCache, job: Job, located: LocatedSource
) -> contextlib.AbstractContextManager[Path]:
    """Yield the shared clone of a git source, with the parts of its commit that the recipe uses."""
    record = located.record
    folders = job.recipe.tree.folders if job.recipe.tree else []
    history = not record.version or not job.recipe.tree
    unused_submodules = job.recipe.ignores if job.recipe.compile else []
    wanted = clone.Wanted(job.origin.location, record.commit or "", folders, history, unused_submodules, located.tags)
    return clone.checked_out(runner, cache, wanted)


def _copy_commit(runner: Runner, cache: StepCache, job: Job, located: LocatedSource, tree: Path) -> CopiedSource:
    record = located.record
    with checked_out(runner, cache, job, located) as folder:
        record = record.model_copy(update={"commit": git.ask(folder, "rev-parse", "HEAD")})
        listing = list_clone(folder, used_paths(job, folder))
        states = states_of(listing)
        # A commit has no file times, and those of the shared clone depend on earlier checkouts.
        copying.copy_files(folder, states, tree, patched=_patched_files(job), keep_times=False)
        repositories = {name: git_state.of_commit(folder / name) for name in listing.repositories if runs_a_build(job)}
        copied = CopiedSource(
            with_version(job, record, folder),
            digest_of(states),
            _copy_repositories(runner, job, repositories, folder, tree),
            omissions(job, listing),
        )
        return _with_upstream_version(runner, job, copied, folder)


def _copy_folder(runner: Runner, cache: StepCache, job: Job, located: LocatedSource, top: Path) -> CopiedSource:
    folder = Path(job.origin.location).resolve()
    place = place_in_checkout(job)
    original = folder_above(folder, place)
    patched = [place + name for name in _patched_files(job)]
    hashes = file_hashes_of(cache)
    states = hashes.states()
    try:
        if digest_of(states) != located.record.sha256:
            raise SourceChanged(folder)
        copying.copy_files(original, states, top, patched=patched, keep_times=keeps_times(job))
    except SourceChanged:
        hashes.forget()
        raise
    git_digests = _copy_repositories(runner, job, located.repositories, original, top)
    for name, state in located.repositories.items():
        if git_digests and git_state.of_checkout(original / name) != state:  # the index was copied only now
            raise SourceChanged(original / name / ".git")
    copied = CopiedSource(located.record, digest_of([located.record.sha256, located.order_of_times]), git_digests)
    return _with_upstream_version(runner, job, copied, folder)


def _remove_repositories(top: Path) -> None:
    """Remove the `.git` folders of the last copy. Those of a build's own downloads stay."""
    remove_tree(git_state.folder_of_nested(top))
    if not any(top.iterdir()):
        return
    for folder in copying.folders_above(copying.copied_names(top)):
        repository = top.resolve() / folder / ".git"
        if repository.exists() and repository.resolve() == repository:
            remove_tree(repository)


def lay_out(runner: Runner, cache: StepCache, job: Job, located: LocatedSource, top: Path) -> CopiedSource:
    """Copy the source into `top`. Files that an earlier build made there stay."""
    _remove_repositories(top)
    for name in _IGNORE_FILES:
        top.with_name(name).write_text("")
    if located.archive:
        copied = _copy_archive(job, located.record, located.archive, top)
    elif located.record.kind == "git":
        copied = _copy_commit(runner, cache, job, located, top)
    else:
        copied = _copy_folder(runner, cache, job, located, top)
    os.utime(top)
    return copied


def tree_state(job: Job, copied: CopiedSource, tree: Path) -> TreeState:
    """Describe the tree after it has been patched."""
    patched = {name: digest_of(copying.state_at(tree / name)) for name in _patched_files(job)}
    return TreeState(files=copied.files, patched=patched, git=copied.git)
