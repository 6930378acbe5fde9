"""Put a source's files, unpatched, into a working tree. That copy is checked against what was hashed."""

import os
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.recipe.job import Job
from tt_wheels.records import SourceRecord, TreeState
from tt_wheels.source import clone, mirror
from tt_wheels.source.file_hashes import states_of
from tt_wheels.source.listing import list_clone, list_everything
from tt_wheels.source.located import LocatedSource, file_hashes_of, omissions, used_paths
from tt_wheels.source.unpack import unpack
from tt_wheels.source.version import with_upstream_version, with_version
from tt_wheels.system import git
from tt_wheels.system.cache.store import StepCache
from tt_wheels.system.files import digest_of, emptied, sha256_of
from tt_wheels.system.owned import remove_tree
from tt_wheels.system.process import Runner


@dataclass(frozen=True)
class CopiedSource:
    record: SourceRecord
    files: str
    """A digest of the files."""
    warnings: list[str]
    is_provisional: bool = False
    """Upstream could not be asked for the version, so a later run asks again."""


def _patched_files(job: Job) -> list[str]:
    names: list[str] = []
    for patch in job.patches:
        names += patch.files
    return names


def _give_history(runner: Runner, repository: Path, commit: str, tree: Path) -> None:
    """Builds run `git describe` and `git ls-files`, and some refuse a worktree, so the tree gets a real clone."""
    spare = emptied(tree.with_suffix(".clone"))
    git.git(runner, spare, "clone", "--quiet", "--no-checkout", "--", repository, ".")
    (spare / ".git").rename(tree / ".git")
    spare.rmdir()
    git.git(runner, tree, "update-ref", "--no-deref", "HEAD", commit)
    git.git(runner, tree, "read-tree", commit)


def _with_history(
    runner: Runner, job: Job, record: SourceRecord, files: str, repository: Path, tree: Path
) -> CopiedSource:
    runs_a_program = not job.recipe.tree and not job.recipe.archive
    if record.commit and runs_a_program and (repository / ".git").exists():
        _give_history(runner, repository, record.commit, tree)
    record, problem = with_upstream_version(runner, job, record, repository)
    if problem:
        return CopiedSource(record, files, [problem], is_provisional=True)
    return CopiedSource(record, files, [])


def _copy_archive(job: Job, record: SourceRecord, archive: Path, tree: Path) -> CopiedSource:
    spare = emptied(tree.with_suffix(".unpacked"))
    top, outward_links = unpack(archive, spare)
    if sha256_of(archive) != record.sha256:
        raise mirror.SourceChanged(archive)
    states = states_of(list_everything(top))
    if any(tree.iterdir()):  # the archive's own times would hide its changes from Ninja
        mirror.mirror(top, states, tree, patched=_patched_files(job))
    else:
        mirror.own(tree, [*states, *_patched_files(job)])
        top.replace(tree)
    remove_tree(spare)
    warnings = [f"{name} is left out: it is a link that leads out of {archive.name}" for name in outward_links]
    return CopiedSource(with_version(job, record, tree), digest_of(states), warnings)


def _copy_commit(runner: Runner, cache: StepCache, job: Job, located: LocatedSource, tree: Path) -> CopiedSource:
    record = located.record
    folders = job.recipe.tree.folders if job.recipe.tree else []
    history = not record.version or not job.recipe.tree
    unused_submodules = job.recipe.ignores if job.recipe.compile else []
    wanted = clone.Wanted(job.origin.location, record.commit or "", folders, history, unused_submodules, located.tags)
    with clone.checked_out(runner, cache, wanted) as folder:
        record = record.model_copy(update={"commit": git.ask(folder, "rev-parse", "HEAD")})
        listing = list_clone(folder, used_paths(job, folder))
        states = states_of(listing)
        mirror.mirror(folder, states, tree, patched=_patched_files(job))
        copied = _with_history(runner, job, with_version(job, record, folder), digest_of(states), folder, tree)
    copied.warnings.extend(omissions(job, listing))
    return copied


def _copy_folder(runner: Runner, cache: StepCache, job: Job, record: SourceRecord, tree: Path) -> CopiedSource:
    folder = Path(job.origin.location)
    ledger = file_hashes_of(cache)
    states = ledger.states()
    try:
        if digest_of(states) != record.sha256:
            raise mirror.SourceChanged(folder)
        mirror.mirror(folder, states, tree, patched=_patched_files(job))
    except mirror.SourceChanged:
        ledger.forget()
        raise
    return _with_history(runner, job, record, record.sha256 or "", folder, tree)


def lay_out(runner: Runner, cache: StepCache, job: Job, located: LocatedSource, tree: Path) -> CopiedSource:
    """Files in `tree` that no source put there stay."""
    remove_tree(tree / ".git")
    if located.archive:
        copied = _copy_archive(job, located.record, located.archive, tree)
    elif located.record.kind == "git":
        copied = _copy_commit(runner, cache, job, located, tree)
    else:
        copied = _copy_folder(runner, cache, job, located.record, tree)
    os.utime(tree)
    return copied


def tree_state(job: Job, copied: CopiedSource, tree: Path) -> TreeState:
    """Describe the tree once it is patched."""
    patched = {name: digest_of(mirror.state_in_tree(tree / name)) for name in _patched_files(job)}
    history = git.history_of(tree) if (tree / ".git").exists() else {}
    return TreeState(files=copied.files, patched=patched, git=history)
