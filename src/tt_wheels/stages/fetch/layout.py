"""Put a source's files, unpatched, into a working tree. That copy is checked against what was hashed."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path

from tt_wheels.host import git
from tt_wheels.host.cache import StageCache
from tt_wheels.host.files import digest_of, emptied, sha256_of
from tt_wheels.host.process import Runner
from tt_wheels.recipe.job import Job
from tt_wheels.records import SourceRecord
from tt_wheels.stages.fetch import clone, mirror
from tt_wheels.stages.fetch.ledger import states_of
from tt_wheels.stages.fetch.listing import list_clone, list_everything
from tt_wheels.stages.fetch.located import LocatedSource, ledger_of, omissions, used_paths
from tt_wheels.stages.fetch.unpack import unpack
from tt_wheels.stages.fetch.version import with_upstream_version, with_version


@dataclass(frozen=True)
class CopiedSource:
    record: SourceRecord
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


def _with_history(runner: Runner, job: Job, record: SourceRecord, repository: Path, tree: Path) -> CopiedSource:
    if record.commit and not job.recipe.tree and (repository / ".git").exists():
        _give_history(runner, repository, record.commit, tree)
    record, problem = with_upstream_version(runner, job, record, repository)
    if problem:
        return CopiedSource(record, [problem], is_provisional=True)
    return CopiedSource(record, [])


def _copy_archive(job: Job, record: SourceRecord, archive: Path, tree: Path) -> CopiedSource:
    spare = emptied(tree.with_suffix(".unpacked"))
    top, outward_links = unpack(archive, spare)
    if sha256_of(archive) != record.sha256:
        raise mirror.SourceChanged(archive)
    listing = list_everything(top)
    if any(tree.iterdir()):  # the archive's own times would hide its changes from Ninja
        mirror.mirror(top, states_of(listing), tree, patched=_patched_files(job))
    else:
        mirror.own(tree, [*listing.files, *_patched_files(job)])
        top.replace(tree)
    shutil.rmtree(spare, ignore_errors=True)
    warnings = [f"{name} is left out: it is a link that leads out of {archive.name}" for name in outward_links]
    return CopiedSource(with_version(job, record, tree), warnings)


def _copy_commit(runner: Runner, cache: StageCache, job: Job, record: SourceRecord, tree: Path) -> CopiedSource:
    folders = job.recipe.tree.folders if job.recipe.tree else []
    history = not record.version or not job.recipe.tree
    unused_submodules = job.recipe.ignores if job.recipe.compile else []
    wanted = clone.Wanted(job.origin.location, record.commit or "", folders, history, unused_submodules)
    with clone.checked_out(runner, cache, wanted) as folder:
        record = record.model_copy(update={"commit": git.ask(folder, "rev-parse", "HEAD")})
        listing = list_clone(folder, used_paths(job, folder))
        mirror.mirror(folder, states_of(listing), tree, patched=_patched_files(job))
        copied = _with_history(runner, job, with_version(job, record, folder), folder, tree)
    copied.warnings.extend(omissions(job, listing))
    return copied


def _copy_folder(runner: Runner, cache: StageCache, job: Job, record: SourceRecord, tree: Path) -> CopiedSource:
    folder = Path(job.origin.location)
    ledger = ledger_of(cache)
    states = ledger.states()
    try:
        if digest_of(states) != record.sha256:
            raise mirror.SourceChanged(folder)
        mirror.mirror(folder, states, tree, patched=_patched_files(job))
    except mirror.SourceChanged:
        ledger.forget()
        raise
    return _with_history(runner, job, record, folder, tree)


def lay_out(runner: Runner, cache: StageCache, job: Job, located: LocatedSource, tree: Path) -> CopiedSource:
    """Files in `tree` that no source put there stay."""
    shutil.rmtree(tree / ".git", ignore_errors=True)
    if located.archive:
        copied = _copy_archive(job, located.record, located.archive, tree)
    elif located.record.kind == "git":
        copied = _copy_commit(runner, cache, job, located.record, tree)
    else:
        copied = _copy_folder(runner, cache, job, located.record, tree)
    os.utime(tree)
    return copied
